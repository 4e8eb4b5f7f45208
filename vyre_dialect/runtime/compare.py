"""Compares an output with a reference, and draws where they differ."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from vyre_dialect.runtime.scalars import HostArray, float_limits

DEVIATIONS = 4  # rounding errors grow as the root of a sum's length; this many times that is allowed
_MAP_ROWS, _MAP_COLUMNS = 16, 64


@dataclass(frozen=True)
class Tolerance:
    relative: float = 0.0  # of an output's largest value. Zero: integers are exact, and floats within their rounding
    depth: int = 0  # the longest sum

    @staticmethod
    def of_unknown_sums(output: HostArray, depth: int) -> "Tolerance":
        """For a kernel that we did not compile, taken to sum in f32."""
        return Tolerance(DEVIATIONS * sqrt(depth) * 2.0**-23 if is_float(output) else 0, depth)


@dataclass(frozen=True)
class Comparison:
    name: str
    got: HostArray
    wanted: HostArray
    is_wrong: HostArray
    largest_error: float
    allowed: float  # beyond the rounding of each value to its type

    @property
    def wrong(self) -> int:
        return int(np.count_nonzero(self.is_wrong))

    def as_json(self) -> dict[str, object]:
        largest = self.largest_error if self.largest_error < 1e300 else None
        return {"wrong": self.wrong, "largest_error": largest, "tolerance": self.allowed, "message": str(self)}

    def __str__(self) -> str:
        if not self.wrong:
            errors = f"largest error {self.largest_error:.2g}, tolerance {self.allowed:.2g} plus the type's rounding"
            return f"{self.name}: all {self.got.size} values match ({errors if self.largest_error else 'exactly'})"
        places = np.argwhere(self.is_wrong)
        first = tuple(map(int, places[0]))
        bounds = ", ".join(f"{low}:{high + 1}" for low, high in zip(places.min(0), places.max(0), strict=True))
        return (
            f"{self.name}: {self.wrong} of {self.got.size} values differ by more than {self.allowed:.2g}, "
            f"within [{bounds}]; the first, at {list(first)}, is {self.got[first]} and should be {self.wanted[first]}"
            f"\n{self.error_map()}"
        )

    def error_map(self) -> str:
        """The last axis across and all others down."""
        wrong = self.is_wrong.reshape(-1, self.is_wrong.shape[-1] if self.is_wrong.ndim else 1)
        height, width = -(-wrong.shape[0] // _MAP_ROWS), -(-wrong.shape[1] // _MAP_COLUMNS)
        lines = [f"each mark is {height}x{width} values: # all wrong, + some wrong, . all right"]
        for top in range(0, wrong.shape[0], height):
            cells = [wrong[top : top + height, left : left + width] for left in range(0, wrong.shape[1], width)]
            lines.append(f"{top:>8} " + "".join("#" if cell.all() else "+" if cell.any() else "." for cell in cells))
        return "\n".join(lines)


def is_float(array: HostArray) -> bool:
    return "float" in array.dtype.name


def typical_sum(inputs: list[HostArray], depth: int) -> float:
    """A low estimate of the sums' size, which an activation or a cancellation may hide from the output."""
    spreads = [sqrt(np.mean(np.square(_finite(array)))) for array in inputs if array.size and is_float(array)]
    return sqrt(depth) * min(spreads, default=0) ** 2


def compare(name: str, got: HostArray, wanted: HostArray, tolerance: Tolerance, least_scale: float = 0) -> Comparison:
    got, wanted = np.asarray(got), np.asarray(wanted)
    with np.errstate(all="ignore"):
        mine, theirs = got.astype(np.float64), wanted.astype(np.float64)
        is_same = (mine == theirs) | np.isnan(mine) & np.isnan(theirs) if is_float(got) else got == wanted
        error = np.where(is_same, 0, np.nan_to_num(np.abs(mine - theirs), nan=np.inf))
        allowed = tolerance.relative * max(least_scale, float(np.abs(_finite(theirs)).max(initial=0)))
        if is_float(got):
            gap, smallest = float_limits(got.dtype)
            is_wrong = error > allowed + gap * np.maximum(np.abs(_finite(theirs)), smallest)
        else:  # a float sum that is rounded to an integer may fall on either side
            is_wrong = error > 1 + allowed if tolerance.relative else ~is_same
    return Comparison(name, got, wanted, np.asarray(is_wrong), float(error.max(initial=0)), allowed)


def _finite(array: HostArray) -> HostArray:
    return np.nan_to_num(array.astype(np.float64), nan=0, posinf=0, neginf=0)
