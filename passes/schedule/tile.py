"""The pass that turns scheduled contractions into kernels."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from vyre_dialect.ir.contract import ContractOp
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.isa.targets import DEFAULT_ARCH, capabilities
from vyre_dialect.passes.schedule.contraction.alignment import Alignment
from vyre_dialect.passes.schedule.contraction.problem import Problem
from vyre_dialect.passes.schedule.kernels import cooperative, warp, warpgroup
from vyre_dialect.passes.schedule.kernels.workspace import finish_sums
from vyre_dialect.passes.schedule.plan import ALIGNED, DEVICE_NAME, SM_COUNT, TARGET, TF32, best_design
from vyre_dialect.passes.schedule.planner.route import Request
from vyre_dialect.passes.schedule.schedule import Path, Wishes
from vyre_dialect.passes.symbolic.builder import Builder


@dataclass(frozen=True)
class Tile(ModulePass):
    """Replaces each `vyre.contract` by the `gpu.launch` ops that its schedule describes. `vyre-plan` runs first."""

    name = "vyre-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for contract in [inner for inner in op.walk() if isinstance(inner, ContractOp)]:
            b = Builder(contract)
            problem = Problem.read(contract, b.indices)
            if problem.multiplies:
                _build(b, problem, _request(op, contract))
            elif not problem.is_empty:
                finish_sums(b, problem, parts=None)
            Rewriter.erase_op(contract)


def _request(module: ModuleOp, contract: ContractOp) -> Request:
    if contract.schedule is None:
        raise error_at(contract, "this vyre.contract has no schedule; run vyre-plan before vyre-tile")
    arch, name, sm_count = (module.attributes.get(key) for key in (TARGET, DEVICE_NAME, SM_COUNT))
    target = capabilities(
        arch.data if isinstance(arch, StringAttr) else DEFAULT_ARCH, name.data if isinstance(name, StringAttr) else None
    )
    count = max(1, sm_count.value.data) if isa(sm_count, IntegerAttr) else target.sm_count
    return Request(target, count, TF32 in contract.attributes, Wishes.from_attribute(contract.schedule))


def _build(b: Builder, problem: Problem, request: Request) -> None:
    if ALIGNED in problem.op.attributes:
        problem = Alignment.wanted_by(problem).applied(problem)
    design = best_design(problem, request)
    product, schedule = design.product, design.schedule
    workspaces = [user.workspace for user in (*design.route.repacked, design.parts) if user]
    for workspace in workspaces:
        workspace.allocate(b)
    for repacked in design.route.repacked:
        repacked.build(b)
    if schedule.path is Path.WGMMA:
        launch = warpgroup.build(b, product, schedule, request.sm_count)
    else:
        launch = (warp if schedule.path is Path.MMA else cooperative).build(b, product, schedule)
    launch.attributes["vyre.schedule"] = schedule.to_attribute()
    if design.parts:
        finish_sums(b, problem, design.parts)
    for workspace in workspaces:
        b.emit(memref.DeallocOp.get(workspace.buffer))
