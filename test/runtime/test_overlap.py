"""A program's kernels start while the one before them ends, and wait for it before they touch memory."""

import re
import sys

import numpy as np
import pytest

import vyre_dialect
from support.contractions import steps
from support.products import product
from vyre_dialect.runtime.analysis.assembler import assemble, find_tool
from vyre_dialect.sim import KernelFault

ARRAY = "memref<32xf32>"


def kernel(source, target):
    """target = source reversed, plus w."""
    return f"""
    gpu.launch blocks(%i, %j, %k) in (%a = %one, %b = %one, %c = %one)
        threads(%t, %u, %v) in (%d = %n, %e = %one, %f = %one) {{
      %other = arith.subi %last, %t : index
      %value = memref.load %{source}[%other] : {ARRAY}
      %step = memref.load %w[%t] : {ARRAY}
      %sum = arith.addf %value, %step : f32
      memref.store %sum, %{target}[%t] : {ARRAY}
      gpu.terminator
    }}"""


def compiled(body, arch="sm_90a", **options):
    return vyre_dialect.compile(
        f"""func.func @main(%x: {ARRAY}, %y: {ARRAY}, %w: {ARRAY}, %count: index) {{
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %last = arith.constant 31 : index
          %n = arith.constant 32 : index
          %is_on = arith.cmpi sgt, %count, %zero : index
          {body}
          return
        }}""",
        arch,
        **options,
    )


THERE, BACK = kernel("x", "y"), kernel("y", "x")


@pytest.mark.parametrize(
    ("body", "overlaps", "followed"),
    [
        (THERE, [False], [False]),
        (THERE + BACK + THERE, [False, True, True], [True, True, False]),
        (f"scf.if %is_on {{ {THERE} }} else {{ {BACK} }}", [False, False], [False, False]),
        (f"scf.if %is_on {{ {THERE} }} {BACK}", [False, True], [True, False]),
        (f"scf.for %r = %zero to %count step %one {{ {THERE} }}", [True], [True]),
    ],
    ids=["alone", "in a row", "either", "maybe after", "in a loop"],
)
def test_launches_that_may_follow_another_overlap_it(body, overlaps, followed):
    program = compiled(body)
    entries = program.ptx.split(".entry")[1:]
    assert [step.get("overlaps", False) for step in steps(program, "launch")] == overlaps
    assert ["griddepcontrol.wait" in entry for entry in entries] == overlaps
    assert ["griddepcontrol.launch_dependents" in entry for entry in entries] == followed
    assert program.launch["format"] == 1, "a host that ignores the field computes the same"


@pytest.mark.parametrize("options", [{"arch": "sm_89"}, {"overlap": False}])
def test_nothing_overlaps_before_hopper_or_when_asked(options):
    program = compiled(THERE + BACK, **options)
    assert "griddepcontrol" not in program.ptx and "overlaps" not in str(program.launch)


def test_only_arrays_that_no_kernel_writes_are_loaded_as_constants():
    first, second = (entry.count("ld.global.nc") for entry in compiled(THERE + BACK).ptx.split(".entry")[1:])
    assert (first, second) == (2, 1)


@pytest.mark.parametrize("place", ["nowhere", "after a load", "in one thread"])
def test_the_simulator_catches_a_kernel_that_does_not_wait_first(place):
    program, wait = compiled(THERE + BACK, cache=False), "griddepcontrol.wait;"
    before, after = program.ptx.split(wait)
    program._compiled["code"] = (
        before
        + {
            "nowhere": after,
            "after a load": re.sub(r"(ld\.global.*)", rf"\1 {wait}", after, count=1),
            "in one thread": f"{{ .reg .pred p; setp.eq.u32 p, %tid.x, 0; @p {wait} }}{after}",
        }[place]
    )
    with pytest.raises(KernelFault, match=r"ld\.global.* may run while the kernel before it still does"):
        program(*np.zeros((3, 32), np.float32), 0, device="sim")


def test_the_first_launch_of_each_call_waits_for_the_stream_as_usual(install):
    driver = install(sm=90)
    program = compiled(f"scf.for %r = %zero to %count step %one {{ {THERE} {BACK} }}")
    start = np.arange(32, dtype=np.float32)
    x, y, w = (sys.modules["torch"].Tensor.of(driver, each) for each in (start, start * 0, start * 0 + 1))
    for stream in (7, 7, 9):  # the later calls are replays
        program(x, y, w, 2, stream=stream)
        driver.cuStreamSynchronize(stream)
    assert (driver.calls["cuLaunchKernel"], driver.calls["cuLaunchKernelEx"]) == (3, 9)
    assert driver.streams_launched_on == [7] * 8 + [9] * 4
    np.testing.assert_array_equal(x.numpy(), start + 12)


@pytest.mark.skipif(not find_tool("nvdisasm"), reason="nvdisasm is not installed")
def test_ptxas_keeps_the_wait_before_the_loads_of_a_temporary():
    program = product(64, 64, 256).check(arch="sm_90a", split_k=3, tile=(64, 64, 64))
    code = next(part for part in assemble(program.ptx).sass.split(".text.") if "ACQBULK" in part)
    assert code.index("ACQBULK") < code.index("LDG")
