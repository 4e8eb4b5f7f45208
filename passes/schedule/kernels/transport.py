"""The ways from memory into fragments: per-lane loads, `ldmatrix`, and `wmma`'s own loads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import SSAValue

from vyre_dialect.ir.fragment_ops import LoadOp, PermuteBytesOp, RoundTf32Op
from vyre_dialect.ir.memory_ops import LdmatrixOp
from vyre_dialect.ir.types import FragmentType
from vyre_dialect.isa.forms import MmaForm
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.targets import WMMA_ALIGNMENT
from vyre_dialect.passes.schedule.contraction.body import Axis, strided_view
from vyre_dialect.passes.schedule.contraction.matrix import Matrix
from vyre_dialect.passes.schedule.contraction.product import Feed
from vyre_dialect.passes.schedule.kernels.fill import fetch
from vyre_dialect.passes.schedule.kernels.grid import Tile
from vyre_dialect.passes.schedule.kernels.stage import Stage
from vyre_dialect.passes.schedule.kernels.values import load, pack
from vyre_dialect.passes.schedule.schedule import Transport
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.poly import Index, Poly, minimum

# A register of an operand holds a part of a block of 8 cells of m or n by 16 bytes of k; this is the block's corner.
Corner = tuple[int, int]


def opaque_matrix(feed: Feed) -> Matrix | None:
    """The operand in global memory, if it is made of whole fragments that are aligned as `wmma` demands."""
    operand = feed.operand
    if (
        operand.plain_load is None
        or not feed.is_verbatim
        or any(operand.body.extent(axis).divisor % 16 for axis in feed.axes)
    ):
        return None
    matrix = Matrix.of(operand.body, operand.plain_load, feed.axes)
    return matrix if matrix and not matrix.runs and matrix.is_aligned(WMMA_ALIGNMENT) else None


@dataclass(frozen=True)
class Reader:
    """One warp's view of one operand. Without a `buffer` it reads global memory, and a slot is a step of k."""

    b: Builder
    stage: Stage
    buffer: SSAValue | None
    tile: Tile
    form: MmaForm
    start: Poly  # of the warp's share, within the block's tile
    lane: Poly

    @property
    def role(self) -> Role:
        return (Role.A, Role.B)[self.stage.side]

    @cached_property
    def type(self) -> FragmentType:
        return FragmentType.of(self.form, self.role, self._is_transposed)

    @property
    def _is_transposed(self) -> bool:
        return self.stage.feed.is_k_major != (self.role is Role.A)

    @property
    def origins(self) -> range:
        """Where each fragment starts along m or n, within the warp's share."""
        side = self.stage.side
        return range(0, self.stage.schedule.warp_tile[side], (self.form.m, self.form.n)[side])

    @property
    def is_interleaved(self) -> bool:
        """Whether each 16 cells of m or n are held as the even ones, then the odd ones."""
        feed = self.stage.feed
        return self.stage.transport is Transport.LDMATRIX and not feed.is_k_major and feed.bits == 8

    def position(self, held: Poly) -> Poly:
        """Which cell of the warp's share is held at place `held` of its fragments."""
        return held // 16 * 16 + held % 8 * 2 + held // 8 % 2 if self.is_interleaved else held

    def line(self, slot: Index, across: Index, k: Index, length: int) -> SSAValue:
        """`length` neighbours along k."""
        b, feed, across = self.b, self.stage.feed, self.start + across
        if self.buffer is None:
            deep = k * feed.operand.k_unit + slot * self.stage.schedule.tile[2]
            return pack(
                b,
                fetch(b, feed, self.tile, self.tile.cell({feed.operand.axis: across, Axis.K: deep}), Axis.K, length)(),
            )
        if feed.is_k_major:
            return load(b, self.buffer, [slot, across, k], length)
        return pack(b, [load(b, self.buffer, [slot, k + place, across], 1) for place in range(length)])

    def opaque_fragments(self, slot: Index, k: int) -> list[SSAValue]:
        b, feed = self.b, self.stage.feed
        fragments: list[SSAValue] = []
        for origin in self.origins:
            offsets: dict[Axis, Index] = {feed.operand.axis: self.start + origin, Axis.K: k}
            if self.buffer is None:
                buffer, place = self._global_fragment(slot, offsets), [0, 0]
            else:
                buffer, place = self.buffer, [slot, *(offsets[axis] for axis in feed.axes)]
            fragments.append(b.value(LoadOp(buffer, b.subscripts(place), self.type, self._is_transposed)))
        return fragments

    def _global_fragment(self, step: Index, offsets: dict[Axis, Index]) -> SSAValue:
        """A fragment past the edge of m or n repeats the last one; its sums are never stored."""
        feed, operand, side = self.stage.feed, self.stage.feed.operand, self.form.m
        matrix = opaque_matrix(feed)
        assert matrix is not None and operand.plain_load is not None
        cell = self.tile.cell({**offsets, Axis.K: offsets[Axis.K] + step * self.stage.schedule.tile[2]})
        cell[operand.axis] = minimum(cell[operand.axis], operand.body.extent(operand.axis) - side)
        start = operand.body.address(operand.plain_load, cell)
        return strided_view(self.b, matrix.root, start, [side, side], [matrix.row_stride, 1])

    def registers(self, slot: Index, k: int) -> dict[Corner, SSAValue]:
        """The registers of all the warp's fragments that start at `k`."""
        corners = [corner for origin in self.origins for corner in self.corners(origin)]
        if self.is_interleaved:
            return self._transposed_bytes(slot, k, corners)
        if self.stage.transport is Transport.LDMATRIX:
            loaded = self._matrices(slot, k, corners, self._plain_row)
        else:
            run = self.form.layout(self.role).contiguous
            loaded = [
                self.line(slot, across + self.lane // 4, k + deep + self.lane % 4 * run, run)
                for across, deep in corners
            ]
        if self.stage.feed.needs_rounding:
            loaded = [self.b.pure(RoundTf32Op, [register], f32) for register in loaded]
        return dict(zip(corners, loaded, strict=True))

    def corners(self, origin: int) -> list[Corner]:
        """Those of one fragment's registers, in order."""
        layout = self.form.layout(self.role)
        cells = (layout.cell(0, element) for element in range(0, layout.elements, layout.contiguous))
        return [(origin + row, col) if self.role is Role.A else (origin + col, row) for row, col in cells]

    def _plain_row(self, across: Poly, k: Poly, row: Poly) -> tuple[Poly, Poly]:
        return (self.start + across + row, k) if self.stage.feed.is_k_major else (k + row, self.start + across)

    def _matrices(
        self, slot: Index, k: int, corners: Sequence[Corner], row_of: Callable[[Poly, Poly, Poly], tuple[Poly, Poly]]
    ) -> list[SSAValue]:
        """One register for each corner, up to four an instruction."""
        assert self.buffer is not None
        registers: list[SSAValue] = []
        type_ = i32 if self.is_interleaved else self.type.register_type
        while left := corners[len(registers) :]:
            count = 4 if len(left) >= 4 else 2 if len(left) >= 2 else 1
            # The corners of a group are a corner plus any choice of two steps, so a lane finds its own by two bits.
            corner = [Poly.of(left[0][0]), Poly.of(left[0][1] + k)]
            for bit in range(1, count // 2 + 1):
                for axis in (0, 1):
                    corner[axis] += self.lane // (8 * bit) % 2 * (left[bit][axis] - left[0][axis])
            subscripts = self.b.subscripts([slot, *row_of(corner[0], corner[1], self.lane % 8)])
            registers += self.b.emit(
                LdmatrixOp(self.buffer, subscripts, [type_] * count, not self.stage.feed.is_k_major)
            )
        return registers

    def _transposed_bytes(self, slot: Index, k: int, corners: Sequence[Corner]) -> dict[Corner, SSAValue]:
        """`ldmatrix` transposes pairs of bytes, so two registers hold four k of two neighbours; `prmt` parts them.

        The upper half of a quad's rows is taken from the other matrix, which spreads each over all the banks.
        """
        b = self.b
        blocks = [(across, deep) for across, deep in corners if across % 16 == 0]
        halves = [(across, deep + 2 * half) for across, deep in blocks for half in (0, 1)]

        def row_of(across: Poly, k: Poly, row: Poly) -> tuple[Poly, Poly]:
            half = k % 4 // 2 ^ row // 4
            return k // 4 * 4 + row // 2 * 4 + half * 2 + row % 2, self.start + across

        loaded, is_upper = self._matrices(slot, k, halves, row_of), self.lane % 4 // 2
        registers: dict[Corner, SSAValue] = {}
        for parity, (lower, upper) in enumerate(((0x6420, 0x2064), (0x7531, 0x3175))):
            selector = b.integer(is_upper * (upper - lower) + lower, i32)
            for place, (across, deep) in enumerate(blocks):
                registers[across + 8 * parity, deep] = b.pure(
                    PermuteBytesOp, [*loaded[2 * place : 2 * place + 2], selector], i32
                )
        return registers
