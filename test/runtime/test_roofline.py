import pytest

from vyre_dialect import capabilities, sim
from vyre_dialect.isa.rates import AMPERE
from vyre_dialect.runtime.analysis.roofline import Occupancy, occupancy, roofline


@pytest.mark.parametrize(
    ("arch", "threads", "registers", "shared", "wanted"),
    [
        ("sm_80", 256, 32, 0, Occupancy(8, "threads", 1)),
        ("sm_80", 256, 33, 0, Occupancy(6, "registers", 0.75)),
        ("sm_80", 32, 16, 0, Occupancy(32, "blocks", 0.5)),
        ("sm_86", 384, 16, 50 * 1024, Occupancy(1, "shared memory", 0.25)),
    ],
)
def test_occupancy(arch, threads, registers, shared, wanted):
    assert occupancy(capabilities(arch), threads, registers, shared) == wanted


def test_the_bound_follows_the_operands_width():
    def model(types):
        counts = sim.Counts(tensor_flops=312 * 10**9)  # a millisecond of f16 on an A100
        line = sim.LineProfile("k", 1, f"@%p mma.sync.aligned.m16n8k16.row.col.{types} {{%r0}}", None, "tensor", counts)
        return roofline(
            capabilities("sm_80"),
            sim.Profile([line]),
            array_bytes=int(0.75 * 2039e6 * AMPERE.memory_share / AMPERE.tensor_share),
        )

    assert (model("f32.f16.f16.f32").bound, model("f32.f16.f16.f32").load["global memory"]) == ("tensor cores", 0.75)
    assert model("s32.s8.s8.s32").bound == "global memory"
