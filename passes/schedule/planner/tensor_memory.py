"""Which shapes of a product `tcgen05` can take."""

from vyre_dialect.isa.arrangements import SWIZZLE_WIDTHS
from vyre_dialect.isa.tensor_memory import COLUMNS, LANES, blocked_scales_shape, scale_columns
from vyre_dialect.passes.schedule.contraction.product import Product
from vyre_dialect.passes.tiles.cells.body import TILE_AXES, FlatAxis
from vyre_dialect.passes.tiles.resources import BAND


def has_room_for(product: Product, tile: tuple[int, ...], accumulators: int) -> bool:
    """With two, the warps finish one tile while the next is multiplied."""
    (m, n, k), scales = tile, [feed.operand for feed in product.feeds if feed.is_scale]
    shapes = (blocked_scales_shape(tile[TILE_AXES.index(each.axis)], k // each.k_unit) for each in scales)
    sums = -(-m // LANES) * n * (1 + len(product.problem.twins))
    return accumulators * sums + sum(map(scale_columns, shapes)) <= COLUMNS


def suits_tensor_memory(product: Product, tile: tuple[int, ...], warps: tuple[int, ...], blocks: int) -> bool:
    """For one block, or for a pair."""
    m, n, _ = tile
    has_whole_rows = all(
        feed.is_k_major
        or (m if feed.operand.axis is FlatAxis.M else n // blocks) * feed.bits % (8 * SWIZZLE_WIDTHS[0]) == 0
        for feed in product.operands
    )
    return (
        m in (LANES // 2, LANES, 2 * LANES)[blocks - 1 :]
        and m // BAND % warps[0] == 0
        and product.form.resized(min(m, LANES) * blocks, n, blocks) is not None
        and has_whole_rows
        and not (blocks > 1 and product.feeds[0].packed)  # only the even block would hear that its words have come
        and has_room_for(product, tile, accumulators=1)
    )
