"""Passes the result of a long reduction to later code through a cell, since a statement only stores."""

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, MemRefType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from vyre_dialect.passes.promote.buffers import writes
from vyre_dialect.passes.promote.contractions.detachable import only_reads
from vyre_dialect.passes.promote.lifting.values import is_scalar_arithmetic
from vyre_dialect.passes.symbolic.indices import Indices

_LONG_REDUCTION = 256  # iterations; a shorter one may as well run on one thread


def hand_over_totals(function: func.FuncOp) -> set[Operation]:
    """A nest loads the value where it needs it. Gives the loads outside all nests, and the loops that also store."""
    outside = set[Operation]()
    for block in function.body.blocks:
        follows = set[SSAValue]()
        for op in list(block.ops):
            is_total = isinstance(op, scf.ForOp) and _is_long_reduction(op)
            outside.update([op] if is_total and not only_reads(op) else [])
            if is_total or (is_scalar_arithmetic(op) and not follows.isdisjoint(op.operands)):
                follows.update(op.results)
                for value in op.results:
                    outside.update(_hand_over(op, value, block))
    return outside


def _is_long_reduction(loop: scf.ForOp) -> bool:
    is_plain = (each.regions or only_reads(each) or writes(each) for each in loop.walk())
    return any(result.first_use for result in loop.results) and all(is_plain) and _iterations(loop) >= _LONG_REDUCTION


def _iterations(op: Operation) -> int:
    inner = [_iterations(each) for region in op.regions for block in region.blocks for each in block.ops]
    own = (indices := Indices()).of(op.ub) - indices.of(op.lb) if isinstance(op, scf.ForOp) else None
    return max([1, *inner]) * (1 if own is None else max(0, own.high))


def _hand_over(op: Operation, value: SSAValue, block: Block) -> list[Operation]:
    def is_in_line(user: Operation) -> bool:
        return user.parent is block and (is_scalar_arithmetic(user) or isinstance(user, memref.StoreOp))

    uses = [use for use in value.uses if not is_in_line(use.operation)]
    if not uses or not isinstance(value.type, AnyFloat | IntegerType | IndexType):
        return []
    cell = memref.AllocOp([], [], MemRefType(value.type, []))
    _insert(cell, InsertPoint.before(op), op)
    _insert(memref.StoreOp.get(value, cell, []), InsertPoint.after(op), op)
    loads = [memref.LoadOp.get(cell, []) for _ in uses]
    for use, load in zip(uses, loads, strict=True):
        _insert(load, InsertPoint.before(use.operation), use.operation)
        use.operation.operands[use.index] = load.res
    return [load for load in loads if load.parent is block]


def _insert(op: Operation, place: InsertPoint, cited: Operation) -> None:
    op.location = cited.location
    Rewriter.insert_op(op, place)
