"""The sm_90a kernel: persistent blocks in which one thread feeds a ring by TMA while warpgroups multiply."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, MemRefType, i32, i64
from xdsl.ir import SSAValue

from vyre_dialect.ir.fragment_ops import FillOp, PackOp, UnpackOp
from vyre_dialect.ir.memory_ops import StageOp
from vyre_dialect.ir.memory_space import SHARED
from vyre_dialect.ir.sync_ops import (
    ClusterBarrierOp,
    MbarrierArriveOp,
    MbarrierInitFenceOp,
    MbarrierInitOp,
    MbarrierWaitOp,
)
from vyre_dialect.ir.tma_ops import TmaLoadOp
from vyre_dialect.ir.types import DescriptorType, FragmentType, tile_layout
from vyre_dialect.ir.warpgroup_ops import (
    DescriptorOp,
    SetRegistersOp,
    WarpgroupCommitOp,
    WarpgroupFenceOp,
    WarpgroupMmaOp,
    WarpgroupWaitOp,
)
from vyre_dialect.isa.forms import MmaForm
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.targets import SM_REGISTERS, WARP_SIZE, WARPGROUP_SIZE
from vyre_dialect.passes.schedule.contraction.body import Axis
from vyre_dialect.passes.schedule.contraction.product import Feed, Product
from vyre_dialect.passes.schedule.kernels.grid import Grid, Tile
from vyre_dialect.passes.schedule.kernels.ring import Slot, Values
from vyre_dialect.passes.schedule.kernels.stage import Stage, ring_bytes, shared_bytes
from vyre_dialect.passes.schedule.kernels.tma import Mapped
from vyre_dialect.passes.schedule.kernels.values import zero
from vyre_dialect.passes.schedule.kernels.warpgroup_epilogue import (
    BAND,
    BandWriter,
    Prefetcher,
    mapped_addends,
    mapped_output,
    patch_type,
)
from vyre_dialect.passes.schedule.schedule import Schedule
from vyre_dialect.passes.symbolic.builder import Builder, Condition
from vyre_dialect.passes.symbolic.poly import Poly, minimum

_PRODUCER_REGISTERS = 40


def mapped_input(feed: Feed, form: MmaForm) -> Mapped | str:
    """The operand as TMA would load it for `form`, or what stands in the way."""
    operand = feed.operand
    if operand.plain_load is None or not feed.is_verbatim:
        return "is computed on its way in"
    if feed.needs_rounding:
        return "must be rounded to tf32, which wgmma would do by truncation"
    if not feed.is_k_major and not form.takes_mn_major:
        return f"is {feed.element} without k contiguous"
    return Mapped.of(operand.body, operand.plain_load, feed.axes)


def tensor_map_limits(product: Product, schedule: Schedule) -> list[tuple[Poly, int]]:
    """Numbers that must be positive for the kernel's tensor maps to exist, each with the most that it may be."""
    maps = [
        *(mapped_input(feed, product.form) for feed in product.feeds),
        mapped_output(product.problem.result, schedule.tile[1]),
        *mapped_addends(product.problem.result),
    ]
    return [limit for mapped in maps if isinstance(mapped, Mapped) for limit in mapped.limits()]


def shared_memory(product: Product, schedule: Schedule) -> int:
    barriers = 2 * shared_bytes(_barriers_type(schedule))
    return ring_bytes(product, schedule) + shared_bytes(patch_type(product, schedule)) + barriers


