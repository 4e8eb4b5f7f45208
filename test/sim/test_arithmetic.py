"""Scalar instructions against Python's exact integers and fractions."""

import math
import operator
from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from support.ptx_kernel import run

COUNT = 512
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
MODES = ("rn", "rz", "rm", "rp")


def evaluate(instruction, result_dtype, *operands):
    """Runs an instruction, in which {0} is the result and {1}, {2}, ... are the operands, on each row."""
    result = np.zeros(len(operands[0]), result_dtype)
    arrays = [result, *map(np.ascontiguousarray, operands)]
    names = [f"%{'bh r   d'[array.itemsize - 1]}{i}" for i, array in enumerate(arrays)]
    places = [f"mad.wide.u32 %d{10 + i}, %t, {array.itemsize}, %g{i};" for i, array in enumerate(arrays)]
    loads = [f"ld.global.b{8 * array.itemsize} {names[i]}, [%d{10 + i}];" for i, array in enumerate(arrays) if i]
    store = f"st.global.b{8 * result.itemsize} [%d10], {names[0]};"
    return run("\n".join([*places, *loads, instruction.format(*names) + ";", store]), *arrays, block=len(result))


def integer_dtype(name):
    return np.dtype(f"{'i' if name[0] == 's' else 'u'}{int(name[1:]) // 8}")


