"""Decides whether operands are copied into shape before the product.

A copy costs a launch and a pass through memory. In return the operand is computed once, not once for each tile of the
other side, and arrives by TMA or `cp.async`. So it pays where each of its elements is used often enough.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from vyre_dialect.isa.forms import Family
from vyre_dialect.passes.schedule.contraction.problem import Operand
from vyre_dialect.passes.schedule.contraction.product import Feed, Product
from vyre_dialect.passes.schedule.planner.shapes import UNKNOWN_SIZE
from vyre_dialect.passes.schedule.tiling.workspace import Repacked
from vyre_dialect.passes.symbolic.poly import Poly
from vyre_dialect.passes.tiles.cells.body import TILE_AXES, FlatAxis

# The uses of an element that make up for copying it, by what the copy gains.
_USES_FOR_WIDER_LOADS = 2048
_USES_FOR_WGMMA = 512  # or for not being computed again
_USES_FOR_TRANSPOSING = 256  # nibbles whose k is not contiguous, which a stage would gather one by one
_USES_PER_MIB = 8  # a small copy stays in L2, and costs less

_SHORTEST_SIDE = 64  # a thinner product only streams its operands
# A launch is made up for by so many multiply-adds, or by a k so long that blocks mostly wait for their loads.
_LEAST_WORK, _LEAST_DEPTH = 1 << 26, 512


def repacking(
    product: Product, gaining: Sequence[bool], is_wanted: bool | None
) -> tuple[Product, tuple[Repacked, ...]]:
    """The product reading copies of a and b, where `gaining` says so, and those copies. It takes all or none."""
    feeds = {side: product.feeds[side] for side, gains in enumerate(gaining) if gains}
    if is_wanted is None:
        is_wanted = _is_large(product) and all(
            _uses(product, feed) >= _uses_needed(product, feed) for feed in feeds.values()
        )
    copies = {side: Repacked.of(feed) for side, feed in feeds.items() if is_wanted}
    reading = (
        replace(feed, operand=copies[side].operand) if side in copies else feed
        for side, feed in enumerate(product.feeds)
    )
    return replace(product, feeds=tuple(reading)), tuple(copies.values())


def _planned(size: Poly) -> int:
    return min(size.high, size.constant or UNKNOWN_SIZE)


def _is_large(product: Product) -> bool:
    m, n, k = (_planned(product.problem.extent(axis)) for axis in TILE_AXES)
    work = m * n * k * (product.problem.extent(FlatAxis.BATCH).constant or 1)
    return min(m, n) >= _SHORTEST_SIDE and (work >= _LEAST_WORK or k >= _LEAST_DEPTH)


def _uses(product: Product, feed: Feed) -> int:
    """How often each element is used at least. A `?` may turn out to be 1, as in decoding."""
    other = product.problem.extent(FlatAxis.N if feed.operand.axis is FlatAxis.M else FlatAxis.M)
    return prod(max(1, size.low) for size in (other, *(length for _, length, _ in feed.operand.batch_runs)))


def _uses_needed(product: Product, feed: Feed) -> float:
    operand = feed.operand
    overlap = _overlap(operand)
    if feed.is_verbatim:
        return overlap * (_USES_FOR_WGMMA if product.form.family is Family.WGMMA else _USES_FOR_WIDER_LOADS)
    if operand.load and operand.type == feed.type:
        return overlap * _USES_FOR_TRANSPOSING
    cells = (operand.distinct_batches.constant or 1) * prod(_planned(operand.body.extent(axis)) for axis in feed.axes)
    cell_bytes = feed.bits / 8
    widening = max(1, cell_bytes / (operand.cell_bytes or cell_bytes))  # of quantised weights
    by_size = _USES_PER_MIB * widening * cells * cell_bytes / 2**20
    return overlap * min(max(_SHORTEST_SIDE, by_size), _USES_FOR_WGMMA)


def _overlap(operand: Operand) -> float:
    """How many cells of a copy come from each element in memory, as with the windows of a convolution."""
    if (access := operand.main_access) is None:
        return 1
    body = operand.body
    if body.varies(address := body.address(access, {})):  # gathered rows are no windows
        return 1
    sizes = [count for _, _, count in operand.batch_runs]
    sizes += [d.extent.substitute(body.assumed) for axis in (operand.axis, FlatAxis.K) for d in body.groups[axis]]
    elements = (address.high - address.low + 1) * operand.cells_per_element
    return max(1, prod(size.high for size in sizes) / elements)
