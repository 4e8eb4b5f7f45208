"""Runs WGSL on whatever WebGPU adapter is here."""

import math

import numpy as np
import pytest

import vyre_dialect
from support.cases import cases
from support.kernels import launched
from support.products import product
from vyre_dialect.errors import LaunchError
from vyre_dialect.runtime.wgpu_device import describe_adapter, open_device


@pytest.fixture(autouse=True)
def _needs_an_adapter():
    try:
        open_device()
    except LaunchError as error:
        pytest.skip(str(error))


def has_wgsl_types(case) -> bool:
    types = {argument.split(":")[1] for argument in case.header["args"].split()}
    return types <= {"f32", "f16", "i32", "index"}


@pytest.mark.parametrize("case", [case for case in cases() if has_wgsl_types(case)], ids=str)
def test_cases(case):
    case.check_values(arch="wgpu")


@pytest.mark.parametrize("arrangement", ["padded", "swizzled"])
def test_an_integer_product_in_other_arrangements(arrangement):
    product(33, 45, 37, "i32", layout="tt").check_values(arch="wgpu", arrangement=arrangement, stages=2)


def elementwise(ops: list[str], type: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The results of each op, which may use %x and %y and must set %r."""
    row, rows = f"memref<{len(x)}x{type}>", f"memref<{len(ops)}x{len(x)}x{type}>"
    body = f"%x = memref.load %xs[%t] : {row}\n%y = memref.load %ys[%t] : {row}\n" + "\n".join(
        f"{op}\nmemref.store %r, %out[%c{n}, %t] : {rows}".replace("%r", f"%r{n}") for n, op in enumerate(ops)
    )
    out = np.zeros((len(ops), len(x)), x.dtype)
    vyre_dialect.compile(launched(f"%xs: {row}, %ys: {row}, %out: {rows}", body, len(x)), "wgpu")(x, y, out)
    return out


def test_integer_ops():
    x, y = (
        grid.ravel() for grid in np.meshgrid(np.int32([0, 5, -7, 12, 2**31 - 1, -(2**31)]), np.int32([1, 3, -4, 31]))
    )
    a, b, toward_zero = x.view(np.uint32), y.view(np.uint32), np.trunc(x / y).astype(np.int32)
    expected = {
        **{"addi": x + y, "subi": x - y, "muli": x * y, "xori": x ^ y, "divsi": toward_zero, "remsi": np.fmod(x, y)},
        **{"floordivsi": x // y, "ceildivsi": np.ceil(x / y), "divui": a // b, "remui": a % b},
        **{"ceildivui": a // b + (a % b > 0), "minui": np.minimum(a, b), "maxsi": np.maximum(x, y)},
    }
    ops = [f"%r = arith.{name} %x, %y : i32" for name in expected]
    ops += [
        f"%r.p = arith.cmpi {test}, %x, %y : i32\n%r = arith.ext{test[0]}i %r.p : i1 to i32" for test in ("slt", "uge")
    ]
    wanted = np.array([each.astype(np.int32) for each in (*expected.values(), -1 * (x < y), a >= b)])
    np.testing.assert_array_equal(elementwise(ops, "i32", x, y), wanted)


def test_float_functions():
    x, y = np.float32([-50, -3, -0.9, -0.3, -1e-5, 1e-3, 0.5, 0.7, 1.5, 2.5, 8]), np.float32([2, 3, -1, 0] * 3)[:11]
    a = x.astype(np.float64)
    functions = {name: getattr(np, name) for name in ("exp", "expm1", "tanh", "cbrt", "floor", "sinh")}
    expected = {f"math.{name} %x": function(a) for name, function in functions.items()} | {
        "math.erf %x": np.vectorize(math.erf)(a),
        "math.round %x": np.trunc(a + np.copysign(0.5, a)),
        "math.powf %x, %y": a**y,
        "math.copysign %y, %x": np.copysign(y, a),
    }
    got = elementwise([f"%r = {op} : f32" for op in expected], "f32", x, y)
    np.testing.assert_allclose(got, np.array(list(expected.values())), rtol=2e-5, atol=1e-12)


def test_nan_and_infinity():
    x, y = np.float16([np.nan, 1, 2]), np.float16([1, np.nan, 3])
    ops = [
        "%r = arith.maximumf %x, %y : f16",
        "%r = arith.minnumf %x, %y : f16",
        "%r.p = arith.cmpf uge, %x, %y : f16\n%r.low = arith.constant 0xFC00 : f16\n"
        "%r = arith.select %r.p, %r.low, %y : f16",
    ]
    np.testing.assert_array_equal(
        elementwise(ops, "f16", x, y), [[np.nan, np.nan, 3], [1, 1, 2], [-np.inf, -np.inf, 3]]
    )


def test_a_kernel_with_shared_memory_vectors_and_a_while_loop():
    body = """
    %stage = memref.alloc() : memref<32x4xi32, 3>
    %line = vector.load %x[%t, %c0] : memref<?x4xi32>, vector<4xi32>
    vector.store %line, %stage[%t, %c0] : memref<32x4xi32, 3>, vector<4xi32>
    gpu.barrier
    %mirror = arith.subi %c31, %t : index
    %theirs = vector.load %stage[%mirror, %c0] : memref<32x4xi32, 3>, vector<4xi32>
    %place = scf.while (%n = %t) : (index) -> index {
      %is_large = arith.cmpi sge, %n, %c4 : index
      scf.condition(%is_large) %n : index
    } do {
    ^bb0(%n: index):
      %less = arith.subi %n, %c4 : index
      scf.yield %less : index
    }
    %picked = vector.extract %line[%place] : i32 from vector<4xi32>
    %sum = arith.addi %picked, %extra : i32
    %changed = vector.insert %sum, %theirs[%place] : i32 into vector<4xi32>
    vector.store %changed, %x[%t, %c0] : memref<?x4xi32>, vector<4xi32>"""
    x, lanes = np.arange(128, dtype=np.int32).reshape(32, 4), np.arange(32)
    expected = x[::-1].copy()
    expected[lanes, lanes % 4] = x[lanes, lanes % 4] - 1000
    vyre_dialect.compile(launched("%x: memref<?x4xi32>, %extra: i32", body), "wgpu")(x, -1000)
    np.testing.assert_array_equal(x, expected)


def test_a_grid_past_the_adapters_limit_takes_several_dispatches():
    blocks = 2 * 65535 + 7
    body = f"""
    gpu.barrier
    %sum = arith.addi %block, %gx : index
    %word = arith.index_cast %sum : index to i32
    memref.store %word, %out[%block] : memref<{blocks}xi32>"""
    out = np.zeros(blocks, np.int32)
    vyre_dialect.compile(launched(f"%out: memref<{blocks}xi32>", body, 1, blocks, name='"größe"'), "wgpu")(out)
    np.testing.assert_array_equal(out, np.arange(blocks) + blocks)


LONG_LOOP = launched(
    "%out: memref<i32>, %n: index",
    """
    %zero = arith.constant 0 : i32
    %last = scf.for %i = %c0 to %n step %c1 iter_args(%kept = %zero) -> i32 {
      %word = arith.index_cast %i : index to i32
      %mixed = arith.xori %kept, %word : i32
      scf.yield %mixed : i32
    }
    memref.store %last, %out[] : memref<i32>""",
    threads=1,
)


def test_a_driver_that_cuts_loops_short_is_caught():
    out, turns = np.zeros((), np.int32), 100_001
    try:
        vyre_dialect.compile(LONG_LOOP, "wgpu")(out, turns)
    except LaunchError as error:
        outcome = "llvmpipe" in describe_adapter() and "ended a thread's loops early" in str(error)
    else:
        outcome = out == np.bitwise_xor.reduce(np.arange(turns))
    assert outcome


def test_what_the_adapter_cannot_do_is_an_error():
    with pytest.raises(LaunchError, match="an index is an i32 in WGSL"):
        vyre_dialect.compile(LONG_LOOP, "wgpu")(np.zeros((), np.int32), 2**31)
    body = """
    %stage = memref.alloc() : memref<1000000xf32, 3>
    %x = memref.load %stage[%t] : memref<1000000xf32, 3>
    memref.store %x, %out[] : memref<f32>"""
    with pytest.raises(LaunchError, match="4000000 bytes of shared memory"):
        vyre_dialect.compile(launched("%out: memref<f32>", body), "wgpu")(np.zeros((), np.float32))
