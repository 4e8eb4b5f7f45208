"""`program.estimated_microseconds`, for whole programs."""

import pytest

import vyre_dialect
from benchmarks.programs import Matmul
from support.chains import Attention
from vyre_dialect.runtime.compilation import estimate


def estimated(text, arch="sm_90a", **options):
    return vyre_dialect.compile(text, arch, **options).estimated_microseconds


def doubling(cells, around="{}", name="main"):
    type_ = f"memref<{cells}xf32>"
    body = f"linalg.add ins(%x, %x : {type_}, {type_}) outs(%y : {type_})"
    return f"func.func @{name}(%x: {type_}, %y: {type_}, %count: index) {{\n{around.format(body)}\nreturn\n}}\n"


def test_a_stream_takes_about_as_long_as_memory_needs():
    for name, bandwidth in ((None, 3350), ("NVIDIA H200", 4800), ("NVIDIA H100 PCIe", 2000)):
        least = 8 * 2**24 / bandwidth / 1e3
        assert least < estimated(doubling(2**24), device_name=name) < 2.2 * least


def test_the_card_follows_the_device_name():
    skinny = Matmul(16, 8192, 8192, "bf16", "nt", "bf16").mlir()
    ratio = estimated(skinny, "sm_80", device_name="NVIDIA A100-SXM4-40GB") / estimated(skinny, "sm_80")
    assert ratio == pytest.approx(2039 / 1555, rel=0.1)


def test_launches_add_up_through_a_loop_on_the_host():
    launch = """gpu.launch blocks(%i, %j, %k) in (%a = %one, %b = %one, %c = %one)
        threads(%t, %u, %v) in (%d = %one, %e = %one, %f = %one) {{
      %value = memref.load %x[%t] : memref<8xf32>
      memref.store %value, %y[%t] : memref<8xf32>
      gpu.terminator
    }}"""
    start = "%one = arith.constant 1 : index\n%six = arith.constant 6 : index\n"
    once, repeated, unknown = (
        estimated(doubling(8, start + around))
        for around in (
            launch,
            *(f"scf.for %n = %one to {end} step %one {{{{ {launch} }}}}" for end in ("%six", "%count")),
        )
    )
    assert (repeated, unknown) == (pytest.approx(5 * once, rel=1e-3), None)


def test_there_is_none_without_sizes_a_card_or_a_function_to_call():
    assert estimated(doubling("?")) is None
    assert estimated(doubling(64), "wgpu") is None
    assert estimated(doubling(64, name="first") + doubling(64, name="second")) is None


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_counting_a_kernel_agrees_with_planning_it(arch, monkeypatch):
    text = Matmul(2048, 2048, 4096, "bf16", "nt", "bf16").mlir()
    planned = estimated(text, arch, cache=False)
    monkeypatch.setattr(estimate, "ESTIMATE", "no such attribute")
    assert planned != estimated(text, arch, cache=False) == pytest.approx(planned, rel=0.2)


def test_a_causal_mask_halves_attention():
    full, causal = (
        estimated(Attention(32, 8192, 8192, 64, 64, **mask).text(), "sm_80")
        for mask in ({}, {"range": "causal", "flags": ["masks"]})
    )
    assert full > 4 * 32 * 8192**2 * 64 / 312e6 and 0.45 < causal / full < 0.65


def test_it_survives_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    first = estimated(doubling(4096))
    monkeypatch.setattr("vyre_dialect.runtime.compilation.compiler.build", None)
    assert estimated(doubling(4096)) == first > 0
