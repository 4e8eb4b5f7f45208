"""The launch description: what a host must do to run the compiled kernels, as plain JSON data.

It is read without xDSL. Sizes, strides and offsets count elements; `None` stands for MLIR's `?`.
"""

from typing import Literal, NotRequired, TypedDict

FORMAT = 1

Operand = int | str
"""An integer, or the name of an argument or of an earlier step's result."""


class Layout(TypedDict):
    shape: list[int | None]
    strides: list[int | None] | None  # None: row-major with no gaps
    offset: int | None


class Argument(TypedDict):
    name: str
    type: str  # the scalar's, or the elements'
    layout: NotRequired[Layout]  # only for a memref or a tensor
    written: NotRequired[bool]


class Arithmetic(TypedDict):
    op: Literal["arithmetic"]
    result: str
    name: str  # of the arith or math op, with a comparison's predicate: "addi", "cmpi.slt"
    operands: list[Operand]
    operand_type: str
    type: str


class FloatConstant(TypedDict):
    op: Literal["float"]
    result: str
    value: str  # as text, since JSON has no infinity


class Query(TypedDict):
    op: Literal["size", "stride", "offset"]
    result: str
    memref: str
    axis: Operand


class Allocate(TypedDict):
    op: Literal["allocate"]
    result: str
    type: str
    shape: list[Operand]
    returned: bool


class Constant(TypedDict):
    op: Literal["constant"]
    result: str
    symbol: str


class Free(TypedDict):
    op: Literal["free"]
    memref: str


class Reinterpret(TypedDict):
    op: Literal["view"]
    result: str
    memref: str
    offset: Operand  # from the base pointer
    shape: list[Operand]
    strides: list[Operand]


class Load(TypedDict):
    op: Literal["load"]
    result: str
    memref: str
    indices: list[Operand]


class EncodeTensorMap(TypedDict):
    op: Literal["tensor_map"]
    result: str
    memref: str
    box: list[int]  # outermost first
    swizzle: int  # in bytes


class PointerParameter(TypedDict):
    kind: Literal["pointer"]
    memref: str
    alignment: int
    written: bool


class LayoutParameter(TypedDict):
    kind: Literal["size", "stride", "offset"]
    memref: str
    axis: int


class ValueParameter(TypedDict):
    kind: Literal["scalar", "tensor_map"]
    value: Operand
    type: str


Parameter = PointerParameter | LayoutParameter | ValueParameter


class LaunchKernel(TypedDict):
    op: Literal["launch"]
    entry: str
    grid: list[Operand]  # nothing runs if one is zero
    block: list[Operand]
    shared_bytes: int
    parameters: list[Parameter]


class Body(TypedDict):
    arguments: list[str]
    steps: list["Step"]
    yields: list[Operand]


class Control(TypedDict):
    """As the scf op of the same name. The first body of a `while` yields its condition first."""

    op: Literal["for", "if", "while"]
    results: list[str]
    operands: list[Operand]
    bodies: list[Body]


Step = (
    Arithmetic
    | FloatConstant
    | Query
    | Allocate
    | Constant
    | Free
    | Reinterpret
    | Load
    | EncodeTensorMap
    | LaunchKernel
    | Control
)


class Result(TypedDict):
    value: Operand
    type: str


class Function(TypedDict):
    is_public: bool
    arguments: list[Argument]
    steps: list[Step]
    results: list[Result]


class ConstantData(TypedDict):
    type: str
    shape: list[int]
    base64: str  # the bytes as they lie in device memory


class Limits(TypedDict):
    """What the kernels assume of their arguments."""

    extent: int
    index: int
    base_alignment: int


class Description(TypedDict):
    format: int
    target: str
    limits: Limits
    constants: dict[str, ConstantData]
    functions: dict[str, Function]
