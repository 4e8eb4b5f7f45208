"""Multiplies out the zero points of a quantised product, so that its operands are bytes again.

The sum of `(a - y) * (b - z)` is `sum(a * b) - z * sum(a) - y * sum(b) + y * z * count`, also when it wraps.
"""

from functools import reduce
from itertools import product
from math import prod

from xdsl.dialects import arith

from vyre_dialect.passes.promote.expressions import Expr, bind, number, replace, unbind
from vyre_dialect.passes.promote.narrowing import bits_of, narrow
from vyre_dialect.passes.promote.statements import Statement
from vyre_dialect.passes.promote.sums import Term, add_up, multiply, terms_of, unless_empty
from vyre_dialect.passes.symbolic.poly import ONE, maximum


def without_zero_points(statement: Statement) -> Statement:
    expansions = {over: total for over in statement.sums if (total := _multiplied_out(over))}
    return (
        Statement.of(statement.domain, replace(statement.body, expansions), statement.origin)
        if expansions
        else statement
    )


def _multiplied_out(over: Expr) -> Expr | None:
    if over.operands[0].kind is not arith.MuliOp or over.height > 1:
        return None
    turns, body = unbind(over)

    def is_summed(expr: Expr) -> bool:
        return not expr.symbols.isdisjoint(turns.symbols)

    def is_byte(expr: Expr) -> bool:
        return bits_of(narrow(expr, expr).element.type) <= 8

    sides = [[Term(factor)] if is_byte(factor) else terms_of(factor) for factor in body.operands]
    summed = [[expr for expr, _ in side if is_summed(expr)] for side in sides]
    if max(map(len, sides)) != 2 or not all(len(each) == 1 and is_byte(each[0]) for each in summed):
        return None
    terms: list[Term] = []
    for lhs, rhs in product(*sides):
        inside = [expr for expr, _ in (lhs, rhs) if is_summed(expr)]
        if inside:
            total = bind(turns, reduce(multiply, inside))
        else:
            total = number(prod((maximum(axis.extent, 0) for axis in turns.axes), start=ONE), over.type)
        outside = (expr for expr, _ in (lhs, rhs) if not is_summed(expr))
        terms.append(Term(reduce(multiply, outside, total), lhs.is_negative != rhs.is_negative))
    return unless_empty(add_up(terms, over.type), turns.axes)
