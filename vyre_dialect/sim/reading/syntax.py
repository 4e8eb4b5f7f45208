"""PTX as the parser leaves it."""

from dataclasses import dataclass, field

from vyre_dialect.errors import Location
from vyre_dialect.sim.numerics.scalars import Scalar


@dataclass(frozen=True)
class Name:
    """A register, variable or label; `_` discards a result."""

    text: str
    negated: bool = False
    offset: int = 0


@dataclass(frozen=True)
class Number:
    value: int | float
    encoding: bytes | None = None  # the exact bits of a 0f or 0d literal


@dataclass(frozen=True)
class Vector:
    """`{a, b}`, the `(a, b)` of a call, or the two results in `a|b`."""

    items: tuple["Operand", ...]


@dataclass(frozen=True)
class Address:
    base: Name | Number
    coordinates: Vector | None = None  # into the tensor map at `base`


Operand = Name | Number | Vector | Address


@dataclass(eq=False)
class Instruction:
    opcode: str
    operands: tuple[Operand, ...]
    guard: Name | None
    location: Location
    text: str
    source: Location | None = None

    @property
    def place(self) -> str:
        return f"line {self.location.line}" + (f" ({self.source})" if self.source else "")


@dataclass(frozen=True)
class Label:
    name: str
    location: Location


@dataclass(frozen=True)
class BranchTargets:
    name: str
    labels: tuple[str, ...]


@dataclass(eq=False)
class Variable:
    """A declaration in any state space, `reg` included."""

    space: str
    scalar: Scalar
    name: str
    location: Location
    alignment: int
    count: int | None = 1  # None: `name[]`
    numbered: int | None = None  # `%r<8>` declares %r0 to %r7
    initial: tuple[Name | Number, ...] = ()
    offset: int = 0  # of a kernel parameter, among the packed parameters

    @property
    def type(self) -> str:
        return self.scalar.name

    @property
    def size(self) -> int:
        return self.scalar.size * (self.count or 0)


@dataclass(frozen=True)
class Block:
    statements: tuple["Statement", ...]


Statement = Instruction | Label | BranchTargets | Variable | Block


@dataclass(eq=False)
class Function:
    name: str
    location: Location
    parameters: list[Variable]
    results: list[Variable]
    directives: dict[str, tuple[int, ...]]  # reqntid, maxnreg and the like
    body: Block

    @property
    def parameter_bytes(self) -> int:
        return self.parameters[-1].offset + self.parameters[-1].size if self.parameters else 0

    @property
    def required_block(self) -> tuple[int, ...] | None:
        return self.directives.get("reqntid")


@dataclass(eq=False)
class Module:
    target: str = ""
    kernels: dict[str, Function] = field(default_factory=dict[str, Function])
    functions: dict[str, Function] = field(default_factory=dict[str, Function])
    variables: list[Variable] = field(default_factory=list[Variable])


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment
