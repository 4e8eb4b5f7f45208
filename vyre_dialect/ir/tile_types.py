"""The type of a tile, and the attribute that says which thread holds which of its cells."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, IndexType, IntAttr, IntegerType, MemRefType, NoneAttr
from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from vyre_dialect.ir.abi import storage_bits
from vyre_dialect.ir.base import type_as
from vyre_dialect.ir.memory_space import SHARED
from vyre_dialect.ir.types import ArrangementAttr, parse_keyword
from vyre_dialect.isa.layouts import COLS, ROWS, Digit, Digits, Layout, Opaque, Role, count_of, split_digits
from vyre_dialect.isa.targets import WARP_SIZE

_MOST_CELLS = 1 << 18  # more than a block's registers or its shared memory could hold


@irdl_attr_definition
class LayoutAttr(Data[Layout]):
    """Which thread holds which cell of a tile. A thread's number and an element's number are read as digits.

    Digits are listed lowest first. `8 rows 1` counts to 8, and each count is one row further; `2 copies` moves nowhere.
    After `wmma`, each element is an opaque 16x16 fragment of a warp, in that role.

    ```mlir
    #vyre.layout<threads [4 cols 2, 8 rows 1, 2 copies], elements [2 cols 1, 2 rows 8]>
    ```
    """

    name = "vyre.layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Layout:
        def digit() -> Digit:
            size = parser.parse_integer(allow_boolean=False, allow_negative=False)
            if (kind := parser.parse_optional_keyword_in({"rows", "cols", "copies"})) is None or size == 0:
                parser.raise_error("expected a digit, such as `8 rows 1`, `4 cols 2` or `2 copies`")
            if kind == "copies":
                return Digit(size)
            return Digit.along(ROWS if kind == "rows" else COLS, size, parser.parse_integer(allow_negative=False))

        def digits(keyword: str) -> Digits:
            parser.parse_keyword(keyword)
            return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, digit))

        with parser.in_angle_brackets():
            threads, _, elements, opaque = digits("threads"), parser.parse_punctuation(","), digits("elements"), None
            if parser.parse_optional_punctuation(","):
                parser.parse_keyword("wmma")
                opaque = Opaque(
                    Role(parse_keyword(parser, list(Role)).data), bool(parser.parse_optional_keyword("transposed"))
                )
        return Layout(threads, elements, opaque).simplified()

    def print_parameter(self, printer: Printer) -> None:
        def shown(digit: Digit) -> str:
            step = f"rows {digit.row_step}" if digit.row_step else f"cols {digit.col_step}"
            return f"{digit.size} {'copies' if digit.makes_copies else step}"

        layout, opaque = self.data, self.data.opaque
        threads, elements = (", ".join(map(shown, each)) for each in (layout.thread_digits, layout.element_digits))
        role = f", wmma {opaque.role}{' transposed' * opaque.is_transposed}" if opaque else ""
        printer.print_string(f"<threads [{threads}], elements [{elements}]{role}>")

    def verify(self) -> None:
        if split_digits(self.data.thread_digits, WARP_SIZE) is None:
            raise VerifyException(
                f"{count_of(self.data.thread_digits)} threads in these digits are not whole warps; "
                f"start with digits that count to {WARP_SIZE}"
            )


@irdl_attr_definition
class InTensorMemoryAttr(ParametrizedAttribute):
    """The place of a `tcgen05` dot's sums, and of its a and its scales unless it reads them from shared memory.

    ```mlir
    !vyre.tile<128x256xf32, #vyre.in_tensor_memory>
    ```
    """

    name = "vyre.in_tensor_memory"


@irdl_attr_definition
class TileType(ParametrizedAttribute, TypeAttribute):
    """A matrix of values that a whole block holds.

    Programs are written without the last parameter. `vyre-assign-layouts` adds it: a `#vyre.layout` for a tile in
    registers, a `#vyre.arrangement` for one in shared memory, or `#vyre.in_tensor_memory`.

    ```mlir
    !vyre.tile<128x64xf16>
    !vyre.tile<128x64xf16, #vyre.arrangement<swizzled>>
    ```
    """

    name = "vyre.tile"

    rows: IntAttr
    cols: IntAttr
    element_type: Attribute
    placement: LayoutAttr | ArrangementAttr | InTensorMemoryAttr | NoneAttr

    @staticmethod
    def of(shape: Sequence[int], element: Attribute, placement: Layout | ArrangementAttr | None = None) -> "TileType":
        attribute = LayoutAttr(placement) if isinstance(placement, Layout) else placement or NoneAttr()
        return TileType(IntAttr(shape[0]), IntAttr(shape[1]), element, attribute)

    def placed(self, placement: Layout | ArrangementAttr | None) -> "TileType":
        return TileType.of(self.shape, self.element_type, placement)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.data, self.cols.data

    @property
    def bits(self) -> int:
        return storage_bits(self.element_type)

    @property
    def is_placed(self) -> bool:
        return not isinstance(self.placement, NoneAttr)

    @property
    def is_shared(self) -> bool:
        return isinstance(self.placement, ArrangementAttr)

    @property
    def is_in_tensor_memory(self) -> bool:
        return isinstance(self.placement, InTensorMemoryAttr)

    @property
    def in_tensor_memory(self) -> "TileType":
        return TileType(self.rows, self.cols, self.element_type, InTensorMemoryAttr())

    @property
    def layout(self) -> Layout:
        assert isinstance(self.placement, LayoutAttr), f"{self} is not in registers"
        return self.placement.data

    @property
    def arrangement(self) -> ArrangementAttr:
        assert isinstance(self.placement, ArrangementAttr), f"{self} is not in shared memory"
        return self.placement

    def stage(self, slots: int) -> MemRefType:
        """The shared memory for so many such tiles."""
        return MemRefType(self.element_type, [slots, *self.shape], self.arrangement, SHARED)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            shape, element = parser.parse_ranked_shape()
            if len(shape) != 2:
                parser.raise_error("a tile has rows and columns, as in 128x64xf16; write a column as 128x1xf32")
            placement = parser.parse_attribute() if parser.parse_optional_punctuation(",") else NoneAttr()
        return IntAttr(shape[0]), IntAttr(shape[1]), element, placement

    def print_parameters(self, printer: Printer) -> None:
        placement = f", {self.placement}" if self.is_placed else ""
        printer.print_string(f"<{self.rows.data}x{self.cols.data}x{self.element_type}{placement}>")

    def verify(self) -> None:
        rows, cols = self.shape
        if min(rows, cols) < 1 or rows * cols > _MOST_CELLS:
            raise VerifyException(f"a tile has 1 to {_MOST_CELLS} cells, known when compiling; loop over smaller tiles")
        if not isinstance(self.element_type, AnyFloat | IntegerType | IndexType):
            raise VerifyException(f"a tile cannot hold {self.element_type}; give it floats or integers")
        if isinstance(self.placement, LayoutAttr) and self.layout.shape != self.shape:
            raise VerifyException(
                f"{self.placement} does not hold each cell of {rows}x{cols}; "
                "along each axis, every step must be the step before it times that digit's size"
            )


def tile_of(value: SSAValue) -> TileType:
    return type_as(value, TileType)


def is_in_tensor_memory(value: SSAValue) -> bool:
    return isinstance(value.type, TileType) and value.type.is_in_tensor_memory


def is_tile(value: SSAValue) -> bool:
    return isinstance(value.type, TileType)
