"""Evaluates affine maps on polynomials."""

import operator
from collections.abc import Callable, Sequence

from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)

from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.passes.symbolic.poly import Poly

_OPERATORS: dict[AffineBinaryOpKind, Callable[[Poly, Poly], Poly]] = {
    AffineBinaryOpKind.Add: operator.add,
    AffineBinaryOpKind.Mul: operator.mul,
    AffineBinaryOpKind.FloorDiv: Poly.__floordiv__,
    AffineBinaryOpKind.CeilDiv: Poly.ceildiv,
    AffineBinaryOpKind.Mod: operator.mod,
}


def evaluate(op: Operation, map: AffineMap, operands: Sequence[Poly]) -> list[Poly]:
    """The results of one of `op`'s maps, given its dimensions and then its symbols."""
    if len(operands) != map.num_dims + map.num_symbols:
        raise error_at(op, f"{op.name}: its map takes {map.num_dims + map.num_symbols} operands, not {len(operands)}")
    values: dict[int, Poly] = {}
    pending = list(map.results)
    for expression in pending:
        if isinstance(expression, AffineBinaryOpExpr):
            pending += (expression.lhs, expression.rhs)

    def value_of(expression: AffineExpr) -> Poly:
        if isinstance(expression, AffineDimExpr):
            return operands[expression.position]
        if isinstance(expression, AffineSymExpr):
            return operands[map.num_dims + expression.position]
        if isinstance(expression, AffineConstantExpr):
            return Poly.of(expression.value)
        assert isinstance(expression, AffineBinaryOpExpr)
        lhs, rhs = values[id(expression.lhs)], values[id(expression.rhs)]
        if expression.kind not in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul) and rhs.high <= 0:
            raise error_at(op, f"{op.name}: a divisor in an affine map must be positive, not {rhs}")
        return _OPERATORS[expression.kind](lhs, rhs)

    for expression in reversed(pending):  # long sums are deep trees, so no recursion
        values[id(expression)] = value_of(expression)
    return [values[id(result)] for result in map.results]


def plain_axes(map: AffineMap) -> list[int | None]:
    """For each result, the dimension that it is, if it is nothing more."""
    return [result.position if isinstance(result, AffineDimExpr) else None for result in map.results]
