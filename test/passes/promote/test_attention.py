"""Attention in loops becomes one chain however it is spelled, and what is something else keeps its values."""

import math
import random
from functools import partial

import numpy as np
import pytest

import vyre_dialect
from support.contractions import steps
from support.promotion import promote
from support.random_attention import MISTAKES, Attention
from support.row_language import Evaluator, Writer
from vyre_dialect.ir.chain import ChainOp, yielded_by

INF = math.inf


def chains_in(text, **options):
    module, remarks = promote(text, **options)
    return [op for op in module.walk() if isinstance(op, ChainOp)], "\n".join(remarks)


@pytest.mark.parametrize(
    "choices",
    [
        {"form": "passes", "bounds": "causal", "score": "relative", "division": "before", "also": "log-sum-exp"},
        {"form": "recomputed", "bounds": "window", "is_dynamic": True, "maximum": "select", "group": 2},
        {"bounds": "lengths", "queries": 1, "group": 2, "is_guarded": True},
        {"mask": "late", "score": "alibi", "is_rounded": False},
        {"mask": "memory", "masking": "both", "is_guarded": True, "type": "bf16"},
        {"mask": "memory", "masking": "add", "fill": -1e9, "division": "reciprocal", "after": "dropout"},
        {"weights": "base two", "score": "scale late", "start": "sink", "mask": "lengths"},
        {"weights": "no maximum", "division": "log", "score": "capped"},
        {"weights": "sigmoid", "bounds": "causal"},
        {"bounds": "causal", "whole": "softmax", "mask": "causal", "masking": "add", "start": "first"},
        {"bounds": "causal", "whole": "product", "form": "recomputed"},
        {"form": "online", "keys": 21, "bounds": "causal", "also": "log-sum-exp"},
        {"form": "online", "block": 1, "mask": "memory", "is_guarded": True},
        {"form": "online", "online": "own maximum", "start": "sink"},
        {"form": "online", "online": "mean", "block": 4},
    ],
    ids=str,
)
def test_spellings_are_one_chain(choices):
    attention = Attention(**{"queries": 5, **choices})
    program = vyre_dialect.compile(attention.text(), "sm_80", assertions=False)
    attention.check(program)
    assert [schedule["path"] for schedule in program.schedules] == ["mma"]
    assert not steps(program, "allocate") or attention.is_dynamic or attention.bounds == "lengths"


@pytest.mark.parametrize("mistake", MISTAKES)
def test_near_misses_keep_their_values(mistake):
    attention = Attention(form="online" if "fade" in mistake else "row", heads=1, queries=3, keys=24, mistake=mistake)
    attention.check(vyre_dialect.compile(attention.text(), "sm_80"))


def test_random_spellings():
    for seed in (0, 1, 6):
        attention = Attention.random(random.Random(seed), is_near_miss=False)
        attention.check(vyre_dialect.compile(attention.text(), "sm_80"), seed)


@pytest.mark.parametrize(
    ("choices", "is_skipped"),
    [
        ({"mask": "causal"}, True),
        ({"mask": "window", "masking": "add"}, True),
        ({"mask": "lengths"}, True),
        ({"mask": "causal", "fill": -3e38}, True),
        ({"mask": "late", "fill": -3e38}, False),  # a row that sees no key weighs all alike
        ({"mask": "causal", "fill": -3e38, "score": "bias"}, False),  # the bias may be as low
        ({"mask": "causal", "fill": -1e9}, False),  # f16 scores reach that
        ({"mask": "memory"}, False),
    ],
    ids=str,
)
def test_masks_become_ranges_only_where_hidden_columns_weigh_nothing(choices, is_skipped):
    (chain,), _ = chains_in(Attention(**choices).text())
    assert bool(chain.range.blocks) == bool(chain.masks) == is_skipped


