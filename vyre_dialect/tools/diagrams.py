"""Pictures of fragment layouts and of a stage's banks, from the definitions that the compiler uses."""

from collections import Counter
from collections.abc import Sequence

from vyre_dialect.errors import CompileError
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES, CHUNK_BYTES, Arrangement, TileLayout
from vyre_dialect.isa.forms import Family, MmaForm
from vyre_dialect.isa.layouts import MATRIX_8X8, Role
from vyre_dialect.isa.targets import BANK_BYTES, SHARED_BANKS, WARP_SIZE
from vyre_dialect.tools.pictures import Cell, Grid, Picture

TRANSPORTS = ("manual", "ldmatrix", "wmma")
_AXES = {Role.A: "A [m, k]", Role.B: "B [k, n]", Role.ACC: "Accumulator [m, n]"}
_STAGE_ROWS = 16
_ELEMENT_BYTES = 2


def layout_picture(form: MmaForm, roles: Sequence[Role], marked_lane: int) -> Picture:
    if form.family is Family.WMMA:
        raise CompileError(f"{form.label} has opaque fragments: which lane holds which cell is not specified")
    if not form.has_fragments:
        raise CompileError(f"{form.label} has no fragments: row m of its sums lies in lane m of tensor memory")
    if not 0 <= marked_lane < form.lanes:
        raise CompileError(f"{form.label} has no lane {marked_lane}; choose one from 0 to {form.lanes - 1}")
    in_registers = [role for role in roles if form.family is not Family.WGMMA or role is not Role.B]
    if not in_registers:
        raise CompileError("wgmma reads B from shared memory, so no lane holds it; see `vyre-info stage`")
    grids: list[Grid] = []
    for role in in_registers:
        layout, (rows, columns) = form.layout(role), form.matrix(role)
        cells = {
            layout.cell(lane, element): Cell(f"{lane}:{element}", lane // 4, lane == marked_lane)
            for lane in range(layout.lanes)
            for element in range(layout.elements)
        }
        title = f"{_AXES[role]}, {rows}x{columns} {form.element(role)}"
        grids.append(Grid(title, [[cells[row, column] for column in range(columns)] for row in range(rows)]))
    caption = f"Each cell shows the lane that holds it, and as which of its elements. Lane {marked_lane} is marked."
    return Picture(form.instruction, caption, grids)


def stage_picture(arrangement: Arrangement, transport: str, row_bytes: int, is_transposed: bool) -> Picture:
    """The first 8x8 matrix of a 16-bit operand; `is_transposed`: k runs down the rows."""
    if row_bytes % CHUNK_BYTES or not 0 < row_bytes <= 1024:
        raise CompileError(f"a row cannot be {row_bytes} bytes; use a multiple of {CHUNK_BYTES} up to 1024")
    if transport == "wmma" and arrangement is Arrangement.SWIZZLED:
        raise CompileError("wmma reads through a pointer and a stride, so not a swizzled stage; use in-order or padded")
    tile = TileLayout(arrangement, _STAGE_ROWS, row_bytes)
    # A manual load fetches a whole register where its two elements are neighbours, and otherwise one of them.
    is_gathered = transport == "manual" and is_transposed
    layout = MATRIX_8X8.transposed() if is_gathered else MATRIX_8X8
    cells = [layout.cell(lane, 0) for lane in range(WARP_SIZE)]
    words = {tile.offset(row, column * _ELEMENT_BYTES) // BANK_BYTES for row, column in cells}
    hits, rows_read = Counter(word % SHARED_BANKS for word in words), {row for row, _ in cells}

    def chunk(row: int, byte: int) -> Cell:
        place = tile.offset(row, byte) % BANK_ROW_BYTES
        first = place // BANK_BYTES
        banks = f"{first}-{first + CHUNK_BYTES // BANK_BYTES - 1}"
        return Cell(banks, place // CHUNK_BYTES, byte == 0 and row in rows_read)

    chunks = [[chunk(row, byte) for byte in range(0, row_bytes, CHUNK_BYTES)] for row in range(_STAGE_ROWS)]
    banks = [Cell(str(hits[bank]), bank * BANK_BYTES // CHUNK_BYTES, hits[bank] > 0) for bank in range(SHARED_BANKS)]
    ways = max(hits.values())
    verdict = "1 wavefront: no bank conflict" if ways == 1 else f"{ways} wavefronts, all but one of them conflicts"
    return Picture(
        f"{arrangement} stage with rows of {row_bytes} bytes, read by {transport}",
        f"One request reads the marked chunks, and takes {verdict}.",
        [Grid(f"The banks of each {CHUNK_BYTES}-byte chunk", chunks), Grid("The words asked of each bank", [banks])],
    )
