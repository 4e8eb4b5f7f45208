"""The kernel without tensor cores: each thread keeps a register tile of sums and feeds it FMAs from shared tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

from xdsl.dialects import arith, gpu, math
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from vyre_dialect.ir.memory_ops import StageOp
from vyre_dialect.isa.targets import MAX_ACCESS_BYTES, WARP_SIZE
from vyre_dialect.passes.schedule.contraction.body import Axis
from vyre_dialect.passes.schedule.contraction.product import Product
from vyre_dialect.passes.schedule.kernels.epilogue import finish_lines
from vyre_dialect.passes.schedule.kernels.fill import Filler
from vyre_dialect.passes.schedule.kernels.grid import Grid
from vyre_dialect.passes.schedule.kernels.ring import Ring, Values
from vyre_dialect.passes.schedule.kernels.stage import Stage
from vyre_dialect.passes.schedule.kernels.values import Item, items, load, pack, zero
from vyre_dialect.passes.schedule.schedule import Schedule
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.poly import Index, Poly

LANES = (4, 8)  # of a warp, along m and n


def build(b: Builder, product: Product, schedule: Schedule) -> gpu.LaunchOp:
    grid = Grid(product.problem, schedule)
    with b.launch([grid.tiles], [schedule.threads]) as kernel:
        thread, tile = kernel.thread[0], grid.tile(kernel.block[0])
        warp, lane = thread // WARP_SIZE, thread % WARP_SIZE
        stages = [Stage(feed, schedule) for feed in product.feeds]
        buffers = [b.value(StageOp(stage.type)) for stage in stages]
        a = _Share(b, stages[0], buffers[0], warp // schedule.warps[1], lane // LANES[1])
        other = _Share(b, stages[1], buffers[1], warp % schedule.warps[1], lane % LANES[1])
        multiplier = _ThreadMultiplier(b, a, other, gcd(schedule.tile[2], a.vector))
        width = multiplier.width
        sums = [pack(b, [zero(b, product.sum_type)] * width)] * (a.count * other.count // width)
        fillers = [Filler(b, stage, buffer, tile, thread) for stage, buffer in zip(stages, buffers, strict=True)]
        sums = Ring(b, fillers, schedule.stages, tile.steps).run(multiplier, sums, reads_ahead=False)
        cells = [item for vector in sums for item in items(vector)]
        for row in range(a.count):
            lines = [
                (
                    tile.cell({Axis.M: a.position(row), Axis.N: other.position(col)}),
                    cells[row * other.count + col :][: other.run],
                    True,
                )
                for col in range(0, other.count, other.run)
            ]
            finish_lines(b, product.problem.result, tile, lines)
    return kernel.op


@dataclass(frozen=True)
class _Share:
    """One thread's cells along m or n. Lanes take turns, a vector each, so that their loads spread over the banks."""

    b: Builder
    stage: Stage
    buffer: SSAValue
    warp: Poly
    lane: Poly

    @property
    def count(self) -> int:
        return self.stage.schedule.warp_tile[self.stage.side] // LANES[self.stage.side]

    @property
    def vector(self) -> int:
        return 8 * MAX_ACCESS_BYTES // self.stage.feed.bits

    @property
    def run(self) -> int:
        """How many of the cells are neighbours."""
        return 1 if self.stage.feed.is_k_major else gcd(self.count, self.vector)

    def position(self, cell: int) -> Poly:
        lanes = LANES[self.stage.side]
        return (self.warp * self.count + cell // self.run * self.run) * lanes + self.lane * self.run + cell % self.run

    def read(self, slot: Index, k: int, depth: int) -> Values:
        if self.stage.feed.is_k_major:
            return [load(self.b, self.buffer, [slot, self.position(cell), k], depth) for cell in range(self.count)]
        places = [(k + step, self.position(cell)) for step in range(depth) for cell in range(0, self.count, self.run)]
        return [load(self.b, self.buffer, [slot, *place], self.run) for place in places]

    def by_step(self, loaded: Sequence[SSAValue], depth: int) -> list[list[Item]]:
        """The cells of what `read` gave, for each step of k."""
        flat = [item for value in loaded for item in items(value)]
        if self.stage.feed.is_k_major:
            return [flat[step::depth] for step in range(depth)]
        return [flat[step * self.count :][: self.count] for step in range(depth)]


@dataclass(frozen=True)
class _ThreadMultiplier:
    """Sums are vectors along n, row after row."""

    b: Builder
    a: _Share
    other: _Share
    depth: int  # of one part

    @property
    def parts(self) -> int:
        return self.a.stage.schedule.tile[2] // self.depth

    @property
    def width(self) -> int:
        return gcd(self.other.count, self.other.vector)

    def read(self, slot: Index, part: int) -> Values:
        return [value for share in (self.a, self.other) for value in share.read(slot, part * self.depth, self.depth)]

    def multiply(self, operands: Values, sums: Values) -> Values:
        b, width = self.b, self.width
        border = self.a.count if self.a.stage.feed.is_k_major else self.a.count // self.a.run * self.depth
        steps = zip(
            self.a.by_step(operands[:border], self.depth),
            self.other.by_step(operands[border:], self.depth),
            strict=True,
        )
        for column, row in steps:
            vectors = [pack(b, row[start : start + width]) for start in range(0, len(row), width)]
            pairs = ((pack(b, [item] * width), vector) for item in column for vector in vectors)
            sums = [self._multiply_add(x, y, total) for (x, y), total in zip(pairs, sums, strict=True)]
        return sums

    def _multiply_add(self, x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
        if isinstance(self.a.stage.feed.type, AnyFloat):
            return self.b.value(math.FmaOp(x, y, total))
        return self.b.value(arith.AddiOp(self.b.value(arith.MuliOp(x, y)), total))
