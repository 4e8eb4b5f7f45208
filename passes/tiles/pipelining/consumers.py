"""The warps that run a program with waits in place of its loads, and give each slot back once they have read it."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from vyre_dialect.ir.memory_ops import StageOp
from vyre_dialect.ir.sync_ops import (
    MbarrierArriveOp,
    WarpBarrierOp,
)
from vyre_dialect.ir.tile_ops import DotOp, WaitOp, yielded_by
from vyre_dialect.ir.tile_stage_ops import ViewOp
from vyre_dialect.ir.tile_types import tile_of
from vyre_dialect.isa.targets import WARP_SIZE
from vyre_dialect.passes.symbolic.builder import Condition
from vyre_dialect.passes.tiles.kernel import TileKernel
from vyre_dialect.passes.tiles.pipelining.loads import (
    Replica,
    is_arithmetic,
)
from vyre_dialect.passes.tiles.pipelining.side import Side, TmaRing
from vyre_dialect.passes.tiles.pipelining.slots import Slot


class Consumers(Side):
    def __init__(self, kernel: TileKernel, body: Replica, rings: dict[Block, TmaRing]) -> None:
        super().__init__(kernel, body, rings, phase=0)

    def run(self, block: Block, ops: Sequence[Operation], in_flight: Sequence[DotOp] = ()) -> None:
        """With dots `in_flight`, the caller gives the slot back. The kernel's own block runs once, and need not."""
        b, body, ring, last = self.b, self.body, self.rings.get(block), self._last_reader(block)
        loads = {op for load in (ring.stages if ring else ()) for op in (load.gather, load.conversion)}
        for op in ops:
            if ring and op is ring.first:
                self.cursors[block].wait(ring.full)
                for load, stage in ring.stages.items():
                    body.known[load.tile] = b.value(ViewOp(stage, self.cursors[block].slot.index, tile_of(load.tile)))
            elif isinstance(op, scf.ForOp) and self.rings_within(op):
                self._run_loop(op)
            elif op not in loads and not is_arithmetic(op) and not isinstance(op, StageOp):
                results = body.emit(op)
                if op in in_flight and isinstance(dot := results[0].owner, DotOp):
                    dot.in_flight = UnitAttr()
            if ring and op is last and not in_flight and block is not self.kernel.block:
                self._release(ring, self.cursors[block].slot, True)
        if ring and block is not self.kernel.block:
            self.cursors[block] = self.cursors[block].next()

    def _run_loop(self, op: scf.ForOp) -> None:
        """A dot that ends an iteration goes on beside the next one's, so each slot is given back one iteration late."""
        b, body, block = self.b, self.body, op.body.block
        (start, stop, _), dots = self.bounds(op), self._dots_in_flight(op)

        def current_slot() -> list[SSAValue]:
            return [self.cursors[block].slot.value] if dots else []

        def release(slot: SSAValue, is_read: Condition) -> None:
            self._release(self.rings[block], self.cursors[block].slot.carried(slot), is_read)

        with self.loop(op, [*body.values(op.iter_args), *current_slot()]) as loop:
            body.known.update(zip(block.args[1:], loop.carried, strict=False))
            slot = current_slot()
            self.run(block, list(block.ops)[:-1], dots)
            if dots and (is_later := b.less(start, loop.index)) is not False:
                b.emit(WaitOp(len(dots)))
                release(loop.carried[-1], is_later)
            loop.carried = [*body.values(yielded_by(block)), *slot]
        body.known.update(zip(op.results, loop.results, strict=False))
        if dots:
            sums = [op.results[block.args.index(dot.c) - 1] for dot in dots]
            body.known.update(zip(sums, b.emit(WaitOp(0, body.values(sums))), strict=True))
            release(loop.results[-1], b.less(start, stop))

    def _last_reader(self, block: Block) -> Operation | None:
        if (ring := self.rings.get(block)) is None:
            return None
        users = {block.find_ancestor_op_in_block(op) for op in (ring.first, *ring.readers)}
        return next(op for op in reversed(block.ops) if op in users)

    def _dots_in_flight(self, loop: scf.ForOp) -> list[DotOp]:
        """The loop's last uses of its ring, if those are dots whose sums only the next iteration's dots need."""
        op, dots = self._last_reader(loop.body.block), list[DotOp]()
        while isinstance(op, DotOp) and self._may_stay_in_flight(loop, op):
            op, dots = op.prev_op, [op, *dots]
        return dots

    def _may_stay_in_flight(self, loop: scf.ForOp, dot: DotOp) -> bool:
        block = loop.body.block
        if dot.c not in block.args or self.rings[block].slots < 2:
            return False
        tiles = {load.tile for load in self.rings[block].stages}

        def is_stable(tile: SSAValue) -> bool:
            return tile in tiles or (tile_of(tile).is_shared and not loop.is_ancestor(tile.owner))

        is_passed_on = yielded_by(block)[block.args.index(dot.c) - 1] is dot.result
        is_private = dot.c.has_one_use() and dot.result.has_one_use()
        return is_stable(dot.a) and is_stable(dot.b) and is_passed_on and is_private

    def _release(self, ring: TmaRing, slot: Slot, is_read: Condition) -> None:
        """Each warp tells each block that fills the ring, from a lane of that block's rank."""
        b, lane = self.b, self.b.indices.of(self.kernel.block.args[3]) % WARP_SIZE
        if not all(isinstance(op, DotOp) for op in ring.readers):
            b.emit(WarpBarrierOp())  # lanes have loaded from the slot, each on its own
        operands = ring.empty, [slot.index], None, b.index(lane % ring.sharers) if ring.sharers > 1 else None
        b.branch(b.all_of(is_read, b.less(lane, ring.sharers)), lambda: b.emit(MbarrierArriveOp(*operands)))
