"""The kernels of `vyre.map` and `vyre.reduce`: their values, and how they use memory."""

import numpy as np
import pytest

from support.devices import require_an_adapter
from support.random_statements import check_random_statement
from support.statements import check, written
from vyre_dialect import VyreError, context, parse
from vyre_dialect.passes.schedule.tile_statements import TileStatements
from vyre_dialect.runtime.analysis.tile_interpreter import interpret_tiles

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["sm_80", "wgpu"])
def arch(request):
    if request.param == "wgpu":
        require_an_adapter()
    return request.param


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def launches(program, steps=None):
    steps = program.launch["functions"]["main"]["steps"] if steps is None else steps
    inner = (each for step in steps for body in step.get("bodies", []) for each in launches(program, body["steps"]))
    return [*(step for step in steps if step["op"] == "launch"), *inner]


def sweeps(program, *arrays):
    """The sectors that it moves, as a multiple of those in the first array."""
    return program.profile(*map(np.copy, arrays))[1].totals.sectors_fetched * 32 / arrays[0].nbytes


# Rows


def softmax(w, X, Y):
    rows, cols = X.shape
    with w.map(rows) as i:
        top = w.reduce("maximumf", [cols], lambda j: X[i, j].to("f32"))
        total = w.reduce("addf", [cols], lambda j: (X[i, j].to("f32") - top).apply("math.exp"))
        with w.map(cols) as j:
            Y[i, j] = (X[i, j].to("f32") - top).apply("math.exp") / total


def check_softmax(shape, arch="sm_80", dtype=np.float32, program=softmax, axis=-1, **options):
    """All cells are below zero, so padding that enters the maximum or the sum shows."""
    x = (np.random.default_rng(1).normal(size=shape) - 200).astype(dtype)
    e = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    wanted = e / e.sum(axis, keepdims=True)
    return x, check(program, [x, x * 0], [wanted], arch, tolerance=1e-3 if dtype == np.float16 else 1e-6, **options)


@pytest.mark.parametrize("shape", [(300, 3), (70, 8), (9, 100), (5, 1001), (2, 2560)], ids=str)
def test_softmax(shape, arch):
    assert len(launches(check_softmax(shape, arch)[1])) == 1


@pytest.mark.parametrize("shape", [(40, 64), (8, 768), (3, 4096)], ids=str)
def test_a_row_is_read_once_in_whole_lines(shape):
    x, program = check_softmax(shape, dtype=np.float16, sm_count=1)
    assert sweeps(program, x, x) == 2
    assert program.ptx.count("ld.global") == program.ptx.count("ld.global.nc.v4") > 0


def test_a_row_too_long_for_registers_is_looped_over(arch):
    assert len(launches(check_softmax((2, 20001), arch, sm_count=1)[1])) == 1


@pytest.mark.parametrize("cols", [0, 37, 256, 260, 1101, 4096, 4100])
def test_rows_of_any_length(cols):
    x = whole(3, cols)

    def centred(w, X, Y):
        rows, cols = X.shape
        with w.map(rows) as i:
            total = w.reduce("addf", [cols], lambda j: X[i, j])
            with w.map(cols) as j:
                Y[i, j] = X[i, j] - total

    program = check(centred, [x, x * 0], [x - x.sum(1, keepdims=True)], dynamic=x.shape)
    assert cols not in (256, 4096) or sweeps(program, x, x) == 2
    assert len(launches(program)) == 4 and "v4" in program.ptx


def test_one_very_long_row_is_split_for_each_sweep():
    def shares(w, X, Y, S):
        with w.map():
            total = w.reduce("addi", X.shape, lambda j: X[j])
            S[()] = total
            with w.map(*X.shape) as j:
                Y[j] = X[j] - total

    x = whole(140_004, dtype=np.int32)
    program = check(shares, [x, x * 0, np.zeros((), np.int32)], [x - x.sum(), x.sum()])
    assert [step["grid"][0] > 1 for step in launches(program)] == [True, True, False]


