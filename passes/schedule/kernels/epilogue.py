"""Finishes sums: runs the contraction's `result` on lines of cells, through shared memory where lanes must regroup."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import gcd

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, SSAValue

from vyre_dialect.ir.abi import memref_type, storage_bits
from vyre_dialect.ir.memory_space import SHARED
from vyre_dialect.ir.sync_ops import WarpBarrierOp
from vyre_dialect.ir.types import ArrangementAttr
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES, CHUNK_BYTES, Arrangement
from vyre_dialect.isa.targets import WARP_SIZE
from vyre_dialect.passes.schedule.contraction.body import Axis, Cell
from vyre_dialect.passes.schedule.contraction.problem import Result
from vyre_dialect.passes.schedule.kernels.grid import Tile
from vyre_dialect.passes.schedule.kernels.line import Line
from vyre_dialect.passes.schedule.kernels.values import Item, convert, items, load, pack, store
from vyre_dialect.passes.symbolic.builder import Builder, Condition
from vyre_dialect.passes.symbolic.poly import Index, Poly

_LONGEST_LINE = 8
_OPS_PER_TURN = 256  # lines are batched, so that their loads overlap, until the loop's body is about this long


@dataclass(frozen=True)
class Sums:
    """Neighbouring cells along n whose loads are under way."""

    line: Line
    result: Result
    is_inside: Condition

    @staticmethod
    def start(b: Builder, result: Result, first: Cell, sums: Sequence[Item], is_inside: Condition) -> "Sums":
        line = Line.over(b, result.body, [{**first, Axis.N: first[Axis.N] + place} for place in range(len(sums))])
        type_ = result.sum.type
        line.known[result.sum] = [convert(b, item, type_) for item in sums]
        line.run(result.phases[0], is_inside, keep=True)
        return Sums(line, result, is_inside)

    def finish(self) -> None:
        self.line.run(self.result.phases[1], self.is_inside)


def finish_lines(
    b: Builder, result: Result, tile: Tile, lines: Sequence[tuple[Cell, Sequence[Item], Condition]]
) -> None:
    """Finishes the sums of each line, where its condition holds and it is inside the problem. All loads come first."""
    started: list[Sums] = []
    for first, sums, is_mine in lines:
        piece = tile.unbroken(Axis.N, len(sums))
        for start in range(0, len(sums), piece):
            cell = {**first, Axis.N: first[Axis.N] + start}
            is_inside = b.all_of(is_mine, tile.holds(b, cell, Axis.M, Axis.N))
            started.append(Sums.start(b, result, cell, sums[start : start + piece], is_inside))
    for sums in started:
        sums.finish()


@dataclass(frozen=True)
class Slab:
    """One warp's patch of shared memory, written as accumulators hold their cells and read back as whole lines."""

    b: Builder
    result: Result
    buffer: SSAValue
    warp: Poly
    lane: Poly
    run: int  # neighbours that a lane writes at once; 0 for opaque fragments

    @staticmethod
    def type(element: Attribute, warps: int, rows: int, cols: int, is_opaque: bool = False) -> MemRefType:
        layout = ArrangementAttr.of(Arrangement.PADDED if is_opaque else Arrangement.IN_ORDER)
        return MemRefType(element, [warps, rows, cols], layout, SHARED)

    def write(self, row: Index, col: Index, sums: Sequence[Item]) -> None:
        store(self.b, pack(self.b, sums), self.buffer, self._place(Poly.of(row), Poly.of(col)))

    def drain(self, tile: Tile, cell_at: Callable[[Poly, Poly], Cell]) -> None:
        """Finishes every sum; `cell_at` gives the problem's cell for a row and a column."""
        b, length = self.b, self._line
        _, rows, cols = memref_type(self.buffer).get_shape()
        lines, piece = rows * cols // length, min(length, self._chunk)
        turns = -(-lines // WARP_SIZE)
        wanted = max(1, _OPS_PER_TURN // (length * sum(1 for _ in self.result.body.block.walk()) + 16))
        batch = gcd(turns, 1 << wanted.bit_length() - 1)
        b.emit(WarpBarrierOp())
        with b.loop(0, turns // batch) as loop:
            batched: list[tuple[Cell, Sequence[Item], Condition]] = []
            for turn in range(batch):
                number = (loop.index * batch + turn) * WARP_SIZE + self.lane
                row, col = number // (cols // length), number % (cols // length) * length
                places = [self._place(row % rows, col + start) for start in range(0, length, piece)]
                sums = [item for place in places for item in items(load(b, self.buffer, place, piece))]
                batched.append((cell_at(row, col), sums, b.less(number, lines)))
            finish_lines(b, self.result, tile, batched)

    @property
    def _line(self) -> int:
        return gcd(self.result.width, memref_type(self.buffer).get_shape()[2], _LONGEST_LINE)

    @property
    def _chunk(self) -> int:
        """In elements."""
        return 8 * CHUNK_BYTES // storage_bits(memref_type(self.buffer).element_type)

    def _place(self, row: Poly, col: Poly) -> list[Index]:
        """XORs chunks so that neither side meets a bank twice: quads write to several rows, and lines span chunks."""
        if not self.run:
            return [self.warp, row, col]
        chunk, banks = col // self._chunk, BANK_ROW_BYTES // CHUNK_BYTES
        per_row = memref_type(self.buffer).get_shape()[2] // self._chunk
        width = gcd(per_row, banks)
        quad = min(width, 4 * self.run // self._chunk)
        by_row = row // (banks // width) % (width // quad) * quad
        by_line = (row * per_row + chunk) // banks % min(2, max(1, self._line // self._chunk))
        return [self.warp, row, (chunk ^ by_row + by_line) * self._chunk + col % self._chunk]
