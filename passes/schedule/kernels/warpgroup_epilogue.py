"""Finishes a warpgroup's sums. Each warp passes its 16 rows through its own shared memory, a panel at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, i1
from xdsl.ir import Operation, SSAValue

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.memory_ops import StmatrixOp
from vyre_dialect.ir.memory_space import SHARED
from vyre_dialect.ir.sync_ops import ProxyFenceOp, WarpBarrierOp
from vyre_dialect.ir.tma_ops import TmaCommitOp, TmaPrefetchOp, TmaStoreOp, TmaWaitOp
from vyre_dialect.ir.types import ArrangementAttr, tile_layout
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES, SWIZZLE_WIDTHS, Arrangement
from vyre_dialect.isa.targets import TMA_ALIGNMENT, WARP_SIZE
from vyre_dialect.passes.schedule.contraction.body import Axis, Cell
from vyre_dialect.passes.schedule.contraction.problem import Result
from vyre_dialect.passes.schedule.contraction.product import Product
from vyre_dialect.passes.schedule.kernels.epilogue import Slab, Sums
from vyre_dialect.passes.schedule.kernels.grid import Tile
from vyre_dialect.passes.schedule.kernels.tma import Mapped
from vyre_dialect.passes.schedule.kernels.values import pack, store
from vyre_dialect.passes.schedule.schedule import Schedule
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.poly import Index, Poly, maximum

BAND = 16  # rows of an accumulator that one warp holds
_MOST_ADDENDS = 2  # that are prefetched; each takes a tensor map, and room in L2
_PANELS = 2  # a warp fills one while TMA drains the other


def mapped_output(result: Result, cols: int) -> Mapped | None:
    """The result's one store as TMA would make it. Rows end on whole chunks, so that no store is cut within one."""
    if (access := result.only_store) is None:
        return None
    mapped = Mapped.of(result.body, access, (Axis.M, Axis.N))
    if isinstance(mapped, str) or mapped.bits > 32 or memref_type(access.memref).element_type == i1:
        return None
    is_whole = result.body.extent(Axis.N).divisor * mapped.bits % (8 * TMA_ALIGNMENT) == 0
    panel = gcd(cols, 8 * BANK_ROW_BYTES // mapped.bits)
    has_panels = panel * mapped.bits >= 8 * SWIZZLE_WIDTHS[0] and mapped.matrix.holds({Axis.M: BAND, Axis.N: panel})
    return mapped if is_whole and has_panels else None


def mapped_addends(result: Result) -> list[Mapped]:
    """The whole matrices that the result reads, such as the old C or a residual, as TMA would fetch them."""
    found = (Mapped.of(result.body, op, (Axis.M, Axis.N)) for op in result.phases[0] if isinstance(op, memref.LoadOp))
    whole = [mapped for mapped in found if isinstance(mapped, Mapped) and not mapped.matrix.runs]
    return [mapped for mapped in whole if mapped.bits <= 32][:_MOST_ADDENDS]


@dataclass(frozen=True)
class Prefetcher:
    """Brings a tile of an addend into L2 during the last steps of k, so that the epilogue does not wait for memory."""

    mapped: Mapped
    tensor_map: SSAValue
    cols: int

    @staticmethod
    def encode(b: Builder, mapped: Mapped, schedule: Schedule) -> "Prefetcher":
        return Prefetcher(mapped, mapped.encode(b, schedule.tile[0], BANK_ROW_BYTES), schedule.tile[1])

    def fetch(self, b: Builder, tile: Tile, step: Poly) -> None:
        """One panel a step, which leaves most of the bandwidth to the operands."""
        width = 8 * BANK_ROW_BYTES // self.mapped.bits
        panel = step - maximum(0, tile.steps - Poly.of(self.cols).ceildiv(width))
        corner = self.mapped.matrix.coordinates(tile.cell({Axis.N: panel * width}))
        b.branch(b.less(-1, panel), lambda: b.emit(TmaPrefetchOp(operands=[self.tensor_map, b.subscripts(corner)])))


def patch_type(product: Product, schedule: Schedule) -> MemRefType:
    warps, cols = schedule.threads // WARP_SIZE, schedule.tile[1]
    if (output := mapped_output(product.problem.result, cols)) is None:
        return Slab.type(product.sum_type, warps, BAND, gcd(cols, 64))
    shape = [warps, _PANELS, BAND, gcd(cols, 8 * BANK_ROW_BYTES // output.bits)]
    return MemRefType(
        memref_type(output.matrix.root).element_type, shape, ArrangementAttr.of(Arrangement.SWIZZLED), SHARED
    )


@dataclass(frozen=True)
class BandWriter:
    """A band's registers are as `wgmma` leaves them: for each 8 columns, a pair in row `lane // 4`, then 8 down."""

    b: Builder
    result: Result
    patch: SSAValue
    output: tuple[Mapped, SSAValue] | None  # with its tensor map
    warp: Poly
    lane: Poly

    def write(self, tile: Tile, bands: Sequence[tuple[Poly, Sequence[SSAValue]]]) -> None:
        """Each band is its first row and its registers."""
        width = memref_type(self.patch).get_shape()[-1]
        panels = [
            (tile.cell({Axis.M: top, Axis.N: left}), registers[left // 2 :][: width // 2])
            for top, registers in bands
            for left in range(0, 2 * len(registers), width)
        ]
        if self.output is None:
            for corner, registers in panels:
                self._through_slab(tile, corner, registers)
            return
        # One panel's loads are in flight while the one before it is finished.
        started = self._start(tile, *panels[0])
        for place, (corner, _) in enumerate(panels):
            current, started = started, self._start(tile, *panels[place + 1]) if place + 1 < len(panels) else []
            is_reused_at_once = place == 0 and len(panels) % _PANELS != 0
            with self.b.citing(self._store):
                self._through_tma(corner, current, place % _PANELS, pending=0 if is_reused_at_once else _PANELS - 1)

    def close(self) -> None:
        """Shared memory must outlive the stores that read it."""
        if self.output:
            self._as_leader(TmaWaitOp(0, read=True))

    @property
    def _store(self) -> memref.StoreOp:
        assert self.result.only_store is not None
        return self.result.only_store

    def _pairs(self, registers: Sequence[SSAValue]) -> list[tuple[Poly, Poly, Sequence[SSAValue]]]:
        return [
            (self.lane // 4 + first % 4 * 4, self.lane % 4 * 2 + first // 4 * 8, registers[first : first + 2])
            for first in range(0, len(registers), 2)
        ]

    def _through_slab(self, tile: Tile, corner: Cell, registers: Sequence[SSAValue]) -> None:
        slab = Slab(self.b, self.result, self.patch, self.warp, self.lane, run=2)
        for row, col, pair in self._pairs(registers):
            slab.write(row, col, pair)
        slab.drain(tile, lambda row, col: _moved(corner, row, col))
        self.b.emit(WarpBarrierOp())

    def _start(self, tile: Tile, corner: Cell, registers: Sequence[SSAValue]) -> list[Sums]:
        cells = [(_moved(corner, row, col), pair) for row, col, pair in self._pairs(registers)]
        return [
            Sums.start(self.b, self.result, cell, pair, tile.holds(self.b, cell, Axis.M, Axis.N))
            for cell, pair in cells
        ]

    def _through_tma(self, corner: Cell, started: Sequence[Sums], panel: int, pending: int) -> None:
        b, access = self.b, self._store
        assert self.output is not None
        mapped, tensor_map = self.output
        pairs = [pack(b, sums.line.values(access.value)) for sums in started]
        self._as_leader(TmaWaitOp(pending, read=True))
        b.emit(WarpBarrierOp())
        if mapped.bits == 16:
            for first in range(0, len(pairs), 4):
                place = [self.warp, panel, self.lane % 16, self.lane // 16 * 8 + first * 4]
                b.emit(StmatrixOp(pairs[first : first + 4], self.patch, b.subscripts(place)))
        else:
            self._store_pairs(pairs, panel, is_wide=mapped.bits == 32)
        b.emit(ProxyFenceOp())
        b.emit(WarpBarrierOp())
        operands = [
            tensor_map,
            b.subscripts(mapped.matrix.coordinates(corner)),
            self.patch,
            b.subscripts([self.warp, panel, 0, 0]),
        ]
        self._as_leader(TmaStoreOp(operands=operands), TmaCommitOp())

    def _store_pairs(self, pairs: Sequence[SSAValue], panel: int, is_wide: bool) -> None:
        """Quads of 32 bytes in neighbouring rows would share banks, so odd rows start with a panel's other half."""
        b, row = self.b, self.lane // 4
        half = len(pairs) // 2 if is_wide and tile_layout(memref_type(self.patch)).row_bytes == BANK_ROW_BYTES else 0
        is_odd = b.equal(row % 2, 1) if half else False
        for place, pair in enumerate(pairs):
            block = Poly.of(place // 2) ^ row % 2 * (half // 2)
            subscripts = [self.warp, panel, row + place % 2 * 8, block * 8 + self.lane % 4 * 2]
            store(b, b.select(is_odd, pairs[place ^ half], pair), self.patch, subscripts)

    def _as_leader(self, *ops: Operation) -> None:
        def build() -> None:
            for op in ops:
                self.b.emit(op)

        self.b.branch(self.b.equal(self.lane, 0), build)


def _moved(corner: Cell, row: Index, col: Index) -> Cell:
    return {**corner, Axis.M: corner[Axis.M] + row, Axis.N: corner[Axis.N] + col}
