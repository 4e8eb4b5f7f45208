"""What a producer and its consumers share: the rings between them, and how each walks the program's loops."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from vyre_dialect.passes.symbolic.builder import Loop
from vyre_dialect.passes.symbolic.poly import Poly
from vyre_dialect.passes.tiles.kernel import TileKernel
from vyre_dialect.passes.tiles.pipelining.loads import (
    Replica,
    StagedLoad,
    readers,
)
from vyre_dialect.passes.tiles.pipelining.slots import Cursor


@dataclass(frozen=True)
class TmaRing:
    """Holds what one block of the program loads each time that it runs."""

    stages: dict[StagedLoad, SSAValue]
    slots: int
    full: SSAValue  # a slot's data has landed
    empty: SSAValue  # every warp that reads a slot has finished with it
    multicast: frozenset[StagedLoad]  # what the blocks of a cluster load for each other
    sharers: int  # those blocks; 1 if there is no such load

    @property
    def first(self) -> Operation:
        """Where all its tiles are loaded, and waited for."""
        return next(iter(self.stages)).gather

    @property
    def readers(self) -> list[Operation]:
        return list(readers(load.tile for load in self.stages))


class Side:
    """Builds one side's copy of the program, whose loops also carry a cursor for each ring within them."""

    def __init__(self, kernel: TileKernel, body: Replica, rings: dict[Block, TmaRing], phase: int) -> None:
        self.kernel, self.b, self.body, self.rings = kernel, body.b, body, rings
        self.cursors = {block: Cursor.first(self.b, ring.slots, phase) for block, ring in rings.items()}

    def rings_within(self, op: Operation) -> list[Block]:
        return [block for block in self.rings if op.is_ancestor(block)]

    def bounds(self, loop: scf.ForOp) -> list[Poly]:
        return [self.b.indices.of(bound) for bound in self.body.values(loop.operands[:3])]

    @contextmanager
    def loop(self, old: scf.ForOp, carried: Sequence[SSAValue] = ()) -> Generator[Loop]:
        """Builds `old` anew. The caller sees only what it asked to have `carried`."""
        blocks, (start, stop, step) = self.rings_within(old), self.bounds(old)
        count = 2 * len(blocks)

        def cursor_values() -> list[SSAValue]:
            return [value for block in blocks for value in self.cursors[block].values]

        def resume(values: Sequence[SSAValue]) -> None:
            for place, block in enumerate(blocks):
                self.cursors[block] = self.cursors[block].carried(values[2 * place :])

        with self.b.loop(start, stop, [*cursor_values(), *carried], step) as whole:
            self.body.known[old.body.block.args[0]] = self.b.index(whole.index)
            resume(whole.carried)
            yield (own := Loop(whole.index, whole.carried[count:]))
            whole.carried = [*cursor_values(), *own.carried]
        resume(whole.results)
        own.results = whole.results[count:]
