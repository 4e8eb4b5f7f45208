"""Finds the matrix product in a sum: two operands, and the axes that each follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod

from xdsl.dialects import arith
from xdsl.ir import Attribute

from vyre_dialect.passes.promote.expressions import INDEX, Expr, Refusal, apply, unbind
from vyre_dialect.passes.promote.narrowing import Operand, bits_of, narrow, whole_range
from vyre_dialect.passes.promote.sums import factors_of, multiply, unless_empty, without_conversion, zero
from vyre_dialect.passes.symbolic.domains import Axis, Domain
from vyre_dialect.passes.symbolic.poly import ONE, Symbol

_SHORTEST_BATCHED_VECTOR = 16  # below this k, a batch of matrix-vector products would be mostly padding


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
        return unless_empty(value, self.k) if self.outside else value


def match_product(over: Expr, cells: Domain) -> Product:
    """The product that the sum `over` computes for each of `cells`. Raises `Refusal`."""
    turns, body = unbind(over)
    sum_type, factors, is_negative = _multiplication(body)
    if sum_type == INDEX or bits_of(sum_type) < 8:
        raise Refusal(f"it sums in {sum_type}; use a float, or an integer such as i32")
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
    return Product(batch, m, n, k, narrow(lhs, rhs), narrow(rhs, lhs), sum_type, body.type, outside, is_negative)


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
    spans = [span for factor in factors if (span := whole_range(factor))]
    corners, half = [prod(corner) for corner in product(*spans[:2])], 1 << bits_of(type) - 1
    return len(factors) == len(spans) == 2 and -half <= min(corners) and max(corners) < half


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
