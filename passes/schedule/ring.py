"""The loop over k, with a ring of stages that the block fills ahead of its use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from vyre_dialect.ir.memory_ops import AsyncCommitOp, AsyncWaitOp
from vyre_dialect.passes.schedule.fill import Filler
from vyre_dialect.passes.symbolic.builder import Builder, Condition
from vyre_dialect.passes.symbolic.poly import Index, Poly

Values = list[SSAValue]

_BURSTS = 2  # of copies in a step. More would spread them better, but ptxas pads each with three instructions.


class Multiplier(Protocol):
    """Multiplies one slot in `parts` steps along k."""

    @property
    def parts(self) -> int: ...
    def read(self, slot: Index, part: int) -> Values: ...
    def multiply(self, operands: Values, sums: Values) -> Values: ...


@dataclass(frozen=True)
class Slot:
    """A place in a ring, carried by a loop as an i32: stepping it is cheaper than dividing the step number."""

    b: Builder
    value: SSAValue
    count: int

    @staticmethod
    def at(b: Builder, number: int, count: int) -> "Slot":
        return Slot(b, b.constant(number % count, i32), count)

    def carried(self, value: SSAValue) -> "Slot":
        self.b.indices.bound(value, 0, self.count - 1)
        return Slot(self.b, value, self.count)

    @property
    def index(self) -> Poly:
        return self.b.indices.of(self.value)

    @property
    def is_last(self) -> Condition:
        return self.b.equal(self.index, self.count - 1)

    def next(self) -> "Slot":
        b = self.b
        following = b.binary(arith.AddiOp, self.value, b.constant(1, i32))
        return self.carried(b.select(self.is_last, b.constant(0, i32), following))


@dataclass(frozen=True)
class Ring:
    b: Builder
    fillers: Sequence[Filler]
    slots: int
    steps: Poly

    def run_reading_ahead(self, multiplier: Multiplier, sums: Values) -> Values:
        """Reads each part's operands while the part before it multiplies, across steps too. One barrier a step."""
        if self.slots == 1:
            return self.run(multiplier, sums)
        b, count, last = self.b, len(sums), multiplier.parts - 1
        self._start()
        reading, writing = Slot.at(b, 0, self.slots), Slot.at(b, -1, self.slots)
        with b.loop(0, self.steps, [reading.value, writing.value, *sums, *multiplier.read(0, 0)]) as loop:
            reading, writing = reading.carried(loop.carried[0]), writing.carried(loop.carried[1])
            sums, operands = loop.carried[2 : 2 + count], loop.carried[2 + count :]
            ahead, following = loop.index + self._lead, reading.next()
            is_wanted = b.less(ahead, self.steps)
            deposit, copies = self._fetch(ahead, is_wanted), self._copies(ahead, writing.index)
            bursts = min(_BURSTS, max(1, last))
            share = -(-len(copies) // bursts)
            for part in range(multiplier.parts):
                self._issue(copies[part * share : (part + 1) * share], is_wanted)
                if part == last:
                    deposit(writing.index)
                    self._commit()
                    self._wait()
                upcoming = (
                    multiplier.read(following.index, 0) if part == last else multiplier.read(reading.index, part + 1)
                )
                sums, operands = multiplier.multiply(operands, sums), upcoming
            loop.carried = [following.value, reading.value, *sums, *operands]
        return list(loop.results[2 : 2 + count])

    def run(self, multiplier: Multiplier, sums: Values) -> Values:
        """Reads operands as they are needed. With a single slot, a second barrier guards its refill."""
        b = self.b
        self._start()
        reading, writing = Slot.at(b, 0, self.slots), Slot.at(b, -1, self.slots)
        with b.loop(0, self.steps, [reading.value, writing.value, *sums]) as loop:
            reading, writing = reading.carried(loop.carried[0]), writing.carried(loop.carried[1])
            sums, ahead = loop.carried[2:], loop.index + self._lead
            is_wanted = b.less(ahead, self.steps)
            deposit = self._fetch(ahead, is_wanted)
            if self.slots > 1:
                self._issue(self._copies(ahead, writing.index), is_wanted)
            for part in range(multiplier.parts):
                sums = multiplier.multiply(multiplier.read(reading.index, part), sums)
            if self.slots == 1:
                b.emit(gpu.BarrierOp())
                self._issue(self._copies(ahead, 0), is_wanted)
            deposit(writing.index)
            self._commit()
            self._wait()
            loop.carried = [reading.next().value, reading.value, *sums]
        return list(loop.results[2:])

    @property
    def _lead(self) -> int:
        """How many steps filling runs ahead of multiplying."""
        return max(1, self.slots - 1)

    @property
    def _is_async(self) -> bool:
        return any(filler.stage.is_async for filler in self.fillers)

    def _start(self) -> None:
        with self.b.loop(0, self._lead) as loop:
            is_wanted = self.b.less(loop.index, self.steps)
            self._issue(self._copies(loop.index, loop.index), is_wanted)
            self._fetch(loop.index, is_wanted)(loop.index)
            self._commit()
        self._wait()

    def _copies(self, step: Index, slot: Index) -> list[Callable[[], None]]:
        return [copy for filler in self.fillers if filler.stage.is_async for copy in filler.copies(step, slot)]

    def _issue(self, copies: Sequence[Callable[[], None]], is_wanted: Condition) -> None:
        def build() -> None:
            for copy in copies:
                copy()

        if copies:
            self.b.branch(is_wanted, build)

    def _fetch(self, step: Index, is_wanted: Condition) -> Callable[[Index], None]:
        fillers = [] if is_wanted is False else [filler for filler in self.fillers if not filler.stage.is_async]
        deposits = [filler.fetch(step, is_wanted) for filler in fillers]

        def deposit(slot: Index) -> None:
            for each in deposits:
                each(slot)

        return deposit

    def _commit(self) -> None:
        if self._is_async:
            self.b.emit(AsyncCommitOp())

    def _wait(self) -> None:
        """Makes the oldest unread slot visible to the block."""
        if self._is_async:
            self.b.emit(AsyncWaitOp(self._lead - 1))
        self.b.emit(gpu.BarrierOp())
