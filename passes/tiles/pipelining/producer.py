"""Rings that one thread fills by TMA, while the block's other warps consume them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import gpu, memref, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from vyre_dialect.ir.base import number
from vyre_dialect.ir.memory_ops import StageOp
from vyre_dialect.ir.sync_ops import (
    ClusterBarrierOp,
    MbarrierArriveOp,
    MbarrierInitFenceOp,
    MbarrierInitOp,
    WarpBarrierOp,
)
from vyre_dialect.ir.tile_memory_ops import AssumeOp, ScatterOp
from vyre_dialect.ir.tile_ops import DotOp, TileOp, WaitOp, YieldOp, yielded_by
from vyre_dialect.ir.tile_stage_ops import SpecializeOp, ViewOp
from vyre_dialect.ir.tile_types import tile_of
from vyre_dialect.ir.tma_ops import TmaPrefetchOp
from vyre_dialect.ir.types import tile_layout
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES
from vyre_dialect.isa.targets import TMA_MAX_BOX, WARP_SIZE, WARPGROUP_SIZE
from vyre_dialect.passes.lower.outlining.kernels import MIN_BLOCKS
from vyre_dialect.passes.symbolic.builder import INDEX, Builder, Condition
from vyre_dialect.passes.symbolic.poly import Poly, Symbol, maximum
from vyre_dialect.passes.tiles.kernel import TileKernel, ancestor_in, inputs_of
from vyre_dialect.passes.tiles.pipelining.loads import (
    Replica,
    StagedLoad,
    follows_counters,
    is_arithmetic,
    readers,
    staged_loads,
    values_in,
)
from vyre_dialect.passes.tiles.pipelining.ring import start_copy
from vyre_dialect.passes.tiles.pipelining.slots import Cursor, Slot
from vyre_dialect.passes.tiles.resources import barriers_type


@dataclass(frozen=True, eq=False)
class _Ring:
    """Holds what one block of the program loads each time that it runs."""

    stages: dict[StagedLoad, SSAValue]
    slots: int
    full: SSAValue  # a slot's data has landed
    empty: SSAValue  # every warp that reads a slot has finished with it
    blocks: int  # of a cluster, that fill each other's slots


Cursors = dict[Block, Cursor]


def specialize(kernel: TileKernel) -> None:
    """Does nothing to a kernel in which TMA can load no tile."""
    work = _work(kernel)
    inside = values_in(work)
    if loads := dict(_tma_loads(kernel, kernel.block, inside)):
        _Specialization(kernel, work, inside, loads).build()


def _work(kernel: TileKernel) -> list[Operation]:
    """The kernel's ops, without the scalars that both sides need. Those move to its start."""
    work, later = list[Operation](), set[SSAValue]()
    for op in list(kernel.block.ops)[:-1]:
        is_early_load = isinstance(op, memref.LoadOp) and all(isinstance(each, TileOp) for each in work)
        if (is_arithmetic(op) or isinstance(op, AssumeOp) or is_early_load) and later.isdisjoint(op.operands):
            if work:
                Builder(work[0]).move([op])
        else:
            work.append(op)
            later.update(op.results)
    return work


def _tma_loads(kernel: TileKernel, block: Block, inside: set[SSAValue]) -> Iterator[tuple[Block, list[StagedLoad]]]:
    """By the block that they stand in, through the loops that a producer can run on its own."""
    if loads := [
        load
        for load in staged_loads(block)
        if kernel.window(load.gather).tma_load and follows_counters(inputs_of(load.gather), inside.__contains__)
    ]:
        yield block, loads
    for op in block.ops:
        if isinstance(op, scf.ForOp) and op.lb.type == INDEX and follows_counters(op.operands[:3], inside.__contains__):
            yield from _tma_loads(kernel, op.body.block, inside)


