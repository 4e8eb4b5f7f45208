"""Each example computes what numpy does, in one kernel on tensor cores."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import vyre_dialect
from support.cases import Case
from support.devices import devices_for

EXAMPLES = Path(__file__).parents[2] / "examples"
PRODUCTS = {
    "matmul": ("A:f16:256x256 B:f16:256x256 C:f32:256x256", "C += A @ B"),
    "warp_kernel": ("A:f16:64x128 B:f16:128x32 C:f32:64x32", "C[:] = A @ B"),
    "fma_idiom": ("A:f16:16x16 B:f16:16x8 C:f32:16x8", "C += A @ B"),
    "int4_weights": ("x:f16:32x256 W:i4:128x256 s:f16:128x4 y:f32:32x128", "y[:] = x @ (W * s.repeat(64, 1)).T"),
    "convolution": (
        "A:f16:2x18x18x32 B:f16:3x3x32x64 C:f32:2x16x16x64",
        "C[:] = sum(A[:, r:r + 16, s:s + 16] @ B[r, s] for r in range(3) for s in range(3))",
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(name):
    header = dict(zip(("args", "numpy"), PRODUCTS[name], strict=True)) | {"expect": "mma", "kernels": "1"}
    Case(name, (EXAMPLES / f"{name}.mlir").read_text(), header).check()


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_linear_gelu(arch):
    rng = np.random.default_rng(0)
    x, weight = (rng.normal(0, 0.25, (rows, 256)).astype(np.float16) for rows in (70, 128))
    bias = rng.normal(0, 1, 128).astype(np.float32)
    sums = x.astype(np.float64) @ weight.T.astype(np.float64) + bias
    wanted = sums / 2 * (1 + np.vectorize(math.erf)(sums / math.sqrt(2)))
    program = vyre_dialect.compile(EXAMPLES / "linear_gelu.mlir", arch)
    for device in devices_for(program):
        np.testing.assert_allclose(program(x, weight, bias, device=device), wanted, rtol=1e-3, atol=1e-4)
    assert program.profile(x, weight, bias)[1].totals.tensor_flops > 0


def test_the_pytorch_op():
    pytest.importorskip("torch", reason="PyTorch is not installed")
    runpy.run_path(str(EXAMPLES / "torch_op.py"))


def test_a_stage_without_dimensions_beside_wgmma():
    text = (EXAMPLES / "attention.mlir").read_text()
    scalar = "%cell = vyre.stage : memref<f32, 3>\nmemref.store %zero, %cell[] : memref<f32, 3>\ngpu.terminator"
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 8, 64)).astype(np.float16)
    program, out = vyre_dialect.compile(text.replace("gpu.terminator", scalar), "sm_90a"), np.empty_like(q)
    program(q, k, v, out, device="sim")
    assert "wgmma" in program.ptx
    np.testing.assert_allclose(out[0, 0], v[0, 0], rtol=1e-3)