def consumer_registers(schedule: Schedule) -> int:
    """What each multiplying thread can have, once the loading warpgroup has given up its share."""
    consumers = schedule.threads // WARPGROUP_SIZE
    each = min(248, SM_REGISTERS // (schedule.threads + WARPGROUP_SIZE) // 8 * 8)
    return each if consumers == 1 else (each * (consumers + 1) - _PRODUCER_REGISTERS) // consumers // 8 * 8


def _barriers_type(schedule: Schedule) -> MemRefType:
    return MemRefType(i64, [schedule.stages], memory_space=SHARED)


def build(b: Builder, product: Product, schedule: Schedule, sm_count: int) -> gpu.LaunchOp:
    grid, cluster, result = Grid(product.problem, schedule), schedule.cluster, product.problem.result
    stages, patch = [Stage(feed, schedule) for feed in product.feeds], patch_type(product, schedule)
    inputs = [_Input.encode(b, stage, product.form) for stage in stages]
    output = mapped_output(result, schedule.tile[1])
    encoded_output = output and (output, output.encode(b, BAND, tile_layout(patch).row_bytes))
    prefetchers = [Prefetcher.encode(b, mapped, schedule) for mapped in mapped_addends(result)]
    walkers = minimum(grid.tiles, max(1, sm_count // cluster))
    with b.launch([walkers * cluster], [schedule.threads + WARPGROUP_SIZE]) as kernel:
        thread = kernel.thread[0]
        buffers = [b.value(StageOp(stage.type)) for stage in stages]
        writer = BandWriter(b, result, b.value(StageOp(patch)), encoded_output, thread // WARP_SIZE, thread % WARP_SIZE)
        full, empty = (b.value(StageOp(_barriers_type(schedule))) for _ in range(2))
        block = _Block(b, product, schedule, grid, kernel.block[0], walkers, thread, inputs, buffers, full, empty)
        b.branch(b.equal(thread, 0), block.initialise)
        b.emit(ClusterBarrierOp() if cluster > 1 else gpu.BarrierOp())
        b.branch(
            b.less(thread // WARPGROUP_SIZE, schedule.threads // WARPGROUP_SIZE),
            partial(block.consume, writer),
            partial(block.produce, prefetchers),
        )
        if cluster > 1:
            b.emit(ClusterBarrierOp())  # the other block may still signal this one's barriers
    kernel.op.attributes["vyre.min_blocks"] = IntegerAttr(1, i64)
    if cluster > 1:
        kernel.op.attributes["vyre.cluster"] = DenseArrayBase.from_list(i64, [cluster, 1, 1])
    return kernel.op


@dataclass(frozen=True)
class _Input:
    stage: Stage
    mapped: Mapped
    tensor_map: SSAValue
    sharers: int  # the blocks of a cluster need the same b, so each loads a part of its rows for all

    @staticmethod
    def encode(b: Builder, stage: Stage, form: MmaForm) -> "_Input":
        mapped, sharers = mapped_input(stage.feed, form), stage.schedule.cluster if stage.side else 1
        assert isinstance(mapped, Mapped)
        tensor_map = mapped.encode(b, stage.shape[0] // sharers, tile_layout(stage.type).panel_bytes)
        return _Input(stage, mapped, tensor_map, sharers)


@dataclass(frozen=True)
class _Cursor:
    """A slot, and the parity of the number of times that the ring has come round."""

    slot: Slot
    phase: SSAValue

    @staticmethod
    def first(b: Builder, slots: int, phase: int) -> "_Cursor":
        return _Cursor(Slot.first(b, slots), b.constant(phase, i32))

    @property
    def values(self) -> Values:
        return [self.slot.value, self.phase]

    def carried(self, values: Sequence[SSAValue]) -> "_Cursor":
        return _Cursor(self.slot.carried(values[0]), values[1])

    def next(self) -> "_Cursor":
        b = self.slot.b
        flipped = b.binary(arith.XOrIOp, self.phase, b.constant(1, i32))
        return _Cursor(self.slot.next(), b.select(self.slot.is_last, flipped, self.phase))

    def wait(self, barriers: SSAValue) -> None:
        b = self.slot.b
        b.emit(MbarrierWaitOp(barriers, [b.index(self.slot.index)], b.index(b.indices.of(self.phase))))


@dataclass(frozen=True)
class _Block:
    """The consumers come first among the threads, and the producer's warpgroup last."""

    b: Builder
    product: Product
    schedule: Schedule
    grid: Grid
    number: Poly
    walkers: Poly
    thread: Poly
    inputs: Sequence[_Input]
    buffers: Sequence[SSAValue]
    full: SSAValue  # a slot's data has landed
    empty: SSAValue  # every warp of the cluster has finished with a slot

    def initialise(self) -> None:
        b, schedule = self.b, self.schedule
        for slot in range(schedule.stages):
            b.emit(MbarrierInitOp(self.full, [b.index(slot)], 1))
            b.emit(MbarrierInitOp(self.empty, [b.index(slot)], schedule.threads // WARP_SIZE * schedule.cluster))
        b.emit(MbarrierInitFenceOp())

    def produce(self, prefetchers: Sequence[Prefetcher]) -> None:
        if self._moves_registers:
            self.b.emit(SetRegistersOp(_PRODUCER_REGISTERS, increase=False))
        self.b.branch(self.b.equal(self.thread, self.schedule.threads), partial(self._load_tiles, prefetchers))

    def consume(self, writer: BandWriter) -> None:
        b, schedule = self.b, self.schedule
        if self._moves_registers:
            b.emit(SetRegistersOp(consumer_registers(schedule), increase=True))
        cursor = _Cursor.first(b, schedule.stages, phase=0)
        with b.loop(self.number // schedule.cluster, self.grid.tiles, cursor.values, self.walkers) as tiles:
            tile = self._tile(tiles.index)
            sum_steps = self._sum_in_intervals if schedule.flush else self._sum
            cursor, sums = sum_steps(cursor.carried(tiles.carried), tile.steps)
            top = self.thread // WARP_SIZE % 4 * BAND
            writer.write(
                tile, [(top + start, b.emit(UnpackOp(total))) for start, total in zip(self._starts, sums, strict=True)]
            )
            tiles.carried = cursor.values
        writer.close()

    @property
    def _moves_registers(self) -> bool:
        return self.schedule.threads > WARPGROUP_SIZE

    @property
    def _form(self) -> MmaForm:
        form = self.product.form.with_n(self.schedule.tile[1])
        assert form is not None
        return form

    @property
    def _starts(self) -> list[Poly]:
        """The first row of each of this warpgroup's accumulators."""
        rows = self.schedule.tile[0] * WARPGROUP_SIZE // self.schedule.threads
        return [self.thread // WARPGROUP_SIZE * rows + start for start in range(0, rows, self._form.m)]

    def _tile(self, number: Poly) -> Tile:
        return self.grid.tile(number, self.number % self.schedule.cluster)

    def _load_tiles(self, prefetchers: Sequence[Prefetcher]) -> None:
        b, schedule = self.b, self.schedule
        size = b.index(sum(tile_layout(source.stage.type).size_bytes for source in self.inputs))
        cursor = _Cursor.first(b, schedule.stages, phase=1)
        with b.loop(self.number // schedule.cluster, self.grid.tiles, cursor.values, self.walkers) as tiles:
            tile = self._tile(tiles.index)
            with b.loop(0, tile.steps, tiles.carried) as steps:
                cursor = cursor.carried(steps.carried)
                cursor.wait(self.empty)
                b.emit(MbarrierArriveOp(self.full, [b.index(cursor.slot.index)], expected_bytes=size))
                for source, buffer in zip(self.inputs, self.buffers, strict=True):
                    self._load(source, buffer, tile, steps.index, cursor.slot.index)
                for prefetcher in prefetchers:
                    prefetcher.fetch(b, tile, steps.index)
                steps.carried = cursor.next().values
            tiles.carried = list(steps.results)

    def _load(self, source: _Input, buffer: SSAValue, tile: Tile, step: Poly, slot: Poly) -> None:
        b, stage = self.b, source.stage
        rows, cols = stage.shape
        row = self.number % source.sharers * (rows // source.sharers)
        multicast = b.index(2**source.sharers - 1) if source.sharers > 1 else None
        for col in range(0, cols, 8 * tile_layout(stage.type).panel_bytes // stage.feed.bits):
            offsets = dict(zip(stage.feed.axes, (row, col), strict=True))
            offsets[Axis.K] += step * self.schedule.tile[2]
            coordinates = b.subscripts(source.mapped.matrix.coordinates(tile.cell(offsets)))
            place = b.subscripts([slot, row, col])
            b.emit(TmaLoadOp(source.tensor_map, coordinates, buffer, place, self.full, [b.index(slot)], multicast))

    def _zeros(self) -> Values:
        type_ = FragmentType.of(self._form, Role.ACC)
        return [self.b.value(FillOp(zero(self.b, self.product.sum_type), type_)) for _ in self._starts]

    def _sum(self, cursor: _Cursor, steps: Poly, stale: Values | None = None) -> tuple[_Cursor, Values]:
        """Multiplies `steps` slots, each while the one before is still in flight. `stale` only lends its registers."""
        b = self.b
        with b.loop(0, steps, [*cursor.values, cursor.slot.value, *(stale or self._zeros())]) as loop:
            cursor, before = cursor.carried(loop.carried), cursor.slot.carried(loop.carried[2])
            is_later = b.less(0, loop.index)
            cursor.wait(self.full)
            sums = self._multiply(cursor.slot.index, loop.carried[3:], is_later if stale else True)
            if is_later is not False:
                b.emit(WarpgroupWaitOp(1))
                self._release(before, is_later)
            loop.carried = [*cursor.next().values, cursor.slot.value, *sums]
        sums = list(b.emit(WarpgroupWaitOp(0, loop.results[3:])))
        self._release(cursor.slot.carried(loop.results[2]), b.less(0, steps))
        return cursor.carried(loop.results), sums

    def _sum_in_intervals(self, cursor: _Cursor, steps: Poly) -> tuple[_Cursor, Values]:
        """Adds the tensor cores' short sums into full f32 ones, every `flush` steps of k."""
        b, count = self.b, len(self._starts)
        interval = max(1, self.schedule.flush // self.schedule.tile[2])
        with b.loop(0, steps.ceildiv(interval), [*cursor.values, *self._zeros(), *self._zeros()]) as loop:
            length = (
                Poly.of(interval) if steps.divisor % interval == 0 else minimum(interval, steps - loop.index * interval)
            )
            cursor, parts = self._sum(cursor.carried(loop.carried), length, stale=loop.carried[2 + count :])
            totals = [self._add(total, part) for total, part in zip(loop.carried[2 : 2 + count], parts, strict=True)]
            loop.carried = [*cursor.values, *totals, *parts]
        return cursor.carried(loop.results), list(loop.results[2 : 2 + count])

    def _add(self, total: SSAValue, part: SSAValue) -> SSAValue:
        b = self.b
        pairs = zip(b.emit(UnpackOp(total)), b.emit(UnpackOp(part)), strict=True)
        return b.value(PackOp([b.value(arith.AddfOp(x, y)) for x, y in pairs], FragmentType.of(self._form, Role.ACC)))

    def _multiply(self, slot: Poly, sums: Values, keeps_sums: Condition) -> Values:
        b = self.b
        sums = list(b.emit(WarpgroupFenceOp(sums)))
        for k in range(0, self.schedule.tile[2], self._form.k):
            accumulate = None if k or keeps_sums is True else b.boolean(keeps_sums)
            right = self._descriptor(Role.B, slot, Poly.of(0), k)
            sums = [
                b.value(WarpgroupMmaOp(self._descriptor(Role.A, slot, start, k), right, total, accumulate))
                for start, total in zip(self._starts, sums, strict=True)
            ]
        b.emit(WarpgroupCommitOp())
        return sums

    def _descriptor(self, role: Role, slot: Poly, start: Poly, k: int) -> SSAValue:
        side = int(role is Role.B)
        is_k_major = self.inputs[side].stage.feed.is_k_major
        subscripts = self.b.subscripts([slot, start, k] if is_k_major else [slot, k, start])
        type_ = DescriptorType.of(self._form, role, mn_major=not is_k_major)
        return self.b.value(DescriptorOp(operands=[self.buffers[side], subscripts], result_types=[type_]))

    def _release(self, slot: Slot, is_read: Condition) -> None:
        """Each warp tells each block of the cluster, from a lane of that block's rank."""
        b, lane, cluster = self.b, self.thread % WARP_SIZE, self.schedule.cluster
        arrival = MbarrierArriveOp(
            self.empty, [b.index(slot.index)], block_rank=b.index(lane % cluster) if cluster > 1 else None
        )
        b.branch(b.all_of(is_read, b.less(lane, cluster)), lambda: b.emit(arrival))
