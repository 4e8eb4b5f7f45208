"""The schedules that 4096^3 gets, run on one tile, have no bank conflicts and waste no sectors, epilogue included."""

from dataclasses import replace

import numpy as np
import pytest

import vyre_dialect
from benchmarks.programs import Matmul
from support.products import product
from vyre_dialect.passes.schedule.candidates import candidate_schedules
from vyre_dialect.runtime.calls.scalars import scalar_type
from vyre_dialect.runtime.compilation.compiler import promoted
from vyre_dialect.runtime.compilation.source import Source

KINDS = [
    *(("sm_80", element, None, False) for element in ("f16", "bf16", "i8", "f32", "f64")),
    ("sm_80", "f16", "f16", False),
    ("sm_80", "f32", None, True),
    ("sm_70", "f16", None, False),
    ("sm_75", "f16", None, False),
    ("sm_75", "i8", None, False),
    ("sm_89", "f8E4M3FN", None, False),
    *(("sm_90a", element, output, False) for element, output in (("f16", "f16"), ("bf16", None), ("i8", None))),
    ("sm_90a", "f8E4M3FN", "bf16", False),
    ("sm_90a", "f32", None, True),
]


@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
@pytest.mark.parametrize(("arch", "element", "output", "tf32"), KINDS)
def test_no_conflicts_and_no_waste(arch, element, output, tf32, layout):
    large = Matmul(4096, 4096, 4096, element, layout, output)
    schedule = candidate_schedules(promoted(Source.of(large.mlir()), {"arch": arch}), arch, tf32=tf32)[0]
    m, n, k = schedule["tile"]
    # Rows of whole sectors, as at 4096.
    problem = replace(large, m=m, n=-(-n // 32) * 32, k=max(2 * k, 64))
    program = vyre_dialect.compile(problem.mlir(), arch, tf32=tf32, **schedule)
    types = (element, element, output or problem.sum_type)
    a, b, c = (np.ones(shape, scalar_type(type_).dtype) for shape, type_ in zip(problem.shapes, types, strict=True))
    profile = program.profile(a, b, c)[1]
    assert (c == problem.k).all()
    wasteful = [
        f"{line.text}: {line.counts}"
        for line in profile.lines
        if line.counts.bank_conflicts or line.counts.sectors_used < line.counts.sectors_fetched
    ]
    assert not wasteful, program.remarks


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_small_tiles_of_turned_bytes_have_no_conflicts(arch):
    case = product(128, 128, 128, "i8", layout="tn")
    assert case.compile(arch=arch).profile(*case.arguments().values())[1].totals.bank_conflicts == 0
