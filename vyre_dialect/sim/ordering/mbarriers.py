"""The state of an mbarrier object."""

from dataclasses import dataclass

import numpy as np

from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.numerics.scalars import Array
from vyre_dialect.sim.ordering.clocks import ORDERED, Clocks

MAX_COUNT = 2**20 - 1


@dataclass(frozen=True)
class Initialisation:
    agent: int
    time: int
    stamp: int


class MBarrier:
    """A phase ends when no arrival and no byte is awaited. Whoever sees it end learns what was released into it."""

    def __init__(self, address: int, offset: int, count: int, initialisation: Initialisation, clocks: Clocks) -> None:
        self.address = address  # over all blocks of the batch
        self.offset = offset  # within its own
        self.initialisation = initialisation
        self.expected = self.pending = count
        self.pending_bytes = 0
        self.phase = 0
        self._clocks = clocks
        self._gathering = clocks.blank()
        self._completed = clocks.blank()
        self._last_phase_was_seen = True

    def __str__(self) -> str:
        awaited = f"{self.pending} of {self.expected} arrivals and {self.pending_bytes} bytes"
        return f"the mbarrier at shared address {self.offset}, whose phase {self.phase} awaits {awaited}"

    def arrive(self, threads: Array, count: int, released_at: Array | int) -> None:
        if not self._last_phase_was_seen:
            cause = f"arrival on {self}, though no wait has seen the last phase end"
            raise Violation(f"{cause}; the mbarrier's count is too low, or a wait is missing", threads[0])
        if count > self.pending:
            raise Violation(f"{count} arrivals are too many for {self}; check the count it was given", threads[0])
        self._clocks.release(threads, released_at, self._gathering)
        self.pending -= count
        self._end_phase_if_done()

    def expect_bytes(self, size: int, thread: int) -> None:
        self.pending_bytes += size
        if abs(self.pending_bytes) > MAX_COUNT:
            raise Violation(f"more than {MAX_COUNT} bytes are outstanding on {self}", thread)
        self._end_phase_if_done()

    def include(self, agents: Array | int, times: Array | int) -> None:
        """The phase ends only when what these agents did up to these times is done."""
        self._gathering[ORDERED, agents] = np.maximum(self._gathering[ORDERED, agents], times)

    def complete_copy(self, size: int, agent: int, time: int, thread: int) -> None:
        self.include(agent, time)
        self.expect_bytes(-size, thread)

    def observe(self, threads: Array) -> None:
        self._last_phase_was_seen = True
        self._clocks.acquire(threads, self._completed)

    def _end_phase_if_done(self) -> None:
        if self.pending == 0 and self.pending_bytes == 0:
            self._completed = self._gathering.copy()
            self.phase, self.pending, self._last_phase_was_seen = self.phase + 1, self.expected, False
