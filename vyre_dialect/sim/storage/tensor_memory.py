"""The tensor memory of one block, with its allocator and its race detector.

Every instruction moves whole bands of 16 lanes, so ordering is tracked for each band and column: for each kind of use
by each agent, the time of the last one.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from vyre_dialect.isa.tensor_memory import COLUMNS, LANES
from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.numerics.scalars import Array, first_true
from vyre_dialect.sim.ordering.clocks import Clocks
from vyre_dialect.sim.reading.syntax import Instruction

BAND = 16
BANDS = LANES // BAND
ALL_BANDS = slice(0, BANDS)
_PENDING = 1 << 30  # added to the time of a use that nothing has waited for


class Verb(StrEnum):
    LOAD = "load"
    STORE = "store"
    COPY = "copy"
    MMA_READ = "MMA's read"
    MMA_WRITE = "MMA's write"
    ALLOCATE = "allocation"
    FREE = "deallocation"


_READS = (Verb.LOAD, Verb.MMA_READ)
_BY_TENSOR_CORE = (Verb.COPY, Verb.MMA_READ, Verb.MMA_WRITE)
_ADVICE = {
    **dict.fromkeys(_BY_TENSOR_CORE, "commit it, and wait on the commit's mbarrier"),
    Verb.LOAD: "put tcgen05.wait::ld after it, and a barrier after that if the warps differ",
    Verb.STORE: "put tcgen05.wait::st after it, and a barrier after that if the warps differ",
    Verb.ALLOCATE: "put a barrier between them",
    Verb.FREE: "both blocks of a pair must be done before either deallocates",
}


@dataclass(frozen=True)
class Use:
    verb: Verb
    agent: int
    sums: tuple[int, int, int] | None = None  # the address, m and n of the MMA that writes

    def is_in_order_after(self, earlier: "Use") -> bool:
        """Whether the two need nothing between them."""
        if {self.verb, earlier.verb} <= set(_READS) or (self.verb, earlier.verb) == (Verb.FREE, Verb.FREE):
            return True
        is_one_stream = self.agent == earlier.agent and self.verb in _BY_TENSOR_CORE
        return is_one_stream and (self == earlier or Verb.COPY in (self.verb, earlier.verb))


@dataclass(frozen=True)
class Region:
    bands: slice
    columns: slice | Array

    @property
    def column_numbers(self) -> Array:
        return np.r_[self.columns]


@dataclass(frozen=True)
class Allocation:
    size: int
    instruction: Instruction
    thread: int


class TensorMemory:
    def __init__(self, clocks: Clocks) -> None:
        self.clocks = clocks
        self.cells = np.zeros((BANDS, BAND, COLUMNS), np.uint32)
        self.allocations: dict[int, Allocation] = {}  # by first column
        self.largest_allowed = COLUMNS  # 0 once the permit is given up
        self.deallocations = 0
        self._is_allocated = np.zeros(COLUMNS, np.bool_)
        self._is_defined = np.zeros((BANDS, COLUMNS), np.bool_)
        self._times: dict[Use, Array] = {}

    def allocate(self, allocation: Allocation, agent: int) -> int:
        """Gives the last free columns, so that a kernel which takes its address to be 0 goes wrong."""
        size, thread = allocation.size, allocation.thread
        if not self.largest_allowed:
            raise Violation("tensor memory is allocated after tcgen05.relinquish_alloc_permit", thread)
        if size > self.largest_allowed:
            raise Violation(f"{size} columns are more than the block's last allocation had", thread)
        free = np.flatnonzero(~self._is_allocated.reshape(-1, size).any(axis=1))
        if not len(free):
            raise Violation(f"deadlock: the block waits for {size} columns of tensor memory that it holds", thread)
        start = int(free[-1]) * size
        columns = slice(start, start + size)
        self.allocations[start], self.largest_allowed = allocation, size
        self._is_allocated[columns], self._is_defined[:, columns] = True, False
        for times in self._times.values():
            times[:, columns] = 0
        self._note(Use(Verb.ALLOCATE, agent), Region(ALL_BANDS, columns), self.clocks.now)
        return start

    def free(self, start: int, size: int, agent: int, thread: int) -> None:
        if start not in self.allocations or self.allocations[start].size != size:
            raise Violation(f"no allocation of {size} columns of tensor memory starts at {start:#x}", thread)
        self.close(start, size, agent, thread)
        del self.allocations[start]
        self._is_allocated[start : start + size] = False
        self.deallocations += 1

    def close(self, start: int, size: int, agent: int, thread: int) -> None:
        """All use of these columns is over, and any more is a fault."""
        self._use(Use(Verb.FREE, agent), Region(ALL_BANDS, slice(start, start + size)), thread, is_pending=True)

    def read(self, use: Use, region: Region, thread: int) -> tuple[Array, Array]:
        """The cells as [lane, column], and for each band and column whether anything has written it."""
        self._use(use, region, thread, is_pending=use.verb is Verb.LOAD)
        cells = self.cells[region.bands, :, region.columns]
        return cells.reshape(-1, cells.shape[2]), self._is_defined[region.bands, region.columns]

    def read_defined(self, use: Use, region: Region, thread: int) -> Array:
        cells, is_defined = self.read(use, region, thread)
        if not is_defined.all():
            column = region.column_numbers[first_true(~is_defined.T)]
            raise Violation(f"use of undefined tensor memory: nothing had written column {column}", thread)
        return cells

    def write(self, use: Use, region: Region, cells: Array, thread: int) -> None:
        self._use(use, region, thread, is_pending=use.verb is Verb.STORE)
        self.cells[region.bands, :, region.columns] = cells.reshape(-1, BAND, cells.shape[1])
        self._is_defined[region.bands, region.columns] = True

    def finish(self, use: Use) -> None:
        """A warp has waited for its loads or its stores, which from now on count as made at this moment."""
        if use in self._times:
            times = self._times[use]
            for time in np.unique(times[times >= _PENDING]).tolist():
                times[times == time] = self.clocks.tick(self.clocks.instruction_at(time - _PENDING))

    def _use(self, use: Use, region: Region, thread: int, *, is_pending: bool) -> None:
        columns = region.column_numbers
        if columns[-1] >= COLUMNS or not self._is_allocated[region.columns].all():
            held = ", ".join(f"{start} to {start + each.size - 1}" for start, each in self.allocations.items())
            cause = f"out-of-bounds {use.verb} of tensor memory, in the columns {columns[0]} to {columns[-1]}"
            raise Violation(f"{cause}; the block has allocated {held or 'none'}", thread)
        for earlier, times in self._times.items():
            time = 0 if use.is_in_order_after(earlier) else int(times[region.bands, region.columns].max())
            if time and not self.clocks.knows(np.array(thread), np.array(earlier.agent), np.array(time)):
                instruction = self.clocks.instruction_at(time % _PENDING)
                mine = f"this {use.verb} of the columns {columns[0]} to {columns[-1]}"
                theirs = f"the {earlier.verb} at {instruction.place}, `{instruction.opcode}`"
                advice = _ADVICE[earlier.verb]
                raise Violation(f"tensor-memory race: {mine} is not ordered after {theirs}; {advice}", thread)
        self._note(use, region, self.clocks.now + is_pending * _PENDING)

    def _note(self, use: Use, region: Region, time: int) -> None:
        if use not in self._times:
            self._times[use] = np.zeros((BANDS, COLUMNS), np.int32)
        self._times[use][region.bands, region.columns] = time