def integers(name, seed):
    """Random bits, values of every magnitude, and the extremes."""
    dtype, rng = integer_dtype(name), np.random.default_rng(seed)
    info = np.iinfo(dtype)
    values = rng.integers(info.min, info.max, COUNT, dtype, endpoint=True)
    values[::2] >>= rng.integers(0, info.bits, COUNT // 2).astype(dtype)
    values[:128] = rng.choice(np.array([0, 1, 2, info.min, info.max, info.max - 1], dtype), 128)
    return values


def wrapped(values, dtype):
    return np.array([value % 256**dtype.itemsize for value in values], f"u{dtype.itemsize}").view(dtype)


def quotient(a, b):
    return math.trunc(Fraction(a, b)) if b else -1


BINARY = {
    "add": lambda a, b, bits: a + b,
    "sub": lambda a, b, bits: a - b,
    "mul.lo": lambda a, b, bits: a * b,
    "mul.hi": lambda a, b, bits: a * b >> bits,
    "div": lambda a, b, bits: quotient(a, b),
    "rem": lambda a, b, bits: a - quotient(a, b) * b if b else -1,
    "min": lambda a, b, bits: min(a, b),
    "max": lambda a, b, bits: max(a, b),
}


@pytest.mark.parametrize("name", ["u16", "s16", "u32", "s32", "u64", "s64"])
def test_integer_arithmetic(name):
    a, b, bits = integers(name, 0), integers(name, 1), int(name[1:])
    for opcode, reference in BINARY.items():
        expected = wrapped([reference(x, y, bits) for x, y in zip(a.tolist(), b.tolist(), strict=True)], a.dtype)
        np.testing.assert_array_equal(evaluate(f"{opcode}.{name} {{0}}, {{1}}, {{2}}", a.dtype, a, b), expected, opcode)
    amounts = np.arange(COUNT, dtype=np.uint32) % 80 + (np.arange(COUNT, dtype=np.uint32) // 500 << 31)
    for opcode, shift in ((f"shl.b{bits}", operator.lshift), (f"shr.{name}", operator.rshift)):
        expected = wrapped([shift(x, min(n, 64)) for x, n in zip(a.tolist(), amounts.tolist(), strict=True)], a.dtype)
        np.testing.assert_array_equal(evaluate(opcode + " {0}, {1}, {2}", a.dtype, a, amounts), expected, opcode)


def signed_field(a, position, length):
    bits = [a >> min(position + min(i, length - 1), 31) & 1 if length else 0 for i in range(32)]
    return sum(bit << i for i, bit in enumerate(bits))


def inserted(a, b, position, length):
    mask = (1 << length) - 1 << position
    return b & ~mask | a << position & mask


def permuted(a, b, selector):
    source, nibbles = (b << 32 | a).to_bytes(8, "little"), [selector >> 4 * i & 15 for i in range(4)]
    return int.from_bytes(bytes(source[n & 7] if n < 8 else 255 * (source[n & 7] >> 7) for n in nibbles), "little")


def byte_dot(a, b, c):
    return c + sum(x * y for x, y in zip(np.array([a], "i4").view("i1").tolist(), b.to_bytes(4, "little"), strict=True))


@pytest.mark.parametrize(
    ("opcode", "result", "types", "reference"),
    [
        ("mad.wide.s32", "s64", "s32 s32 s64", lambda a, b, c: a * b + c),
        ("mul.wide.u16", "u32", "u16 u16", operator.mul),
        ("mad.hi.u32", "u32", "u32 u32 u32", lambda a, b, c: (a * b >> 32) + c),
        ("mul24.lo.u32", "u32", "u32 u32", lambda a, b: a % 2**24 * (b % 2**24)),
        ("add.sat.s32", "s32", "s32 s32", lambda a, b: max(-(2**31), min(a + b, 2**31 - 1))),
        ("sad.u32", "u32", "u32 u32 u32", lambda a, b, c: abs(a - b) + c),
        ("abs.s32", "s32", "s32", abs),
        ("dp4a.s32.u32", "s32", "s32 u32 s32", byte_dot),
        ("popc.b64", "u32", "u64", int.bit_count),
        ("clz.b32", "u32", "u32", lambda a: 32 - a.bit_length()),
        ("bfind.s64", "s32", "s64", lambda a: max(a, ~a).bit_length() - 1),
        ("brev.b32", "u32", "u32", lambda a: int(f"{a:032b}"[::-1], 2)),
        ("bfe.u32", "u32", "u32 small small", lambda a, position, length: a >> position & (1 << length) - 1),
        ("bfe.s32", "s32", "s32 small small", signed_field),
        ("szext.clamp.s32", "s32", "s32 small", lambda a, length: signed_field(a, 0, length)),
        ("bfi.b32", "u32", "u32 u32 small small", inserted),
        ("bmsk.clamp.b32", "u32", "small small", lambda position, length: (1 << length) - 1 << position),
        ("prmt.b32", "u32", "u32 u32 u32", permuted),
        ("shf.l.wrap.b32", "u32", "u32 u32 small", lambda a, b, n: (b << 32 | a) << n % 32 >> 32),
        ("shf.r.clamp.b32", "u32", "u32 u32 small", lambda a, b, n: (b << 32 | a) >> min(n, 32)),
        ("cvt.s64.s16", "s64", "s16", int),
        ("cvt.s32.s8", "s32", "u16", lambda a: (a + 128) % 256 - 128),
        ("cvt.sat.u16.s32", "u16", "s32", lambda a: max(0, min(a, 65535))),
        ("set.lo.u32.u64", "s32", "u64 u64", lambda a, b: -(a < b)),
        ("slct.u32.s32", "u32", "u32 u32 s32", lambda a, b, c: a if c >= 0 else b),
    ],
)
def test_integer_instruction(opcode, result, types, reference):
    operands = [
        integers("u32", seed) % 41 if name == "small" else integers(name, seed)
        for seed, name in enumerate(types.split())
    ]
    expected = wrapped(map(reference, *(operand.tolist() for operand in operands)), integer_dtype(result))
    instruction = f"{opcode} " + ", ".join(f"{{{i}}}" for i in range(len(operands) + 1))
    np.testing.assert_array_equal(evaluate(instruction, expected.dtype, *operands), expected)


def test_lop3_follows_its_table():
    a, b, c = (integers("u32", seed) for seed in range(3))
    table = (0xF0 & 0xCC | ~0xAA) & 0xFF
    np.testing.assert_array_equal(evaluate(f"lop3.b32 {{0}}, {{1}}, {{2}}, {{3}}, {table}", "u4", a, b, c), a & b | ~c)


@pytest.mark.parametrize(("name", "function"), [("add", np.add), ("sub", np.subtract)])
def test_a_carry_chain_makes_a_wider_sum(name, function):
    a, b = integers("u64", 0), integers("u64", 1)
    chain = f"""mov.b64 {{{{%r1, %r2}}}}, {{1}}; mov.b64 {{{{%r3, %r4}}}}, {{2}};
        {name}.cc.u32 %r5, %r1, %r3; {name}c.u32 %r6, %r2, %r4; mov.b64 {{0}}, {{{{%r5, %r6}}}}"""
    np.testing.assert_array_equal(evaluate(chain, "u8", a, b), function(a, b))


def floats(name, seed):
    """Half are any finite bits, and half lie near 1 with few bits set, so that sums cancel and tie."""
    dtype, rng = np.dtype(FLOATS[name]), np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        values = integers(f"u{8 * dtype.itemsize}", seed).view(dtype).astype(np.float64)
    sparse = (rng.choice([-1, 1], COUNT) + 2.0 ** -rng.integers(0, 7 * dtype.itemsize, COUNT)) * 2.0 ** rng.integers(
        -2, 2, COUNT
    )
    return np.where(np.isfinite(values) & (values != 0) & (rng.random(COUNT) < 0.5), values, sparse).astype(dtype)


def rounded(exact, dtype, mode):
    info = ml_dtypes.finfo(dtype)
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent - (size < Fraction(2) ** exponent), info.minexp) - info.nmant)
    value = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](exact / unit) * unit
    if abs(value) <= Fraction(float(info.max)):
        return float(value)
    is_infinite = mode in ("rn", "rp" if exact > 0 else "rm")
    return (math.inf if is_infinite else float(info.max)) * (1 if exact > 0 else -1)


