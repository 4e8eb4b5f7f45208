"""PTX that Triton and nvcc emitted: the only check of the simulator's model that does not come from us."""

import math

import numpy as np
import pytest

from support.foreign import FOLDER, check_matmul
from vyre_dialect import sim

NO_SCRATCH = [np.uint64(0), np.uint64(0)]  # Triton's two last parameters


@pytest.mark.parametrize("path", sorted((FOLDER / "matmul").glob("*.ptx")), ids=lambda path: path.stem)
@pytest.mark.parametrize("rounding", [None, "hardware"])
def test_matmul(path, rounding):
    check_matmul(path.stem, rounding=rounding)


def run(file, entry=None, *, grid=1, block=128, args, shared_bytes=32768):
    ptx = (FOLDER / "everyday" / f"{file}.ptx").read_text()
    sim.run_ptx(ptx, entry, grid=grid, block=block, args=args, shared_bytes=shared_bytes)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def normalised(x):
    x = x.astype(np.float64)
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)


def test_triton_softmax():
    x, y = normal(5, 500), np.zeros((5, 500), np.float32)
    run("triton_softmax", grid=5, args=[x, y, 500, *NO_SCRATCH])
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


def test_triton_layer_norm():
    x, (weight, bias) = normal(5, 500, dtype=np.float16), normal(2, 500, dtype=np.float16)
    y = np.zeros_like(x)
    run("triton_layer_norm", grid=5, args=[x, weight.copy(), bias.copy(), y, 500, *NO_SCRATCH])
    np.testing.assert_allclose(y, normalised(x) * weight + bias, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("sm", [80, 90])
def test_triton_causal_flash_attention(sm):
    q, k, v = normal(3, 192, 32, dtype=np.float16)
    out = np.zeros_like(q)
    run(f"triton_attention_sm{sm}", grid=3, args=[q, k, v, out, *NO_SCRATCH])
    weights = np.tril(np.exp(q.astype(np.float64) @ k.T / 8))
    np.testing.assert_allclose(out, weights @ v / weights.sum(axis=1, keepdims=True), atol=2e-3)


def test_triton_reductions_scans_atomics_and_a_lock():
    x = np.random.default_rng(0).integers(0, 999, (6, 128)).astype(np.float32)
    total, peak, running, guarded = (np.zeros(shape, np.float32) for shape in (1, 1, x.shape, 128))
    where, counts, lock = (np.zeros(size, np.int32) for size in (6, 16, 1))
    run("triton_statistics", grid=6, args=[x, total, peak, where, running, counts, lock, guarded, *NO_SCRATCH])
    assert (total[0], peak[0], lock[0]) == (x.sum(), x.max(), 0)
    np.testing.assert_array_equal(where, x.argmax(axis=1))
    np.testing.assert_array_equal(running, x.cumsum(axis=1))
    np.testing.assert_array_equal(counts, np.bincount(x.astype(int).ravel() % 16))
    np.testing.assert_array_equal(guarded, x.sum(axis=0))


def test_triton_tensor_maps_made_on_the_device_and_a_bulk_reduction():
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 128, 128)).astype(np.float16)
    c, scratch = np.ones((128, 128), np.float32), np.zeros(8 * 384, np.uint8)
    run("triton_own_descriptors", grid=(2, 4), args=[a, b, c, 128, scratch, np.uint64(0)])
    np.testing.assert_array_equal(c, 1 + a.astype(np.float32) @ b)


def test_a_fault_cites_the_line_of_the_triton_source():
    with pytest.raises(sim.KernelFault, match="out-of-bounds global read") as caught:
        run("triton_softmax", grid=6, args=[normal(5, 500), normal(6, 500), 500, *NO_SCRATCH])
    source = caught.value.source
    assert "tl.load(x + row" in (FOLDER / "everyday" / source.file).read_text().splitlines()[source.line - 1]
    assert str(source) in str(caught.value)


def test_a_fault_in_library_code_cites_the_line_that_called_it():
    with pytest.raises(sim.KernelFault, match="out-of-bounds global") as caught:
        run("nvcc_kernels", "histogram", block=64, args=[np.zeros(9, np.uint8), np.zeros(3, np.int32), 9])
    source = caught.value.source
    assert "atomicAdd(&bins" in (FOLDER / "everyday" / source.file).read_text().splitlines()[source.line - 1]


def test_nvcc_layer_norm_with_shuffles():
    x = normal(5, 500, dtype=np.float16)
    y = np.zeros_like(x)
    run("nvcc_kernels", "layer_norm", grid=5, args=[x, y, 500])
    np.testing.assert_allclose(y, normalised(x), rtol=1e-3, atol=1e-3)


def test_nvcc_histogram_with_shared_atomics():
    x, bins = np.random.default_rng(0).integers(0, 256, 3000, np.uint8), np.zeros(64, np.int32)
    run("nvcc_kernels", "histogram", grid=3, block=64, args=[x, bins, len(x)])
    np.testing.assert_array_equal(bins, np.bincount(x % 64))


def test_nvcc_local_memory_calls_and_constants():
    x, y = np.random.default_rng(0).integers(0, 999, (64, 8), np.int32), np.zeros(64, np.int32)
    run("nvcc_kernels", "local_sort", block=64, args=[x, y])
    counts = 1 + np.arange(64) % 8
    assert y.tolist() == [row[:count].min() * 10 ** (count % 4) for row, count in zip(x, counts, strict=True)]


def test_nvcc_library_math_with_its_slow_paths():
    x = (normal(64) * np.logspace(-2, 13, 64, dtype=np.float32)).astype(np.float64)
    wide, narrow = np.zeros(64), np.zeros(64, np.float32)
    run("nvcc_kernels", "library_math", block=64, args=[x, wide, narrow])
    np.testing.assert_allclose(wide, np.sin(x) + np.exp(-abs(x)), rtol=0, atol=1e-15)
    np.testing.assert_allclose(narrow, np.vectorize(math.erf)(x) + np.log1p(abs(x)) + np.cos(x), rtol=0, atol=1e-5)


def test_nvcc_distributed_shared_memory():
    x, y = normal(2, 2, 64), np.zeros((2, 2, 64), np.float32)
    run("nvcc_kernels", "swap_in_cluster", grid=4, block=64, args=[x, y])
    np.testing.assert_array_equal(y, x[:, ::-1])
