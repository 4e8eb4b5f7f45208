"""Who has touched each cell of a global buffer during a launch.

A stamp holds a thread's number within the launch, a time within its batch and a flag. A cell keeps the stamp of its
last write and those of three reads since: by the lowest thread, by the highest, and the latest. If two blocks have
read it, one of the first two is another block's than the next writer's.
"""

import numpy as np

from vyre_dialect.sim.numerics.scalars import Array

WRITER, LOWEST_READER, HIGHEST_READER, LATEST_READER = range(4)
READERS = slice(LOWEST_READER, None)

THREAD_SHIFT = 31
_TIME_MASK = (1 << 30) - 1
_THREAD_BITS = (1 << 32) - 1 << THREAD_SHIFT
_PAGE_BITS = 12


def stamps_of(threads: Array, time: int, *, flag: bool) -> Array:
    return threads << THREAD_SHIFT | (time << 1 | flag)


def time_of(stamps: Array) -> Array:
    return stamps >> 1 & _TIME_MASK


class Shadow:
    """Only touched pages take room. Cells are as wide as the narrowest access so far."""

    def __init__(self, address: int, size: int) -> None:
        self._base = address >> _PAGE_BITS << _PAGE_BITS
        self._page_starts = np.zeros((address + size - self._base >> _PAGE_BITS) + 1, np.int64)  # 0: not yet touched
        self._pages = 1
        self._cell_bits = _PAGE_BITS
        self.stamps = np.zeros((4, 1), np.int64)  # 0: nobody

    def cells(self, addresses: Array, size: int) -> Array:
        """The columns of `stamps` under each access, a row each. They hold until the next call."""
        if (finer := self._cell_bits - (size.bit_length() - 1)) > 0:
            self.stamps, self._cell_bits = self.stamps.repeat(1 << finer, axis=1), self._cell_bits - finer
        pages = addresses - self._base >> _PAGE_BITS
        if not (starts := self._page_starts.take(pages)).all():
            self._add_pages(np.unique(pages[starts == 0]))
            starts = self._page_starts.take(pages)
        first = (starts | addresses & (1 << _PAGE_BITS) - 1)[:, None] >> self._cell_bits
        return first if size == 1 << self._cell_bits else first + np.arange(size >> self._cell_bits)

    def add_reads(self, cells: Array, stamps: Array) -> None:
        stamps, cells = stamps.repeat(cells.shape[1]), cells.reshape(-1)
        np.maximum.at(self.stamps[LOWEST_READER], cells, stamps ^ _THREAD_BITS)
        np.maximum.at(self.stamps[HIGHEST_READER], cells, stamps)
        self.stamps[LATEST_READER, cells] = stamps

    def readers(self, cells: Array) -> Array:
        """The three reads of each cell, along a new last axis."""
        stamps = np.stack([row.take(cells) for row in self.stamps[READERS]], axis=-1)
        stamps[..., 0] ^= (stamps[..., 0] != 0) * _THREAD_BITS
        return stamps

    def _add_pages(self, pages: Array) -> None:
        self._page_starts[pages] = np.arange(self._pages, self._pages + len(pages)) << _PAGE_BITS
        self._pages += len(pages)
        cells, most = self._pages << _PAGE_BITS - self._cell_bits, len(self._page_starts) + 1
        if cells > self.stamps.shape[1]:
            grown = np.zeros((4, min(2 * cells, most << _PAGE_BITS - self._cell_bits)), np.int64)
            grown[:, : self.stamps.shape[1]] = self.stamps
            self.stamps = grown
