"""Loops, branches and index arithmetic compute what Python does."""

import random

import numpy as np
import pytest

from support.kernels import launched, lowered, run
from support.toolchain import assemble

LANES = np.arange(32)


def per_lane(body: str, *scalars: int, arch: str = "sm_80", threads: int = 32) -> np.ndarray:
    """The index %r that `body` gives in each thread, from the index arguments %n0, %n1 and so on."""
    signature = ", ".join([f"%out: memref<{threads}xindex>", *(f"%n{n}: index" for n in range(len(scalars)))])
    program = lowered(
        launched(signature, f"{body}\nmemref.store %r, %out[%t] : memref<{threads}xindex>", threads), arch
    )
    assemble(program.ptx)
    return run(program, np.zeros(threads, np.int64), *scalars)[0]


@pytest.mark.parametrize(("start", "stop", "step"), [(0, 0, 1), (5, 3, 1), (-7, 40, 3), (2**40, 2**40 + 50, 7)])
@pytest.mark.parametrize("is_step_known", [True, False])
def test_loops_run_their_range(start, stop, step, is_step_known):
    body = f"""
    %first = arith.addi %n0, %t : index
    %r = scf.for %i = %first to %n1 step {f"%c{step}" if is_step_known else "%n2"} iter_args(%sum = %c0) -> index {{
      %next = arith.addi %sum, %i : index
      scf.yield %next : index
    }}"""
    assert per_lane(body, start, stop, step).tolist() == [sum(range(start + t, stop, step)) for t in range(32)]


@pytest.mark.parametrize("type", ["i8", "i16", "i32"])
def test_a_loop_over_integers_may_end_near_their_limit(type):
    top = 2 ** (int(type[1:]) - 1) - 1
    body = f"""
    %start = arith.index_cast %n0 : index to {type}
    %stop = arith.constant {top} : {type}
    %step = arith.index_cast %n1 : index to {type}
    %last = scf.for %i = %start to %stop step %step iter_args(%kept = %step) -> {type} : {type} {{
      scf.yield %i : {type}
    }}
    %r = arith.index_cast %last : {type} to index"""
    assert set(per_lane(body, top - 10, 4)) == {top - 2}


def test_carried_values_may_swap_and_outlive_the_loop():
    body = """
    %start = arith.addi %t, %n0 : index
    %x:3 = scf.for %i = %c0 to %t step %c1 iter_args(%a = %start, %b = %c1, %c = %start) -> (index, index, index) {
      %sum = arith.addi %a, %c : index
      scf.yield %b, %a, %sum : index, index, index
    }
    %high = arith.muli %x#0, %c1000 : index
    %low = arith.addi %x#2, %start : index
    %r = arith.addi %high, %low : index"""

    def expected(t):
        a, b, c = t + 9, 1, t + 9
        for _ in range(t):
            a, b, c = b, a, a + c
        return 1000 * a + c + t + 9

    assert per_lane(body, 9).tolist() == list(map(expected, range(32)))


