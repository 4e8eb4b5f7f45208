"""The layout algebra against plain enumeration, on random layouts with digits of any size."""

import random
from collections import Counter
from itertools import product

import pytest

from vyre_dialect.isa.arrangements import Arrangement, TileLayout
from vyre_dialect.isa.forms import FORMS, Family
from vyre_dialect.isa.layouts import COLS, ROWS, Digit, Layout, Role, offset_of, split_digits
from vyre_dialect.isa.tile_layouts import WarpShare, bank_conflicts, coalesced, fma_layouts, mma_layouts

SEEDS = range(60)


def random_layout(seed):
    """A chain of digits along each axis, dealt out to threads and elements in any order."""
    rng, digits = random.Random(seed), []
    for axis in (ROWS, COLS):
        step = 1
        for size in rng.choices([2, 2, 3, 4, 5], k=rng.randint(1, 3)):
            digits.append(Digit.along(axis, size, step))
            step *= size
    rng.shuffle(digits)
    border = rng.randint(0, len(digits))
    threads = [*digits[:border], *[Digit(2)] * rng.randint(0, 1)]
    rng.shuffle(threads)
    return Layout(tuple(threads), tuple(digits[border:]))


def held(layout):
    """The cells of each thread, in order."""
    return [[layout.cell(thread, element) for element in range(layout.elements)] for thread in range(layout.lanes)]


def all_cells(shape):
    return sorted(product(*map(range, shape)))


@pytest.mark.parametrize("seed", SEEDS)
def test_first_copies_hold_each_cell_once(seed):
    layout = random_layout(seed)
    owned = [cell for thread, cells in enumerate(held(layout)) if layout.copy(thread) == 0 for cell in cells]
    assert sorted(owned) == all_cells(layout.shape)
    assert held(layout.simplified()) == held(layout)
    assert held(layout.transposed()) == [[cell[::-1] for cell in cells] for cells in held(layout)]


@pytest.mark.parametrize("seed", SEEDS)
def test_shape_is_none_unless_cells_are_covered(seed):
    rng = random.Random(seed)
    digits = [Digit.along(rng.choice([ROWS, COLS]), 2, rng.choice([1, 1, 2, 4])) for _ in range(3)]
    layout = Layout(tuple(digits[:1]), tuple(digits[1:]))
    cells = sorted(cell for cells in held(layout) for cell in cells)
    box = tuple(max(cell[axis] for cell in cells) + 1 for axis in (ROWS, COLS))
    assert layout.shape == (box if cells == all_cells(box) else None)


