import pytest

from benchmarks import without_gpu
from support.toolchain import assemble


def test_a_cold_compile_is_measured(tmp_path):
    assemble(".version 7.0\n.target sm_80\n.address_size 64")  # skips without ptxas
    figures = without_gpu.ours(without_gpu.KERNELS[0], tmp_path, repeats=1)
    assert 0 < figures["others_per_mflop"] <= 170
    assert figures["spill_bytes"] == 0


def test_the_plot(tmp_path):
    pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    from benchmarks.plot import draw

    draw({"gpu": "a card", "problems": [{"problem": "f16", "tflops": {"vyre": 2, "cublas": 3}}]}, tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
