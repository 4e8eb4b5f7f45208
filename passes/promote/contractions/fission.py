"""Splits a sum out of a nest that cannot be promoted whole, so that it can be computed ahead of the nest.

That serves a product whose results are scattered, compared, or otherwise used in order.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import arith, math, memref, scf
from xdsl.dialects.builtin import AnyFloat, MemRefType, f32
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import Rewriter

from vyre_dialect.passes.normalize.rewriting import ancestors
from vyre_dialect.passes.promote.buffers import DESCRIPTIONS, Access, Buffer, Buffers, adds_atomically, asserts, writes
from vyre_dialect.passes.promote.contractions.emit import allocate
from vyre_dialect.passes.promote.expressions import constant
from vyre_dialect.passes.promote.lifting.values import DIVISIONS, is_scalar_arithmetic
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
MOST_CELLS = 1 << 30  # computed ahead; past this, a nest runs as written, in the memory that it asked for
_FIRST_CARRIED = 3  # of an scf.for's operands


def only_reads(op: Operation) -> bool:
    return all(isinstance(each, _READERS) or is_scalar_arithmetic(each) for each in op.walk())


@dataclass(frozen=True)
class DetachableSum:
    """`op` adds to its operand at `start` what the ops in `needed` give, and those read nothing that the nest writes.

    An atomic addition adds to its cell instead, and has no `start`.
    `loops` lie around it, outermost first. The iterations of those in `summed` all add to one cell.
    """

    op: Operation
    start: int | None
    loops: Sequence[scf.ForOp]
    summed: frozenset[scf.ForOp]
    needed: frozenset[Operation]

    def cells(self, builder: Builder) -> Poly:
        return prod(self._shape(builder), start=ONE)

    def _shape(self, builder: Builder) -> list[Poly]:
        return [iterations(loop, builder) for loop in self.loops if loop not in self.summed]

    @property
    def _type(self) -> Attribute:
        """Of the sums. One of narrow floats may fit its type only together with its start, so it is kept in f32."""
        type_ = self.op.results[0].type
        first = None if self.start is None else self.op.operands[self.start].owner
        from_zero = isinstance(first, arith.ConstantOp) and constant(first.value, type_).is_zero
        return f32 if isinstance(type_, AnyFloat) and bits_of(type_) < 32 and not from_zero else type_

    def _add_to(self, start: SSAValue, builder: Builder, copies: dict[SSAValue, SSAValue]) -> SSAValue:
        """Builds `start` plus the terms of one iteration."""
        if self.start is None:
            return _added(builder, start, copies.get(self.op.operands[0], self.op.operands[0]))
        total = self.op.clone(value_mapper=copies)
        total.operands[self.start] = start
        builder.emit(total)
        return total.results[0] if total.results[0].type == start.type else _widen(total)

    def compute_ahead(self, builder: Builder) -> SSAValue:
        """Builds a temporary, a nest that clears it and one that adds the terms to it."""
        type_, shape = self._type, self._shape(builder)
        sums, copies = allocate(builder, type_, shape), dict[SSAValue, SSAValue]()

        def clear(cell: Sequence[Poly]) -> None:
            if len(cell) == len(shape):
                builder.emit(memref.StoreOp.get(builder.constant(0, type_), sums, builder.subscripts(cell)))
                return
            with builder.loop(0, shape[len(cell)], parallel=True) as loop:
                clear([*cell, loop.index])

        def add(loops: Sequence[scf.ForOp], cell: Sequence[Poly]) -> None:
            if not loops:
                total = self._add_to(builder.value(memref.LoadOp.get(sums, builder.subscripts(cell))), builder, copies)
                builder.emit(memref.StoreOp.get(total, sums, builder.subscripts(cell)))
                return
            old, counter = loops[0], loops[0].body.block.args[0]
            with builder.loop(0, iterations(old, builder), parallel=old not in self.summed) as loop:
                first, step = builder.indices.of(old.lb), builder.indices.of(old.step)
                copies[counter] = builder.integer(first + step * loop.index, counter.type)
                for op in (op for op in old.walk() if op in self.needed and _loop_around(op) is old):
                    with builder.citing(op):
                        builder.emit(op.clone(value_mapper=copies))
                add(loops[1:], cell if old in self.summed else [*cell, loop.index])

        clear([])
        add(self.loops, [])
        return sums

    def read_from(self, sums: SSAValue, rewriter: PatternRewriter) -> None:
        """Lets the nest add the finished sums in place of their terms."""
        builder = Builder(self.op)
        type_ = self.op.results[0].type
        cell = [iteration_of(loop, builder) for loop in self.loops if loop not in self.summed]
        total = builder.value(memref.LoadOp.get(sums, builder.subscripts(cell)))
        if self.start is None:
            self.op.operands[0] = _converted(builder, total, type_)
        else:
            total = _added(builder, _converted(builder, self.op.operands[self.start], total.type), total)
            rewriter.replace(self.op, [], [_converted(builder, total, type_)])
        for op in reversed(list(self.loops[0].walk())):
            if op in self.needed and not any(result.first_use for result in op.results):
                rewriter.erase(op)
        outside = Builder(self.loops[0])
        for loop in self.summed:
            first, stop, step = map(outside.indices.of, (loop.lb, loop.ub, loop.step))
            loop.operands[1] = outside.integer(minimum(stop, first + step), loop.ub.type)


def _converted(builder: Builder, value: SSAValue, type: Attribute) -> SSAValue:
    if value.type == type:
        return value
    kind = arith.ExtFOp if bits_of(value.type) < bits_of(type) else arith.TruncFOp
    return builder.value(kind.create(operands=[value], result_types=[type]))


def _added(builder: Builder, total: SSAValue, term: SSAValue) -> SSAValue:
    kind = arith.AddfOp if isinstance(total.type, AnyFloat) else arith.AddiOp
    return builder.binary(kind, total, _converted(builder, term, total.type))


def _widen(op: Operation) -> SSAValue:
    """Lets `op` add in f32, as its start already is."""
    if isinstance(op, scf.ForOp):
        value = Rewriter.replace_value_with_new_type(op.body.block.args[1], f32)
        while (use := value.get_unique_use()) and not isinstance(use.operation, scf.YieldOp):
            value = _widen(use.operation)
    else:
        op.operands = [_converted(Builder(op), value, f32) for value in op.operands]
    return Rewriter.replace_value_with_new_type(op.results[0], f32)


def detachable_sums(nest: scf.ForOp, buffers: Buffers) -> Iterator[DetachableSum]:
    """Outer sums come before those inside them."""
    ops = list(nest.walk())
    touching = [op for op in ops if any(isinstance(operand.type, MemRefType) for operand in op.operands)]
    stores = [op for op in touching if isinstance(op, Access) and writes(op)]
    written = {buffers.of(store.memref) for store in stores}
    if None in written or not all(isinstance(op, (Access, *DESCRIPTIONS, memref.DeallocOp)) for op in touching):
        return
    for op in ops[1:]:
        is_candidate = isinstance(op, scf.ForOp) or _is_stored(op) or adds_atomically(op)
        if (loops := box_around(op, nest) if is_candidate else None) is None:
            continue
        for start in (None,) if adds_atomically(op) else _starts(op) if only_reads(op) else ():
            summed = _summed(op, start, stores, loops, buffers)
            terms = op.operands[:1] if start is None else [x for place, x in enumerate(op.operands) if place != start]
            needed = _slice([*terms, *_captured(op)], loops)
            if needed is None or not (summed or op.regions):
                continue
            ahead = [*needed] if start is None else [op, *needed]
            if asserts(nest) and _gathers(ahead, loops):
                continue
            if _conditions_around(op, nest) and not all(map(_is_always_safe, ahead)):
                continue
            if not any(_reads_any(each, written, buffers) for each in ahead):
                yield DetachableSum(op, start, loops, summed, frozenset(needed))


def iterations(loop: scf.ForOp, builder: Builder) -> Poly:
    first, stop, step = map(builder.indices.of, (loop.lb, loop.ub, loop.step))
    return maximum((stop - first).ceildiv(step), 0)


def iteration_of(loop: scf.ForOp, builder: Builder) -> Poly:
    """The number of the current iteration, from 0."""
    counter, first, step = map(builder.indices.of, (loop.body.block.args[0], loop.lb, loop.step))
    return (counter - first) // step


def _is_stored(op: Operation) -> bool:
    return any(isinstance(use.operation, memref.StoreOp) for result in op.results for use in result.uses)


def _ancestors_in(op: Operation, nest: Operation) -> Iterator[Operation]:
    while op is not nest and (parent := op.parent_op()):
        yield (op := parent)


def _loop_around(op: Operation) -> Operation | None:
    return next((each for each in ancestors(op) if not isinstance(each, scf.IfOp)), None)


def _conditions_around(op: Operation, nest: scf.ForOp) -> list[SSAValue]:
    return [each.cond for each in _ancestors_in(op, nest) if isinstance(each, scf.IfOp)]


def box_around(op: Operation, nest: scf.ForOp) -> list[scf.ForOp] | None:
    """The loops from `nest` down to `op`, if only conditions lie between them and their bounds are fixed."""
    loops: list[scf.ForOp] = []
    for parent in _ancestors_in(op, nest):
        if isinstance(parent, scf.IfOp):
            continue
        if not isinstance(parent, scf.ForOp) or (Indices().of(parent.step).constant or 0) <= 0:
            return None
        if any(nest.is_ancestor(x.owner) and not isinstance(x.owner, arith.ConstantOp) for x in (parent.lb, parent.ub)):
            return None
        loops.insert(0, parent)
    return loops


def _is_always_safe(op: Operation) -> bool:
    """Whether `op` may run where a condition skips it: it divides nothing, and reads only cells that exist."""
    indices = Indices()

    def is_inside(index: SSAValue, size: Poly) -> bool:
        loop = index.owner.parent_op() if isinstance(index, BlockArgument) and index.index == 0 else None
        last = indices.of(loop.ub) - 1 if isinstance(loop, scf.ForOp) else indices.of(index)
        return indices.of(index).low >= 0 and (size - 1 - last).low >= 0

    def is_safe(each: Operation) -> bool:
        if isinstance(each, memref.LoadOp):
            return not isinstance(each.memref.owner, DESCRIPTIONS) and all(
                map(is_inside, each.indices, indices.view(each.memref).sizes)
            )
        return not isinstance(each, DIVISIONS)

    return all(map(is_safe, op.walk()))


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
    op: Operation, start: int | None, stores: Sequence[Access], loops: Sequence[scf.ForOp], buffers: Buffers
) -> frozenset[scf.ForOp]:
    """If the nest does nothing but add `op`'s terms to cells, the loops that stay on one cell."""
    if len(stores) != 1 or any(loop.results for loop in loops):
        return frozenset()
    (store,) = stores
    if start is not None and not _updates(op, op.operands[start], store):
        return frozenset()
    deciding = [*store.operands[1:], *_conditions_around(op, loops[0])]
    place = _slice(deciding, loops)
    if place is None or any(_reads_any(each, {buffers.of(store.memref)}, buffers) for each in place):
        return frozenset()
    followed = {*deciding, *(value for each in place for inner in each.walk() for value in inner.operands)}
    summed = frozenset(loop for loop in loops if loop.body.block.args[0] not in followed)
    # These will run once, so they may neither assert nor print.
    others = (each for loop in summed for each in loop.walk() if each is not store and not each.regions)
    return summed if all(map(only_reads, others)) else frozenset()


def _updates(op: Operation, start: SSAValue, store: Access) -> bool:
    """Whether `start` is loaded from the cell that `store` puts `op`'s result in, and nothing else sees either."""
    load = start.owner
    if not isinstance(store, memref.StoreOp) or not isinstance(load, memref.LoadOp):
        return False
    is_update = store.value is op.results[0] and list(store.operands[1:]) == list(load.operands)
    return (
        is_update and start.has_one_use() and op.results[0].has_one_use() and load.parent is store.parent is op.parent
    )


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
