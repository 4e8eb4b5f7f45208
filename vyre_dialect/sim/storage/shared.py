"""The shared memory of a batch, with its race detector.

Each cell remembers its last write as a stamp of flags, time and agent. Cells start 16 bytes wide, and split when a
narrower store comes. Reads go into a log, which a barrier of the whole block empties and each write is checked against.
"""

from dataclasses import dataclass, replace

import numpy as np

from vyre_dialect.isa.targets import KIB, WARP_SIZE
from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.numerics.scalars import Array, first_true
from vyre_dialect.sim.ordering.clocks import FENCED, ORDERED, Clocks
from vyre_dialect.sim.reading.syntax import align_up
from vyre_dialect.sim.storage.memory import Loaded, gather, scatter
from vyre_dialect.sim.storage.reads import ASYNC, ASYNC_SAFE, ATOMIC, NEVER, PENDING, Access, ReadLog, Reads

_AGENT_BITS = 16
_AGENT_MASK = (1 << _AGENT_BITS) - 1
_UNWRITTEN = -1


@dataclass(frozen=True)
class SharedLayout:
    static_bytes: int
    dynamic_start: int
    dynamic_bytes: int

    @property
    def end(self) -> int:
        return self.dynamic_start + self.dynamic_bytes if self.dynamic_bytes else self.static_bytes


def _time(stamps: Array) -> Array:
    return stamps >> _AGENT_BITS & NEVER


