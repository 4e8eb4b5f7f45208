"""Which lane holds which cell of a matrix.

A lane number and an element number are each read as digits, lowest first, and every digit moves the cell by
a fixed step. For the f16 A operand of m16n8k16, lane 5 has the digits (1, 1): one step of two columns, one of one row.
Its element 3 has the digits (1, 1, 0): one column, eight rows. So it is the cell (9, 3).
"""

from dataclasses import dataclass
from enum import StrEnum
from math import prod
from typing import Protocol, Self, TypeVar


class Arithmetic(Protocol):
    """Whatever computes like an integer: an int, a numpy array, a symbolic index."""

    def __add__(self, other: Self, /) -> Self: ...
    def __xor__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: int, /) -> Self: ...
    def __floordiv__(self, other: int, /) -> Self: ...
    def __mod__(self, other: int, /) -> Self: ...


Number = TypeVar("Number", bound=Arithmetic)


class Role(StrEnum):
    A = "a"  # [m, k]
    B = "b"  # [k, n]
    ACC = "acc"  # [m, n]


@dataclass(frozen=True)
class Digit:
    size: int
    row_step: int = 0
    col_step: int = 0


def _offset(digits: tuple[Digit, ...], number: Number) -> tuple[Number, Number]:
    row = col = number * 0
    weight = 1
    for digit in digits:
        value = number // weight % digit.size
        row, col, weight = row + value * digit.row_step, col + value * digit.col_step, weight * digit.size
    return row, col


@dataclass(frozen=True)
class FragmentLayout:
    lane_digits: tuple[Digit, ...]
    element_digits: tuple[Digit, ...]

    @property
    def lanes(self) -> int:
        return prod(digit.size for digit in self.lane_digits)

    @property
    def elements(self) -> int:
        """How many cells one lane holds. They fill its registers in order, low bits first."""
        return prod(digit.size for digit in self.element_digits)

    @property
    def contiguous(self) -> int:
        """How many consecutive elements of a lane are neighbours: along k for A and B, along n for an accumulator."""
        return self.element_digits[0].size

    def cell(self, lane: Number, element: Number) -> tuple[Number, Number]:
        (lane_row, lane_col), (row, col) = _offset(self.lane_digits, lane), _offset(self.element_digits, element)
        return lane_row + row, lane_col + col

    def transposed(self) -> "FragmentLayout":
        def flip(digits: tuple[Digit, ...]) -> tuple[Digit, ...]:
            return tuple(Digit(digit.size, digit.col_step, digit.row_step) for digit in digits)

        return FragmentLayout(flip(self.lane_digits), flip(self.element_digits))


def _quads(rows: int, cols: int, run: int) -> FragmentLayout:
    """Four neighbouring lanes share a row, `run` columns each. Each warp of a warpgroup takes 16 rows."""
    warp_rows = min(rows, 16)
    return FragmentLayout(
        (Digit(4, col_step=run), Digit(8, row_step=1), Digit(rows // warp_rows, row_step=16)),
        (Digit(run, col_step=1), Digit(warp_rows // 8, row_step=8), Digit(cols // (4 * run), col_step=4 * run)),
    )


def fragment_layout(role: Role, rows: int, cols: int, bits: int) -> FragmentLayout:
    """The layout of an `mma.sync` or `wgmma` operand whose elements take `bits` each in a register."""
    if role is Role.ACC:
        return _quads(rows, cols, run=2)
    run = max(1, 32 // bits)
    return _quads(rows, cols, run) if role is Role.A else _quads(cols, rows, run).transposed()


# One 8x8 matrix of 16-bit values, as ldmatrix and stmatrix spread it over a register.
MATRIX_8X8 = _quads(8, 8, run=2)


def a_scale_lane(row: int, selector: int) -> int:
    """The lane whose register holds the block scales of `row` of A."""
    return row % 8 * 4 + selector * 2 + row // 8


def b_scale_lane(col: int, selector: int) -> int:
    """The lane whose register holds the block scales of `col` of B."""
    return col * 4 + selector