@pytest.mark.parametrize("axis", [ROWS, COLS])
@pytest.mark.parametrize("seed", SEEDS)
def test_runs_lines_reductions_and_slices(seed, axis):
    layout = random_layout(seed)
    threads, side = held(layout), layout.shape[axis]

    def moved(cell, place):
        return (place, cell[COLS]) if axis == ROWS else (cell[ROWS], place)

    def has_runs(length):
        wanted = ((cells, cell, cell[axis] // length * length) for cells in map(set, threads) for cell in cells)
        return all(moved(cell, start + step) in cells for cells, cell, start in wanted for step in range(length))

    assert layout.run(axis) == max(filter(has_runs, range(1, side + 1)))
    lines = layout.lines(axis, 4)
    assert sorted(number for line in lines for number in line.elements) == list(range(layout.elements))
    for line, cells in product(lines, threads):
        first, length = cells[line.elements[0]], len(line.elements)
        assert [cells[number] for number in line.elements] == [moved(first, first[axis] + n) for n in range(length)]
        assert first[axis] % length == 0 and 4 % length == 0
    assert held(layout.reduced(axis)) == [list(dict.fromkeys(moved(cell, 0) for cell in cells)) for cells in threads]
    for length in (length for length in range(1, side + 1) if side % length == 0):
        if part := layout.sliced(axis, length):
            assert held(part) == [[cell for cell in cells if cell[axis] < length] for cells in threads]
    assert held(layout.sliced(axis, side)) == threads


@pytest.mark.parametrize("seed", SEEDS)
def test_a_conversion_is_free_exactly_when_no_cell_changes_thread(seed):
    rng, source = random.Random(seed), random_layout(seed)
    threads, elements = list(source.thread_digits), list(source.element_digits)
    rng.shuffle(rng.choice([threads, elements, elements]))
    target = Layout(tuple(threads), tuple(elements))
    pairs, sources = list(zip(held(source), held(target), strict=True)), target.sources_in(source)
    assert (sources is not None) == all(set(before) == set(after) for before, after in pairs)
    assert sources is None or all([before[number] for number in sources] == after for before, after in pairs)


@pytest.mark.parametrize("seed", SEEDS)
def test_coalesced_layouts_cover_any_tile_with_any_number_of_warps(seed):
    rng = random.Random(seed)
    run, threads = (rng.choice([1, 2]), rng.choice([1, 4, 8])), 32 * rng.choice([1, 2, 3, 4, 6])
    shape = run[0] * rng.choice([1, 3, 8, 22]), run[1] * rng.choice([1, 2, 5, 8, 11])
    layout = coalesced(shape, threads, run, shape[1])
    assert (layout.lanes, layout.shape) == (threads, shape)
    assert sorted({cell for cells in held(layout) for cell in cells}) == all_cells(shape)
    assert layout.run(COLS) % run[1] == 0
    lanes, warps = split_digits(layout.thread_digits, 32)
    for thread in range(threads):
        parts = zip(offset_of(lanes, thread % 32), offset_of(warps, thread // 32), strict=True)
        assert tuple(map(sum, parts)) == layout.origin(thread)


FORMS_BY_SHAPE = {(form.shape, form.operand_bits): form for form in FORMS if form.family is Family.MMA}


@pytest.mark.parametrize("interleaved", [(False, False), (True, True)])
@pytest.mark.parametrize("form", FORMS_BY_SHAPE.values(), ids=lambda form: form.label)
def test_each_mma_meets_the_rows_and_columns_of_its_sums(form, interleaved):
    """What the instruction takes as one row of a, and one column of b, is that row and column of the sums."""
    size = 32, 96, 2 * form.k
    layouts = mma_layouts(form, size, (2, 2), interleaved)
    assert [each.shape for each in (layouts.a, layouts.b, layouts.sums)] == [size[::2], size[:0:-1], size[:2]]

    def cells(layout, role, warp, fragment):
        """From the instruction's cell to the tile's."""
        own = form.layout(role)
        places = product(range(32), range(own.elements))
        return {own.cell(lane, n): layout.cell(32 * warp + lane, fragment * own.elements + n) for lane, n in places}

    down, across = 16 // form.m, 48 // form.n
    for warp, row, col, part in product((0, 1, 2), range(down), (0, across - 1), (0, 1)):
        a, b = cells(layouts.a, Role.A, warp, part * down + row), cells(layouts.b, Role.B, warp, part * across + col)
        for (i, j), cell in cells(layouts.sums, Role.ACC, warp, row * across + col).items():
            k = (i * form.n + j) % form.k
            assert (a[i, k], b[k, j]) == ((cell[ROWS], part * form.k + k), (part * form.k + k, cell[COLS]))
    share = WarpShare.of(layouts.sums)
    for thread, element in product(range(0, 128, 7), range(layouts.sums.elements)):
        (row, col), (top, left) = share.layout.cell(thread % 32, element), offset_of(share.warps, thread // 32)
        assert (top + offset_of(share.rows, row)[ROWS], left + col) == layouts.sums.cell(thread, element)


def test_fmas_meet_the_rows_and_columns_of_their_sums():
    layouts = fma_layouts((48, 32, 3), (2, 1), (4, 1))
    for a, b, sums in zip(*map(held, (layouts.a, layouts.b, layouts.sums)), strict=True):
        assert sums == [(row, col) for row, k in a if k == 0 for other, col in b if other == 0]


def test_sums_are_already_the_next_dots_operand():
    form = next(form for form in FORMS if form.label == "mma.sync.m16n8k16")
    scores, weights = mma_layouts(form, (128, 80, 64), (4, 1)).sums, mma_layouts(form, (128, 64, 80), (4, 1)).a
    assert weights.sources_in(scores) is not None
    assert weights.sources_in(mma_layouts(form, (128, 80, 64), (2, 2)).sums) is None


@pytest.mark.parametrize("arrangement", Arrangement)
@pytest.mark.parametrize(("cols", "line", "panel"), [(64, 8, 64), (64, 8, 8), (32, 8, 32), (16, 4, 16), (64, 2, 2)])
def test_bank_conflicts(arrangement, cols, line, panel):
    layout, stage = coalesced((32, cols), 32, (1, line), panel), TileLayout(arrangement, 32, 2 * cols)
    together, extra = 128 // (2 * line), 0
    for element, first in product(range(0, layout.elements, line), range(0, 32, together)):
        cells = (layout.cell(lane, element + n) for lane in range(first, first + together) for n in range(line))
        words = {stage.offset(row, 2 * col) // 4 for row, col in cells}
        extra += max(Counter(word % 32 for word in words).values()) - 1
    assert bank_conflicts(layout, stage, 16, line) == extra
    assert (extra > 0) == (panel < cols) or arrangement is not Arrangement.IN_ORDER