class _Specialization:
    def __init__(
        self, kernel: TileKernel, work: Sequence[Operation], inside: set[SSAValue], loads: dict[Block, list[StagedLoad]]
    ) -> None:
        self.kernel, self.work, self.inside, self.loads = kernel, work, inside, loads
        self.b = b = Builder(work[0], kernel.indices)
        self.multicast = {load for each in loads.values() for load in each if self._is_same_in_cluster(load)}
        self.host = Builder(kernel.op, kernel.indices)
        # From here on the block has a warpgroup more, which is what its thread ids are read with.
        kernel.op.operands[3 + len(kernel.op.asyncDependencies)] = self.host.index(kernel.threads + WARPGROUP_SIZE)
        self.thread = kernel.indices.bound(kernel.block.args[3], 0, kernel.threads + WARPGROUP_SIZE - 1)
        slots = {block: self._slots(block) for block in loads}
        stages = {
            block: {load: b.value(StageOp(tile_of(load.tile).stage(slots[block]))) for load in each}
            for block, each in loads.items()
        }
        self.patches: dict[SSAValue, SSAValue] = {op.result: b.value(op.clone()) for op in _stages_in(work)}
        self.rings: dict[Block, _Ring] = {}
        for block, each in loads.items():
            full, empty = (b.value(StageOp(barriers_type(slots[block]))) for _ in range(2))
            blocks = kernel.cluster if self.multicast.intersection(each) else 1
            self.rings[block] = _Ring(stages[block], slots[block], full, empty, blocks)

    def _slots(self, block: Block) -> int:
        """Only the innermost loops gain by loading far ahead."""
        loop = block.parent_op()
        is_innermost = isinstance(loop, scf.ForOp) and self._within(loop) == [block]
        return (is_innermost and self.kernel.constraints.stages) or 1

    def _within(self, op: Operation) -> list[Block]:
        return [block for block in self.loads if op.is_ancestor(block)]

    def _is_same_in_cluster(self, load: StagedLoad) -> bool:
        """Whether the blocks of a cluster load the same tiles here, the same number of times."""
        kernel, values, loops = self.kernel, list(load.gather.origin), set[object]()
        block_id = kernel.indices.of(kernel.block.args[0]).atom
        if (
            kernel.cluster == 1
            or not isinstance(block_id, Symbol)
            or tile_of(load.tile).shape[0] % (8 * kernel.cluster)
        ):
            return False
        around = load.gather.parent_op()
        while isinstance(around, scf.ForOp):
            values += around.operands[:3]
            loops.add(around.body.block.args[0])
            around = around.parent_op()
        rank, cluster = Symbol(None, 0, kernel.cluster - 1), Symbol(None, 0, block_id.high // kernel.cluster)
        parts = {block_id: Poly.of(cluster) * kernel.cluster + Poly.of(rank)}
        symbols = {symbol for value in values for symbol in kernel.indices.of(value).substitute(parts).symbols}
        unknown = values_in(kernel.block.ops) - loops
        return rank not in symbols and not any(symbol.source in unknown for symbol in symbols)

    def build(self) -> None:
        b, kernel, sides = self.b, self.kernel, [Block(), Block()]
        b.branch(b.equal(self.thread, 0), self._initialise)
        b.emit(ClusterBarrierOp() if self.multicast else gpu.BarrierOp())
        for side, phase, run in zip(sides, (0, 1), (self._consume, self._produce), strict=True):
            with b.inside(side, is_kernel=True):
                cursors = {block: Cursor.first(b, ring.slots, phase) for block, ring in self.rings.items()}
                run(Replica(b, self.inside, dict(self.patches)), kernel.block, self.work, cursors)
                b.emit(YieldOp())
        b.emit(SpecializeOp(kernel.threads, sides))
        if self.multicast:
            b.emit(ClusterBarrierOp())  # the other block may still signal this one's barriers
        for op in reversed(self.work):
            Rewriter.erase_op(op)
        kernel.op.attributes[MIN_BLOCKS] = number(1)

    def _initialise(self) -> None:
        b = self.b
        for ring in self.rings.values():
            for slot in range(ring.slots):
                b.emit(MbarrierInitOp(ring.full, [b.index(slot)], 1))
                b.emit(MbarrierInitOp(ring.empty, [b.index(slot)], self.kernel.threads // WARP_SIZE * ring.blocks))
        b.emit(MbarrierInitFenceOp())

    def _bounds(self, body: Replica, loop: scf.ForOp) -> list[Poly]:
        return [self.b.indices.of(bound) for bound in body.values(loop.operands[:3])]

    def _cursor_values(self, loop: scf.ForOp, cursors: Cursors) -> list[SSAValue]:
        return [value for block in self._within(loop) for value in cursors[block].values]

    def _resume(self, loop: scf.ForOp, cursors: Cursors, values: Sequence[SSAValue]) -> None:
        for place, block in enumerate(self._within(loop)):
            cursors[block] = cursors[block].carried(values[2 * place :])

    # The producer

    def _produce(self, body: Replica, block: Block, ops: Sequence[Operation], cursors: Cursors) -> None:
        b, ring = self.b, self.rings.get(block)
        for op in ops:
            if ring and op is self.loads[block][0].gather:
                cursor = cursors[block]
                size = sum(tile_layout(tile_of(load.tile).stage(1)).size_bytes for load in ring.stages)
                cursor.wait(ring.empty)
                b.emit(MbarrierArriveOp(ring.full, [cursor.slot.index], expected_bytes=b.index(size)))
                for load, stage in ring.stages.items():
                    start_copy(
                        body, load, stage, cursor.slot.index, ring.full, ring.blocks if load in self.multicast else 1
                    )
                cursors[block] = cursor.next()
            elif isinstance(op, scf.ForOp) and self._within(op):
                start, stop, step = self._bounds(body, op)
                with b.loop(start, stop, self._cursor_values(op, cursors), step) as loop:
                    body.known[op.body.block.args[0]] = b.index(loop.index)
                    self._resume(op, cursors, loop.carried)
                    self._produce(body, op.body.block, list(op.body.ops), cursors)
                    if step.constant:
                        self._prefetch(body, op, (loop.index - start) // step, (stop - start).ceildiv(step))
                    loop.carried = self._cursor_values(op, cursors)
                self._resume(op, cursors, loop.results)

    def _prefetch(self, body: Replica, loop: scf.ForOp, iteration: Poly, count: Poly) -> None:
        """Brings what the scatter after a loop will read into L2, a panel in each of the last iterations."""
        b, scatter = self.b, loop.next_op
        while scatter is not None and not isinstance(scatter, ScatterOp | scf.ForOp):
            scatter = scatter.next_op
        if not isinstance(scatter, ScatterOp) or not follows_counters(scatter.origin, self.inside.__contains__):
            return
        window = self.kernel.window(scatter)
        for mapped in window.addends() if window.shape[0] <= TMA_MAX_BOX else ():
            moved = window.moved_to([b.indices.of(start) for start in body.values(scatter.origin)])
            width = 8 * BANK_ROW_BYTES // mapped.bits
            panel = iteration - maximum(0, count - Poly.of(window.shape[1]).ceildiv(width))
            tensor_map = mapped.encode(self.host, window.shape[0], BANK_ROW_BYTES)
            prefetch = [tensor_map, b.subscripts(moved.coordinates(mapped, 0, panel * width))]
            b.branch(b.less(-1, panel), lambda operands=prefetch: b.emit(TmaPrefetchOp(operands=operands)))

    # The consumers

    def _consume(
        self, body: Replica, block: Block, ops: Sequence[Operation], cursors: Cursors, in_flight: DotOp | None = None
    ) -> None:
        """With a dot `in_flight`, the caller gives the slot back."""
        b, ring, loads = self.b, self.rings.get(block), self.loads.get(block, [])
        skipped, last = {op for load in loads for op in (load.gather, load.conversion)}, self._last_reader(block)
        for op in ops:
            if ring and op is loads[0].gather:
                cursors[block].wait(ring.full)
                for load, stage in ring.stages.items():
                    body.known[load.tile] = b.value(ViewOp(stage, cursors[block].slot.index, tile_of(load.tile)))
            elif isinstance(op, scf.ForOp) and self._within(op):
                self._consume_loop(body, op, cursors)
            elif op not in skipped and not is_arithmetic(op) and not isinstance(op, StageOp):
                results = body.emit(op)
                if op is in_flight and isinstance(dot := results[0].owner, DotOp):
                    dot.in_flight = UnitAttr()
            if ring and op is last and not in_flight and block is not self.kernel.block:
                self._release(ring, cursors[block].slot, True)
        if ring and block is not self.kernel.block:
            cursors[block] = cursors[block].next()

    def _consume_loop(self, body: Replica, op: scf.ForOp, cursors: Cursors) -> None:
        """A dot that ends an iteration goes on beside the next one's, so each slot is given back one iteration late."""
        b, block, count = self.b, op.body.block, len(op.results)
        (start, stop, step), dot = self._bounds(body, op), self._dot_in_flight(op)
        before = [cursors[block].slot.value] if dot else []
        with b.loop(
            start, stop, [*body.values(op.iter_args), *self._cursor_values(op, cursors), *before], step
        ) as loop:
            body.known.update(zip(block.args, (b.index(loop.index), *loop.carried), strict=False))
            self._resume(op, cursors, loop.carried[count:])
            slot = cursors[block].slot if dot else None
            self._consume(body, block, list(block.ops)[:-1], cursors, dot)
            if slot and (is_later := b.less(start, loop.index)) is not False:
                b.emit(WaitOp(1))
                self._release(self.rings[block], slot.carried(loop.carried[-1]), is_later)
            loop.carried = [
                *body.values(yielded_by(block)),
                *self._cursor_values(op, cursors),
                *([slot.value] if slot else []),
            ]
        self._resume(op, cursors, loop.results[count:])
        body.known.update(zip(op.results, loop.results, strict=False))
        if dot:
            sums = op.results[block.args.index(dot.c) - 1]
            body.known[sums] = b.value(WaitOp(0, [body.known[sums]]))
            self._release(self.rings[block], cursors[block].slot.carried(loop.results[-1]), b.less(start, stop))

    def _last_reader(self, block: Block) -> Operation | None:
        loads = self.loads.get(block, [])
        users = {ancestor_in(block, op) for op in readers(load.tile for load in loads)}
        users.update(load.conversion for load in loads)
        return next((op for op in reversed(block.ops) if op in users), None)

    def _dot_in_flight(self, loop: scf.ForOp) -> DotOp | None:
        """The loop's last use of its ring, if that is a dot whose sums only the next iteration's dot needs."""
        block, dot = loop.body.block, self._last_reader(loop.body.block)
        if not isinstance(dot, DotOp) or dot.c not in block.args or self.rings[block].slots < 2:
            return None
        tiles = {load.tile for load in self.loads[block]}
        is_stable = all(
            each in tiles or (tile_of(each).is_shared and not loop.is_ancestor(each.owner)) for each in (dot.a, dot.b)
        )
        is_passed_on = yielded_by(block)[block.args.index(dot.c) - 1] is dot.result
        return dot if is_stable and is_passed_on and dot.c.has_one_use() and dot.result.has_one_use() else None

    def _release(self, ring: _Ring, slot: Slot, is_read: Condition) -> None:
        """Each warp tells each block that fills the ring, from a lane of that block's rank."""
        b, lane = self.b, self.thread % WARP_SIZE
        rank = b.index(lane % ring.blocks) if ring.blocks > 1 else None
        if not all(isinstance(op, DotOp) for op in readers(load.tile for load in ring.stages)):
            b.emit(WarpBarrierOp())  # lanes have loaded from the slot, each on its own
        arrival = (ring.empty, [slot.index], None, rank)
        b.branch(b.all_of(is_read, b.less(lane, ring.blocks)), lambda: b.emit(MbarrierArriveOp(*arrival)))


def _stages_in(ops: Sequence[Operation]) -> list[StageOp]:
    return [inner for op in ops for inner in op.walk() if isinstance(inner, StageOp)]
