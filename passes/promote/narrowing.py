"""Finds the narrowest type that holds an operand exactly."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerType, bf16, f16, i8
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from vyre_dialect.passes.promote.conditions import is_choice
from vyre_dialect.passes.promote.expressions import Constant, Expr, apply, make
from vyre_dialect.passes.promote.sums import zero

_LARGEST_OPERAND = 256  # nodes that are looked into
_WHOLE_NUMBERS: dict[Attribute, int] = {f16: 1 << 11, bf16: 1 << 8}  # each holds all up to this magnitude

_Range = tuple[int, int]


@dataclass(frozen=True)
class Operand:
    element: Expr
    is_unsigned: bool = False


def bits_of(type: Attribute) -> int:
    return type.bitwidth if isinstance(type, IntegerType | AnyFloat) else 64


def _unwidened(element: Expr) -> Operand:
    is_unsigned = False
    # Zero-extending a sign-extended value is neither.
    while element.kind in (arith.ExtFOp, arith.ExtUIOp) or (element.kind is arith.ExtSIOp and not is_unsigned):
        if bits_of(element.operands[0].type) == 1:
            break
        is_unsigned, element = element.kind is arith.ExtUIOp, element.operands[0]
    return Operand(element, is_unsigned)


def narrow(element: Expr, other: Expr) -> Operand:
    """`element` in its narrowest exact type. Where two would do, in that of the `other` operand."""
    operand = _unwidened(element)
    element = operand.element
    if operand.is_unsigned or element.size > _LARGEST_OPERAND:
        return operand
    if is_choice(element) and sum(side.is_zero for side in element.operands[1:]) == 1:
        return _narrow_padded(element, other)
    if (span := whole_range(element)) is None:
        return operand
    low, high = span
    if not isinstance(element.type, AnyFloat):
        is_byte = bits_of(element.type) > 8 and (_fits(span, 8) or 0 <= low <= high < 256)
        return Operand(apply(arith.TruncIOp, element, type=i8), not _fits(span, 8)) if is_byte else operand
    half = bf16 if _unwidened(other).element.type == bf16 else f16
    if bits_of(element.type) <= bits_of(half) or max(-low, high) > _WHOLE_NUMBERS[half]:
        return operand
    is_conversion = element.kind in (arith.SIToFPOp, arith.UIToFPOp)
    return Operand(
        make(element.head, half, element.operands) if is_conversion else apply(arith.TruncFOp, element, type=half)
    )


def _narrow_padded(choice: Expr, other: Expr) -> Operand:
    """Padding with zeros that was applied after the widening."""
    condition, *sides = choice.operands
    inner = narrow(next(side for side in sides if not side.is_zero), other)
    type_ = inner.element.type
    padded = make(choice.head, type_, (condition, *(zero(type_) if side.is_zero else inner.element for side in sides)))
    return Operand(padded, inner.is_unsigned)


def _fits(span: _Range, bits: int) -> bool:
    return -(1 << bits - 1) <= span[0] and span[1] < 1 << bits - 1


def whole_range(expr: Expr) -> _Range | None:
    """The least and greatest value of an integer, read as signed, or of a float that is surely a whole number."""
    span = _by_operands(expr) if expr.size <= _LARGEST_OPERAND else None
    if isinstance(expr.type, AnyFloat):
        exact = _WHOLE_NUMBERS.get(expr.type, 1 << 24 if bits_of(expr.type) >= 32 else 0)
        return span if span and max(-span[0], span[1]) <= exact else None
    half = 1 << bits_of(expr.type) - 1
    return span if span and _fits(span, bits_of(expr.type)) else (-half, half - 1)


def _by_operands(expr: Expr) -> _Range | None:
    head, kind = expr.head, expr.kind
    if isinstance(head, Constant) and isa(head.value, FloatAttr) and (value := head.value.value.data).is_integer():
        return int(value), int(value)
    if expr.poly is not None:
        return expr.poly.bounds
    operands = expr.operands[1:] if is_choice(expr) else expr.operands if kind else ()
    spans = [span for operand in operands if (span := whole_range(operand))]
    if not operands or len(spans) < len(operands):
        return None
    (low, high), (other_low, other_high) = spans[0], spans[-1]
    unsigned = (low, high) if low >= 0 else (0, (1 << bits_of(operands[0].type)) - 1)
    if is_choice(expr):
        return min(low, other_low), max(high, other_high)
    shift = min(max(other_low, 0), 64)
    match kind:
        case arith.ExtSIOp | arith.TruncIOp | arith.SIToFPOp | arith.ExtFOp:
            return low, high
        case arith.ExtUIOp | arith.UIToFPOp:
            return unsigned
        case arith.AndIOp if max(low, other_low) >= 0:
            return 0, min(most for least, most in spans if least >= 0)
        case arith.ShRUIOp:
            return 0, unsigned[1] >> shift
        case arith.ShRSIOp:
            return min(low >> shift, 0), max(high >> shift, 0)
        case arith.AddiOp | arith.AddfOp:
            return low + other_low, high + other_high
        case arith.SubiOp | arith.SubfOp:
            return low - other_high, high - other_low
        case arith.MuliOp:
            corners = [x * y for x in (low, high) for y in (other_low, other_high)]
            return min(corners), max(corners)
        case _:
            return None
