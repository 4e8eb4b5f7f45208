"""Ranks the ways to tile a product. The cycle counts are a coarse model, good for ranking and nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product as combinations
from math import ceil, prod

from vyre_dialect.ir.abi import storage_bits
from vyre_dialect.ir.schedule import Constraints, Fill, Path, Schedule
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES
from vyre_dialect.isa.elements import FP8
from vyre_dialect.isa.forms import Family
from vyre_dialect.isa.rates import typical_card
from vyre_dialect.isa.targets import (
    MAX_ACCESS_BYTES,
    MAX_THREAD_REGISTERS,
    SECTOR_BYTES,
    SM_REGISTERS,
    WARP_SIZE,
    Capabilities,
)
from vyre_dialect.isa.tile_layouts import FMA_LANES, warp_unit
from vyre_dialect.passes.schedule.contraction.problem import Operand
from vyre_dialect.passes.schedule.contraction.product import Feed, Product
from vyre_dialect.passes.tiles.cells.body import TILE_AXES, FlatAxis
from vyre_dialect.passes.tiles.cells.tma import Mapped

UNKNOWN_SIZE = 4096  # what a `?` is planned as
_SIDES = (256, 128, 64, 32, 16)
_WARP_GRIDS = sorted(((m, n) for m, n in combinations(range(1, 17), repeat=2) if m * n <= 32), key=lambda g: -prod(g))
_USUAL_WARP_GRIDS = [(m, n) for m, n in _WARP_GRIDS if m * n in (1, 2, 4, 8)]
_SPLITS = (1, 2, 3, 4, 6, 8, 16, 32, 64)
_SHORTEST_SPLIT = 512  # of k
_FP8_FLUSH = 128  # of k

_L2_BYTES_PER_CYCLE = 32  # for one SM
_MEMORY_LATENCY = 700
LAUNCH_CYCLES = 4000
_MOST_FILL_REGISTERS = 32
_SPARE_REGISTERS = 24


@dataclass(frozen=True)
class Shape:
    tile: tuple[int, ...]
    warps: tuple[int, ...]
    split_k: int

    @staticmethod
    def of(schedule: Schedule) -> "Shape":
        return Shape(schedule.tile, schedule.warps, schedule.split_k)


@dataclass(frozen=True)
class Model:
    """One product on one path and target."""

    product: Product
    path: Path
    fill: Fill
    target: Capabilities
    sm_count: int
    constraints: Constraints
    short_side: int | None  # what to plan a `?` m as, or else a `?` n

    def ranked(self) -> list[Shape]:
        """Every shape that the constraints allow, best first."""
        shapes = (
            Shape(tile, warps, split)
            for tile in filter(self._stays_within_runs, self._tiles())
            for warps in self._warp_grids(tile)
            for split in self._splits(tile)
        )

        def rank(shape: Shape) -> tuple[float, ...]:
            return self._excess(shape), self._splits_sectors(shape), self._gathers_bytes(shape), self.cycles(shape)

        return sorted(shapes, key=rank)

    @cached_property
    def sizes(self) -> dict[FlatAxis, int]:
        extents = {
            axis: self.product.problem.extent(axis) for axis in (FlatAxis.BATCH, FlatAxis.M, FlatAxis.N, FlatAxis.K)
        }
        guess = {axis: 1 if axis is FlatAxis.BATCH else UNKNOWN_SIZE for axis in extents}
        if self.short_side:
            guess[FlatAxis.N if extents[FlatAxis.M].constant else FlatAxis.M] = self.short_side
        return {axis: extent.constant or min(guess[axis], extent.high) for axis, extent in extents.items()}

    @cached_property
    def unit(self) -> tuple[int, int, int]:
        """What a warp's share of a tile must be a multiple of."""
        form = self.product.decision.form
        return *warp_unit(form), form.k if form else 1

    @cached_property
    def flush(self) -> int:
        if self.path is not Path.WGMMA or not self.product.form.acc.is_float:
            return 0
        return (
            self.constraints.flush if self.constraints.flush is not None else _FP8_FLUSH * (self.product.form.a in FP8)
        )

    def steps(self, shape: Shape) -> int:
        return ceil(ceil(self.sizes[FlatAxis.K] / shape.tile[2]) / shape.split_k)

    def blocks(self, shape: Shape) -> int:
        return self._tile_count(shape.tile) * shape.split_k

    def most_stages(self, shape: Shape) -> int:
        """Deeper rings than this hide no more latency."""
        if self.fill is Fill.TMA:
            return 8
        if self.fill is Fill.NONE:
            return 0
        is_light = self._stage_bytes(shape) <= 12 * 1024
        return min(max(2, self.steps(shape)), (6 if is_light else 4) if self._has_async_copies else 2)

    def sum_registers(self, shape: Shape) -> int:
        cells = prod(self._sides(shape)[:2]) // (prod(shape.warps) * WARP_SIZE)
        return cells * storage_bits(self.product.sum_type) // 32 * (2 if self.flush else 1)

    def _sides(self, shape: Shape) -> tuple[int, int, int]:
        """Of the one tile that would cost the same: twin operands lie side by side."""
        (m, n, k), copies = shape.tile, self.product.problem.copies
        return m * copies[0], n * copies[1], k

    @cached_property
    def _bytes(self) -> float:
        return self.product.feeds[0].bits / 8

    @cached_property
    def _has_async_copies(self) -> bool:
        return any(map(self._is_async, self.product.feeds[:2]))

    def _is_async(self, feed: Feed) -> bool:
        return self.fill is Fill.ASYNC and feed.is_verbatim and feed.operand.width * feed.bits >= 32

    @cached_property
    def _fill_costs(self) -> list[tuple[float, float]]:
        """Registers and instructions for each element of a, then of b."""

        def cost(feed: Feed) -> tuple[float, float]:
            operand, width = feed.operand, min(feed.operand.cells_per_load, 512 // feed.bits)
            if self.fill is Fill.TMA or self._is_async(feed):
                return 0, 0 if self.fill is Fill.TMA else 1 / width
            work = 0 if feed.is_verbatim else len(operand.ops) / 2
            return max(1 / width, (operand.cell_bytes or self._bytes) / 4), 3 / width + work

        return [cost(feed) for feed in self.product.feeds[:2]]

    def _tiles(self) -> Iterator[tuple[int, int, int]]:
        if (tile := self.constraints.tile) is not None:
            yield tile[0], tile[1], tile[2]
            return
        row_bytes = {Path.WGMMA: (128,), Path.MMA: (128, 64, 32), Path.COOPERATIVE: (64, 32)}[self.path]
        if any(size < self._bytes for _, size in self._sources):
            row_bytes += (2 * row_bytes[0],)  # a narrow source needs a deeper stage for rows as long
        depths = [depth for size in row_bytes if (depth := int(size / self._bytes)) % self.unit[2] == 0]
        # Wide before tall, which wins the ties: the result's rows are contiguous.
        for n, m, k in combinations(_SIDES, _SIDES, depths):
            if self.constraints.warps or (
                m < 4 * max(16, self.sizes[FlatAxis.M]) + 1 and n < 4 * max(16, self.sizes[FlatAxis.N])
            ):
                yield m, n, k

    def _stays_within_runs(self, tile: tuple[int, ...]) -> bool:
        return all(mapped.matrix.holds(dict(zip(TILE_AXES, tile, strict=True))) for mapped in self._tensor_maps)

    @cached_property
    def _tensor_maps(self) -> list[Mapped]:
        found = (feed.mapped(self.product.form) for feed in self.product.feeds if self.fill is Fill.TMA)
        return [mapped for mapped in found if isinstance(mapped, Mapped)]

    def _warp_grids(self, tile: tuple[int, ...]) -> list[tuple[int, int]]:
        def divides(grid: tuple[int, int]) -> bool:
            is_by_warpgroup = self.path is not Path.WGMMA or (grid[0] in (4, 8, 12, 16) and grid[1] == 1)
            return is_by_warpgroup and all(tile[side] % (grid[side] * self.unit[side]) == 0 for side in (0, 1))

        given = self.constraints.warps
        if given is not None and len(given) == 2:
            grids = [(given[0], given[1])]
        elif given is not None:
            grids = [grid for grid in _WARP_GRIDS if prod(grid) == given[0]]
        else:
            grids = _WARP_GRIDS if self.constraints.tile else _USUAL_WARP_GRIDS
        return list(filter(divides, grids))

    def _splits(self, tile: tuple[int, ...]) -> list[int]:
        if self.constraints.split_k:
            return [self.constraints.split_k]
        problem = self.product.problem
        is_known = problem.is_static or (self.short_side and problem.extent(FlatAxis.K).constant)
        if not is_known or self._tile_count(tile) >= 2 * self.sm_count:
            return [1]
        return [split for split in _SPLITS if split == 1 or self.sizes[FlatAxis.K] >= split * _SHORTEST_SPLIT]

    def _tile_count(self, tile: tuple[int, ...]) -> int:
        return (
            ceil(self.sizes[FlatAxis.M] / tile[0]) * ceil(self.sizes[FlatAxis.N] / tile[1]) * self.sizes[FlatAxis.BATCH]
        )

    def _stage_bytes(self, shape: Shape) -> float:
        return sum(self._sides(shape)[:2]) * shape.tile[2] * self._bytes

    def _fill_registers(self, shape: Shape) -> float:
        m, n, k = self._sides(shape)
        return (m * self._fill_costs[0][0] + n * self._fill_costs[1][0]) * k / (prod(shape.warps) * WARP_SIZE)

    def registers(self, shape: Shape) -> float:
        m, n, _ = self._sides(shape)
        across = m // shape.warps[0], n // shape.warps[1]
        if self.path is Path.COOPERATIVE:
            operands = 4 * sum(
                side / lanes for side, lanes in zip(across, FMA_LANES, strict=True)
            ) + self.sum_registers(shape)
        else:
            copies = {Path.WGMMA: 0}.get(self.path, 4 if self.product.form.family is Family.WMMA else 2)
            operands = copies * sum(across) * self.unit[2] * self._bytes / (4 * WARP_SIZE)
        if self.product.feeds[-1].is_scale:
            operands *= 1.5  # block scales
        return self.sum_registers(shape) + operands + self._fill_registers(shape) + self._helper_registers(shape)

    def _helper_registers(self, shape: Shape) -> float:
        """Counters, the pointers of copies, and room to compute an operand in."""
        total, sides = _SPARE_REGISTERS, self._sides(shape)
        for side, feed in enumerate(self.product.feeds[:2]):
            copied = sides[side] * sides[2] * self._bytes / MAX_ACCESS_BYTES / (prod(shape.warps) * WARP_SIZE)
            total += 1.5 * copied if self._is_async(feed) else 0 if feed.is_verbatim else 16
        return total

    def _excess(self, shape: Shape) -> float:
        """By how many registers a thread would spill, or its fill would outgrow what ptxas can keep in flight."""
        threads = prod(shape.warps) * WARP_SIZE
        most = 200 if self.path is Path.WGMMA else MAX_THREAD_REGISTERS
        spilled = self.registers(shape) - min(most, SM_REGISTERS // threads)
        return max(0, spilled, self._fill_registers(shape) - _MOST_FILL_REGISTERS)

    def _splits_sectors(self, shape: Shape) -> bool:
        """Whether a tile's rows or a warp's stores may be too short to fill a sector of global memory."""
        stored = shape.tile[1] // shape.warps[1]
        return min(self._row_bytes(shape)) < SECTOR_BYTES or stored < min(SECTOR_BYTES, self.sizes[FlatAxis.N])

    def _gathers_bytes(self, shape: Shape) -> bool:
        """Whether a warp's share of bytes whose k is not contiguous is too narrow for `ldmatrix` to transpose."""
        return self.path is Path.MMA and any(
            feed.bits == 8 and not feed.is_k_major and shape.tile[side] // shape.warps[side] % 16
            for side, feed in enumerate(self.product.feeds[:2])
        )

    def _row_bytes(self, shape: Shape) -> list[float]:
        """How long the contiguous pieces are that a stage of a, then of b, reads from global memory."""
        return [shape.tile[2 if each.is_k_major else side] * size for side, (each, size) in enumerate(self._sources)]

    @cached_property
    def _sources(self) -> list[tuple[Operand, float]]:
        """a and b, each with the bytes that one of its cells takes in global memory."""
        return [(feed.operand, feed.operand.cell_bytes or self._bytes) for feed in self.product.feeds[:2]]

    @cached_property
    def _multiply_adds_per_cycle(self) -> float:
        if self.path is Path.COOPERATIVE or self._bytes == 8:
            return 64 if self._bytes == 8 else 128
        return (4096 if self.path is Path.WGMMA else 2048) / self._bytes

    @cached_property
    def _streaming_cycles(self) -> float:
        """To read a and b from memory once, which no shape avoids, and which is most of a skinny product's time."""
        card, sizes = typical_card(self.target.sm), self.sizes
        total = (
            sum(sizes[feed.operand.axis] * (feed.operand.cell_bytes or self._bytes) for feed in self.product.operands)
            * sizes[FlatAxis.K]
            * sizes[FlatAxis.BATCH]
        )
        return total * card.gigahertz / card.gigabytes_per_second

    def cycles(self, shape: Shape) -> float:
        (m, n, k), warps, sizes = self._sides(shape), prod(shape.warps), self.sizes
        waves, stage_bytes = ceil(self.blocks(shape) / self.sm_count), self._stage_bytes(shape)
        stages = max(
            1, self.constraints.stages or min(self.most_stages(shape), self.target.shared_bytes // stage_bytes)
        )
        by_registers = SM_REGISTERS // (self.registers(shape) * warps * WARP_SIZE)
        resident = max(1, min(waves, by_registers, self.target.shared_bytes // (stages * stage_bytes)))
        if self.path is Path.WGMMA:
            resident, read = 1, m + n * m / 64
        elif self.path is Path.COOPERATIVE:
            read = (
                warps * 8 * (m / shape.warps[0] / FMA_LANES[0] + n / shape.warps[1] / FMA_LANES[1])
            )  # by thread, not by warp
        else:
            read = warps * (m / shape.warps[0] + n / shape.warps[1])
        multiplying = m * n * k / self._multiply_adds_per_cycle / min(1, warps * resident / 4)
        reading = read * k * self._bytes / BANK_ROW_BYTES
        fetched = sum(
            min(cells, sizes[operand.axis]) * size * max(1, BANK_ROW_BYTES / row) ** 0.5  # part lines come slower
            for cells, (operand, size), row in zip((m, n), self._sources, self._row_bytes(shape), strict=True)
        )
        loading = fetched * k / _L2_BYTES_PER_CYCLE
        filling = (m * self._fill_costs[0][1] + n * self._fill_costs[1][1]) * k / WARP_SIZE / min(4, warps * resident)
        if self.path is Path.WGMMA:
            loading /= 1.5  # TMA keeps more of L2's bandwidth busy
        lead = min(stages - 1, 1) if self._fill_registers(shape) else stages - 1
        waiting = _MEMORY_LATENCY / (max(0.5, lead) * resident)
        # What overlaps does not overlap perfectly, and a lone warp on a scheduler hides less.
        slack = 0.15 * (reading + loading) + filling + (60 if warps * resident >= 8 else 120) / resident
        step = max(multiplying, reading, loading, waiting) + slack + (reading / resident if stages == 1 else 0)
        total = waves * (self.steps(shape) * step + (m * n / 8 + 2 * _MEMORY_LATENCY) / resident)
        total = max(total, self._streaming_cycles) + min(total, self._streaming_cycles) / 4
        if shape.split_k == 1:
            return total
        partial_bytes = 4 * sizes[FlatAxis.M] * sizes[FlatAxis.N] * sizes[FlatAxis.BATCH] * shape.split_k
        return total + LAUNCH_CYCLES + 2 * partial_bytes / (_L2_BYTES_PER_CYCLE * self.sm_count)
