"""The ways in which a reduction combines two values, by the names that affine, memref and vector give them."""

from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.passes.symbolic.builder import Builder

_INFINITY = float("inf")
_Binary = Callable[[SSAValue, SSAValue], Operation]

# Each op, with its neutral element.
_ON_FLOATS: dict[str, tuple[_Binary, float]] = {
    "add": (arith.AddfOp, 0),
    "mul": (arith.MulfOp, 1),
    "maximumf": (arith.MaximumfOp, -_INFINITY),
    "minimumf": (arith.MinimumfOp, _INFINITY),
    "maxnumf": (arith.MaxnumfOp, float("nan")),
    "minnumf": (arith.MinnumfOp, float("nan")),
}
# For integers the neutral element depends on the sign bit's weight.
_ON_INTEGERS: dict[str, tuple[_Binary, Callable[[int], int]]] = {
    "add": (arith.AddiOp, lambda _: 0),
    "mul": (arith.MuliOp, lambda _: 1),
    "and": (arith.AndIOp, lambda _: -1),
    "or": (arith.OrIOp, lambda _: 0),
    "xor": (arith.XOrIOp, lambda _: 0),
    "maxsi": (arith.MaxSIOp, lambda sign: -sign),
    "minsi": (arith.MinSIOp, lambda sign: sign - 1),
    "maxui": (arith.MaxUIOp, lambda _: 0),
    "minui": (arith.MinUIOp, lambda _: -1),
}
_SYNONYMS = {
    "addf": "add", "addi": "add", "mulf": "mul", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor",
    "maxs": "maxsi", "mins": "minsi", "maxu": "maxui", "minu": "minui",
}  # fmt: skip


def _name(builder: Builder, kind: str, type: Attribute) -> str:
    if (name := _SYNONYMS.get(kind, kind)) not in (_ON_FLOATS if isinstance(type, AnyFloat) else _ON_INTEGERS):
        raise error_at(builder.anchor, f"{builder.anchor.name} cannot reduce {type} by {kind}")
    return name


def combine(builder: Builder, kind: str, total: SSAValue, value: SSAValue) -> SSAValue:
    table = _ON_FLOATS if isinstance(total.type, AnyFloat) else _ON_INTEGERS
    return builder.value(table[_name(builder, kind, total.type)][0](total, value))


def neutral(builder: Builder, kind: str, type: Attribute) -> SSAValue:
    name = _name(builder, kind, type)
    if isinstance(type, AnyFloat):
        return builder.constant(_ON_FLOATS[name][1], type)
    sign = 1 << (type.bitwidth if isa(type, IntegerType) else 64) - 1
    return builder.constant(_ON_INTEGERS[name][1](sign), type)
