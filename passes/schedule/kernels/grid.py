"""Cuts a problem into tiles, and numbers them so that those running together share operands in L2."""

from dataclasses import dataclass
from math import gcd

from vyre_dialect.isa.targets import MAX_GRID
from vyre_dialect.passes.schedule.contraction.body import Axis, Cell
from vyre_dialect.passes.schedule.contraction.problem import Problem
from vyre_dialect.passes.schedule.schedule import Schedule
from vyre_dialect.passes.symbolic.builder import Builder, Condition
from vyre_dialect.passes.symbolic.poly import ZERO, Index, Poly, maximum, minimum


@dataclass(frozen=True)
class Tile:
    """One block's share of the work: the cells from `origin`, over `steps` stages of k."""

    origin: Cell
    steps: Poly
    edges: Cell  # the extent of each axis whose last tile is not whole

    def cell(self, offsets: dict[Axis, Index]) -> dict[Axis, Poly]:
        return {axis: start + offsets.get(axis, 0) for axis, start in self.origin.items()}

    def holds(self, b: Builder, cell: Cell, *axes: Axis) -> Condition:
        """Whether `cell` is within the problem along `axes`."""
        return b.all_of(*(b.less(cell[axis], self.edges[axis]) for axis in axes if axis in self.edges))

    def unbroken(self, axis: Axis, length: int, unit: int = 1) -> int:
        """The longest part of an aligned line of `length` cells, `unit` apart, that no edge runs through."""
        return gcd(length, self.edges[axis].ceildiv(unit).divisor) if axis in self.edges else length


@dataclass(frozen=True)
class Grid:
    """The blocks of a cluster take neighbours along m, and count as one here."""

    problem: Problem
    schedule: Schedule

    @property
    def _spans(self) -> dict[Axis, int]:
        m, n, k = self.schedule.tile
        return {Axis.M: m * self.schedule.cluster, Axis.N: n, Axis.K: k}

    def _count(self, axis: Axis) -> Poly:
        count = self.problem.extent(axis).ceildiv(self._spans[axis])
        # A launch cannot hold more anyway, and saying so keeps the arithmetic in 32 bits.
        return count if axis is Axis.K else minimum(count, MAX_GRID[0])

    @property
    def tiles(self) -> Poly:
        return self._count(Axis.M) * self._count(Axis.N) * self.problem.extent(Axis.BATCH) * self.schedule.split_k

    def tile(self, number: Poly, rank: Index = 0) -> Tile:
        rows, cols, splits = self._count(Axis.M), self._count(Axis.N), self.schedule.split_k
        layer, place = ZERO, number
        if self.problem.extent(Axis.BATCH) * splits != 1:
            layer, place = number // (rows * cols), number % (rows * cols)
        row, col = self._walk(place, rows, cols)
        split, steps = layer % splits, self._count(Axis.K)
        share = steps.ceildiv(splits)
        m, n, k = self.schedule.tile
        origin = {
            Axis.SPLIT: split,
            Axis.BATCH: layer // splits,
            Axis.M: (row * self.schedule.cluster + rank) * m,
            Axis.N: col * n,
            Axis.K: split * share * k,
        }
        extents = {axis: self.problem.extent(axis) for axis in self._spans}
        edges = {axis: extent for axis, extent in extents.items() if extent.divisor % self._spans[axis]}
        return Tile(
            origin, share if share * splits == steps else maximum(0, minimum(share, steps - split * share)), edges
        )

    def _walk(self, place: Poly, rows: Poly, cols: Poly) -> tuple[Poly, Poly]:
        """Down each column of a band of `group` rows of tiles, then on to the next band."""
        group = self.schedule.group
        if rows.constant is not None and rows.constant <= group:
            return place % rows, place // rows
        first, within = place // (cols * group) * group, place % (cols * group)
        if rows.divisor % group == 0:
            return first + within % group, within // group
        height = maximum(1, minimum(rows - first, group))
        return first + within % height, within // height
