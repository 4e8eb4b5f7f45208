"""Finds the tiles that can be loaded ahead of their use, and rebuilds ops for another iteration or another thread."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import memref, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from vyre_dialect.ir.tile_memory_ops import AssumeOp, GatherOp
from vyre_dialect.ir.tile_ops import ConvertOp, SliceOp, TileOp
from vyre_dialect.ir.tile_stage_ops import CopyOp
from vyre_dialect.passes.promote.buffers import values_in
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.indices import LAUNCH_ARGUMENTS
from vyre_dialect.passes.symbolic.poly import Poly, Symbol
from vyre_dialect.passes.tiles.kernel import TileKernel, inputs_of


@dataclass(frozen=True)
class StagedLoad:
    """A gather that nothing uses but its conversion to shared memory."""

    gather: GatherOp
    conversion: ConvertOp

    @staticmethod
    def of(op: Operation) -> "StagedLoad | None":
        if not isinstance(op, ConvertOp) or not op.result.type.is_shared:
            return None
        gather = op.source.owner
        if not isinstance(gather, GatherOp) or gather.inputs or gather.condition:
            return None
        return StagedLoad(gather, op) if op.source.has_one_use() and gather.parent is op.parent else None

    @property
    def block(self) -> Block:
        assert self.gather.parent is not None
        return self.gather.parent

    @property
    def tile(self) -> SSAValue:
        return self.conversion.result


def staged_loads(block: Block) -> list[StagedLoad]:
    return [load for op in block.ops if (load := StagedLoad.of(op))]


def readers(tiles: Iterable[SSAValue]) -> Iterator[Operation]:
    """The ops that use tiles in shared memory, or slices of them."""
    for op in (use.operation for tile in tiles for use in tile.uses):
        yield op
        if isinstance(op, SliceOp):
            yield from readers(op.results)


def is_arithmetic(op: Operation) -> bool:
    """Whether it works on scalars, and may run anywhere and any number of times."""
    if op.dialect_name() == "arith" or isinstance(op, LAUNCH_ARGUMENTS):  # xDSL gives some of these no traits
        return True
    return bool(op.results) and not op.regions and not isinstance(op, TileOp) and is_side_effect_free(op)


def follows_counters(values: Iterable[SSAValue], inside: Collection[SSAValue]) -> bool:
    """Whether `values` follow, by arithmetic alone, from loop counters and from what is not `inside`."""
    seen, pending = set[SSAValue](), list(values)
    while pending:
        if (value := pending.pop()) in seen or value not in inside:
            continue
        seen.add(value)
        owner = value.owner
        if isinstance(owner, Operation) and is_arithmetic(owner):
            pending += owner.operands
        elif not (isinstance(owner, Block) and isinstance(owner.parent_op(), scf.ForOp) and value is owner.args[0]):
            return False
    return True


def work_of(kernel: TileKernel) -> list[Operation]:
    """The kernel's ops, without the scalars that all sides need and that can move to its start."""
    work, later = list[Operation](), set[SSAValue]()
    for op in list(kernel.block.ops)[:-1]:
        is_early_load = isinstance(op, memref.LoadOp) and all(isinstance(each, TileOp) for each in work)
        if not (is_arithmetic(op) or isinstance(op, AssumeOp) or is_early_load) or not later.isdisjoint(op.operands):
            work.append(op)
            later.update(op.results)
    return work


def is_same_in_cluster(kernel: TileKernel, load: GatherOp) -> bool:
    """Whether the blocks of a cluster load the same tiles here, the same number of times, and can share the rows."""
    block_id = kernel.indices.of(kernel.block.args[0]).atom
    if not isinstance(block_id, Symbol) or load.result.type.shape[0] % (8 * kernel.cluster):
        return False
    values, unknown, around = list(load.origin), values_in(kernel.block.ops), load.parent_op()
    while isinstance(around, scf.ForOp):
        values += around.operands[:3]
        unknown.remove(around.body.block.args[0])
        around = around.parent_op()
    rank, cluster = Symbol(None, 0, kernel.cluster - 1), Symbol(None, 0, block_id.high // kernel.cluster)
    parts = {block_id: Poly.of(cluster) * kernel.cluster + Poly.of(rank)}
    symbols = {symbol for value in values for symbol in kernel.indices.of(value).substitute(parts).symbols}
    return rank not in symbols and not any(symbol.source in unknown for symbol in symbols)


class Replica:
    """Copies of ops, each built once and after whatever it needs of `originals`."""

    def __init__(self, b: Builder, originals: Collection[SSAValue], known: dict[SSAValue, SSAValue]) -> None:
        self.b, self.originals, self.known = b, originals, known

    def value(self, value: SSAValue) -> SSAValue:
        if value not in self.known and value in self.originals:
            assert isinstance(value.owner, Operation)
            self.emit(value.owner)
        return self.known.get(value, value)

    def values(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.value(value) for value in values]

    def clone(self, op: Operation) -> Operation:
        """A copy that is not yet anywhere."""
        return op.clone({value: self.value(value) for value in inputs_of(op)})

    def emit(self, op: Operation) -> Sequence[SSAValue]:
        copy = self.clone(op)
        with self.b.citing(op):
            if is_arithmetic(op):  # it rises out of the loops and branches that it does not depend on
                placed = self.b.shared((op, *copy.operands), copy.operands, lambda: copy).owner
                assert isinstance(placed, Operation)
                if placed is not copy:
                    copy.erase()
                results = placed.results
            else:
                results = self.b.emit(copy)
        self.known.update(zip(op.results, results, strict=True))
        return results


def start_copy(
    body: Replica, load: StagedLoad, stage: SSAValue, slot: SSAValue, barriers: SSAValue | None = None, sharers: int = 1
) -> None:
    gather = body.clone(load.gather)
    assert isinstance(gather, GatherOp)
    with body.b.citing(load.gather):
        body.b.emit(CopyOp(gather, stage, slot, barriers, sharers))
    gather.erase()
