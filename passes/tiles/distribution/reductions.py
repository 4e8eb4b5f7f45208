"""A reduction goes through a thread's registers, then a warp's lanes, then shared memory."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import MemRefType, i1, i32
from xdsl.ir import SSAValue

from vyre_dialect.ir.memory_ops import StageOp
from vyre_dialect.ir.memory_space import SHARED
from vyre_dialect.ir.tile_ops import ReduceOp
from vyre_dialect.ir.tile_types import tile_of
from vyre_dialect.isa.layouts import Digit, Layout, count_of, offset_of, split_digits
from vyre_dialect.isa.targets import WARP_SIZE
from vyre_dialect.passes.symbolic.builder import INDEX
from vyre_dialect.passes.tiles.cells.body import Body
from vyre_dialect.passes.tiles.distribution.thread import Registers, Thread
from vyre_dialect.passes.tiles.values import Item, convert, load, scalar, store

Partials = list[list[Item]]  # for each operand, a value for each element of the result


def reduce(thread: Thread, op: ReduceOp) -> None:
    layout, body = tile_of(op.inputs[0]).layout, Body(op.body.block, {}, thread.b.indices)
    partials = _combined(thread, body, _own_terms(thread, op, layout))
    split = split_digits(layout.thread_digits, WARP_SIZE)
    assert split is not None
    can_shuffle = thread.kernel.target.prints_ptx and all(tile_of(tile).element_type != INDEX for tile in op.inputs)
    lanes, weight = split[0] if can_shuffle else (), 1
    for digit in lanes:
        for bit in range(digit.size.bit_length() - 1) if digit.step(op.axis) else ():
            others = [[_shuffled(thread, value, weight << bit) for value in values] for values in partials]
            partials = thread.apply(body, [*partials, *others])
        weight *= digit.size
    left = (Digit(weight), *(split[1] if can_shuffle else layout.thread_digits))
    if any(digit.step(op.axis) for digit in left):
        partials = _combined(thread, body, _exchanged(thread, op, partials, left))
    for result, values in zip(op.outputs, partials, strict=True):
        thread.registers[result] = Registers(thread.b, values)


def _own_terms(thread: Thread, op: ReduceOp, layout: Layout) -> list[Partials]:
    numbers: dict[int, list[int]] = {}
    for number, offset in enumerate(layout.offsets):
        numbers.setdefault(offset[op.axis], []).append(number)
    inputs = [thread.registers[tile].elements for tile in op.inputs]
    return [[[values[number] for number in term] for values in inputs] for term in numbers.values()]


def _combined(thread: Thread, body: Body, terms: Sequence[Partials]) -> Partials:
    """In pairs, which keeps chains of dependent instructions short."""
    while len(terms) > 1:
        pairs = [thread.apply(body, [*x, *y]) for x, y in zip(terms[::2], terms[1::2], strict=False)]
        terms = [*pairs, *terms[2 * len(pairs) :]]
    return terms[0]


def _shuffled(thread: Thread, value: Item, distance: int) -> SSAValue:
    from vyre_dialect.upstream.dialects.gpu import ShuffleMode, ShuffleOp

    b, type_ = thread.b, scalar(thread.b, value).type
    sent = scalar(b, convert(b, value, i32) if type_ == i1 else value)
    received, _ = b.emit(ShuffleOp(ShuffleMode.XOR, sent, b.constant(distance, i32), b.constant(WARP_SIZE, i32)))
    return scalar(b, convert(b, received, type_)) if type_ == i1 else received


def _exchanged(thread: Thread, op: ReduceOp, partials: Partials, digits: Sequence[Digit]) -> list[Partials]:
    """The partials of all threads that differ from this one in the `digits` along the axis."""
    b, whole, reduced = thread.b, tile_of(op.inputs[0]).layout, tile_of(op.outputs[0])
    numbering: list[Digit] = []
    for digit in digits:
        step = count_of(each for each in numbering if each.row_step) if digit.step(op.axis) else 0
        numbering.append(Digit(digit.size, row_step=step))
    count, own = count_of(each for each in numbering if each.row_step), offset_of(tuple(numbering), thread.id)[0]
    # Of the lanes that shuffled, the first writes; so does the first of threads that hold copies.
    shuffled = whole.origin(thread.id % digits[0].size)[op.axis]
    is_writer, kept = b.equal(whole.copy(thread.id) + shuffled, 0), 1 - op.axis
    first = reduced.layout.origin(thread.id)[kept]
    cells = [first + offset[kept] for offset in reduced.layout.offsets]
    types = (
        MemRefType(tile_of(tile).element_type, [count, reduced.shape[kept]], memory_space=SHARED) for tile in op.inputs
    )
    stages = [b.value(StageOp(type_)) for type_ in types]
    for stage, values in zip(stages, partials, strict=True):
        for cell, value in zip(cells, values, strict=True):
            b.branch(is_writer, partial(store, b, scalar(b, value), stage, [own, cell]))
    thread.barrier()
    terms: list[Partials] = [
        [[load(b, stage, [n, cell], 1) for cell in cells] for stage in stages] for n in range(count)
    ]
    thread.barrier()  # in a loop, the next iteration writes here again
    return terms
