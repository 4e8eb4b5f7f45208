"""Splits a sum out of a nest that cannot be promoted whole, so that it can be computed ahead of the nest.

That serves a product whose results are scattered, compared, or otherwise used in order.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import arith, math, memref, scf
from xdsl.dialects.builtin import AnyFloat, MemRefType
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from vyre_dialect.passes.promote.buffers import DESCRIPTIONS, Access, Buffer, Buffers, asserts, writes
from vyre_dialect.passes.promote.contractions.emit import allocate
from vyre_dialect.passes.promote.expressions import constant
from vyre_dialect.passes.promote.lifting.values import is_scalar_arithmetic
from vyre_dialect.passes.promote.numerics.ranges import bits_of
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.passes.symbolic.poly import ONE, Poly, maximum, minimum

_READERS = (*DESCRIPTIONS, memref.LoadOp, scf.ForOp, scf.IfOp, scf.YieldOp)
# Which operands each op adds to.
_ADDENDS: dict[type[Operation], tuple[int, ...]] = {
    arith.AddfOp: (0, 1),
    arith.AddiOp: (0, 1),
    arith.SubfOp: (0,),
    arith.SubiOp: (0,),
    math.FmaOp: (2,),
}
_FIRST_CARRIED = 3  # of an scf.for's operands


def only_reads(op: Operation) -> bool:
    return all(isinstance(each, _READERS) or is_scalar_arithmetic(each) for each in op.walk())


@dataclass(frozen=True)
class DetachableSum:
    """`op` adds to its operand at `start` what the ops in `needed` give, and those read nothing that the nest writes.

    `loops` lie around it, outermost first. The iterations of those in `summed` all add to one cell.
    """

    op: Operation
    start: int
    loops: Sequence[scf.ForOp]
    summed: frozenset[scf.ForOp]
    needed: frozenset[Operation]

    def cells(self, builder: Builder) -> Poly:
        return prod(self._shape(builder), start=ONE)

    def _shape(self, builder: Builder) -> list[Poly]:
        return [_iterations(loop, builder) for loop in self.loops if loop not in self.summed]

    def compute_ahead(self, builder: Builder) -> SSAValue:
        """Builds a temporary, a nest that clears it and one that adds the terms to it."""
        type_, shape = self.op.results[0].type, self._shape(builder)
        sums, copies = allocate(builder, type_, shape), dict[SSAValue, SSAValue]()

        def clear(cell: Sequence[Poly]) -> None:
            if len(cell) == len(shape):
                builder.emit(memref.StoreOp.get(builder.constant(0, type_), sums, builder.subscripts(cell)))
                return
            with builder.loop(0, shape[len(cell)], parallel=True) as loop:
                clear([*cell, loop.index])

        def add(loops: Sequence[scf.ForOp], cell: Sequence[Poly]) -> None:
            if not loops:
                total = self.op.clone(value_mapper=copies)
                total.operands[self.start] = builder.value(memref.LoadOp.get(sums, builder.subscripts(cell)))
                builder.emit(memref.StoreOp.get(builder.value(total), sums, builder.subscripts(cell)))
                return
            old, counter = loops[0], loops[0].body.block.args[0]
            with builder.loop(0, _iterations(old, builder), parallel=old not in self.summed) as loop:
                first, step = builder.indices.of(old.lb), builder.indices.of(old.step)
                copies[counter] = builder.integer(first + step * loop.index, counter.type)
                for op in (op for op in old.body.ops if op in self.needed):
                    with builder.citing(op):
                        builder.emit(op.clone(value_mapper=copies))
                add(loops[1:], cell if old in self.summed else [*cell, loop.index])

        clear([])
        add(self.loops, [])
        return sums

    def read_from(self, sums: SSAValue, rewriter: PatternRewriter) -> None:
        """Lets the nest add the finished sums in place of their terms."""
        builder = Builder(self.op)
        of, start = builder.indices.of, self.op.operands[self.start]
        cell = [
            (of(loop.body.block.args[0]) - of(loop.lb)) // of(loop.step)
            for loop in self.loops
            if loop not in self.summed
        ]
        total = builder.value(memref.LoadOp.get(sums, builder.subscripts(cell)))
        kind = arith.AddfOp if isinstance(total.type, AnyFloat) else arith.AddiOp
        rewriter.replace(self.op, [], [builder.binary(kind, start, total)])
        for op in reversed(list(self.loops[0].walk())):
            if op in self.needed and not any(result.first_use for result in op.results):
                rewriter.erase(op)
        outside = Builder(self.loops[0])
        for loop in self.summed:
            first, stop, step = map(outside.indices.of, (loop.lb, loop.ub, loop.step))
            loop.operands[1] = outside.integer(minimum(stop, first + step), loop.ub.type)


def detachable_sums(nest: scf.ForOp, buffers: Buffers) -> Iterator[DetachableSum]:
    """Outer sums come before those inside them."""
    ops = list(nest.walk())
    touching = [op for op in ops if any(isinstance(operand.type, MemRefType) for operand in op.operands)]
    stores = [op for op in touching if isinstance(op, Access) and writes(op)]
    written = {buffers.of(store.memref) for store in stores}
    if None in written or not all(isinstance(op, (Access, *DESCRIPTIONS, memref.DeallocOp)) for op in touching):
        return
    for op in ops[1:]:
        if (loops := _box_around(op, nest) if isinstance(op, scf.ForOp) or _is_stored(op) else None) is None:
            continue
        for start in _starts(op) if only_reads(op) else ():
            summed = _summed(op.operands[start], op, stores, loops, buffers)
            inputs = [value for place, value in enumerate(op.operands) if place != start] + _captured(op)
            needed = _slice(inputs, loops)
            if needed is None or not (summed or op.regions) or _may_overflow(op.operands[start]):
                continue
            if any(map(asserts, summed)) or (asserts(nest) and _gathers([op, *needed], loops)):
                continue
            if not any(_reads_any(each, written, buffers) for each in (op, *needed)):
                yield DetachableSum(op, start, loops, summed, frozenset(needed))


def _iterations(loop: scf.ForOp, builder: Builder) -> Poly:
    first, stop, step = map(builder.indices.of, (loop.lb, loop.ub, loop.step))
    return maximum((stop - first).ceildiv(step), 0)


def _is_stored(op: Operation) -> bool:
    return any(isinstance(use.operation, memref.StoreOp) for result in op.results for use in result.uses)


def _box_around(op: Operation, nest: scf.ForOp) -> list[scf.ForOp] | None:
    """The loops from `nest` down to `op`, if nothing else lies between and their bounds are fixed."""
    loops: list[scf.ForOp] = []
    while op is not nest:
        if not isinstance(parent := op.parent_op(), scf.ForOp) or (Indices().of(parent.step).constant or 0) <= 0:
            return None
        if any(nest.is_ancestor(x.owner) and not isinstance(x.owner, arith.ConstantOp) for x in (parent.lb, parent.ub)):
            return None
        loops.insert(0, op := parent)
    return loops


def _starts(op: Operation) -> Sequence[int]:
    """The operands that `op` only adds to."""
    if not isinstance(op, scf.ForOp):
        return _ADDENDS.get(type(op), ())
    if len(op.results) != 1:
        return ()
    value: SSAValue = op.body.block.args[1]
    while (use := value.get_unique_use()) and use.operation.parent is op.body.block:
        if isinstance(use.operation, scf.YieldOp):
            return (_FIRST_CARRIED,)
        if use.index not in _starts(use.operation):
            break
        value = use.operation.results[0]
    return ()


def _summed(
    start: SSAValue, op: Operation, stores: Sequence[Access], loops: Sequence[scf.ForOp], buffers: Buffers
) -> frozenset[scf.ForOp]:
    """If the nest does nothing but add `op`'s terms to cells, the loops that stay on one cell."""
    load, (store, *others) = start.owner, stores or [None]
    if others or not isinstance(store, memref.StoreOp) or not isinstance(load, memref.LoadOp):
        return frozenset()
    is_update = store.value is op.results[0] and list(store.operands[1:]) == list(load.operands)
    is_alone = start.has_one_use() and op.results[0].has_one_use() and not any(loop.results for loop in loops)
    place = _slice(load.operands, loops)
    if not (is_update and is_alone and load.parent is store.parent is op.parent) or place is None:
        return frozenset()
    if any(_reads_any(each, {buffers.of(store.memref)}, buffers) for each in place):
        return frozenset()
    followed = {value for each in (load, *place) for inner in each.walk() for value in inner.operands}
    return frozenset(loop for loop in loops if loop.body.block.args[0] not in followed)


