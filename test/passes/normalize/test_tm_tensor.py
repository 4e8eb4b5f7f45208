"""torch-mlir's ops, on the simulator, at the sizes where their lowerings change."""

import re

import numpy as np
import pytest

import vyre_dialect
from vyre_dialect.upstream.text.parser import parse_module
from vyre_dialect.upstream.text.printer import print_module

ELEMENTS = {"float16": "f16", "float32": "f32", "int32": "i32", "int64": "i64", "bool": "i1"}


def source(head, ins, outs, body="", kind="tensor", dynamic=False):
    """A function of one op. `body` gives `%r` from `%a` and `%b`, the first two arguments of the op's block."""

    def type_of(x):
        sizes = "".join("?x" if dynamic and size > 2 else f"{size}x" for size in x.shape)
        return f"{kind}<{sizes}{ELEMENTS[x.dtype.name]}>"

    def group(keyword, first, arrays):
        names = ", ".join(f"%x{first + n}" for n in range(len(arrays)))
        return f"{keyword}({names} : {', '.join(map(type_of, arrays))})" if arrays else ""

    element, region = ELEMENTS[outs[0].dtype.name], ""
    if body:
        others = ", %i: i64, %j: i64" if head.startswith("sort") else ""
        result = "i1" if "cmp" in body else element
        region = f"{{ ^bb0(%a: {element}, %b: {element}{others}): {body} : {element}\n tm_tensor.yield %r : {result} }}"
    op = f"tm_tensor.{head} {group('ins', 0, ins)} {group('outs', len(ins), outs)} {region}"
    arguments = ", ".join(f"%x{n}: {type_of(x)}" for n, x in enumerate([*ins, *outs]))
    if kind == "memref":
        return f"func.func @f({arguments}) {{ {op}\n return }}"
    types, names = ", ".join(map(type_of, outs)), ", ".join(f"%y{n}" for n in range(len(outs)))
    return f"func.func @f({arguments}) -> ({types}) {{ {names} = {op} -> {types}\n return {names} : {types} }}"


def run(head, ins, outs, body="", assertions=True, **spelling):
    """Goes through both printed forms, and checks that tensor arguments stay as they were."""
    text = print_module(parse_module(source(head, ins, outs, body, **spelling)))
    program = vyre_dialect.compile(print_module(parse_module(text), generic=True), "sm_80", assertions=assertions)
    written = [x.copy() for x in outs]
    results = program(*ins, *written, device="sim")
    if results is None:
        return written
    np.testing.assert_equal(written, outs)
    return [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]


def numbers(*shape, dtype=np.float32, limit=9):
    return np.random.default_rng(sum(shape)).integers(-limit, limit, shape).astype(dtype)


spellings = pytest.mark.parametrize("spelling", [{}, {"kind": "memref"}, {"dynamic": True}], ids=str)
ADD = "%r = arith.addf %a, %b"


@spellings
@pytest.mark.parametrize(("shape", "axis"), [((3, 1), 1), ((7, 5), 0), ((2, 700), 1)])
def test_scan(shape, axis, spelling):
    x, start = numbers(*shape), numbers(shape[1 - axis])
    inclusive = x.cumsum(axis)
    for flag, wanted in (("true", inclusive), ("false", inclusive - x + np.expand_dims(start, axis))):
        got = run(f"scan dimension({axis}) inclusive({flag})", [x], [x, start], ADD, **spelling)
        np.testing.assert_equal(got, [wanted, wanted.take(-1, axis)])


def test_a_scan_that_is_not_associative_keeps_its_order():
    x = numbers(2, 600)
    got, _ = run("scan dimension(1) inclusive(true)", [x], [x, numbers(2)], "%r = arith.subf %a, %b")
    np.testing.assert_equal(got, np.subtract.accumulate(x, 1))


def test_a_scan_of_halves_keeps_its_small_terms():
    x = np.ones((1, 3000), np.float16)
    got, _ = run("scan dimension(1) inclusive(true)", [x], [x, x[:, 0].copy()], ADD)
    np.testing.assert_equal(got[0], np.arange(1, 3001).astype(np.float16))


@spellings
@pytest.mark.parametrize(("count", "window"), [(20, 1), (150, 1), (40, 2)])
def test_scatter_applies_repeated_indices_in_order(count, window, spelling):
    y, updates, places = numbers(6, 5), numbers(count, window, 5), numbers(count, 1, dtype=np.int64, limit=8)
    wanted = y.copy()
    for (place,), update in zip(places, updates, strict=True):
        for row, values in enumerate(update, start=place + 6 * (place < 0)):
            if 0 <= row < 6:
                wanted[row] = values - wanted[row]
    head = "scatter {dimension_map = array<i64: 0>} unique_indices(false)"
    arguments = head, [updates, places], [y], "%r = arith.subf %a, %b"
    np.testing.assert_equal(run(*arguments, assertions=False, **spelling), [wanted])
    if not spelling:
        with pytest.raises(vyre_dialect.LaunchError, match=r"an index of tm_tensor\.scatter is out of range"):
            run(*arguments)


