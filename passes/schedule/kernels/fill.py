"""Brings operands in from global memory. Cells past an edge become zero, after any work on the operand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import gcd

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, f32, i8, i32
from xdsl.ir import SSAValue

from vyre_dialect.ir.memory_ops import AsyncCopyOp
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES, Arrangement
from vyre_dialect.isa.elements import BYTE_CONTAINER_SHIFT
from vyre_dialect.passes.schedule.contraction.body import Axis, Cell
from vyre_dialect.passes.schedule.contraction.product import Feed
from vyre_dialect.passes.schedule.kernels.grid import Tile
from vyre_dialect.passes.schedule.kernels.line import Line
from vyre_dialect.passes.schedule.kernels.stage import Stage
from vyre_dialect.passes.schedule.kernels.values import Item, convert, items, pack, scalar, store, zero
from vyre_dialect.passes.symbolic.builder import Builder, Condition
from vyre_dialect.passes.symbolic.poly import Index, Poly, maximum, minimum

_BITS_BEYOND_TF32, _MAGNITUDE, _INFINITY = 13, 0x7FFFFFFF, 0x7F800000  # of an f32


def fetch(
    b: Builder, feed: Feed, tile: Tile, first: Cell, along: Axis, length: int, wanted: Condition = True
) -> Callable[[], list[Item]]:
    """Issues the loads for a line of cells. Calling the result builds the rest of the work, and gives the line."""
    operand = feed.operand
    unit = operand.k_unit if along is Axis.K else 1
    piece = tile.unbroken(along, length, unit)
    pieces: list[tuple[Line, Condition]] = []
    for start in range(0, length, piece):
        cells = [{**first, along: first[along] + place * unit} for place in range(start, start + piece)]
        line, is_inside = Line.over(b, operand.body, cells), tile.holds(b, cells[0], operand.axis, Axis.K)
        line.run(operand.ops, b.all_of(wanted, is_inside), keep=True)
        pieces.append((line, is_inside))

    def finish() -> list[Item]:
        elements: list[Item] = []
        for line, is_inside in pieces:
            staged = [_staged(b, feed, item) for item in line.values(operand.value)]
            if is_inside is not True and (operand.load is None or operand.type != feed.type):
                packed = pack(b, staged)
                staged = items(b.select(is_inside, packed, zero(b, packed.type)))
            elements += staged
        return elements

    return finish


def _staged(b: Builder, feed: Feed, item: Item) -> Item:
    operand, element = feed.operand, feed.element
    if feed.imitates_tf32:
        return _nearest_tf32(b, scalar(b, item))
    if element is None or not element.is_float or feed.type != i8:
        return convert(b, item, feed.type, operand.unsigned)
    bits = convert(b, b.pure(arith.BitcastOp, [scalar(b, item)], IntegerType(element.bits)), i8, unsigned=True)
    return b.binary(arith.ShLIOp, scalar(b, bits), b.constant(BYTE_CONTAINER_SHIFT[element], i8))


def _nearest_tf32(b: Builder, value: SSAValue) -> SSAValue:
    """In integer code, which every target has. Ties go away from zero, as in `vyre.round_tf32`."""
    bits, unit = b.pure(arith.BitcastOp, [value], i32), 1 << _BITS_BEYOND_TF32
    rounded = b.binary(arith.AndIOp, b.binary(arith.AddiOp, bits, b.constant(unit // 2, i32)), b.constant(-unit, i32))
    magnitude = b.binary(arith.AndIOp, bits, b.constant(_MAGNITUDE, i32))
    is_nan = b.value(arith.CmpiOp(magnitude, b.constant(_INFINITY, i32), "sgt"))
    return b.pure(arith.BitcastOp, [b.select(is_nan, bits, rounded)], f32)


@dataclass(frozen=True)
class Filler:
    """Shares the lines of one stage among a block's threads."""

    b: Builder
    stage: Stage
    buffer: SSAValue
    tile: Tile
    thread: Poly

    def copy(self, step: Index, slot: Index) -> None:
        """Starts this thread's asynchronous copies for `step` of k."""
        for row, col, is_mine in self._lines():
            for start in range(0, self.stage.line, self.stage.copy_length):
                self._copy(step, [slot, row, col + start], is_mine)

    def fetch(self, step: Index, wanted: Condition) -> Callable[[Index], None]:
        """Loads this thread's lines for `step` into registers. Calling the result stores them in a slot."""
        b, stage = self.b, self.stage
        lines = [
            (
                row,
                col,
                is_mine,
                fetch(
                    b,
                    stage.feed,
                    self.tile,
                    self._cell(step, row, col),
                    stage.feed.axes[1],
                    stage.line,
                    b.all_of(wanted, is_mine),
                ),
            )
            for row, col, is_mine in self._lines()
        ]

        def deposit(slot: Index) -> None:
            for row, col, is_mine, finish in lines:
                line, piece = finish(), min(stage.line, stage.stored_length)
                for start in range(0, stage.line, piece):
                    stored = pack(b, line[start : start + piece])
                    b.branch(is_mine, partial(store, b, stored, self.buffer, [slot, row, col + start]))

        return deposit

    def _lines(self) -> Iterator[tuple[Poly, Poly, Condition]]:
        """Threads go down one 128-byte panel after another, so a thread's lines share rows and their pointers."""
        stage, (rows, cols) = self.stage, self.stage.shape
        panel = max(stage.line, gcd(cols, 8 * BANK_ROW_BYTES // stage.feed.bits))
        across = panel // stage.line
        # Eight threads store at once, and of short padded rows it is not neighbours that lie in different banks.
        is_spread = stage.schedule.arrangement is Arrangement.PADDED and across in (2, 4) and rows % 8 == 0
        for first in range(0, stage.lines, stage.schedule.threads):
            number = self.thread + first
            col = number // (across * rows) * panel + number % across * stage.line
            row = number // across % rows
            if is_spread:
                row = row // 8 * 8 + row % (8 // across) * across + row % 8 // (8 // across)
            yield row, col, self.b.less(number, stage.lines)

    def _cell(self, step: Index, row: Index, col: Index) -> Cell:
        feed = self.stage.feed
        offsets = dict(zip(feed.axes, (row, col), strict=True))
        offsets[Axis.K] = offsets[Axis.K] * feed.operand.k_unit + step * self.stage.schedule.tile[2]
        return self.tile.cell(offsets)

    def _copy(self, step: Index, place: Sequence[Index], is_mine: Condition) -> None:
        b, tile, operand, length = self.b, self.tile, self.stage.feed.operand, self.stage.copy_length
        across, along = self.stage.feed.axes
        first, last = (self._cell(step, place[1], place[2] + offset) for offset in (0, length - 1))
        checked = [across]
        if across is not Axis.K and across in tile.edges:
            # Repeating the last row costs nothing in the loop, and the sums of rows past the edge are never stored.
            row, checked = {across: minimum(first[across], tile.edges[across] - 1)}, []
            first, last = {**first, **row}, {**last, **row}
        if tile.unbroken(along, length, operand.k_unit) == length:
            count, is_inside = Poly.of(length), tile.holds(b, first, *checked, along)
        else:
            left = (tile.edges[along] - first[along]).ceildiv(operand.k_unit)
            count, is_inside = maximum(0, minimum(left, length)), tile.holds(b, first, *checked)
        assert operand.load is not None
        line = Line.over(b, operand.body, [first, last])
        source, subscripts = line.place(operand.load)
        if operand.mask:
            is_inside = b.all_of(is_inside, scalar(b, line.values(operand.mask)[0]))
        valid = None if count == length and is_inside is True else b.select(is_inside, b.index(count), b.index(0))
        copy = AsyncCopyOp(length, source, b.subscripts(subscripts), self.buffer, b.subscripts(place), valid)
        with b.citing(operand.load):
            b.branch(is_mine, lambda: b.emit(copy))