def exactly(function, *operands):
    return [function(*(Fraction(float(x)) for x in row)) for row in zip(*operands, strict=True)]


EXACT = {
    "add": (2, operator.add),
    "sub": (2, operator.sub),
    "mul": (2, operator.mul),
    "fma": (3, lambda a, b, c: a * b + c),
    "div": (2, lambda a, b: a / (b or 1)),
}


@pytest.mark.parametrize(("name", "mode"), [("f16", "rn"), ("bf16", "rn"), *product(("f32", "f64"), MODES)])
def test_float_arithmetic_is_correctly_rounded(name, mode):
    for opcode, (arity, function) in EXACT.items():
        operands = [
            np.where((values := floats(name, seed)) == 0, values.dtype.type(1), values) for seed in range(arity)
        ]
        instruction = f"{opcode}.{mode}.{name} " + ", ".join(f"{{{i}}}" for i in range(arity + 1))
        expected = [rounded(value, FLOATS[name], mode) for value in exactly(function, *operands)]
        assert evaluate(instruction, FLOATS[name], *operands).astype(np.float64).tolist() == expected, opcode


@pytest.mark.parametrize(
    ("name", "a", "b", "c", "expected"),
    [
        ("f32", 1 + 2**-12, 1 + 2**-12, 2**-80, 1 + 2**-11 + 2**-23),  # a tie, but for c
        ("f32", 2**-75, 2**-75 + 2**-98, 0, 2**-149),
        ("bf16", 1 + 2**-4, 1 + 2**-4, 2**-100, 1 + 2**-3 + 2**-7),
        ("f64", 1 + 2**-52, 1 - 2**-52, -1, -(2.0**-104)),
        ("f64", 2.0**1023, 2.5, -(2.0**1023), 1.5 * 2.0**1023),  # the product alone overflows
        ("f64", 2.0**1023, 4, -math.inf, -math.inf),
    ],
)
def test_fma_rounds_once(name, a, b, c, expected):
    operands = [np.array([value], np.float64).astype(FLOATS[name]) for value in (a, b, c)]
    assert float(evaluate(f"fma.rn.{name} {{0}}, {{1}}, {{2}}, {{3}}", FLOATS[name], *operands)[0]) == expected


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("to", "of"),
    [("f16", "f32"), ("bf16", "f32"), ("f16", "f64"), ("bf16", "f64"), ("f32", "f64"), ("f32", "s64"), ("f64", "u64")],
)
def test_conversion_to_a_float(to, of, mode):
    values = floats(of, 0) if of in FLOATS else integers(of, 0)
    expected = [rounded(Fraction(value), FLOATS[to], mode) for value in values.tolist()]
    assert evaluate(f"cvt.{mode}.{to}.{of} {{0}}, {{1}}", FLOATS[to], values).astype(np.float64).tolist() == expected


