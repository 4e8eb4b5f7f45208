"""Splits a block into a producer, which fills rings by TMA, and the warps that consume them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from xdsl.dialects import gpu, memref, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from vyre_dialect.ir.base import number
from vyre_dialect.ir.memory_ops import StageOp
from vyre_dialect.ir.sync_ops import (
    ClusterBarrierOp,
    MbarrierInitFenceOp,
    MbarrierInitOp,
)
from vyre_dialect.ir.tile_memory_ops import AssumeOp
from vyre_dialect.ir.tile_ops import TileOp, YieldOp
from vyre_dialect.ir.tile_stage_ops import SpecializeOp
from vyre_dialect.ir.tile_types import tile_of
from vyre_dialect.isa.targets import WARP_SIZE, WARPGROUP_SIZE
from vyre_dialect.passes.lower.outlining.kernels import MIN_BLOCKS
from vyre_dialect.passes.promote.buffers import values_in
from vyre_dialect.passes.symbolic.builder import INDEX, Builder
from vyre_dialect.passes.symbolic.poly import Poly, Symbol
from vyre_dialect.passes.tiles.kernel import TileKernel, inputs_of
from vyre_dialect.passes.tiles.pipelining.consumers import Consumers
from vyre_dialect.passes.tiles.pipelining.loads import (
    Replica,
    StagedLoad,
    follows_counters,
    is_arithmetic,
    staged_loads,
)
from vyre_dialect.passes.tiles.pipelining.producer import Producer
from vyre_dialect.passes.tiles.pipelining.side import TmaRing
from vyre_dialect.passes.tiles.resources import barriers_type

Loads = dict[Block, list[StagedLoad]]  # by the block of the program that they stand in


def specialize(kernel: TileKernel) -> None:
    """Does nothing to a kernel in which TMA can load no tile."""
    work = _work(kernel)
    originals = values_in(work)
    if not (loads := dict(_tma_loads(kernel, kernel.block, originals))):
        return
    b, thread = Builder(work[0], kernel.indices), kernel.add_threads(WARPGROUP_SIZE)
    rings, patches = _allocate(b, kernel, work, loads)
    is_clustered = any(ring.multicast for ring in rings.values())
    b.branch(b.equal(thread, 0), partial(_initialise, b, rings.values(), kernel.threads // WARP_SIZE))
    b.emit(ClusterBarrierOp() if is_clustered else gpu.BarrierOp())
    sides = [Block(), Block()]
    for side, role in zip(sides, (Consumers, Producer), strict=True):
        with b.inside(side, is_kernel=True):
            role(kernel, Replica(b, originals, dict(patches)), rings).run(kernel.block, work)
            b.emit(YieldOp())
    b.emit(SpecializeOp(kernel.threads, sides))
    if is_clustered:
        b.emit(ClusterBarrierOp())  # the other block may still signal this one's barriers
    for op in reversed(work):
        Rewriter.erase_op(op)
    kernel.op.attributes[MIN_BLOCKS] = number(1)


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
        if kernel.window(load.gather).tma_load and follows_counters(inputs_of(load.gather), inside)
    ]:
        yield block, loads
    for op in block.ops:
        if isinstance(op, scf.ForOp) and op.lb.type == INDEX and follows_counters(op.operands[:3], inside):
            yield from _tma_loads(kernel, op.body.block, inside)


def _allocate(
    b: Builder, kernel: TileKernel, work: Sequence[Operation], loads: Loads
) -> tuple[dict[Block, TmaRing], dict[SSAValue, SSAValue]]:
    """The rings, and new places for the stages that `work` has. Barriers come last, since they need no alignment."""
    slots = {block: _slots(kernel, block, loads) for block in loads}
    stages = {
        block: {load: b.value(StageOp(tile_of(load.tile).stage(slots[block]))) for load in each}
        for block, each in loads.items()
    }
    others = [inner for op in work for inner in op.walk() if isinstance(inner, StageOp)]
    patches: dict[SSAValue, SSAValue] = {op.result: b.value(op.clone()) for op in others}
    rings: dict[Block, TmaRing] = {}
    for block, each in loads.items():
        full, empty = (b.value(StageOp(barriers_type(slots[block]))) for _ in range(2))
        multicast = frozenset(load for load in each if kernel.cluster > 1 and _is_same_in_cluster(kernel, load))
        rings[block] = TmaRing(stages[block], slots[block], full, empty, multicast, kernel.cluster if multicast else 1)
    return rings, patches


def _slots(kernel: TileKernel, block: Block, loads: Loads) -> int:
    """Only the innermost loops gain by loading far ahead."""
    is_innermost = block is not kernel.block and not any(block.is_ancestor(other) for other in set(loads) - {block})
    return (is_innermost and kernel.constraints.stages) or 1


def _is_same_in_cluster(kernel: TileKernel, load: StagedLoad) -> bool:
    """Whether the blocks of a cluster load the same tiles here, the same number of times, and can share the rows."""
    block_id = kernel.indices.of(kernel.block.args[0]).atom
    if not isinstance(block_id, Symbol) or tile_of(load.tile).shape[0] % (8 * kernel.cluster):
        return False
    values, unknown, around = list(load.gather.origin), values_in(kernel.block.ops), load.gather.parent_op()
    while isinstance(around, scf.ForOp):
        values += around.operands[:3]
        unknown.remove(around.body.block.args[0])
        around = around.parent_op()
    rank, cluster = Symbol(None, 0, kernel.cluster - 1), Symbol(None, 0, block_id.high // kernel.cluster)
    parts = {block_id: Poly.of(cluster) * kernel.cluster + Poly.of(rank)}
    symbols = {symbol for value in values for symbol in kernel.indices.of(value).substitute(parts).symbols}
    return rank not in symbols and not any(symbol.source in unknown for symbol in symbols)


def _initialise(b: Builder, rings: Iterable[TmaRing], warps: int) -> None:
    for ring in rings:
        for slot in range(ring.slots):
            b.emit(MbarrierInitOp(ring.full, [b.index(slot)], 1))
            b.emit(MbarrierInitOp(ring.empty, [b.index(slot)], warps * ring.sharers))
    b.emit(MbarrierInitFenceOp())
