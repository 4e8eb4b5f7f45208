"""Copies operands into shape before the product.

A copy costs a launch and a pass through memory. In return the operand is computed once, not once for each tile of the
other side, and arrives by TMA or `cp.async`. The performance model weighs the two.
"""

from collections.abc import Sequence
from dataclasses import replace

from vyre_dialect.passes.schedule.contraction.product import Product
from vyre_dialect.passes.schedule.tiling.workspace import Repacked
from vyre_dialect.passes.tiles.cells.body import FlatAxis


def repacking(
    product: Product, gaining: Sequence[bool], is_wanted: bool | None
) -> tuple[Product, tuple[Repacked, ...]]:
    """The product reading copies of a and b, where `gaining` says so, and those copies. It takes all or none."""
    # Only the rows that a group has may be read.
    gaining = [
        gains and feed.operand.axis is not product.problem.grouped
        for gains, feed in zip(gaining, product.feeds, strict=False)
    ]
    copies = {side: Repacked.of(product.feeds[side]) for side, gains in enumerate(gaining) if gains and is_wanted}
    reading = (
        replace(feed, operand=copies[side].operand, signs=None) if side in copies else feed
        for side, feed in enumerate(product.feeds)
    )
    return replace(product, feeds=tuple(reading)), tuple(copies.values())


def has_known_uses(product: Product, copy: Repacked) -> bool:
    """The other side says how often each cell is used, and a `?` there may turn out to be 1, as in decoding."""
    return product.problem.extent(FlatAxis.N if copy.operand.axis is FlatAxis.M else FlatAxis.M).constant is not None
