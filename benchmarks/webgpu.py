"""Times our f32 product beside a shader with one thread per output, on the same WebGPU adapter.

    python -m benchmarks.webgpu [--size 512] [--tile 64,64,16 --warps 2,1]

Both times include the transfers. Both results are checked.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import vyre_dialect
from benchmarks.programs import Matmul
from vyre_dialect.runtime.devices.device import Buffer, Launch, Pointer
from vyre_dialect.runtime.devices.wgpu_device import WgpuDevice, describe_adapter

Matrix = NDArray[np.float32]

NAIVE = """
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;

@compute @workgroup_size({side}, {side})
fn run_naive(@builtin(global_invocation_id) cell: vec3<u32>) {{
    if (cell.x >= {n}u || cell.y >= {n}u) {{ return; }}
    var sum = c[cell.y * {n}u + cell.x];
    for (var k = 0u; k < {n}u; k++) {{
        sum = fma(a[cell.y * {n}u + k], b[k * {n}u + cell.x], sum);
    }}
    c[cell.y * {n}u + cell.x] = sum;
}}
"""
NAIVE_SIDE = 16


def naive(a: Matrix, b: Matrix, c: Matrix) -> None:
    device = WgpuDevice(NAIVE.format(n=len(a), side=NAIVE_SIDE), vyre_dialect.capabilities("wgpu"))
    buffers = [Buffer("", device.upload(matrix.reshape(-1).view(np.uint8), 0, "a matrix")) for matrix in (a, b, c)]
    pointers = tuple(Pointer(buffer, 1, written=buffer is buffers[2]) for buffer in buffers)
    blocks = -(-len(a) // NAIVE_SIDE)
    device.launch(Launch("naive", (blocks, blocks, 1), (NAIVE_SIDE, NAIVE_SIDE, 1), 0, pointers))
    c[:] = device.read(buffers[2].address, 0, c.nbytes).view(np.float32).reshape(c.shape)
    device.close()


def best_seconds(
    products: dict[str, Callable[[Matrix, Matrix, Matrix], object]], size: int, repeats: int
) -> dict[str, float]:
    """The products take turns, so a busy machine slows them alike. The first round compiles, and does not count."""
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    expected, times = a.astype(np.float64) @ b, {name: list[float]() for name in products}
    for _ in range(repeats + 1):
        for name, product in products.items():
            c, start = np.zeros_like(a), time.perf_counter()
            product(a, b, c)
            times[name].append(time.perf_counter() - start)
            np.testing.assert_allclose(c, expected, atol=1e-5 * size, err_msg=f"{name} is wrong")
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--tile", type=_numbers)
    parser.add_argument("--warps", type=_numbers)
    flags = parser.parse_args()
    schedule = {name: value for name in ("tile", "warps") if (value := getattr(flags, name))}
    try:
        program = vyre_dialect.compile(Matmul(flags.size, flags.size, flags.size, "f32").mlir(), "wgpu", **schedule)
        print(f"{flags.size}^3 f32 on {describe_adapter()}, with {program.schedules[0]}")
        seconds = best_seconds({"vyre": partial(program, device="wgpu"), "naive": naive}, flags.size, flags.repeats)
    except vyre_dialect.VyreError as error:
        raise SystemExit(str(error)) from None
    for name, best in seconds.items():
        print(f"{name:6} {1000 * best:9.1f} ms {2 * flags.size**3 / best / 1e9:8.2f} GFLOP/s")


if __name__ == "__main__":
    main()
