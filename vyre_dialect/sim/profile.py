"""What a launch did, counted by line. These are counts, not timings."""

from collections import Counter
from dataclasses import asdict, astuple, dataclass, field, replace

import numpy as np

from vyre_dialect.errors import Location
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES
from vyre_dialect.isa.targets import BANK_BYTES, SECTOR_BYTES
from vyre_dialect.sim.numerics.scalars import Array


@dataclass
class Counts:
    instructions: int = 0  # issued, one for each warp
    tensor_flops: int = 0
    scalar_flops: int = 0
    shared_wavefronts: int = 0
    bank_conflicts: int = 0  # the wavefronts beyond those that the same access would take without conflicts
    sectors_used: float = 0  # the distinct bytes of global memory that each warp asked for, in sectors
    sectors_fetched: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def add_shared(self, offsets: Array, size: int, requests: Array) -> None:
        """`requests` numbers the accesses that the hardware would serve in one wavefront, were there no conflict."""
        unit = max(size, BANK_BYTES)
        banks = BANK_ROW_BYTES // unit
        distinct = _distinct(requests << 32 | offsets // unit)
        request = distinct >> 32
        dense = np.cumsum(np.diff(request, prepend=request[0]) != 0)
        served = int(dense[-1]) + 1
        depths = np.bincount(dense * banks + distinct % banks, minlength=served * banks)
        wavefronts = int(depths.reshape(served, banks).max(axis=1).sum())
        self.shared_wavefronts += wavefronts
        self.bank_conflicts += wavefronts - served

    def add_global(self, addresses: Array, size: int, requests: Array) -> None:
        """Accesses with the same number in `requests` share their sectors."""
        distinct = _distinct(requests << 46 | addresses & (2**46 - 1))
        self.sectors_used += len(distinct) * size / SECTOR_BYTES
        self.sectors_fetched += int(np.count_nonzero(np.diff(distinct // SECTOR_BYTES))) + 1


def _distinct(keys: Array) -> Array:
    ordered = np.sort(keys)
    return ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))]


@dataclass(frozen=True)
class LineProfile:
    kernel: str
    line: int
    text: str
    source: Location | None
    kind: str  # the instruction's class
    counts: Counts


@dataclass(frozen=True)
class Profile:
    """One entry for each instruction that ran. The sum of two profiles covers both launches."""

    lines: list[LineProfile] = field(default_factory=list[LineProfile])

    @property
    def totals(self) -> Counts:
        return sum((line.counts for line in self.lines), Counts())

    @property
    def instructions_by_class(self) -> dict[str, int]:
        issued = Counter[str]()
        for line in self.lines:
            issued[line.kind] += line.counts.instructions
        return dict(issued.most_common())

    def __add__(self, other: "Profile") -> "Profile":
        merged: dict[tuple[str, int, str], LineProfile] = {}
        for line in (*self.lines, *other.lines):
            key = (line.kernel, line.line, line.text)
            merged[key] = replace(line, counts=merged[key].counts + line.counts) if key in merged else line
        return Profile(list(merged.values()))

    def as_json(self) -> dict[str, object]:
        lines = [
            {"kernel": line.kernel, "line": line.line, "text": line.text, "source": line.source and str(line.source)}
            | {"class": line.kind, **asdict(line.counts)}
            for line in self.lines
        ]
        return {**asdict(self.totals), "instructions_by_class": self.instructions_by_class, "lines": lines}
