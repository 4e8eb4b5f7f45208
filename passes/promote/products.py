"""Finds the matrix product in a sum: two operands, and the axes that each follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerType, bf16, f16
from xdsl.ir import Attribute

from vyre_dialect.passes.promote.conditions import all_natural, is_choice
from vyre_dialect.passes.promote.expressions import Choice, Expr, Refusal, apply, make, unbind
from vyre_dialect.passes.promote.sums import factors_of, multiply, without_conversion, zero
from vyre_dialect.passes.symbolic.domains import Axis, Domain
from vyre_dialect.passes.symbolic.poly import ONE, Symbol

_SHORTEST_BATCHED_VECTOR = 16  # below this k, a batch of matrix-vector products would be mostly padding
_EXACT_IN_HALVES = 8  # integers of this many bits are exact in f16 and in bf16


@dataclass(frozen=True)
class Operand:
    element: Expr
    is_unsigned: bool = False


@dataclass(frozen=True)
class Product:
    batch: Sequence[Axis]
    m: Sequence[Axis]
    n: Sequence[Axis]
    k: Sequence[Axis]
    lhs: Operand
    rhs: Operand
    sum_type: Attribute
    type: Attribute
    outside: Sequence[Expr]  # the factors that were moved out of the sum
    is_negative: bool

    def value_of(self, total: Expr) -> Expr:
        """The value of the original sum, given that of `lhs * rhs`."""
        value = reduce(multiply, self.outside, total)
        if self.is_negative:
            value = apply(arith.SubfOp, zero(value.type), value)
        if value.type != self.type:
            value = apply(arith.TruncFOp, value, type=self.type)
        may_be_empty = [axis.extent - 1 for axis in self.k if axis.extent.low < 1]
        if self.outside and may_be_empty:  # an empty sum is zero, even times infinity
            value = make(Choice(), self.type, (all_natural(may_be_empty), value, zero(self.type)))
        return value


def match_product(over: Expr, cells: Domain) -> Product:
    """The product that the sum `over` computes for each of `cells`. Raises `Refusal`."""
    turns, body = unbind(over)
    sum_type, factors, is_negative = _multiplication(body)
    summed = turns.symbols
    inside = [factor for factor in factors if not summed.isdisjoint(factor.symbols) or (not summed and factor.buffers)]
    if len(inside) < 2:
        raise Refusal("its sum is not of products of two values that both follow the summed loop")
    outside = [factor for factor in factors if factor not in inside]
    outside = [factor if factor.type == sum_type else body.with_operands([factor]) for factor in outside]
    lhs, rhs = (reduce(multiply, side) for side in _sides(inside, cells.symbols))
    first = next((axis for axis in cells.axes if (axis.symbol in lhs.symbols) != (axis.symbol in rhs.symbols)), None)
    if first and first.symbol in rhs.symbols:
        lhs, rhs = rhs, lhs
    batch = [axis for axis in cells.axes if axis.symbol in lhs.symbols & rhs.symbols]
    m = [axis for axis in cells.axes if axis.symbol in lhs.symbols - rhs.symbols]
    n = [axis for axis in cells.axes if axis.symbol not in lhs.symbols]
    if batch and first is None:
        raise Refusal(
            "both operands follow the same loops, so no element is shared between outputs; "
            "a matrix product has a loop that only one operand follows"
        )
    k = turns.axes or (Axis.of(ONE),)
    if batch and not (m and n) and prod(max(0, axis.extent.high) for axis in k) < _SHORTEST_BATCHED_VECTOR:
        raise Refusal(f"it is a batch of matrix-vector products of fewer than {_SHORTEST_BATCHED_VECTOR} terms")
    return Product(batch, m, n, k, _narrow(lhs, rhs), _narrow(rhs, lhs), sum_type, body.type, outside, is_negative)


def _multiplication(body: Expr) -> tuple[Attribute, list[Expr], bool]:
    """The type to sum in, and the factors. A float product that is converted before it is added need not be rounded."""
    inner = without_conversion(body)
    factors, is_negative = factors_of(inner)
    if inner is body or len(factors) < 2:
        return body.type, *factors_of(body)
    if body.kind is arith.TruncFOp:
        return inner.type, factors, is_negative
    if body.kind is arith.ExtFOp or (body.kind is arith.ExtSIOp and _never_wraps(factors, inner.type)):
        return body.type, factors, is_negative
    return body.type, [body], False


def _never_wraps(factors: Sequence[Expr], type: Attribute) -> bool:
    if len(factors) != 2 or not all(factor.kind in (arith.ExtSIOp, arith.ExtUIOp) for factor in factors):
        return False
    bits = sum(_bits(factor.operands[0].type) for factor in factors)
    return bits + all(factor.kind is arith.ExtUIOp for factor in factors) <= _bits(type)


def _bits(type: Attribute) -> int:
    return type.bitwidth if isinstance(type, IntegerType | AnyFloat) else 64


def _sides(factors: Sequence[Expr], cells: frozenset[Symbol]) -> tuple[list[Expr], list[Expr]]:
    """Starts from the two factors that differ most; each other one, a scale, joins the smaller side that holds it."""
    axes = [factor.symbols & cells for factor in factors]
    places = sorted(range(len(factors)), key=lambda place: -len(axes[place]))
    first = places[0]
    second = max(places[1:], key=lambda place: (len(axes[place] - axes[first]), axes[place] != axes[first]))
    sides = {first: list[Expr](), second: list[Expr]()}
    for place, factor in enumerate(factors):
        nearest = min(sides, key=lambda seed: (seed != place, len(axes[place] - axes[seed]), len(axes[seed])))
        sides[nearest].append(factor)
    return sides[min(sides)], sides[max(sides)]


def _unwidened(element: Expr) -> Operand:
    is_unsigned = False
    # Zero-extending a sign-extended value is neither.
    while element.kind in (arith.ExtFOp, arith.ExtUIOp) or (element.kind is arith.ExtSIOp and not is_unsigned):
        is_unsigned, element = element.kind is arith.ExtUIOp, element.operands[0]
    return Operand(element, is_unsigned)


def _narrow(element: Expr, other: Expr) -> Operand:
    """`element` in the narrowest type that holds it exactly."""
    operand = _unwidened(element)
    element = operand.element
    if is_choice(element):
        return _narrow_choice(element, other) or operand if not operand.is_unsigned else operand
    is_wide_integer = element.kind in (arith.SIToFPOp, arith.UIToFPOp) and _bits(element.type) > _bits(f16)
    if is_wide_integer and _magnitude_bits(element.operands[0], element.kind is arith.UIToFPOp) <= _EXACT_IN_HALVES:
        half = bf16 if _unwidened(other).element.type == bf16 else f16
        return Operand(make(element.head, half, element.operands))
    return operand


def _narrow_choice(choice: Expr, other: Expr) -> Operand | None:
    """Padding with zeros that was applied after the widening."""
    condition, *sides = choice.operands
    chosen = [side for side in sides if not side.is_zero]
    if len(chosen) != 1 or chosen[0].size > 64:
        return None
    narrow = _narrow(chosen[0], other)
    type = narrow.element.type
    padded = make(choice.head, type, (condition, *(zero(type) if side.is_zero else narrow.element for side in sides)))
    return Operand(padded, narrow.is_unsigned)


def _magnitude_bits(integer: Expr, is_unsigned: bool) -> int:
    """A number of bits that the magnitude does not pass."""
    bits = _bits(integer.type)
    if integer.kind is arith.ExtUIOp or (integer.kind is arith.ExtSIOp and not is_unsigned):
        return _magnitude_bits(integer.operands[0], integer.kind is arith.ExtUIOp)
    if integer.kind is arith.AndIOp:
        masks = [mask.offset for each in integer.operands if (mask := each.poly) and (mask.constant or -1) >= 0]
        return min([bits, *(mask.bit_length() for mask in masks)])
    return bits