@pytest.mark.parametrize(
    ("choices", "options", "weight", "is_split"),
    [
        ({}, {}, "f16", False),
        ({"is_rounded": False}, {}, "f32", True),
        ({"is_rounded": False}, {"round_probabilities": True}, "f16", False),
        ({"is_rounded": False, "weights": "sigmoid"}, {"round_probabilities": True}, "f32", False),
        ({"is_rounded": False, "type": "f32"}, {"round_probabilities": True}, "f32", False),
    ],
)
def test_weights_are_narrowed_only_as_promised(choices, options, weight, is_split):
    (chain,), _ = chains_in(Attention(**choices).text(), **options)
    assert (str(yielded_by(chain.weight)[0].type), bool(chain.split)) == (weight, is_split)


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"also": "weights"}, "needed elsewhere too"),
        ({"mistake": "threshold"}, "cannot be rescaled"),
        ({"mistake": "short product", "bounds": "causal"}, "cover different columns"),
        ({"mistake": "squared", "bounds": "causal"}, "other than through exp"),
        ({"width": 264}, "width is 264"),
        ({"depth": 264}, "depth is 264"),
    ],
)
def test_a_remark_says_why_not(choices, reason):
    chains, remarks = chains_in(Attention(**choices).text())
    assert not chains
    assert reason in remarks


def test_a_scratch_row_for_each_of_billions_of_scores_is_never_allocated():
    attention = Attention(heads=32, queries=77, keys=99)
    module, _ = promote(attention.text().replace("77", "8192").replace("99", "16384"))
    assert [op.name for op in module.walk() if op.name in ("vyre.chain", "scf.for", "memref.alloc")] == ["vyre.chain"]


# Programs that the random ones do not cover


def arrays(keys=24):
    normal = np.random.default_rng(0).normal
    sizes = {"Q": (8, 16), "K": (keys, 16), "V": (keys, 8)}
    found = {name: (np.round(normal(size=size) * 4) / 8).astype(np.float16) for name, size in sizes.items()}
    return found | {"O": np.zeros((8, 8), np.float32)}


def check(function, given, chains=1):
    function(writer := Writer(given))
    expected = {name: array.copy() for name, array in given.items()}
    with np.errstate(all="ignore"):
        function(Evaluator(expected))
    assert len(chains_in(writer.text)[0]) == chains
    vyre_dialect.compile(writer.text, "sm_80")(*given.values(), device="sim")
    for name, array in given.items():
        np.testing.assert_allclose(array, expected[name], atol=2e-3, err_msg=name)


def score(x, i, *key):
    return x.dot(16, lambda k: (x.load(x.buffers["Q"], i, k), x.load(x.buffers["K"], *key, k)))


def softmax_row(x, i, count, place=lambda j: (j,), then=lambda j, weight: weight, has_maximum=True):
    (top,) = x.loop(0, count, lambda j, top: [x.op("maximumf", top, score(x, i, *place(j)))], -INF)

    def term(j):
        return then(j, x.op("exp", x.op("subf", score(x, i, *place(j)), top if has_maximum else 0.0)))

    (total,) = x.loop(0, count, lambda j, total: [x.op("addf", total, term(j))], 0.0)

    def add(d, j, mixed):
        return [x.op("addf", mixed, x.op("mulf", x.op("divf", term(j), total), x.load(x.buffers["V"], *place(j), d)))]

    x.each(8, lambda d: x.store(x.loop(0, count, partial(add, d), 0.0)[0], x.buffers["O"], i, d))


def test_infinite_and_nan_scores_spoil_only_their_rows():
    given = arrays()
    given["Q"][1, 0], given["Q"][2, 0] = INF, math.nan
    check(lambda x: x.loop(0, 8, lambda i: softmax_row(x, i, 24)), given)
    assert np.isnan(given["O"]).any(axis=1).tolist() == [False, True, True, *[False] * 5]