class SharedMemory:
    def __init__(self, layout: SharedLayout, clocks: Clocks) -> None:
        self.layout = layout
        self.clocks = clocks
        self.batch = clocks.batch
        self.stride = align_up(max(layout.end, 1), KIB)
        self.data = np.full(self.batch.blocks * self.stride, 0xFF, np.uint8)
        self.cell_bytes = 16
        self.stamps = np.full(len(self.data) // self.cell_bytes, _UNWRITTEN, np.int64)
        self.log = ReadLog()
        self._writers: Array | None = None
        # Up to this time, a barrier has ordered each block's ordinary accesses before all that follows.
        self._settled = np.zeros(self.batch.blocks, np.int64)
        self._settled_stamp = _AGENT_MASK

    def check_bounds(self, offsets: Array, size: int, threads: Array) -> tuple[int, int]:
        """The range of bytes that the accesses span in a block."""
        layout, low, high = self.layout, int(offsets.min()), int(offsets.max()) + size
        in_one_part = high <= layout.static_bytes or (low >= layout.dynamic_start and high <= layout.end)
        if low < 0 or not in_one_part:
            in_gap = (offsets + size > layout.static_bytes) & (offsets < layout.dynamic_start)
            if (outside := in_gap | (offsets < 0) | (offsets > layout.end - size)).any():
                at = first_true(outside)
                dynamic = f" and {layout.dynamic_bytes} dynamic bytes from {layout.dynamic_start}"
                owned = f"{layout.static_bytes} static bytes{dynamic}"
                cause = f"out-of-bounds shared access of {size} bytes at address {offsets[at]}; the block has {owned}"
                raise Violation(cause, threads[at])
        return low, high

    def settle(self, blocks: Array, *, forever: bool = False) -> None:
        if self.batch.geometry.cluster_blocks > 1:  # the next access may come from another block
            return
        self._settled[blocks] = NEVER if forever else self.clocks.now
        floor = int(self._settled.min())
        self._settled_stamp = floor << _AGENT_BITS | _AGENT_MASK
        self.log.forget_until(floor)

    def read(self, access: Access) -> Loaded:
        stamps, undefined = self._cells(self.stamps, access.addresses, access.size), None
        if access.flags & ASYNC or stamps.view(np.uint64).max() > self._settled_stamp:
            self._check_after_write(access, stamps, "read")
            if stamps.min() == _UNWRITTEN:
                undefined = (stamps == _UNWRITTEN).repeat(access.size // stamps.shape[1], axis=1)
        if not access.flags & PENDING:
            self.log.add(Reads.of(access))
        return Loaded(gather(self.data, access.addresses, access.size), undefined)

    def write(self, access: Access, rows: Array) -> None:
        if access.size < self.cell_bytes:
            self.stamps = self.stamps.repeat(self.cell_bytes // access.size)
            self.cell_bytes, self._writers = access.size, None
        stamps = self._cells(self.stamps, access.addresses, access.size)
        if access.flags & ASYNC or stamps.max() > self._settled_stamp:
            changes = gather(self.data, access.addresses, access.size) != rows
            self._check_after_write(access, stamps, "write", changes)
        self._check_after_reads(access)
        self._set_cells(self.stamps, access, self.stamp(access))
        scatter(self.data, access.addresses, rows)
        lost = gather(self.data, access.addresses, access.size) != rows
        if lost.any():
            at = first_true(lost)
            winner = np.flatnonzero(access.addresses == access.addresses[at])[-1]
            raise self._race(access, at, "write", "write of another value", int(access.agents[winner]), access.time)

    def stamp(self, access: Access) -> Array:
        return access.agents | (access.flags | access.time << _AGENT_BITS)

    def stamp_at(self, address: int) -> int:
        return int(self.stamps[address // self.cell_bytes])

    def complete_copy(self, access: Access) -> None:
        """The threads have waited for their `cp.async`, which from now on counts as a store made at this moment."""
        stamps = self._cells(self.stamps, access.addresses, access.size)
        done = replace(access, flags=0, time=self.clocks.tick(self.clocks.instruction_at(access.time)))
        is_latest = stamps == self.stamp(access)[:, None]
        if not is_latest.all():  # another copy brought the same value, and may still be pending
            keep = is_latest.all(axis=1)
            done = done.select(keep)
        self._set_cells(self.stamps, done, self.stamp(done))

    def _cells(self, table: Array, addresses: Array, size: int) -> Array:
        """The entries of `table` for the cells under each access, a row each."""
        width = max(size, self.cell_bytes)
        return table.reshape(-1, width // self.cell_bytes).take(addresses >> (width.bit_length() - 1), axis=0)

    def _set_cells(self, table: Array, access: Access, values: Array) -> None:
        rows = table.reshape(-1, access.size // self.cell_bytes)
        rows[access.addresses >> (access.size.bit_length() - 1)] = values[:, None]

    def _follows(self, access: Access, rows: Array, agents: Array, times: Array, clock_row: int = ORDERED) -> Array:
        """Whether the given rows of an access are ordered after what `agents` did at `times`."""
        threads = access.threads[rows]
        follows = self.clocks.knows(threads, agents, times, clock_row)
        for warp in range(1, access.warps):
            follows &= self.clocks.knows(threads + warp * WARP_SIZE, agents, times, clock_row)
        if clock_row == ORDERED and not access.is_collective:
            follows |= (agents == self.batch.in_cluster[threads]) & (times != NEVER)
        return follows

    def _check_after_write(self, access: Access, stamps: Array, verb: str, changes: Array | None = None) -> None:
        flat, width = stamps.reshape(-1), stamps.shape[1]
        suspect = flat > (_UNWRITTEN if access.flags & ASYNC else self._settled_stamp)
        if changes is None:  # neighbours with one stamp and one thread have one answer
            repeats = flat[1:] == flat[:-1]
            repeats[width - 1 :: width] &= access.threads[1:] == access.threads[:-1]
            suspect[1:] &= ~repeats
        cells = np.flatnonzero(suspect)
        rows, earlier = cells // width, flat[cells]
        agents, times = earlier & _AGENT_MASK, _time(earlier)
        is_pending = earlier & PENDING != 0
        bad = unordered = is_pending | ~self._follows(access, rows, agents, times)
        if access.flags & ASYNC:
            needs_fence = (earlier & (ASYNC | ASYNC_SAFE)) == 0
            bad = bad | (needs_fence & ~self._follows(access, rows, agents, times, FENCED))
        if access.flags & ATOMIC:
            bad = bad & (earlier & ATOMIC == 0)
        if changes is not None and bad.any():
            bad = bad & (~unordered | changes.reshape(len(flat), -1)[cells].any(axis=1))
        if not bad.any():
            return
        at = first_true(bad)
        row, agent, time = int(rows[at]), int(agents[at]), int(times[at])
        if not unordered[at]:
            advice = "put fence.proxy.async between an ordinary write and an access by wgmma, tcgen05 or a bulk copy"
            raise self._race(access, row, verb, "write", agent, time, "missing proxy fence", advice)
        if is_pending[at] or agent >= self.clocks.first_copy_agent:
            advice = "wait for the copy, then pass a barrier" if is_pending[at] else "wait on the copy's mbarrier first"
            problem = f"{verb} of a copy not yet waited for (a shared-memory race)"
            raise self._race(access, row, verb, "asynchronous copy", agent, time, problem, advice)
        raise self._race(access, row, verb, "write", agent, time)

    def _check_after_reads(self, access: Access) -> None:
        overlapping = self.log.overlapping(access)
        if not overlapping:
            return
        if self._writers is None:
            self._writers = np.zeros(len(self.stamps), np.int32)
        self._set_cells(self._writers, access, np.arange(1, len(access.addresses) + 1))
        for reads in overlapping:
            writers = self._cells(self._writers, reads.addresses, reads.size)
            if not writers.any():
                continue
            entries, cells = np.nonzero(writers)
            rows, agents, times = writers[entries, cells] - 1, reads.agents[entries], reads.times[entries]
            in_flight = bool(reads.flags & PENDING)
            follows = self._follows(access, rows, agents, np.full_like(times, NEVER) if in_flight else times)
            if not follows.all():
                at = first_true(~follows)
                raise self._overwrites(access, int(rows[at]), int(agents[at]), int(times[at]), reads.flags)
            self.log.drop(reads, np.all(writers, axis=1))  # whatever follows this write also follows those reads
        self._set_cells(self._writers, access, np.zeros(1, np.int32))

    def _overwrites(self, access: Access, row: int, agent: int, time: int, flags: int) -> Violation:
        if not flags & ASYNC:
            return self._race(access, row, "write", "read", agent, time)
        problem = "shared-memory race with an operation in flight"
        return self._race(access, row, "write", "read", agent, time, problem, "wait for it, then pass a barrier")

    def _race(
        self,
        access: Access,
        row: int,
        verb: str,
        earlier: str,
        agent: int,
        time: int,
        problem: str = "shared-memory race",
        advice: str = "put a barrier between them",
    ) -> Violation:
        thread, instruction = int(access.threads[row]), self.clocks.instruction_at(time)
        who = self._describe(agent, thread - int(self.batch.in_cluster[thread]))
        mine = f"this {verb} of shared address {access.addresses[row] % self.stride}"
        theirs = f"the {earlier} by {who} at {instruction.place}, `{instruction.opcode}`"
        return Violation(f"{problem}: {mine} is not ordered after {theirs}; {advice}", thread)

    def _describe(self, agent: int, first_thread: int) -> str:
        threads = self.batch.geometry.cluster_threads
        if agent < threads:
            return self.batch.describe(first_thread + agent)
        if agent >= self.clocks.first_copy_agent:
            return "the copy engine"
        is_tensor_core, warp = divmod(agent - threads, threads // WARP_SIZE)
        leader = self.batch.describe(first_thread + warp * WARP_SIZE)
        return f"the {'tensor core' if is_tensor_core else 'warp'} of {leader}"
