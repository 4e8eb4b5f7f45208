"""What the planner says a schedule takes, against the kernel that comes out."""

import pytest

from support.contractions import steps
from support.products import product
from support.toolchain import main_loop
from vyre_dialect.ir.contract import ContractOp
from vyre_dialect.passes.schedule.contraction.problem import Problem
from vyre_dialect.passes.schedule.plan import Plan, best_design
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.runtime.compilation.compiler import promoted
from vyre_dialect.runtime.compilation.source import Source


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"a": "f32"}, {}),
        ({"a": "f64"}, {"tile": (64, 64, 8), "stages": 1}),
        ({"layout": "tn"}, {"tile": (48, 80, 16), "arrangement": "padded"}),
        ({}, {"arch": "sm_70"}),
        ({"layout": "nt"}, {"fill": "none", "tile": (64, 64, 32)}),
        ({"out": "f16"}, {"arch": "sm_90a", "tile": (128, 176, 64)}),
        ({"out": "f16"}, {"arch": "sm_90a", "tile": (64, 128, 64), "split_k": 4}),
        ({}, {"arch": "sm_120a", "tile": (128, 64, 32), "split_k": 2, "stages": 2}),
        ({"a": "f8E4M3FN", "layout": "nt", "out": "f64", "add": False}, {"arch": "sm_90a"}),
    ],
)
def test_resources_are_known_without_building(shape, options):
    case = product(2048, 2048, 2048, **shape)
    (op,) = (op for op in promoted(Source.of(case.text), {}).walk() if isinstance(op, ContractOp))
    planned = best_design(Problem.read(op, Indices()), Plan(**options).request()).resources
    program = case.compile(**options)
    (launch,) = steps(program, "launch")
    assert planned.shared_bytes == launch["shared_bytes"]
    # With warpgroups, ptxas reports the block's share before the producer hands its own over.
    ratio = planned.registers / main_loop(program.ptx)[1].registers
    assert 0.6 <= ratio <= (2 if options.get("fill") == "none" else 1.6)
