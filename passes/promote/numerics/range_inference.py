"""Works out the range of an expression from those of its operands."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, f64
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from vyre_dialect.passes.promote.expressions import Apply, Constant, Expr, Kind, Load, walk
from vyre_dialect.passes.promote.lifting.conditions import is_choice
from vyre_dialect.passes.promote.numerics.ranges import Range, bits_of, range_of_type, union
from vyre_dialect.passes.symbolic.comparisons import predicate_of

WIDENINGS = (arith.ExtFOp, arith.ExtSIOp, arith.ExtUIOp)
MAXIMA = (arith.MaximumfOp, arith.MaxnumfOp, arith.MaxSIOp)
_MINIMA = (arith.MinimumfOp, arith.MinnumfOp, arith.MinSIOp)
_ROUNDINGS = (math_ops.RoundOp, math_ops.RoundEvenOp, math_ops.FloorOp, math_ops.CeilOp, math_ops.TruncOp)

# The exact results, given the operands' ranges and the first one's type; None if nothing is known.
_Rule = Callable[[Sequence[Range], Attribute], Range | None]


def range_of(*roots: Expr) -> Range:
    """Of the values that any of `roots` takes."""

    def enters(expr: Expr) -> bool:
        return expr.kind in _RULES or is_choice(expr)

    found: dict[Expr, Range] = {}
    for expr in walk(roots, enters):
        exact = _by_operands(expr, [found[operand] for operand in expr.operands]) if enters(expr) else _of_leaf(expr)
        found[expr] = exact.rounded_to(expr.type) if exact else range_of_type(expr.type)
    return union(found[root] for root in roots)


def _of_leaf(expr: Expr) -> Range | None:
    head = expr.head
    if isinstance(head, Constant) and isa(head.value, FloatAttr):
        return Range.only(head.value.value.data)
    if isinstance(head, Load):
        return head.buffer.range
    return None if expr.poly is None else Range.whole(*expr.poly.bounds)


def _by_operands(expr: Expr, operands: Sequence[Range]) -> Range | None:
    if is_choice(expr):
        kind = extremum_kind(expr)
        return _RULES[kind](operands[1:], expr.type) if kind else union(operands[1:])
    assert expr.kind is not None
    source = expr.operands[0].type
    exact = _RULES[expr.kind](operands, source)
    return replace(exact, widened_from=exact.widened_from | {source}) if exact and expr.kind in WIDENINGS else exact


def extremum_kind(choice: Expr) -> Kind | None:
    """The maximum or minimum that a choice spells, whatever it makes of NaN."""
    condition, then, otherwise = choice.operands
    head = condition.head
    if not isinstance(head, Apply) or set(condition.operands) != {then, otherwise}:
        return None
    predicate = dict(head.properties).get("predicate")
    if head.kind is arith.CmpfOp and isa(predicate, IntegerAttr):
        relation = arith.CMPF_COMPARISON_OPERATIONS[predicate.value.data][1:]
    elif head.kind is arith.CmpiOp and predicate is not None:
        relation = predicate_of(predicate).removeprefix("s")
    else:
        return None
    if relation not in ("lt", "le", "gt", "ge"):
        return None
    return arith.MaxnumfOp if (relation[0] == "g") == (condition.operands[0] is then) else arith.MinnumfOp


def _maximum(a: Range, b: Range) -> Range:
    """Beside a NaN, the other operand may come through as it is."""
    low = min([max(a.low, b.low), *(other.low for one, other in ((a, b), (b, a)) if one.has_nan)])
    return union((a, b)).within(low, max(a.high, b.high))


def _unsigned(value: Range, type: Attribute) -> Range:
    return value if value.low >= 0 else Range.whole(0, (1 << bits_of(type)) - 1)


def _whole(value: Range) -> Range:
    low, high = (
        bound if math.isinf(bound) else to(bound) for bound, to in ((value.low, math.floor), (value.high, math.ceil))
    )
    return replace(value, low=low, high=high, smallest=1, largest=-(-value.largest // 1), step=max(value.step, 0))


def _truncated(value: Range) -> Range | None:
    return Range.whole(min(0, int(value.low)), max(0, int(value.high))) if value.is_finite else None


def _quotient(dividend: Range, divisor: Range) -> Range | None:
    if not divisor.constant or not divisor.is_normal_in(f64):
        return None
    exact = dividend * Range.only(1 / divisor.constant)
    if divisor.digits == 1:
        return exact
    # The reciprocal was rounded, so the bounds get a little room.
    return replace(exact * union((Range.only(1 - 2**-50), Range.only(1 + 2**-50))), step=range_of_type(f64).step - 1)


def _masked(a: Range, b: Range) -> Range | None:
    limits = [int(each.high) for each in (a, b) if each.low >= 0]
    return Range.whole(0, min(limits)) if limits else None


def _shifted(value: Range, amount: Range) -> Range:
    shift = min(max(int(amount.low), 0), 64)
    return Range.whole(min(int(value.low) >> shift, 0), max(int(value.high) >> shift, 0))


def _rules(*rows: tuple[tuple[Kind, ...], _Rule]) -> dict[Kind | None, _Rule]:
    return {kind: rule for kinds, rule in rows for kind in kinds}


_RULES = _rules(
    ((arith.ExtFOp, arith.TruncFOp, arith.ExtSIOp, arith.TruncIOp, arith.SIToFPOp), lambda x, _: x[0]),
    ((arith.ExtUIOp, arith.UIToFPOp), lambda x, type_: _unsigned(x[0], type_)),
    ((arith.FPToSIOp, arith.FPToUIOp), lambda x, _: _truncated(x[0])),
    (_ROUNDINGS, lambda x, _: _whole(x[0])),
    (MAXIMA, lambda x, _: _maximum(*x)),
    (_MINIMA, lambda x, _: -_maximum(-x[0], -x[1])),
    ((arith.NegfOp,), lambda x, _: -x[0]),
    ((math_ops.AbsFOp, math_ops.AbsIOp), lambda x, _: x[0].within(0, max(-x[0].low, x[0].high))),
    ((arith.AddfOp, arith.AddiOp), lambda x, _: x[0] + x[1]),
    ((arith.SubfOp, arith.SubiOp), lambda x, _: x[0] + -x[1]),
    ((arith.MulfOp, arith.MuliOp), lambda x, _: x[0] * x[1]),
    ((arith.DivfOp,), lambda x, _: _quotient(*x)),
    ((arith.AndIOp,), lambda x, _: _masked(*x)),
    ((arith.ShRSIOp,), lambda x, _: _shifted(*x)),
    ((arith.ShRUIOp,), lambda x, type_: _shifted(_unsigned(x[0], type_), x[1])),
)