@pytest.mark.parametrize("unique", ["true", "false"])
def test_scatter_of_elements_with_the_axes_swapped(unique):
    y, updates = numbers(9, 11), numbers(70)
    rows, columns = np.unravel_index(np.random.default_rng(0).permutation(99)[:70], y.shape)
    places, wanted = np.stack([columns, rows], 1).astype(np.int32), y.copy()
    wanted[rows, columns] += updates
    head = f"scatter {{dimension_map = array<i64: 1, 0>}} unique_indices({unique})"
    np.testing.assert_equal(run(head, [updates, places], [y], ADD), [wanted])


@pytest.mark.parametrize(
    ("shape", "axis", "predicate", "spelling"),
    [
        ((3, 1), 1, "ole", {}),
        ((2, 64), 1, "olt", {}),
        ((65, 3), 0, "oge", {"kind": "memref"}),
        ((2, 600), 1, "ole", {}),
        ((2, 70), 1, "ogt", {"dynamic": True}),
    ],
)
def test_sort_is_stable_and_takes_nan_for_the_greatest(shape, axis, predicate, spelling):
    x = numbers(*shape)
    x[x == 3], x[x == 4] = np.nan, np.inf
    keys = np.nan_to_num(x, nan=101, posinf=100) * (1 if predicate[1] == "l" else -1)
    order, body = keys.argsort(axis, kind="stable"), f"%r = arith.cmpf {predicate}, %a, %b"
    got = run(f"sort dimension({axis})", [], [x, np.indices(shape)[axis]], body, **spelling)
    np.testing.assert_equal(got, [np.take_along_axis(x, order, axis), order])


def test_the_work_of_a_sort_is_far_from_quadratic():
    def instructions(length):
        outs = [numbers(length), np.arange(length)]
        program = vyre_dialect.compile(source("sort dimension(0)", [], outs, "%r = arith.cmpf ole, %a, %b"), "sm_80")
        assert not any("one thread" in remark for remark in program.remarks)
        return program.profile(*outs)[1].totals.instructions

    assert instructions(512) < 20 * instructions(64)


@pytest.mark.parametrize("has_indices", [False, True])
def test_topk_prefers_the_lower_index(has_indices):
    x, labels = numbers(3, 40), np.tile(np.arange(40, dtype=np.int32)[:: -1 if has_indices else 1], (3, 1))
    x[0, 2:] = -np.inf
    held = [np.full((3, 4), -np.inf, np.float32), np.full((3, 4), 2**31 - 1, np.int32)]
    order = np.lexsort((labels, -x))[:, :4]
    got = run("topk dimension(1)", [x, labels][: 1 + has_indices], held, "%r = arith.cmpf ogt, %a, %b")
    np.testing.assert_equal(got, [np.take_along_axis(each, order, 1) for each in (x, labels)])


@pytest.mark.parametrize("mask", [None, "bool", "float16"])
def test_attention(mask):
    q, k, v = (numbers(2, *shape, dtype=np.float16) / 8 for shape in ((16, 16), (24, 16), (24, 8)))
    seen = (numbers(2, 16, 24) > 0) & (np.arange(16) != 3)[:, None] if mask else True
    masks = {None: [], "bool": [seen], "float16": [np.where(seen, 0, -np.inf).astype(np.float16)]}[mask]
    weights = np.exp(q.astype(float) @ k.swapaxes(1, 2) / 4) * seen
    outs = [np.zeros((2, 16, 8), np.float16)]
    (got,) = run("attention", [q, k, v, *masks], outs)
    np.testing.assert_allclose(got, weights / np.maximum(weights.sum(2, keepdims=True), 1e-30) @ v, atol=2e-3)
    schedules = vyre_dialect.compile(source("attention", [q, k, v, *masks], outs), "sm_80").schedules
    assert [schedule["path"] for schedule in schedules] == ["mma"]


X, ROW, PLACES = numbers(4, 5), numbers(4), numbers(4, 1, dtype=np.int64)
LESS = "%r = arith.cmpf olt, %a, %b"


@pytest.mark.parametrize(
    ("head", "ins", "outs", "body", "message"),
    [
        ("scan dimension(2) inclusive(true)", [X], [X, ROW], ADD, "the dimension is out of range"),
        ("scan dimension(0) inclusive(true)", [X], [X, ROW], ADD, "one element for each row"),
        ("scan dimension(1) inclusive(true)", [X], [X], ADD, "one input and two outputs"),
        ("scan dimension(1) inclusive(true)", [X], [X, ROW], LESS, "must take (f32, f32) and yield f32"),
        ("scatter {dimension_map = array<i64: 2>} unique_indices(true)", [X, PLACES], [X], ADD, "distinct axes"),
        ("scatter {dimension_map = array<i64: 0, 1>} unique_indices(true)", [X, PLACES], [X], ADD, "a column for"),
        ("scatter {dimension_map = array<i64: 0>} unique_indices(true)", [ROW, PLACES], [X], ADD, "needs an index"),
        ("scatter {dimension_map = array<i64: 0>} unique_indices(true)", [X, PLACES], [X.T], ADD, "exceeds"),
        ("sort dimension(0)", [], [X, PLACES], LESS, "one shape"),
        ("topk dimension(0)", [X], [X, PLACES], LESS, "the shapes may differ only"),
        ("attention", [X, X.T, X], [X], "", "operand 1 does not suit"),
    ],
)
def test_verifiers(head, ins, outs, body, message):
    with pytest.raises(vyre_dialect.CompileError, match=re.escape(message)):
        parse_module(source(head, ins, outs, body))
