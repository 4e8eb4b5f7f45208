"""Reductions and fused maps. Besides the usual header, each program in test/data/fusion gives its `maps`."""

import itertools

import numpy as np
import pytest

import vyre_dialect
from support import fuzz
from support.cases import FOLDER, Case
from support.normal_form import normalized
from support.promotion import outline, promote
from vyre_dialect.passes.promote.promote_fma import FormContractions, Fuse, LiftStatements
from vyre_dialect.upstream.context import make_context

_PIECES = (FOLDER.parent / "fusion" / "rows.mlir").read_text(encoding="utf-8").split("// -----")
_CASES = [Case.of(piece, Case.of(piece).header["name"]) for piece in _PIECES]
_STEPS = "vyre-normalize,vyre-lift-statements,vyre-fuse,vyre-form-contractions"


@pytest.mark.parametrize("case", _CASES, ids=str)
def test_maps_and_values(case):
    assert outline(promote(case.text)[0]) == case.header["maps"]
    case.check_values()


@pytest.mark.parametrize("case", [case for case in _CASES if case.name != "weighted_sum"], ids=str)
def test_the_three_passes_give_the_same_through_text(case):
    module = normalized(case.text)
    for step in (LiftStatements(), Fuse(), FormContractions()):
        step.apply(make_context(), module)
        module = vyre_dialect.parse(str(module))
    assert sorted(outline(module)) == sorted(case.header["maps"])


@pytest.mark.parametrize("seed", [2, 4, 5, 8, 9, 14, 42, 55])
def test_random_programs_through_the_three_passes(seed):
    fuzz.check(fuzz.make_sample(seed), source_passes=_STEPS, promote=False)


def test_many_random_reductions_leave_no_loops():
    """The others depend on their order, read a transpose in place, or unroll an argmax."""
    samples = [sample for seed in range(0, 100, 2) if (sample := fuzz.make_sample(seed)).has_reductions]
    assert sum("for" not in outline(promote(sample.text)[0]) for sample in samples) >= len(samples) / 2


_FIRST_NAN = "%n = arith.cmpf uno, %x, %x : f32  %b = arith.cmpf ord, %best, %best : f32  %nan = arith.andi %n, %b : i1"
_SELECT = "arith.select %wins, %x, %best"
_RULES = [
    ("%wins = arith.cmpf ogt, %x, %best : f32", _SELECT, "argmaxnumf"),
    ("%wins = arith.cmpf ogt, %best, %x : f32", _SELECT, "argminnumf"),
    ("%wins = arith.cmpf oge, %x, %best : f32", _SELECT, "argmaxnumf_last"),
    ("%wins = arith.cmpf ogt, %x, %best : f32", "arith.maximumf %x, %best", "argmaximumf_until_nan"),
    ("%wins = arith.cmpf ole, %x, %best : f32", "arith.minimumf %best, %x", "argminimumf_until_nan_last"),
    (f"{_FIRST_NAN}  %g = arith.cmpf ogt, %x, %best : f32  %wins = arith.ori %g, %nan : i1", _SELECT, "argmaximumf"),
    ("%wins = arith.cmpf ugt, %x, %best : f32", _SELECT, None),  # a NaN wins, and loses to what follows
    ("%wins = arith.cmpf ogt, %x, %best : f32", "arith.maxnumf %x, %best", None),  # a NaN start hides the first term
    ("%wins = arith.cmpf olt, %x, %best : f32", "arith.maximumf %x, %best", None),
]


@pytest.mark.parametrize(("test", "update", "combiner"), _RULES, ids=range(len(_RULES)))
def test_an_argmax_keeps_its_rule_for_ties_and_nan(test, update, combiner):
    """On every start and three terms from four telling values, against the loops as written."""
    text = f"""func.func @main(%X: memref<256x4xf32>, %V: memref<256xf32>, %P: memref<256xi32>) {{
      %none = arith.constant -1 : i32
      affine.for %i = 0 to 256 {{
        %start = affine.load %X[%i, 0] : memref<256x4xf32>
        %top, %where = affine.for %j = 1 to 4 iter_args(%best = %start, %at = %none) -> (f32, i32) {{
          %x = affine.load %X[%i, %j] : memref<256x4xf32>
          %here = arith.index_cast %j : index to i32
          {test}
          %value = {update} : f32
          %place = arith.select %wins, %here, %at : i32
          affine.yield %value, %place : f32, i32
        }}
        affine.store %top, %V[%i] : memref<256xf32>
        affine.store %where, %P[%i] : memref<256xi32>
      }}
      return
    }}"""
    found = outline(promote(text)[0])
    assert f"{combiner}(3)" in found.replace("+", "(3)") if combiner else found.startswith("for")
    rows = np.array(list(itertools.product([-np.inf, 1, np.inf, np.nan], repeat=4)), np.float32)
    results = [(np.zeros(256, np.float32), np.zeros(256, np.int32)) for _ in range(2)]
    for outputs, promotes in zip(results, (True, False), strict=True):
        vyre_dialect.compile(text, "sm_80", promote=promotes)(rows, *outputs, device="sim")
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(("rows", "maps"), [(2, 3), (200, 1)])
def test_a_few_long_rows_get_a_kernel_for_each_pass(rows, maps):
    type_ = f"memref<{rows}x200000xf32>"
    module, _ = promote(f"""func.func @main(%X: {type_}, %Y: {type_}) {{
      linalg.softmax dimension(1) ins(%X : {type_}) outs(%Y : {type_})
      return
    }}""")
    assert sum(op.name == "vyre.map" for op in module.body.block.first_op.body.ops) == maps


_COMPARED = "%wins = arith.cmpf {0}, %x, %best : {{0}}  %next = arith.select %wins, %x, %best : {{0}}"


@pytest.mark.parametrize(
    ("type_", "update", "reference"),
    [
        ("f8E4M3FN", "%next = arith.maximumf %x, %best : {0}", np.max),
        ("f8E8M0FNU", "%next = arith.minimumf %x, %best : {0}", np.min),
        ("f4E2M1FN", _COMPARED.format("ogt"), np.max),
        ("f6E2M3FN", _COMPARED.format("olt"), np.min),
    ],
)
def test_extremes_of_types_without_infinity_or_nan(type_, update, reference):
    text = f"""func.func @main(%X: memref<2x300xf32>, %Y: memref<2xf32>) {{
      affine.for %i = 0 to 2 {{
        %first = affine.load %X[%i, 0] : memref<2x300xf32>
        %start = arith.truncf %first : f32 to {type_}
        %found = affine.for %j = 1 to 300 iter_args(%best = %start) -> {type_} {{
          %loaded = affine.load %X[%i, %j] : memref<2x300xf32>
          %x = arith.truncf %loaded : f32 to {type_}
          {update.format(type_)}
          affine.yield %next : {type_}
        }}
        %wide = arith.extf %found : {type_} to f32
        affine.store %wide, %Y[%i] : memref<2xf32>
      }}
      return
    }}"""
    assert outline(promote(text)[0]).startswith("map")
    rows, found = np.tile(np.float32([1, 2, 0.5]), (2, 100)), np.zeros(2, np.float32)
    rows[1] *= 2 if type_ == "f8E8M0FNU" else -1
    vyre_dialect.compile(text, "sm_80")(rows, found, device="sim")
    np.testing.assert_array_equal(found, reference(rows, axis=1))