def test_in_place_with_scalars_beside(arch):
    def normalise(w, G, X, M):
        rows, cols = X.shape
        with w.map(rows) as i:
            first = X[i, 0]
            low, total = w.reduce("minimumf addf", [cols], lambda j: (X[i, j], X[i, j] * G[j]))
            M[i] = M[i] + total
            with w.map(cols) as j:
                X[i, j] = X[i, j] - low + first

    g, x, m = whole(200), whole(7, 200), whole(7)
    check(normalise, [g, x, m], [x - x.min(1, keepdims=True) + x[:, :1], m + x @ g], arch)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_sweep_reads_what_the_one_before_stored(is_mirrored, arch):
    def twice(w, X, T, Y):
        rows, cols = X.shape
        with w.map(rows) as i:
            with w.map(cols) as j:
                T[i, j] = X[i, j] * 2
            with w.map(cols) as j:
                Y[i, j] = T[i, cols - 1 - j if is_mirrored else j] + X[i, j]

    x = whole(4, 256)
    program = check(twice, [x, x * 0, x * 0], [2 * x, x + 2 * (x[:, ::-1] if is_mirrored else x)], arch)
    assert not program.ptx or ("bar.sync" in program.ptx) == is_mirrored


def test_sweeps_of_one_length_share_their_loads():
    def groups(w, X, G, Y):
        with w.map(3) as i:
            top = w.reduce("maximumf", [8, 16], lambda c, j: X[i, c * 16 + j])
            with w.map(32, 4) as (j, c):
                Y[i, c * 32 + j] = (X[i, c * 32 + j] - top) * G[c]

    x, g = whole(3, 128), whole(4)
    program = check(groups, [x, g, x * 0], [(x - x.max(1, keepdims=True)) * g.repeat(32)])
    assert program.ptx.count("ld.global.nc.v4") == program.ptx.count("st.global") == 1


def test_the_tile_program_keeps_its_promises():
    """The interpreter checks `edges`."""
    x = whole(5, 70)
    module = parse(written(softmax, x, x))
    TileStatements().apply(context(), module)
    interpret_tiles(module, x, y := x * 0)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)


def test_rows_whose_length_is_loaded_or_follows_the_row(arch):
    def sums(w, X, L, A, B):
        with w.map(*A.shape) as (h, i):
            A[h, i] = w.reduce("addf", [i + 1], lambda j: X[h, i, j])
            B[h, i] = w.reduce("addf", [L[i]], lambda j: X[h, i, j])

    x, lengths = whole(3, 40, 40), np.arange(-2, 38, dtype=np.int32)
    wanted = [np.tril(x).sum(-1), (x * (np.arange(40) < lengths[:, None])).sum(-1)]
    check(sums, [x, lengths, whole(3, 40), whole(3, 40)], wanted, arch)


def test_a_cell_at_the_place_that_a_reduction_found(arch):
    def pick(w, X, V, Y):
        with w.map(*Y.shape) as i:
            _, at = w.reduce("argminsi", X.shape[1:], lambda j: (X[i, j], j))
            Y[i] = V[i, at]

    x, v = whole(9, 50, dtype=np.int32), whole(9, 50) + 5
    check(pick, [x, v, whole(9)], [v[np.arange(9), x.argmin(1)]], arch)


@pytest.mark.parametrize("place", ["row", "sweep", "cell", "elementwise"])
def test_an_assertion_fails_before_the_load_that_it_guards(place):
    def lookup(w, T, E, Y):
        def cell(i, j):
            token = T[i, j if place == "cell" else 0]
            if place != "row":
                w.require(token < 20, "no such token")
            return E[token, j]

        if place == "elementwise":
            with w.map(*Y.shape) as (i, j):
                Y[i, j] = cell(i, j)
            return
        with w.map(9) as i:
            if place == "row":
                w.require(T[i, 0] < 20, "no such token")
            top = w.reduce("maximumf", [64], lambda j: cell(i, j))
            with w.map(64) as j:
                Y[i, j] = cell(i, j) - top

    tokens, table = np.repeat(np.arange(9, dtype=np.int32)[:, None], 64, 1), whole(20, 64)
    wanted = table[:9] - (place != "elementwise") * table[:9].max(1, keepdims=True)
    program = check(lookup, [tokens, table, whole(9, 64)], [wanted])
    assert "st.global.v4" in program.ptx
    tokens[7] = 1 << 20
    with pytest.raises(VyreError, match="no such token"):
        program(tokens, table, whole(9, 64), device="sim")


# Combiners


