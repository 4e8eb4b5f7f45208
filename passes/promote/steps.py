"""Decides how finished statements run: one contraction for each product, with temporaries between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from vyre_dialect.passes.promote.buffers import Buffer
from vyre_dialect.passes.promote.dependences import uneven_bounds
from vyre_dialect.passes.promote.expressions import (
    Expr,
    Over,
    Refusal,
    bind,
    bound_domain,
    load,
    replace,
    sums_in,
    unbind,
)
from vyre_dialect.passes.promote.products import Product, match_product
from vyre_dialect.passes.promote.statements import Statement
from vyre_dialect.passes.promote.sums import increments
from vyre_dialect.passes.symbolic.domains import Domain, one_to_one
from vyre_dialect.passes.symbolic.poly import Poly

NO_SUM = "it holds no sum of products"


@dataclass(frozen=True)
class Step:
    """A statement whose only sum is `product`, or one that stays loops for `reason`."""

    statement: Statement
    product: Product | None = None
    reason: str = NO_SUM
    temporary: Buffer | None = None  # to allocate for it, with a cell for each point


def conditions_for(statements: Sequence[Statement]) -> list[Poly]:
    """What must not be negative for each of a nest's `statements` to write a cell only once. Raises `Refusal`."""
    conditions: list[Poly] = []
    for statement in statements:
        _require_boxes(statement.domain, statement.sums)
        for cell in statement.stores:
            if (needs := one_to_one(cell.subscripts or (), statement.domain)) is None:
                raise Refusal(
                    f"different iterations may write the same place in {cell.buffer.name}; "
                    "give each output a place of its own"
                )
            conditions += needs
    return conditions


def _require_boxes(domain: Domain, sums: Sequence[Expr]) -> None:
    if domain.follows(domain.symbols):
        raise uneven_bounds()
    for over in sums:
        if (inner := bound_domain(over)).guards:
            raise uneven_bounds()
        _require_boxes(domain + inner, sums_in(over.operands[:1]))


def skipped_when_empty(statement: Statement) -> Statement:
    """A loop without turns never touched the cells that it would have added to, so they need not exist."""
    extents: list[Poly] | None = None
    for cell, value in statement.stores.items():
        found = increments(value, cell)
        if found is None or not all(isinstance(expr.head, Over) for expr, _ in found[1]):
            return statement
        for over, _ in found[1]:
            extents = [each for each in bound_domain(over).bounds if extents is None or each in extents]
    guards = tuple(extent - 1 for extent in extents or () if extent.low < 1)
    return Statement(statement.domain + Domain((), guards), statement.stores, statement.origin)


def plan_steps(statement: Statement, host_turns: int | None, temporary: Buffer | None = None) -> list[Step]:
    """The steps that do `statement`. A host loop launches them `host_turns` times, which a product must be worth."""
    steps: list[Step] = []

    def matched(over: Expr, cells: Domain) -> Product | str:
        try:
            product = match_product(over, cells)
        except Refusal as refusal:
            return str(refusal)
        if host_turns is None:
            return product
        work = prod(axis.extent.high for axis in (*product.batch, *product.m, *product.n, *product.k))
        return (
            product if product.m and product.n and work >= host_turns else "it is too small for a launch on each turn"
        )

    def stored(over: Expr, domain: Domain) -> Expr:
        """Computes `over` ahead, for the axes that it follows, unless one of the others is empty."""
        axes = tuple(axis for axis in domain.axes if axis.symbol in over.symbols)
        others = tuple(axis.extent - 1 for axis in domain.axes if axis not in axes and axis.extent.low < 1)
        cell = load(Buffer("a temporary", over.type), [axis.index for axis in axes])
        ahead = Statement(Domain(axes, domain.guards + others), {cell: over}, statement.origin)
        steps.extend(plan_steps(ahead, host_turns, cell.buffer))
        return cell

    def without_inner(over: Expr, domain: Domain, all_sums: bool) -> Expr:
        """`over` with the products inside it, or all the sums, computed ahead."""
        if over.height == 1:
            return over
        turns, body = unbind(over)
        return bind(turns, replace(body, ahead(sums_in([body]), domain + turns, all_sums)))

    def ahead(sums: Sequence[Expr], domain: Domain, all_sums: bool) -> dict[Expr, Expr]:
        return {
            over: stored(over, domain)
            if all_sums or isinstance(matched(over, _followed(domain, over)), Product)
            else without_inner(over, domain, all_sums)
            for over in sums
        }

    domain, matches = statement.domain, {over: matched(over, statement.domain) for over in statement.sums}
    main = next((over for over in reversed(matches) if isinstance(matches[over], Product)), None)
    changes = ahead([over for over in matches if over is not main], domain, all_sums=main is not None)
    outcome = next(iter(matches.values()), NO_SUM) if main is None else matches[main]
    if main is not None and main.height > 1:
        changes[main] = without_inner(main, domain, all_sums=True)
        outcome = match_product(changes[main], domain)
    final = Statement.of(domain, replace(statement.body, changes), statement.origin) if changes else statement
    if isinstance(outcome, Product):
        return [*steps, Step(final, outcome, temporary=temporary)]
    return [*steps, Step(final, None, outcome, temporary)]


def _followed(domain: Domain, over: Expr) -> Domain:
    return Domain(tuple(axis for axis in domain.axes if axis.symbol in over.symbols))
