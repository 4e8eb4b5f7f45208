"""Finds the scalars that a producer or an issuer can work out for itself, and so the loads that it can reach."""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects import memref, scf
from xdsl.ir import Block, Operation, SSAValue

from vyre_dialect.ir.base import yielded_by
from vyre_dialect.ir.effects import root_of
from vyre_dialect.ir.tile_memory_ops import GatherOp
from vyre_dialect.ir.tile_types import is_tile
from vyre_dialect.passes.promote.buffers import values_in
from vyre_dialect.passes.symbolic.builder import INDEX
from vyre_dialect.passes.tiles.kernel import TileKernel, inputs_of
from vyre_dialect.passes.tiles.pipelining.loads import follows_counters, is_arithmetic, work_of


def own_scalars(kernel: TileKernel, work: Sequence[Operation]) -> set[SSAValue]:
    """Loads from buffers that the kernel never writes, loops that do no more, and what loops carry of those."""
    needs, inside = dict(_candidates(kernel, work)), values_in(work)
    while True:
        unknown = inside - needs.keys()
        kept = {value: inputs for value, inputs in needs.items() if follows_counters(inputs, unknown)}
        if len(kept) == len(needs):
            return set(kept)
        needs = kept


def runs_ahead(kernel: TileKernel, op: Operation, needed: Iterable[SSAValue] = ()) -> bool:
    """Whether a thread that holds no tiles can come to `op` on its own, and know the `needed` values there."""
    values, around = list(needed), op.parent_op()
    while isinstance(around, scf.ForOp) and around.lb.type == INDEX:
        values += around.operands[:3]
        around = around.parent_op()
    inside = values_in(work := work_of(kernel))
    return around is kernel.op and (
        follows_counters(values, inside) or follows_counters(values, inside - own_scalars(kernel, work))
    )


def is_loaded_ahead(kernel: TileKernel, op: Operation | Block) -> bool:
    """Whether it is a gather that the producer would load, if it were staged."""
    return isinstance(op, GatherOp) and bool(kernel.window(op).tma_load) and runs_ahead(kernel, op, inputs_of(op))


def _candidates(kernel: TileKernel, ops: Sequence[Operation]) -> Iterator[tuple[SSAValue, Sequence[SSAValue]]]:
    """Each with what it follows from."""
    for op in ops:
        if is_arithmetic(op):
            continue
        if all(_is_repeatable(kernel, inner) for inner in op.walk()):
            yield from ((result, inputs_of(op)) for result in op.results)
        elif isinstance(op, scf.ForOp):
            block = op.body.block
            for start, carried, last, result in zip(
                op.iter_args, block.args[1:], yielded_by(block), op.results, strict=True
            ):
                if not is_tile(carried):
                    yield from ((value, [start, last, *op.operands[:3]]) for value in (carried, result))
            yield from _candidates(kernel, list(block.ops))


def _is_repeatable(kernel: TileKernel, op: Operation) -> bool:
    if isinstance(op, memref.LoadOp):
        return root_of(op.memref) not in kernel.written
    return is_arithmetic(op) or isinstance(op, scf.ForOp | scf.IfOp | scf.YieldOp)
