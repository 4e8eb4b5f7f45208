"""Accesses to shared memory, and the log of the reads that a later write could race with."""

from dataclasses import dataclass, replace

import numpy as np

from vyre_dialect.sim.numerics.scalars import Array

NEVER = 2**31 - 1

# Flags lie above the time in a cell's stamp, so no barrier settles an access that has one.
ATOMIC = 1 << 48  # does not race with another atomic access
ASYNC = 1 << 49  # through the async proxy: wgmma and bulk copies
PENDING = 1 << 50  # unfinished until its thread waits for it
ASYNC_SAFE = 1 << 51  # the async proxy may follow it without a fence
RELEASE = 1 << 56  # an atomic that hands over what its thread did before

_MAX_ENTRIES = 1024


@dataclass(slots=True)
class Access:
    """What one instruction reads or writes: `size` bytes at each address, counted over all blocks of the batch."""

    addresses: Array
    size: int
    threads: Array
    agents: Array
    time: int
    span: tuple[int, int]  # the range of bytes touched, within a block
    flags: int = 0
    is_collective: bool = False  # other lanes get the data, so a thread's own earlier writes need a barrier too
    warps: int = 1  # how many warps, from each thread's on, take part

    def select(self, rows: Array) -> "Access":
        return replace(self, addresses=self.addresses[rows], threads=self.threads[rows], agents=self.agents[rows])


@dataclass(slots=True, eq=False)
class Reads:
    addresses: Array
    size: int
    agents: Array
    when: Array | int
    latest: int
    span: tuple[int, int]
    flags: int

    @staticmethod
    def of(access: Access) -> "Reads":
        addresses = access.addresses.astype(np.int32)
        return Reads(addresses, access.size, access.agents, access.time, access.time, access.span, access.flags)

    @property
    def times(self) -> Array:
        return np.broadcast_to(self.when, self.addresses.shape)


class ReadLog:
    def __init__(self) -> None:
        self._entries: list[Reads] = []
        self.pending: list[Reads] = []  # their owners take them out

    def add(self, reads: Reads) -> None:
        self._entries.append(reads)
        if len(self._entries) > _MAX_ENTRIES:
            kinds = {(entry.size, entry.flags) for entry in self._entries}
            self._entries = [_latest([e for e in self._entries if (e.size, e.flags) == kind]) for kind in sorted(kinds)]

    def forget_until(self, time: int) -> None:
        self._entries = [entry for entry in self._entries if entry.latest > time or entry.flags & ASYNC]

    def overlapping(self, write: Access) -> list[Reads]:
        low, high = write.span
        return [
            entry
            for entry in (*self.pending, *self._entries)
            if entry.span[0] < high and low < entry.span[1] and not entry.flags & write.flags & ATOMIC
        ]

    def drop(self, reads: Reads, rows: Array) -> None:
        if rows.all():
            self._entries.remove(reads)
        elif rows.any():
            reads.when = reads.times[~rows]
            reads.addresses, reads.agents = reads.addresses[~rows], reads.agents[~rows]


def _latest(entries: list[Reads]) -> Reads:
    """One entry with each agent's last read of each address."""
    newest_first = entries[::-1]
    addresses = np.concatenate([entry.addresses for entry in newest_first])
    agents = np.concatenate([entry.agents.astype(np.int32) for entry in newest_first])
    times = np.concatenate([entry.times.astype(np.int32) for entry in newest_first])
    kept = np.unique(addresses.astype(np.int64) << 16 | agents, return_index=True)[1]
    span = (min(entry.span[0] for entry in entries), max(entry.span[1] for entry in entries))
    return replace(entries[-1], addresses=addresses[kept], agents=agents[kept], when=times[kept], span=span)