def test_weights_far_below_the_maximum_count_once_it_is_masked():
    """In f16 they would vanish, and the row would be 0/0."""
    given = arrays() | {"seen": np.arange(24) > 0}
    given["Q"][:, 0], given["K"][0, 0] = 5, 8

    def program(x):
        x.loop(0, 8, lambda i: softmax_row(x, i, 24, then=lambda j, e: x.select(x.load(x.buffers["seen"], j), e, 0.0)))

    check(program, given)


@pytest.mark.parametrize("is_selected", [True, False])
def test_a_huge_hidden_score_does_not_drown_a_softmax_without_a_maximum(is_selected):
    given = arrays() | {"seen": np.arange(24) > 0}
    given["Q"][:, :2], given["K"][0, 0], given["K"][1:, 1] = 8, 10, -5

    def program(x):
        def hidden(j, e):
            seen = x.load(x.buffers["seen"], j)
            return x.select(seen, e, 0.0) if is_selected else x.op("mulf", e, x.select(seen, 1.0, 0.0))

        x.loop(0, 8, lambda i: softmax_row(x, i, 24, then=hidden, has_maximum=False))

    check(program, given, chains=int(is_selected))


def test_pages_past_a_sequences_length_are_not_looked_up():
    given = arrays(32) | {"pages": np.int32([2, 0, 1 << 30, -7]), "length": np.int32([13])}
    given["K"], given["V"] = given["K"].reshape(4, 8, 16), given["V"].reshape(4, 8, 8)

    def program(x):
        def place(j):
            return x.load(x.buffers["pages"], x.op("divui", j, 8)), x.op("remui", j, 8)

        x.loop(0, 8, lambda i: softmax_row(x, i, x.op("minsi", x.load(x.buffers["length"], 0), 32), place))

    check(program, given)


def test_blocks_of_keys_outside_the_rows_with_statistics_in_memory():
    """The loop order of the first flash attention."""

    def program(x):
        tops, totals, out, op = x.buffers["tops"], x.buffers["totals"], x.buffers["O"], x.op

        def update(start, i):
            old_top, old_total = x.load(tops, i), x.load(totals, i)
            (top,) = x.loop(start, op("addi", start, 8), lambda j, top: [op("maximumf", top, score(x, i, j))], old_top)
            kept = op("mulf", old_total, op("exp", op("subf", old_top, top)))

            def summed(first, factor):
                def add(j, total):
                    return [op("addf", total, factor(j, op("exp", op("subf", score(x, i, j), top))))]

                return x.loop(start, op("addi", start, 8), add, first)[0]

            total = summed(kept, lambda _, e: e)

            def column(d):
                mixed = summed(
                    op("mulf", x.load(out, i, d), kept), lambda j, e: op("mulf", e, x.load(x.buffers["V"], j, d))
                )
                x.store(op("divf", mixed, total), out, i, d)

            x.each(8, column)
            x.store(top, tops, i)
            x.store(total, totals, i)

        x.loop(0, 8, lambda i: (x.store(-INF, tops, i), x.store(0.0, totals, i)))
        x.loop(0, 24, lambda start: x.loop(0, 8, partial(update, start)), step=8)

    check(program, arrays() | {"tops": np.zeros(8, np.float32), "totals": np.zeros(8, np.float32)})


def test_a_wide_second_layer_stays_a_product_of_its_own():
    def layers(width):
        shapes = {"Q": (8, 16), "K": (512, 16), "V": (512, width), "O": (8, width)}
        x = Writer({name: np.zeros(shape, np.float16) for name, shape in shapes.items()})

        def cell(i, d):
            def hidden(j):
                return x.convert(x.convert(x.op("maximumf", score(x, i, j), 0.0), "f16"), "f32")

            x.store(x.dot(512, lambda j: (hidden(j), x.load(x.buffers["V"], j, d))), x.buffers["O"], i, d)

        x.loop(0, 8, lambda i: x.each(width, partial(cell, i)))
        return x.text

    assert [len(chains_in(layers(width))[0]) for width in (256, 512)] == [1, 0]