@pytest.mark.parametrize(
    ("combiner", "dtype", "function"),
    [
        ("mulf", np.float64, np.prod),
        ("maxnumf", np.float16, np.max),
        ("muli", np.int64, np.prod),
        ("andi", np.bool_, np.all),
        ("ori", np.bool_, np.any),
        ("xori", np.int8, np.bitwise_xor.reduce),
        ("maxsi", np.int8, np.max),
        ("minui", np.int32, lambda x, axis: x.view(np.uint32).min(axis).view(np.int32)),
    ],
)
def test_combiners(combiner, dtype, function):
    def total(w, X, Y):
        with w.map(*Y.shape) as i:
            Y[i] = w.reduce(combiner, X.shape[1:], lambda j: X[i, j])

    x = np.full((3, 333), combiner != "ori" and -1, dtype)
    x[1, 332], x[2, [0, 170]] = combiner == "ori" or (combiner != "andi") * -2, 3
    check(total, [x, np.zeros(3, dtype)], [function(x, axis=1).astype(dtype)])


def best_place(row, combiner):
    sign, nans, order = (1 if "max" in combiner else -1), np.flatnonzero(np.isnan(row)), -1 if "last" in combiner else 1
    if len(nans) and "imumf" in combiner and "until" not in combiner:
        return nans[::order][0]
    keys = sign * row[: nans[0] if len(nans) and "until" in combiner else None]
    return np.flatnonzero(keys == np.nanmax(keys))[::order][0]