def _may_overflow(start: SSAValue) -> bool:
    """A sum of narrow floats may fit its type only together with its start."""
    op = start.owner
    is_zero = isinstance(op, arith.ConstantOp) and constant(op.value, start.type).is_zero
    return isinstance(start.type, AnyFloat) and bits_of(start.type) < 32 and not is_zero


def _captured(op: Operation) -> list[SSAValue]:
    inner = (each for region in op.regions for each in region.walk())
    return [value for each in inner for value in each.operands if not op.is_ancestor(value.owner)]


def _slice(values: Iterable[SSAValue], loops: Sequence[scf.ForOp]) -> set[Operation] | None:
    """The ops of the nest that `values` come from; None unless counters and memory alone decide them."""
    found, pending = set[Operation](), list(values)
    while pending:
        value = pending.pop()
        op = value.owner
        if not loops[0].is_ancestor(op) or op in found or (isinstance(value, BlockArgument) and value.index == 0):
            continue
        if not isinstance(op, Operation) or not only_reads(op):
            return None
        found.add(op)
        pending += [*op.operands, *_captured(op)]
    return found


def _gathers(ops: Sequence[Operation], loops: Sequence[scf.ForOp]) -> bool:
    """Whether data decides where one of them reads, so that an assertion may have to come first."""
    loads = (each for op in ops for each in op.walk() if isinstance(each, memref.LoadOp))
    slices = (_slice(load.indices, loops) for load in loads)
    return any(found is None or any(isinstance(op, memref.LoadOp) or op.regions for op in found) for found in slices)


def _reads_any(op: Operation, written: set[Buffer | None], buffers: Buffers) -> bool:
    loads = (each for each in op.walk() if isinstance(each, memref.LoadOp))
    return any((buffer := buffers.of(load.memref)) is None or buffer in written for load in loads)