def test_while_counts_collatz_steps():
    body = """
    %first = arith.addi %t, %c1 : index
    %end, %r = scf.while (%n = %first, %steps = %c0) : (index, index) -> (index, index) {
      %goes_on = arith.cmpi ne, %n, %c1 : index
      scf.condition(%goes_on) %n, %steps : index, index
    } do {
    ^bb0(%n: index, %steps: index):
      %bit = arith.remui %n, %c2 : index
      %is_odd = arith.cmpi eq, %bit, %c1 : index
      %next = scf.if %is_odd -> index {
        %tripled = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %c1) -> index {
          %more = arith.addi %sum, %n : index
          scf.yield %more : index
        }
        scf.yield %tripled : index
      } else {
        %half = arith.divui %n, %c2 : index
        scf.yield %half : index
      }
      %counted = arith.addi %steps, %c1 : index
      scf.yield %next, %counted : index, index
    }"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    assert per_lane(body).tolist() == [steps(t + 1) for t in range(32)]


def test_nested_guards_touch_only_their_memory():
    body = """
    %zero = arith.constant 0.0 : f32
    %two = arith.constant 2.0 : f32
    %is_inside = arith.cmpi ult, %t, %c20 : index
    %is_low = arith.cmpi ult, %t, %c5 : index
    %y:2 = scf.if %is_inside -> (f32, f32) {
      %x = memref.load %in[%t] : memref<20xf32>
      %z = scf.if %is_low -> f32 {
        scf.yield %two : f32
      } else {
        %back = arith.subi %t, %c5 : index
        %earlier = memref.load %in[%back] : memref<20xf32>
        scf.yield %earlier : f32
      }
      scf.yield %x, %z : f32, f32
    } else {
      scf.yield %zero, %two : f32, f32
    }
    %sum = arith.addf %y#0, %y#1 : f32
    memref.store %sum, %out[%t] : memref<32xf32>"""
    program = lowered(launched("%in: memref<20xf32>, %out: memref<32xf32>", body))
    assert "bra" not in program.ptx
    out = run(program, np.float32(LANES[:20] * 10), np.zeros(32, np.float32))[1]
    assert out.tolist() == [10 * t + 2 if t < 5 else 20 * t - 50 if t < 20 else 2 for t in LANES]


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _truncated(a: int, b: int) -> int:
    return abs(a) // b * (-1 if a < 0 else 1)


RING = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "andi": lambda a, b: a & b,
    "ori": lambda a, b: a | b,
    "xori": lambda a, b: a ^ b,
    "minsi": min,
    "maxsi": max,
    "minui": lambda a, b: min(a % 2**64, b % 2**64),
}
BY_POSITIVE = {
    "divsi": _truncated,
    "remsi": lambda a, b: a - b * _truncated(a, b),
    "floordivsi": lambda a, b: a // b,
    "ceildivsi": lambda a, b: -(-a // b),
    "divui": lambda a, b: a % 2**64 // b,
    "remui": lambda a, b: a % 2**64 % b,
}
TESTS = {"slt": int.__lt__, "sge": int.__ge__, "eq": int.__eq__, "ule": lambda a, b: a % 2**64 <= b % 2**64}


@pytest.mark.parametrize("seed", range(12))
def test_random_index_arithmetic(seed):
    """Ranges decide the widths and what folds, so the numbers straddle 2^31 and zero."""
    rng, count, arguments = random.Random(seed), 100, [-12345, 2**33 + 5]
    constants = [1, 2, 3, 4, 7, 8, 24, 31, 32, 100, 4096, 2**26, 2**31 - 1, 2**31, 2**40]
    lines, values = [], {"%t": list(range(64)), **{f"%n{n}": [value] * 64 for n, value in enumerate(arguments)}}
    fixed = {f"%c{n}": [n] * 64 for n in constants} | {f"%cm{n}": [-n] * 64 for n in (1, 9, 32)}
    for number in range(count):
        known, result = values | fixed, f"%v{number}"
        a, b = rng.choice(["%t", *values]), rng.choice(list(rng.choice([values, fixed])))
        if (kind := rng.random()) < 0.15:
            name, holds = rng.choice(list(TESTS.items()))
            lines += [
                f"%p{number} = arith.cmpi {name}, {a}, {b} : index",
                f"{result} = arith.select %p{number}, {a}, %t : index",
            ]
            values[result] = [x if holds(x, y) else t for t, (x, y) in enumerate(zip(known[a], known[b], strict=True))]
        else:
            name, function = rng.choice(list((RING if kind < 0.65 else BY_POSITIVE).items()))
            b = b if name in RING else f"%c{rng.choice(constants)}"
            lines.append(f"{result} = arith.{name} {a}, {b} : index")
            values[result] = [_wrapped(function(x, y)) for x, y in zip(known[a], known[b], strict=True)]
        lines.append(f"memref.store {result}, %out[%c{number}, %t] : memref<{count}x64xindex>")
    program = lowered(launched(f"%out: memref<{count}x64xindex>, %n0: index, %n1: index", "\n".join(lines), threads=64))
    out = run(program, np.zeros((count, 64), np.int64), *arguments)[0]
    for number in range(count):
        assert out[number].tolist() == values[f"%v{number}"], number


@pytest.mark.parametrize(
    ("mode", "source"), [("xor", LANES ^ 5), ("up", LANES - 5), ("down", LANES + 5), ("idx", LANES * 0 + 5)]
)
@pytest.mark.parametrize("type", ["i16", "i64"])
def test_shuffles(mode, source, type):
    body = f"""
    %five = arith.constant 5 : i32
    %all = arith.constant 32 : i32
    %spread = arith.muli %t, %c{2**33 + 1} : index
    %mine = arith.index_cast %spread : index to {type}
    %theirs, %is_valid = gpu.shuffle {mode} %mine, %five, %all : {type}
    %wide = arith.index_cast %theirs : {type} to index
    %r = arith.select %is_valid, %wide, %cm1 : index"""
    expected = np.where((source >= 0) & (source < 32), source * (2**33 + 1 if type == "i64" else 1), -1)
    assert per_lane(body).tolist() == expected.tolist()


def test_ids_in_a_block_of_several_dimensions():
    text = """
    gpu.module @kernels {
      gpu.func @ids(%out: memref<2x16x4x3xindex>) kernel
          attributes {known_block_size = array<i32: 16, 4, 1>, known_grid_size = array<i32: 1, 2, 1>} {
        %x = gpu.thread_id x
        %y = gpu.thread_id y
        %block = gpu.block_id y
        %lane = gpu.lane_id
        %warp = gpu.subgroup_id : index
        %row = gpu.global_id y
        %c0 = arith.constant 0 : index
        %all = vector.from_elements %lane, %warp, %row : vector<3xindex>
        vector.store %all, %out[%block, %x, %y, %c0] : memref<2x16x4x3xindex>, vector<3xindex>
        gpu.return
      }
    }"""
    block, x, y = np.indices((2, 16, 4))
    (out,) = run(lowered(text), np.zeros((2, 16, 4, 3), np.int64))
    np.testing.assert_array_equal(out, np.stack([x + y % 2 * 16, y // 2, 4 * block + y], axis=-1))
