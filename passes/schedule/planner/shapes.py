"""Lists the ways to tile a product, with the registers that each takes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product as combinations
from math import ceil, gcd, prod
from typing import NamedTuple

from vyre_dialect.ir.abi import storage_bits
from vyre_dialect.ir.schedule import Constraints, Fill, Path, Schedule
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES
from vyre_dialect.isa.elements import FP8
from vyre_dialect.isa.forms import Family
from vyre_dialect.isa.targets import (
    CLUSTERS,
    MAX_ACCESS_BYTES,
    MAX_CLUSTER_BLOCKS,
    MAX_THREAD_REGISTERS,
    SECTOR_BYTES,
    SM_REGISTERS,
    TMA_MAX_BOX,
    WARP_SIZE,
    Capabilities,
)
from vyre_dialect.isa.tile_layouts import FMA_LANES, warp_unit
from vyre_dialect.passes.schedule.contraction.packed import GroupValue
from vyre_dialect.passes.schedule.contraction.problem import Operand
from vyre_dialect.passes.schedule.contraction.product import Feed, Product
from vyre_dialect.passes.schedule.planner import costs
from vyre_dialect.passes.schedule.planner.tensor_memory import suits_tensor_memory
from vyre_dialect.passes.tiles.cells.body import TILE_AXES, FlatAxis
from vyre_dialect.passes.tiles.cells.tma import SHORTEST_RUN, Mapped
from vyre_dialect.passes.tiles.resources import consumer_registers

UNKNOWN_SIZE = 4096  # what a `?` is planned as
_SIDES = (256, 128, 64, 32, 16)
_WARPGROUP_SIDES = range(256, 0, -64), range(256, 0, -16)
_WARP_GRIDS = sorted(((m, n) for m, n in combinations(range(1, 17), repeat=2) if m * n <= 32), key=lambda g: -prod(g))
_USUAL_WARP_GRIDS = [(m, n) for m, n in _WARP_GRIDS if m * n in (1, 2, 4, 8)]
_USUAL_WARPGROUP_GRIDS = [(12, 1), (8, 1), (4, 1)]
_SPLITS = (1, 2, 3, 4, 6, 8, 16, 32, 64)
_SHORTEST_SPLIT = 512  # of k
_FP8_FLUSH = 128  # of k

_MOST_FILL_REGISTERS = 32
_SPARE_REGISTERS = 24
_RANGE_REGISTERS = 16  # where a group's rows and tiles start and end, kept across its k loops


class Shape(NamedTuple):
    tile: tuple[int, ...]
    warps: tuple[int, ...]
    split_k: int
    cluster: int
    ping_pong: bool

    @staticmethod
    def of(schedule: Schedule) -> "Shape":
        return Shape(schedule.tile, schedule.warps, schedule.split_k, schedule.cluster, schedule.ping_pong)

    @property
    def threads(self) -> int:
        """That multiply. With ping-pong, two teams of `warps` each have a tile."""
        return prod(self.warps) * WARP_SIZE * (1 + self.ping_pong)


class Flaws(NamedTuple):
    """What the performance model does not see. It only ranks shapes that are alike in these."""

    excess_registers: float
    splits_sectors: bool
    gathers_bytes: bool


@dataclass(frozen=True)
class Shapes:
    """One product on one path and target."""

    product: Product
    path: Path
    fill: Fill
    target: Capabilities
    sm_count: int
    constraints: Constraints
    short_side: int | None  # what to plan a `?` m as, or else a `?` n

    def shapes(self) -> list[Shape]:
        """Every one that the constraints allow."""
        alone = (
            Shape(tile, warps, split, cluster, ping_pong=False)
            for tile in filter(self._stays_within_runs, self._tiles())
            for warps in self._warp_grids(tile)
            for split in self._splits(tile)
            for cluster in self._clusters(tile, split)
            if self.path is not Path.TCGEN05 or suits_tensor_memory(self.product, tile, warps, cluster)
        )
        given = self.constraints.ping_pong
        if self.path is not Path.WGMMA or given is False:
            return list(alone)
        shapes = list(alone)
        in_turns = [shape._replace(ping_pong=True) for shape in shapes if self._may_take_turns(shape)]
        return in_turns if given and in_turns else shapes + in_turns

    def _may_take_turns(self, shape: Shape) -> bool:
        """Ping-pong needs blocks that go from tile to tile, and gains only if they have several."""
        if self.product.is_parted or self.product.problem.grouped or self.sums_in_cluster(shape):
            return False
        if self.steps(shape) == 1:  # the turns go by a loop over k
            return False
        if self.constraints.ping_pong:
            return self.blocks(shape) > shape.cluster and shape.warps[0] <= 8
        return shape.warps[0] == 4 and self.blocks(shape) > self.sm_count

    def flaws(self, shape: Shape) -> Flaws:
        if (key := (shape.tile, shape.warps, shape.ping_pong)) not in self._flaws:
            self._flaws[key] = Flaws(self._excess(shape), self._splits_sectors(shape), self._gathers_bytes(shape))
        return self._flaws[key]

    @cached_property
    def _flaws(self) -> dict[Hashable, Flaws]:
        return {}

    @cached_property
    def sizes(self) -> dict[FlatAxis, int]:
        extents = {
            axis: self.product.problem.extent(axis) for axis in (FlatAxis.BATCH, FlatAxis.M, FlatAxis.N, FlatAxis.K)
        }
        guess = {axis: 1 if axis is FlatAxis.BATCH else UNKNOWN_SIZE for axis in extents}
        if self.short_side:
            guess[FlatAxis.N if extents[FlatAxis.M].constant else FlatAxis.M] = self.short_side
        usual = self.product.problem.usual_extent
        return {axis: usual(axis) or min(guess[axis], extent.high) for axis, extent in extents.items()}

    @cached_property
    def unit(self) -> tuple[int, int, int]:
        """What a warp's share of a tile must be a multiple of."""
        form = self.product.decision.form
        return *warp_unit(form), form.k if form else 1

    @cached_property
    def flush(self) -> int:
        if run := self.product.scale_run:
            return gcd(run, _FP8_FLUSH * (self.path is Path.WGMMA and self.product.form.a in FP8))
        if self.path is not Path.WGMMA or not self.product.form.acc.is_float:
            return 0
        usual, given = _FP8_FLUSH * (self.product.form.a in FP8), self.constraints.flush
        return usual if given is None or (self.product.is_parted and given % self.unit[2]) else given

    def steps(self, shape: Shape) -> int:
        return ceil(ceil(self.sizes[FlatAxis.K] / shape.tile[2]) / shape.split_k)

    def blocks(self, shape: Shape) -> int:
        return self._tile_count(shape.tile) * shape.split_k

    def sums_in_cluster(self, shape: Shape) -> bool:
        """Whether a cluster's blocks take the parts of a split k. Otherwise a second kernel adds those up."""
        if not 1 < shape.split_k <= MAX_CLUSTER_BLOCKS or shape.cluster > 1 or not self.target.has(CLUSTERS):
            return False
        if self.path is Path.COOPERATIVE or self.product.form.family is Family.WMMA:
            return False
        return shape.tile[0] % (4 * shape.split_k) == 0 and 3 * self._sum_bytes(shape) <= self.target.shared_bytes

    def _sum_bytes(self, shape: Shape) -> int:
        return prod(self._sides(shape)[:2]) * storage_bits(self.product.sum_type) // 8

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
        """Registers and instructions for each element of each operand."""

        def cost(feed: Feed) -> tuple[float, float]:
            operand, width = feed.operand, min(feed.operand.cells_per_load, 512 // feed.bits)
            if feed.packed:
                return 0, costs.unpacking_instructions(feed.packed)
            if self.fill is Fill.TMA or self._is_async(feed):
                return 0, 0 if self.fill is Fill.TMA else 1 / width
            return max(1 / width, (operand.cell_bytes or self._bytes) / 4), costs.filling_instructions(feed)

        return [cost(feed) for feed in self.product.operands]

    def _tiles(self) -> Iterator[tuple[int, int, int]]:
        if (tile := self.constraints.tile) is not None:
            yield tile[0], tile[1], tile[2]
            return
        row_bytes = {Path.MMA: (128, 64, 32), Path.COOPERATIVE: (64, 32)}.get(self.path, (128,))
        if any(size < self._bytes for _, size in self._sources):
            row_bytes += (2 * row_bytes[0],)  # a narrow source needs a deeper stage for rows as long
        if self.product.is_parted and self.path.is_specialized:
            row_bytes = (512, 256, 128)
        elif self.path.is_specialized and not self._stays_within_runs(
            (SHORTEST_RUN, SHORTEST_RUN, int(128 / self._bytes))
        ):
            row_bytes = (64, 32)  # as for a convolution with few channels
        depths = [
            depth
            for size in row_bytes
            if (depth := int(size / self._bytes)) % self.unit[2] == 0 and depth <= TMA_MAX_BOX
        ]
        rows, cols = (max(16, self.sizes[axis]) for axis in (FlatAxis.M, FlatAxis.N))
        heights, widths = _WARPGROUP_SIDES if self.path.is_specialized else (_SIDES, _SIDES)
        tallest, widest = (
            (rows + (127 if self.path is Path.TCGEN05 else 63), cols + 15)
            if self.path.is_specialized
            else (4 * rows, 4 * cols - 1)
        )
        # Wide before tall, which wins the ties: the result's rows are contiguous.
        for n, m, k in combinations(widths, heights, depths):
            if self.constraints.warps or (m <= tallest and n <= widest):
                yield m, n, k

    def _stays_within_runs(self, tile: tuple[int, ...]) -> bool:
        return all(feed.fits_boxes(mapped, tile) for feed, mapped in self._tensor_maps)

    @cached_property
    def _tensor_maps(self) -> list[tuple[Feed, Mapped]]:
        found = ((feed, feed.mapped(self.product.form)) for feed in self.product.operands if self.fill is Fill.TMA)
        return [(feed, mapped) for feed, mapped in found if isinstance(mapped, Mapped)]

    def _warp_grids(self, tile: tuple[int, ...]) -> list[tuple[int, int]]:
        def divides(grid: tuple[int, int]) -> bool:
            is_by_warpgroup = not self.path.is_specialized or (grid[0] in (4, 8, 12, 16) and grid[1] == 1)
            return is_by_warpgroup and all(tile[side] % (grid[side] * self.unit[side]) == 0 for side in (0, 1))

        given = self.constraints.warps
        if given is not None and len(given) == 2:
            grids = [(given[0], given[1])]
        elif given is not None:
            grids = [grid for grid in _WARP_GRIDS if prod(grid) == given[0]]
        else:
            usual = _USUAL_WARPGROUP_GRIDS if self.path.is_specialized else _USUAL_WARP_GRIDS
            grids = _WARP_GRIDS if self.constraints.tile else usual
        return list(filter(divides, grids))

    def _splits(self, tile: tuple[int, ...]) -> list[int]:
        if self.product.problem.grouped:
            return [1]
        if self.constraints.split_k:
            return [self.constraints.split_k]
        problem = self.product.problem
        is_known = problem.is_static or (self.short_side and problem.extent(FlatAxis.K).constant)
        if not is_known:
            return [1]
        most = min(self.sizes[FlatAxis.K] // _SHORTEST_SPLIT, 4 * self.sm_count // self._tile_count(tile))
        return [split for split in _SPLITS if split <= max(1, most)]

    def _clusters(self, tile: tuple[int, ...], split: int) -> list[int]:
        if self.product.problem.grouped:
            return [1]
        if not self.path.is_specialized or self.constraints.cluster:
            return [(self.path.is_specialized and self.constraints.cluster) or 1]
        return [1, 2] if split == 1 and self.sm_count > 1 and self.sizes[FlatAxis.M] > tile[0] else [1]

    def _tile_count(self, tile: tuple[int, ...]) -> int:
        return (
            ceil(self.sizes[FlatAxis.M] / tile[0]) * ceil(self.sizes[FlatAxis.N] / tile[1]) * self.sizes[FlatAxis.BATCH]
        )

    def _stage_bytes(self, shape: Shape) -> float:
        m, n, k = self._sides(shape)
        lhs = m * (self._sources[0][1] if self.product.feeds[0].packed else self._bytes)
        return (lhs + n / (shape.cluster if self.path is Path.TCGEN05 else 1) * self._bytes) * k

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
            copies = 0 if self.path.is_specialized else 4 if self.product.form.family is Family.WMMA else 2
            operands = copies * sum(across) * self.unit[2] * self._bytes / (4 * WARP_SIZE)
        if self.product.feeds[-1].is_scale:
            operands *= 1.5  # block scales
        return self.sum_registers(shape) + operands + self._fill_registers(shape) + self._helper_registers(shape)

    def _helper_registers(self, shape: Shape) -> float:
        """Counters, the pointers of copies, and room to compute an operand in."""
        total, sides = _SPARE_REGISTERS + self._group_registers(shape), self._sides(shape)
        total += _RANGE_REGISTERS if self.product.problem.grouped else 0
        for side, feed in enumerate(self.product.feeds[:2]):
            copied = sides[side] * sides[2] * self._bytes / MAX_ACCESS_BYTES / (prod(shape.warps) * WARP_SIZE)
            total += 1.5 * copied if self._is_async(feed) else 0 if feed.is_verbatim else 16
        return total

    def _group_registers(self, shape: Shape) -> float:
        """For a step's unpacked parts, and for the scales of this step and the next."""
        if not self.product.is_parted:
            return 0
        (m, n, k), total = shape.tile, 0.0
        cells = {FlatAxis.M: m / shape.warps[0] / 8, FlatAxis.N: n / shape.warps[1] / 4}  # that one lane has
        for feed in self.product.feeds:
            total += cells[FlatAxis.M] * k * self._bytes / 16 if feed.packed else 0
            for group in (*feed.scales, *(feed.packed.groups if feed.packed else ())):
                total += 2 * k / gcd(k, group.run) * (1 if self._is_shared(group, shape) else cells[group.operand.axis])
        return total

    def _is_shared(self, group: GroupValue, shape: Shape) -> bool:
        key = group, shape.tile[group.operand.axis is FlatAxis.N]
        if key not in self._shared_groups:
            self._shared_groups[key] = group.operand.axis is not self.product.problem.grouped and group.is_shared_by(
                key[1]
            )
        return self._shared_groups[key]

    @cached_property
    def _shared_groups(self) -> dict[tuple[GroupValue, int], bool]:
        return {}

    @cached_property
    def needs_patch(self) -> bool:
        """Sums that are contiguous along m in memory are stored straight from their registers."""
        result = self.product.problem.result
        return result.is_contiguous(FlatAxis.N) or not result.is_contiguous(FlatAxis.M)

    def register_room(self, shape: Shape) -> int:
        if self.path.is_specialized:
            return consumer_registers(shape.threads)
        return min(MAX_THREAD_REGISTERS, SM_REGISTERS // shape.threads)

    def _excess(self, shape: Shape) -> float:
        """By how many registers a thread would spill, or its fill would outgrow what ptxas can keep in flight."""
        epilogue = 24 * (self.path.is_specialized)  # which works beside all of a warpgroup's sums
        spilled = self.registers(shape) + epilogue - self.register_room(shape)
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
        """How long the contiguous pieces are that a stage of each operand reads from global memory."""
        rows = [shape.tile[2 if each.is_k_major else each.axis is FlatAxis.N] * size for each, size in self._sources]
        for place, feed in enumerate(self.product.operands):
            if feed.packed:
                *_, words = feed.staged_sides(dict(zip(TILE_AXES, shape.tile, strict=True))).values()
                rows[place] = words * feed.source.bits / 8
        return [gcd(int(row), BANK_ROW_BYTES) for row in rows] if self.fill is Fill.TMA else rows

    @cached_property
    def _sources(self) -> list[tuple[Operand, float]]:
        """Each operand, with the bytes that one of its cells takes in global memory."""
        return [
            (feed.source.operand, feed.packed.cell_bytes if feed.packed else feed.operand.cell_bytes or self._bytes)
            for feed in self.product.operands
        ]
