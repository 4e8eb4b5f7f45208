"""The op that reads quantised values out of the words that hold them."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, IntegerType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from vyre_dialect.ir.base import flag, number
from vyre_dialect.ir.tile_ops import TileOp
from vyre_dialect.ir.tile_types import TileType, tile_of
from vyre_dialect.isa.layouts import COLS, ROWS, Arithmetic

_Number = TypeVar("_Number", bound=Arithmetic)
FIELD_BITS = (4, 8, 16, 32)


def steps_of(first_bits: Sequence[int]) -> list[int] | None:
    """What each bit of a field's number adds to its first bit; None unless such steps give all of `first_bits`."""
    if len(first_bits) not in (1, 2, 4, 8, 16):
        return None
    steps = [first_bits[1 << bit] - first_bits[0] for bit in range(len(first_bits).bit_length() - 1)]
    sums = (sum(step for bit, step in enumerate(steps) if place >> bit & 1) for place in range(len(first_bits)))
    return steps if [first_bits[0] + each for each in sums] == list(first_bits) else None


@irdl_op_definition
class UnpackOp(TileOp):
    """Spreads each cell of a tile over several, and gives the part of that larger tile that starts at the subscripts.

    A cell's fields are as wide as the result's elements, and start at `first_bits`. They go to cells that lie `apart`
    along the axis `along`, so 1 makes them neighbours. With `transpose`, the source is transposed first.
    The source stays packed in shared memory, and each thread reads the fields that its layout gives it.

    ```mlir
    %q = vyre.tile.unpack %bytes[0, 64] {along = 1, apart = 1, first_bits = array<i64: 0, 4>}
        : !vyre.tile<64x64xi8> -> !vyre.tile<64x64xi4>
    ```
    """

    name = "vyre.tile.unpack"
    source = operand_def(TileType)
    result = result_def(TileType)
    row = prop_def(IntegerAttr[I64])
    col = prop_def(IntegerAttr[I64])
    along = prop_def(IntegerAttr[I64])
    apart = prop_def(IntegerAttr[I64])
    first_bits = prop_def(DenseArrayBase[I64])
    transpose = opt_prop_def(UnitAttr)
    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "(`transpose` $transpose^)? $source `[` $row `,` $col `]` attr-dict `:` type($source) `->` type($result)"
    )

    def __init__(
        self,
        source: SSAValue,
        start: Sequence[int],
        type: TileType,
        along: int,
        apart: int,
        first_bits: Sequence[int],
        transpose: bool,
    ) -> None:
        numbers = {"row": start[0], "col": start[1], "along": along, "apart": apart}
        properties = {"first_bits": DenseArrayBase.from_list(i64, first_bits), "transpose": flag(transpose)}
        super().__init__(
            operands=[source], result_types=[type], properties=properties | {k: number(n) for k, n in numbers.items()}
        )

    @property
    def start(self) -> tuple[int, int]:
        return self.row.value.data, self.col.value.data

    def field_of(self, row: _Number, col: _Number) -> tuple[_Number, _Number, _Number]:
        """The source's row and column, and the first bit past `first_bits[0]`, of a cell of the larger tile."""
        cell, axis, apart, count = [row, col], self.along.value.data, self.apart.value.data, len(self.first_bits)
        index, bit = cell[axis], row * 0
        for place, step in enumerate(steps_of(self.first_bits.get_values()) or ()):
            bit = bit + index // (apart << place) % 2 * step
        cell[axis] = index // (apart * count) * apart + index % apart
        return (cell[1], cell[0], bit) if self.transpose else (cell[0], cell[1], bit)

    def check(self) -> None:
        source, result, firsts = tile_of(self.source), self.result.type, self.first_bits.get_values()
        axis, apart = self.along.value.data, self.apart.value.data
        self.require(axis in (ROWS, COLS), f"there is no axis {axis}; use 0 or 1")
        are_integers = all(isinstance(tile.element_type, IntegerType) for tile in (source, result))
        self.require(
            (are_integers or source.element_type == result.element_type)
            and all(getattr(tile.element_type, "bitwidth", 0) in FIELD_BITS for tile in (source, result)),
            f"it cannot cut {source.element_type} into {result.element_type}; use integers of 4, 8, 16 or 32 bits",
        )
        self.require(
            steps_of(firsts) is not None
            and all(first % result.bits == 0 and 0 <= first <= source.bits - result.bits for first in firsts),
            f"{list(firsts)} are no fields of {source.element_type}; give 1, 2, 4, 8 or 16 multiples of {result.bits}, "
            "so that each bit of a field's number always moves it equally far",
        )
        shape = list(source.shape[:: -1 if self.transpose else 1])
        self.require(apart > 0 and shape[axis] % apart == 0, f"make `apart` a divisor of {shape[axis]}")
        shape[axis] *= len(firsts)
        self.require(
            all(0 <= start <= side - size for start, size, side in zip(self.start, result.shape, shape, strict=True)),
            f"{result} from {list(self.start)} is no part of {shape[0]}x{shape[1]}; start within that",
        )
        self.require(source.shape[COLS] * source.bits % 32 == 0, "its source's rows must be whole 32-bit words")
        self.require(
            not source.is_placed or (source.is_shared and not result.is_shared),
            "it reads shared memory into registers; leave the layouts to vyre-assign-layouts",
        )
