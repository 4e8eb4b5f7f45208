"""Order between threads that an atomic on global memory makes: one releases, and another sees what it wrote."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from vyre_dialect.isa.targets import WARP_SIZE
from vyre_dialect.sim.numerics.scalars import Array
from vyre_dialect.sim.ordering.clocks import ORDERED, Clocks

Knowledge = dict[int, Array]  # by cluster of the launch: up to when each agent's accesses are ordered. Never changed


@dataclass(frozen=True)
class _Acquired:
    """What a warp has acquired. All of it counts from its first acquisition on, which can only hide a race."""

    agent: int
    time: int
    knowledge: Knowledge


def _joined(ours: Knowledge, theirs: Knowledge) -> Knowledge:
    newer = {cluster: clock for cluster, clock in theirs.items() if ours.get(cluster) is not clock}
    return ours | {cluster: np.maximum(clock, ours.get(cluster, 0)) for cluster, clock in newer.items()}


class Handovers:
    """`first` is the number, within the launch, of the batch's first thread."""

    def __init__(self) -> None:
        self._released: dict[int, Knowledge] = {}  # by address
        self._acquired = defaultdict[int, dict[int, _Acquired]](dict)  # by cluster, then by warp

    def release(self, clocks: Clocks, first: int, addresses: Array, threads: Array, times: Array) -> None:
        """Each thread publishes, at its address, what it had done or learnt by its time."""
        for address, thread, time in zip(addresses.tolist(), threads.tolist(), times.tolist(), strict=True):
            clock = clocks.blank()
            clocks.release(np.array([thread]), time, clock)
            own = {(first + thread) // clocks.batch.geometry.cluster_threads: clock[ORDERED]}
            before = _joined(self._released.get(address, {}), self._knowledge(clocks, first, thread))
            self._released[address] = _joined(before, own)

    def acquire(self, clocks: Clocks, first: int, addresses: Array, threads: Array) -> None:
        if not self._released:
            return
        for address, thread in zip(addresses.tolist(), threads.tolist(), strict=True):
            if (knowledge := self._released.get(address)) is not None:
                cluster, agent = divmod(first + thread, clocks.batch.geometry.cluster_threads)
                old = self._acquired[cluster].get(agent // WARP_SIZE, _Acquired(agent, clocks.now, {}))
                new = _Acquired(old.agent, old.time, _joined(old.knowledge, knowledge))
                self._acquired[cluster][agent // WARP_SIZE] = new

    def first_unknown(self, clocks: Clocks, first: int, threads: Array, others: Array, times: Array) -> int | None:
        """A row whose thread of the batch has not learnt of what the other thread of the launch did at that time."""
        clusters, agents = np.divmod(others, clocks.batch.geometry.cluster_threads)
        pairs = threads // WARP_SIZE << 32 | clusters
        order = np.argsort(pairs, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(pairs[order])) + 1):
            clock = self._knowledge(clocks, first, int(threads[rows[0]])).get(int(clusters[rows[0]]))
            if len(unknown := rows if clock is None else rows[clock[agents[rows]] < times[rows]]):
                return int(unknown[0])
        return None

    def _knowledge(self, clocks: Clocks, first: int, thread: int) -> Knowledge:
        cluster, agent = divmod(first + thread, clocks.batch.geometry.cluster_threads)
        learnt, knowledge = clocks.known[thread // WARP_SIZE, ORDERED], Knowledge()
        for warp, acquired in self._acquired[cluster].items():
            if warp == agent // WARP_SIZE or learnt[acquired.agent] >= acquired.time:
                knowledge = _joined(knowledge, acquired.knowledge) if knowledge else acquired.knowledge
        return knowledge
