"""The loop over k, with a ring of stages that the block fills ahead of its use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import gcd
from typing import Protocol

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from vyre_dialect.ir.memory_ops import AsyncCommitOp, AsyncWaitOp
from vyre_dialect.ir.types import tile_layout
from vyre_dialect.passes.schedule.kernels.fill import Filler
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.poly import Index, Poly

Values = list[SSAValue]


class Multiplier(Protocol):
    """Multiplies one slot in `parts` steps along k."""

    @property
    def parts(self) -> int: ...
    def read(self, slot: Index, part: int) -> Values: ...
    def multiply(self, operands: Values, sums: Values) -> Values: ...


@dataclass(frozen=True)
class Slot:
    """A place in a ring, carried by a loop as an i32: stepping it is cheaper than dividing the step number.

    It counts in `unit`s. If that is a stage's size in bytes, the counter is itself the offset that loads add.
    """

    b: Builder
    value: SSAValue
    count: int
    unit: int

    @staticmethod
    def first(b: Builder, count: int, unit: int = 1) -> "Slot":
        return Slot(b, b.constant(0, i32), count, unit)

    def carried(self, value: SSAValue) -> "Slot":
        self.b.indices.bound(value, 0, (self.count - 1) * self.unit)
        return replace(self, value=value)

    @property
    def index(self) -> Poly:
        return self.b.indices.of(self.value) // self.unit

    @cached_property
    def is_last(self) -> SSAValue:
        return self.b.value(arith.CmpiOp(self.value, self.b.constant((self.count - 1) * self.unit, i32), "eq"))

    def next(self) -> "Slot":
        b = self.b
        following = b.binary(arith.AddiOp, self.value, b.constant(self.unit, i32))
        return self.carried(b.select(self.is_last, b.constant(0, i32), following))


@dataclass(frozen=True)
class Ring:
    """One barrier a step says both that the next slot is full and that this one is free, and copies refill it at once.

    What goes through registers is loaded one step ahead, across the product, and stored just before the barrier.
    """

    b: Builder
    fillers: Sequence[Filler]
    slots: int
    steps: Poly

    def run(self, multiplier: Multiplier, sums: Values, reads_ahead: bool) -> Values:
        """With `reads_ahead`, each part's operands are read while the part before it multiplies, across steps too."""
        b, count = self.b, len(sums)
        self._start()
        slot = Slot.first(b, self.slots, gcd(*(tile_layout(each.stage.type).size_bytes for each in self.fillers[:2])))
        with b.loop(0, self.steps, [slot.value, *sums, *(multiplier.read(0, 0) if reads_ahead else ())]) as loop:
            slot, sums, ahead = slot.carried(loop.carried[0]), loop.carried[1 : 1 + count], loop.carried[1 + count :]
            following, deposit = slot.next(), self._fetch(loop.index + 1)
            for part in range(multiplier.parts):
                operands = ahead if reads_ahead else multiplier.read(slot.index, part)
                if reads_ahead and part + 1 < multiplier.parts:
                    ahead = multiplier.read(slot.index, part + 1)
                elif reads_ahead:
                    self._turn(partial(deposit, following.index))
                    ahead = multiplier.read(following.index, 0)
                    self._copy(loop.index + self.slots, slot.index)
                sums = multiplier.multiply(operands, sums)
            if self.slots == 1:
                b.emit(gpu.BarrierOp())
                self._copy(loop.index + 1, 0)
            if not reads_ahead:
                self._turn(partial(deposit, following.index))
            if not reads_ahead and self.slots > 1:
                self._copy(loop.index + self.slots, slot.index)
            loop.carried = [following.value, *sums, *ahead]
        return list(loop.results[1 : 1 + count])

    @property
    def _copiers(self) -> list[Filler]:
        return [filler for filler in self.fillers if filler.stage.is_async]

    def _start(self) -> None:
        if self._copiers:
            with self.b.loop(0, self.slots) as loop:
                self._copy(loop.index, loop.index)
        self._turn(partial(self._fetch(0), 0), pending=self.slots - 1)

    def _copy(self, step: Index, slot: Index) -> None:
        """Past the last step the group is empty, so that waits keep their count."""

        def start() -> None:
            for filler in self._copiers:
                filler.copy(step, slot)

        if self._copiers:
            self.b.branch(self.b.less(step, self.steps), start)
            self.b.emit(AsyncCommitOp())

    def _fetch(self, step: Index) -> Callable[[Index], None]:
        loaders = [filler for filler in self.fillers if not filler.stage.is_async]
        is_wanted = self.b.less(step, self.steps) if loaders else False
        deposits = [] if is_wanted is False else [filler.fetch(step, is_wanted) for filler in loaders]

        def deposit(slot: Index) -> None:
            for each in deposits:
                each(slot)

        return deposit

    def _turn(self, deposit: Callable[[], None], pending: int | None = None) -> None:
        """Makes the next slot visible to the block."""
        deposit()
        if self._copiers:
            self.b.emit(AsyncWaitOp(max(0, self.slots - 2) if pending is None else pending))
        self.b.emit(gpu.BarrierOp())
