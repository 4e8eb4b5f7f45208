"""The layouts of tiles that no dot has a say in."""

from collections.abc import Collection, Sequence
from math import gcd

from xdsl.dialects.builtin import IndexType

from vyre_dialect.ir.abi import memref_type, storage_bits
from vyre_dialect.ir.tile_memory_ops import GatherOp
from vyre_dialect.isa.layouts import COLS, ROWS, Layout
from vyre_dialect.isa.targets import MAX_ACCESS_BYTES, SECTOR_BYTES
from vyre_dialect.isa.tile_layouts import coalesced
from vyre_dialect.passes.tiles.cells.body import Access
from vyre_dialect.passes.tiles.cells.window import AXES, Window

_FEWEST_ACROSS = 8  # lanes in a row, if it takes more to fill a sector


def streaming_layout(
    shape: tuple[int, int], windows: Sequence[Window], threads: int, reduced: Collection[int]
) -> Layout:
    """Each thread takes what the accesses that move the most data do, while all threads have work.

    A row that is `reduced` or broadcast along its columns is shared among as few threads as can be.
    """
    widths, bits = _widths(windows)
    share = 1 << max(1, shape[0] * shape[1] // threads).bit_length() - 1
    if COLS in reduced and shape[1] % (across := threads // gcd(threads, shape[0])) == 0:
        line = gcd(widths[COLS] or 1, shape[1] // across)
        fewest = gcd(shape[1] // line, _FEWEST_ACROSS, max(1, 8 * SECTOR_BYTES // (line * bits)))
        return coalesced(shape, threads, (1, line), line * (fewest if fewest % across == 0 else across))
    cols = gcd(widths[COLS] or 1, shape[1], share)
    rows = gcd(widths[ROWS] or 1, shape[0], share // cols)
    if not widths[ROWS] or (widths[COLS] and min(rows, cols) * bits * 4 < 8 * SECTOR_BYTES and not reduced):
        return coalesced(shape, threads, (1, cols), shape[1])
    # In a transposition, lines side by side fill a sector, and the other lanes go down to fill those of the rows.
    panel = gcd(shape[1], cols * max(2, 8 * SECTOR_BYTES // (cols * bits))) if widths[COLS] else 1
    return coalesced(shape, threads, (rows, cols), panel)


def transposing_layout(window: Window, layout: Layout) -> Layout | None:
    """For a gather down the rows whose accesses would use little of each sector in `layout`, the one that suits it."""
    tile = window.op.tile_type
    if not isinstance(window.op, GatherOp) or window.op.inputs or window.contiguous_axis != ROWS:
        return None
    is_number = not isinstance(tile.element_type, IndexType) and tile.bits >= 16
    lanes = (digit for digit in layout.thread_digits[:2] if digit.row_step == layout.run(ROWS))
    if not is_number or tile.shape[0] * tile.bits < 8 * SECTOR_BYTES or layout.run(ROWS) > 1:
        return None
    if layout.thread_digits[0].size < _FEWEST_ACROSS and any(lanes):
        return None
    line = gcd(window.width, tile.shape[0], max(1, tile.shape[0] * tile.shape[1] // layout.lanes))
    return coalesced(tile.shape[::-1], layout.lanes, (1, line), tile.shape[0]).transposed()


def _main_access(window: Window) -> Access | None:
    return window.source.main_access if isinstance(window.op, GatherOp) else window.sink.main_access


def _axes_followed(window: Window, access: Access) -> int:
    symbols = window.body.address(access, {}).symbols
    return sum(dimension.index.atom in symbols for axis in AXES for dimension in window.body.groups[axis])


def _widths(windows: Sequence[Window]) -> tuple[dict[int, int], int]:
    """The cells of a line along each axis, and the bits of the widest elements.

    Those fill an access and no more, since a longer line would leave gaps between the lanes of each instruction.
    """
    accesses = [(window, access) for window in windows if (access := _main_access(window))]
    most = max((_axes_followed(window, access) for window, access in accesses), default=0)
    widths, bits = {ROWS: 0, COLS: 0 if accesses else 4}, 8
    for window, access in accesses:
        axis, is_load = window.contiguous_axis, isinstance(window.op, GatherOp)
        if _axes_followed(window, access) < most and not window.body.varies(window.body.address(access, {})):
            continue
        width = window.source.loaded_along(AXES[axis]) if is_load else window.sink.width_along(AXES[axis])
        widths[axis] = max(widths[axis], window.aligned(axis, width))
        bits = max(bits, storage_bits(memref_type(access.memref).element_type))
    longest = 8 * MAX_ACCESS_BYTES // bits
    return {axis: min(width, longest) for axis, width in widths.items()}, bits
