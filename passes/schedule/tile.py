"""The pass that turns scheduled contractions into kernels."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func, gpu, memref
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from vyre_dialect.ir.contract import ContractOp
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.isa.targets import DEFAULT_ARCH, capabilities
from vyre_dialect.passes.lower.fingerprint import Fingerprint, expanding
from vyre_dialect.passes.lower.names import describe
from vyre_dialect.passes.lower.outline import Outliner
from vyre_dialect.passes.schedule.contraction.alignment import Alignment
from vyre_dialect.passes.schedule.contraction.problem import Problem
from vyre_dialect.passes.schedule.kernels import cooperative, warp, warpgroup
from vyre_dialect.passes.schedule.kernels.workspace import finish_sums
from vyre_dialect.passes.schedule.plan import ALIGNED, DEVICE_NAME, SM_COUNT, TARGET, TF32, best_design
from vyre_dialect.passes.schedule.planner.route import Request
from vyre_dialect.passes.schedule.schedule import Path, Wishes
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.indices import Indices


@dataclass(frozen=True)
class Tile(ModulePass):
    """Replaces each `vyre.contract` by the `gpu.launch` ops that its schedule describes. `vyre-plan` runs first.

    A function's contractions that differ only in their buffers are built once, as outlined kernels that each launches.
    """

    name = "vyre-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        indices = Indices()
        outliner = Outliner(op, indices)
        for top in list(op.ops):
            groups: dict[Hashable, list[Fingerprint]] = {}
            for contract in (inner for inner in top.walk() if isinstance(inner, ContractOp)):
                fingerprint = Fingerprint(contract, indices)
                groups.setdefault(fingerprint.key, []).append(fingerprint)
            for group in groups.values():
                _tile_all(op, top, group, outliner)


def _tile_all(module: ModuleOp, top: Operation, group: list[Fingerprint], outliner: Outliner) -> None:
    first, *twins = group
    with expanding(first) as expansion:
        launches = _tile(module, cast(ContractOp, first.op))
        # vyre-map-loops moves the host's loads into a kernel only while that is still in place.
        if twins and isinstance(top, func.FuncOp) and not any(each.uses_host_scalars for each in group):
            for launch in launches:
                outliner.outline(top, launch)
    for twin in twins:
        expansion.repeat_before(twin)
    for each in group:
        Rewriter.erase_op(each.op)


def _tile(module: ModuleOp, contract: ContractOp) -> list[gpu.LaunchOp]:
    b = Builder(contract)
    problem = Problem.read(contract, b.indices)
    if problem.multiplies:
        return _build(b, problem, _request(module, contract))
    return [] if problem.is_empty else [_described(finish_sums(b, problem, parts=None), "empty_sum", problem)]


def _request(module: ModuleOp, contract: ContractOp) -> Request:
    if contract.schedule is None:
        raise error_at(contract, "this vyre.contract has no schedule; run vyre-plan before vyre-tile")
    arch, name, sm_count = (module.attributes.get(key) for key in (TARGET, DEVICE_NAME, SM_COUNT))
    target = capabilities(
        arch.data if isinstance(arch, StringAttr) else DEFAULT_ARCH, name.data if isinstance(name, StringAttr) else None
    )
    count = max(1, sm_count.value.data) if isa(sm_count, IntegerAttr) else target.sm_count
    return Request(target, count, TF32 in contract.attributes, Wishes.from_attribute(contract.schedule))


def _build(b: Builder, problem: Problem, request: Request) -> list[gpu.LaunchOp]:
    if ALIGNED in problem.op.attributes:
        problem = Alignment.wanted_by(problem).applied(problem)
    design = best_design(problem, request)
    product, schedule = design.product, design.schedule
    workspaces = [user.workspace for user in (*design.route.repacked, design.parts) if user]
    for workspace in workspaces:
        workspace.allocate(b)
    launches: list[gpu.LaunchOp] = []
    for repacked in design.route.repacked:
        side = "lhs" if repacked.source.operand.body.block is problem.op.lhs.block else "rhs"
        launches.append(_described(repacked.build(b), f"copy_{side}", problem))
    if schedule.path is Path.WGMMA:
        launch = warpgroup.build(b, product, schedule, request.sm_count)
    else:
        launch = (warp if schedule.path is Path.MMA else cooperative).build(b, product, schedule)
    launch.attributes["vyre.schedule"] = schedule.to_attribute()
    variant = "" if problem.is_static else f"_tile{schedule.tile[0]}x{schedule.tile[1]}"
    launches.append(_described(launch, "matmul", problem, variant))
    if design.parts:
        launches.append(_described(finish_sums(b, problem, design.parts), "split_k_sum", problem))
    for workspace in workspaces:
        b.emit(memref.DeallocOp.get(workspace.buffer))
    return launches


def _described(launch: gpu.LaunchOp, kind: str, problem: Problem, variant: str = "") -> gpu.LaunchOp:
    """A `?` is shown as the initial of its axis."""
    describe(launch, f"{kind}_{problem.shown(lambda axis: axis[0].upper())}{variant}")
    return launch
