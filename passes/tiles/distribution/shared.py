"""Moves a thread's elements between registers and shared memory, by the widest means that their layout allows."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import AnyFloat, IntegerType, VectorType, i1, i8, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.fragment_ops import LoadOp, PackOp, PermuteBytesOp, StoreOp
from vyre_dialect.ir.memory_ops import LdmatrixOp
from vyre_dialect.ir.schedule import Transport
from vyre_dialect.ir.tile_types import TileType
from vyre_dialect.ir.types import FragmentType, tile_layout
from vyre_dialect.isa.layouts import COLS, ROWS, Digit, Layout, Offset, Run, split_digits
from vyre_dialect.isa.targets import LDMATRIX, MAX_ACCESS_BYTES, WARP_SIZE
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.poly import Poly
from vyre_dialect.passes.tiles.distribution.thread import Registers, Staged, Thread, opaque_type, parts, vector_of
from vyre_dialect.passes.tiles.values import Item, convert, items, load, pack, scalar, store

_WORD_BITS = 32

RowOf = Callable[[Poly, Poly, Poly], tuple[Poly, Poly]]  # from a matrix's corner and a number below 8, to a row's start


def write(thread: Thread, registers: Registers, tile: TileType, target: Staged) -> None:
    """Of the threads that hold copies, one writes."""
    b, layout, elements = thread.b, tile.layout, registers.elements
    row, col = layout.origin(thread.id)
    is_mine = b.equal(layout.copy(thread.warp * WARP_SIZE if layout.opaque else thread.id), 0)
    if layout.opaque:
        for (down, right), fragment in zip(layout.offsets, registers.grouped(opaque_type(tile)), strict=True):
            place = b.subscripts(target.at(row + down, col + right))
            b.branch(is_mine, lambda operands=(fragment, target.stage, place): b.emit(StoreOp(*operands)))
        return
    for line in layout.lines(COLS, 8 * tile_layout(memref_type(target.stage)).chunk_bytes // tile.bits):
        stored, place = (
            pack(b, [elements[n] for n in line.elements]),
            target.at(row + line.offset[0], col + line.offset[1]),
        )
        b.branch(is_mine, partial(store, b, stored, target.stage, place))


def read(thread: Thread, source: Staged, tile: TileType) -> Registers:
    b, layout = thread.b, tile.layout
    row, col = layout.origin(thread.id)
    if layout.opaque:
        type_, places = opaque_type(tile), (source.at(row + down, col + right) for down, right in layout.offsets)
        is_transposed = layout.opaque.is_transposed
        return Registers(
            b, [b.value(LoadOp(source.stage, b.subscripts(place), type_, is_transposed)) for place in places]
        )
    if thread.kernel.constraints.transport is Transport.LDMATRIX and (loaded := _by_matrices(thread, source, tile)):
        return loaded
    lines = layout.lines(COLS, 8 * MAX_ACCESS_BYTES // tile.bits)
    places = [source.at(row + line.offset[ROWS], col + line.offset[COLS]) for line in lines]
    return _in_order(b, lines, [load(b, source.stage, place, len(lines[0].elements)) for place in places])


def _in_order(b: Builder, lines: Sequence[Run], values: Sequence[SSAValue]) -> Registers:
    elements: dict[int, Item] = {}
    for line, value in zip(lines, values, strict=True):
        elements.update(zip(line.elements, items(value), strict=True))
    return Registers(b, [elements[number] for number in range(len(elements))])


def _by_matrices(thread: Thread, source: Staged, tile: TileType) -> Registers | None:
    """`ldmatrix` serves where four lanes hold a word each of one of eight rows, or of one of eight columns."""
    layout, length = tile.layout, _WORD_BITS // tile.bits
    lanes = split_digits(layout.thread_digits, WARP_SIZE)
    if (
        not length
        or tile.element_type == i1
        or not thread.kernel.target.has(LDMATRIX)
        or not lanes
        or len(lanes[0]) != 2
    ):
        return None
    (quad, eight), register = lanes[0], vector_of(tile.element_type, length)
    axis = COLS if quad.col_step else ROWS
    if quad != Digit.along(axis, 4, length) or layout.run(axis) % length or not eight.step(1 - axis):
        return None
    words = layout.lines(axis, length)
    if axis == COLS or (tile.bits == 16 and eight.col_step == 1):

        def row_of(row: Poly, col: Poly, number: Poly) -> tuple[Poly, Poly]:
            return row + number * (eight.row_step or 1), col

        corners = [word.offset for word in words]
        return _in_order(thread.b, words, _matrices(thread, source, layout, corners, row_of, register, axis == ROWS))
    is_in_order = [number for word in words for number in word.elements] == list(range(layout.elements))
    if tile.bits == 8 and eight.col_step == 2 and layout.run(COLS) == 2 and is_in_order:
        return _Words(thread.b, _transposed_bytes(thread, source, layout, words), tile.element_type)
    return None


def _matrices(
    thread: Thread,
    source: Staged,
    layout: Layout,
    corners: Sequence[Offset],
    row_of: RowOf,
    type: Attribute,
    is_transposed: bool,
) -> list[SSAValue]:
    """One register for each corner, up to four an instruction."""
    b, lane, registers = thread.b, thread.lane, list[SSAValue]()
    first = layout.origin(thread.warp * WARP_SIZE)
    while left := corners[len(registers) :]:
        # A lane finds its own corner by two bits, if the four are a corner plus any choice of two steps.
        is_square = len(left) >= 4 and all(
            left[0][axis] + left[3][axis] == left[1][axis] + left[2][axis] for axis in (ROWS, COLS)
        )
        count = 4 if is_square else min(2, len(left))
        corner = [first[axis] + left[0][axis] for axis in (ROWS, COLS)]
        for bit in range(1, count // 2 + 1):
            for axis in (ROWS, COLS):
                corner[axis] += lane // (8 * bit) % 2 * (left[bit][axis] - left[0][axis])
        subscripts = b.subscripts(source.at(*row_of(corner[ROWS], corner[COLS], lane % 8)))
        registers += b.emit(LdmatrixOp(source.stage, subscripts, [type] * count, is_transposed))
    return registers


def _transposed_bytes(thread: Thread, source: Staged, layout: Layout, words: Sequence[Run]) -> list[SSAValue]:
    """`ldmatrix` transposes pairs of bytes, so two registers hold four rows of two neighbours; `prmt` parts them.

    The upper half of a quad's rows is taken from the other matrix, which spreads each over all the banks.
    """
    b, blocks = thread.b, [word.offset for word in words if word.offset[COLS] % 2 == 0]
    halves = [(row + 2 * half, col) for row, col in blocks for half in (0, 1)]

    def row_of(row: Poly, col: Poly, number: Poly) -> tuple[Poly, Poly]:
        half = row % 4 // 2 ^ number // 4
        return row // 4 * 4 + number // 2 * 4 + half * 2 + number % 2, col

    loaded, is_upper = _matrices(thread, source, layout, halves, row_of, i32, True), thread.lane % 4 // 2
    registers: dict[Offset, SSAValue] = {}
    for parity, (lower, upper) in enumerate(((0x6420, 0x2064), (0x7531, 0x3175))):
        selector = b.integer(is_upper * (upper - lower) + lower, i32)
        for place, (row, col) in enumerate(blocks):
            registers[row, col + parity] = b.pure(PermuteBytesOp, [*loaded[2 * place : 2 * place + 2], selector], i32)
    return [registers[word.offset] for word in words]


class _Words(Registers):
    """Bytes that lie four to an i32, in the layout's order. Fragments take those as they are."""

    def __init__(self, b: Builder, words: Sequence[SSAValue], element: Attribute) -> None:
        super().__init__(b, words)
        self._element = element

    def grouped(self, type: Attribute) -> list[SSAValue]:
        if not isinstance(type, FragmentType):
            return super().grouped(type)
        words = [[scalar(self._b, word) for word in part] for part in parts(self.pieces, type.register_count)]
        return [self._b.pure(PackOp, part, type) for part in words]

    def _opened(self, piece: Item) -> Sequence[Item]:
        b, element = self._b, self._element
        assert isa(element, AnyFloat | IntegerType)
        word = b.pure(vector.BroadcastOp, [scalar(b, piece)], VectorType(i32, [1]))
        if element.bitwidth == 8:
            return items(b.pure(vector.BitcastOp, [word], VectorType(element, [4])))
        whole = items(b.pure(vector.BitcastOp, [word], VectorType(i8, [4])))
        narrow = [scalar(b, convert(b, byte, IntegerType(element.bitwidth))) for byte in whole]
        return (
            narrow
            if isinstance(element, IntegerType)
            else [b.pure(arith.BitcastOp, [each], element) for each in narrow]
        )