@pytest.mark.parametrize("to", ["s16", "u32", "s32", "u64", "s64"])
def test_conversion_to_an_integer_saturates(to):
    values, info = floats("f32", 0) * np.float32(0.5), np.iinfo(integer_dtype(to))
    for mode, function in zip(MODES, (round, math.trunc, math.floor, math.ceil), strict=True):
        expected = [max(info.min, min(function(value), info.max)) for value in values.tolist()]
        assert evaluate(f"cvt.{mode}i.{to}.f32 {{0}}, {{1}}", info.dtype, values).tolist() == expected


TINY = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}


@pytest.mark.parametrize("name", TINY)
def test_pairs_of_tiny_floats(name):
    high, low, largest = floats("f32", 0), floats("f32", 1), float(ml_dtypes.finfo(TINY[name]).max)
    codes = [np.clip(values, -largest, largest).astype(TINY[name]) for values in (low, high)]
    room, dtype = (4, "u1") if name == "e2m1" else (8, "u2")
    packed = evaluate(f"cvt.rn.satfinite.{name}x2.f32 {{0}}, {{1}}, {{2}}", dtype, high, low)
    np.testing.assert_array_equal(packed, codes[0].view("u1") | codes[1].view("u1").astype(dtype) << room)
    halves = evaluate(f"cvt.rn.f16x2.{name}x2 {{0}}, {{1}}", "u4", packed).view(np.float16).reshape(-1, 2)
    np.testing.assert_array_equal(halves.T, [code.astype(np.float16) for code in codes])


NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("opcode", "operands", "expected"),
    [
        ("cvt.rna.tf32.f32", [1 + 2**-11], 1 + 2**-10),
        ("cvt.rn.tf32.f32", [1 + 2**-11], 1),
        ("cvt.rni.f32.f32", [2.5], 2),
        ("cvt.sat.f32.f32", [NAN], 0),
        ("min.f32", [NAN, 3], 3),
        ("min.NaN.f32", [NAN, 3], NAN),
        ("min.f32", [0.0, -0.0], -0.0),
        ("max.f32", [-0.0, 0.0], 0.0),
        ("add.rm.f32", [1, -1], -0.0),
        ("mul.ftz.f32", [2**-100, -(2**-30)], -0.0),
        ("add.sat.f32", [0.75, 0.75], 1),
        ("copysign.f32", [-0.0, 3], -3),
        ("div.rn.f32", [1, -0.0], -INF),
        ("sqrt.rp.f32", [1 + 2**-23], 1 + 2**-23),
        ("rsqrt.approx.f32", [0.25], 2),
        ("ex2.approx.f32", [-INF], 0),
        ("lg2.approx.f32", [8], 3),
        ("tanh.approx.f32", [INF], 1),
        ("set.ne.f32.f32", [NAN, 1], 0),
        ("set.geu.f32.f32", [NAN, 1], 1),
    ],
)
def test_float_special_case(opcode, operands, expected):
    instruction = f"{opcode} " + ", ".join(f"{{{i}}}" for i in range(len(operands) + 1))
    result = evaluate(instruction, np.float32, *(np.array([value], np.float32) for value in operands))
    np.testing.assert_equal(float(result[0]), float(expected))


def test_packed_halves_work_side_by_side():
    a, b = (np.random.default_rng(seed).integers(-9, 9, 2 * COUNT).astype(np.float16) for seed in range(2))
    result = evaluate("fma.rn.relu.f16x2 {0}, {1}, {2}, {1}", "u4", a.view("u4"), b.view("u4"))
    np.testing.assert_array_equal(result.view(np.float16), np.maximum(a * b + a, 0))