@pytest.mark.parametrize("cols", [20, 700, 40_000])
@pytest.mark.parametrize("combiner", ["argmaximumf", "argminnumf_last", "argmaximumf_until_nan"])
def test_ties_and_nans(combiner, cols):
    def best(w, X, T):
        with w.map(*T.shape) as i:
            T[i] = w.reduce(combiner, X.shape[1:], lambda j: (X[i, j], j))[1]

    x = whole(3, cols)
    x[1, [cols // 2, cols - 3]], x[1, [cols // 3, cols // 3 + 1, cols - 2]] = np.nan, [5, -5, 9]
    x[2] = -np.inf if "max" in combiner else np.inf
    program = check(best, [x, np.zeros(3, np.int64)], [[best_place(row, combiner) for row in x]])
    assert len(launches(program)) == 1 + (cols > 1000)


# Across rows


def column_sums(w, X, B):
    rows, cols = X.shape
    with w.map(cols) as j:
        B[j] = B[j] + w.reduce("addf", [rows], lambda i: X[i, j])


@pytest.mark.parametrize("shape", [(3, 500), (60, 67), (3000, 40), (5000, 3)], ids=str)
def test_column_sums(shape, arch):
    x, b = whole(*shape), whole(shape[1])
    program = check(column_sums, [x, b], [b + x.sum(0)], arch)
    assert len(launches(program)) == 1 + (shape[0] > 1000)
    assert not program.ptx or shape[1] != 40 or sweeps(program, x, b) < 1.1


@pytest.mark.parametrize("shape", [(0, 5), (700, 12), (300, 13)], ids=str)
def test_column_sums_of_any_size(shape, arch):
    x, b = whole(*shape), whole(shape[1])
    assert len(launches(check(column_sums, [x, b], [b + x.sum(0)], arch, dynamic=shape))) <= 4


@pytest.mark.parametrize("shape", [(3, 50, 32), (2, 5, 77)], ids=str)
def test_softmax_along_a_middle_axis(shape, arch):
    def middle(w, X, Y):
        batch, rows, cols = X.shape
        with w.map(batch, cols) as (b, j):
            top = w.reduce("maximumf", [rows], lambda i: X[b, i, j])
            total = w.reduce("addf", [rows], lambda i: (X[b, i, j] - top).apply("math.exp"))
            with w.map(rows) as i:
                Y[b, i, j] = (X[b, i, j] - top).apply("math.exp") / total

    x, program = check_softmax(shape, arch, program=middle, axis=1)
    assert not program.ptx or shape[2] != 32 or sweeps(program, x, x) == 2


@pytest.mark.parametrize("dynamic", [(), (150, 333)], ids=["static", "dynamic"])
def test_a_total_is_split(dynamic, arch):
    def total(w, X, T):
        with w.map():
            T[()] = w.reduce("addf", X.shape, lambda i, j: X[i, j])

    x = whole(150, 333)
    assert len(launches(check(total, [x, np.zeros((), np.float32)], [x.sum()], arch, dynamic))) > 1


def test_sums_over_axes_on_both_sides(arch):
    def channels(w, X, S):
        batch, count, height, width = X.shape
        with w.map(count) as c:
            S[c] = w.reduce("addf", [width, batch, height], lambda x, n, y: X[n, c, y, x])

    x = whole(4, 6, 4, 8)
    program = check(channels, [x, whole(6)], [x.sum((0, 2, 3))], arch)
    assert not program.ptx or sweeps(program, x, whole(6)) < 1.1


# Elementwise


def biased(w, X, B, Y):
    with w.map(*X.shape) as (n, i, j):
        Y[n, i, j] = X[n, i, j] * 2 + B[j]


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("shape", [(2, 9, 64), (3, 7, 37), (5, 70, 3)], ids=str)
def test_a_bias(shape, is_dynamic, arch):
    x, b = whole(*shape, dtype=np.float16), whole(shape[2], dtype=np.float16)
    program = check(biased, [x, b, x * 0], [2 * x + b], arch, shape * is_dynamic, sm_count=1)
    assert not program.ptx or "st.global.v4" in program.ptx


@pytest.mark.parametrize("size", [0, 3, 1024, 1031])
def test_one_kernel_takes_any_number_of_cells_in_place(size):
    def doubled(w, X):
        with w.map(*X.shape) as i:
            X[i] = X[i] + X[i]

    program = check(doubled, [x := whole(size)], [2 * x], dynamic=[size])
    assert len(launches(program)) == 1 and "st.global.v4" in program.ptx


@pytest.mark.parametrize(
    ("shape", "dtype", "most"),
    [((2, 64, 96), np.float16, 2), ((1, 40, 72), np.float32, 2), ((2, 67, 45), np.float32, 2.7)],
)
def test_a_transpose_fills_sectors_on_both_sides(shape, dtype, most, arch):
    def transposed(w, X, Y):
        with w.map(*X.shape) as (n, i, j):
            Y[n, j, i] = X[n, i, j]

    x = whole(*shape, dtype=dtype)
    arrays = [x, np.zeros_like(x.transpose(0, 2, 1), order="C")]
    program = check(transposed, arrays, [x.transpose(0, 2, 1)], arch)
    assert not program.ptx or sweeps(program, *arrays) <= most


def test_a_concatenation_keeps_its_lines(arch):
    def rotary(w, X, C, Y):
        with w.map(*X.shape) as (h, i, j):
            Y[h, i, j] = X[h, i, j] + w.choose(j < 16, lambda: X[h, i, j + 16] * -1, lambda: X[h, i, j - 16]) * C[i, j]

    x, c = whole(3, 10, 32, dtype=np.float16), whole(10, 32, dtype=np.float16)
    program = check(rotary, [x, c, x * 0], [x + np.concatenate([-x[..., 16:], x[..., :16]], -1) * c], arch)
    assert not program.ptx or program.ptx.count("ld.global") == program.ptx.count("ld.global.nc.v4")


def test_gathered_rows_keep_their_lines(arch):
    def embedding(w, T, E, S, Y):
        with w.map(*Y.shape) as (i, j):
            Y[i, j] = E[T[i], j] * S[()]

    tokens, table = RANDOM.integers(0, 20, 13).astype(np.int32), whole(20, 48)
    program = check(embedding, [tokens, table, np.full((), 2, np.float32), whole(13, 48)], [2 * table[tokens]], arch)
    assert not program.ptx or "ld.global.nc.v4" in program.ptx


def test_a_flip_keeps_its_lines():
    def flipped(w, X, Y):
        with w.map(*Y.shape) as (i, j):
            Y[i, j] = X[i, X.shape[1] - 1 - j]

    program = check(flipped, [x := whole(9, 64), x * 0], [x[:, ::-1]])
    assert program.ptx.count("ld.global") == program.ptx.count("ld.global.nc.v4")


@pytest.mark.parametrize("seed", range(8))
def test_random_statements(seed):
    check_random_statement(seed, most_cells=20_000)


def test_a_norm_is_spared_instructions():
    def norm(w, X, Y):
        with w.map(4) as i:
            size = w.reduce("addf", [256], lambda j: X[i, j].apply("math.absf").to("f32")) / 256
            squares = w.reduce("addf", [256], lambda j: X[i, j].to("f32").apply("math.powf", 2))
            with w.map(256) as j:
                Y[i, j] = X[i, j].to("f32") * squares.apply("math.rsqrt") + size

    x = whole(4, 256)
    wanted = x / np.sqrt((x * x).sum(1, keepdims=True)) + abs(x).mean(1, keepdims=True)
    arrays = [x.astype(np.float16), np.zeros((4, 256), np.float16)]
    ptx = check(norm, arrays, [wanted], tolerance=5e-4, sm_count=1, promote=True).ptx
    assert ptx.count("fma.rn.f32") > ptx.count("cvt.f32.f16") and "abs.f32" in ptx and "rsqrt.approx" in ptx
    assert "div." not in ptx and "ex2" not in ptx
