"""Every scalar op against numpy or Python's integers, on the simulator."""

import math
import operator
from collections.abc import Callable, Sequence

import ml_dtypes
import numpy as np
import pytest

from support.kernels import launched, lowered, run
from support.toolchain import assemble
from vyre_dialect.runtime.scalars import scalar_type

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 3.0, -3.0, 1.5, -2.5, math.inf, -math.inf, math.nan, 1e-40, 1e-310]


def mapped(
    ops: Sequence[tuple[str, str]], arch: str = "sm_80", prelude: str = "", **inputs: tuple[str, np.ndarray]
) -> list[np.ndarray]:
    """Runs `prelude`, then each op, given with its result type, on each element of the inputs."""
    (count,) = {len(values) for _, values in inputs.values()}
    types = {name: type_ for name, (type_, _) in inputs.items()} | {f"r{n}": type_ for n, (_, type_) in enumerate(ops)}
    body = [
        "%first = arith.muli %block, %c256 : index\n%i = arith.addi %first, %t : index",
        f"%inside = arith.cmpi ult, %i, %c{count} : index\nscf.if %inside {{",
        *(f"%{name} = memref.load %{name}s[%i] : memref<{count}x{types[name]}>" for name in inputs),
        prelude,
        *(
            f"%r{n} = {op}\nmemref.store %r{n}, %r{n}s[%i] : memref<{count}x{type_}>"
            for n, (op, type_) in enumerate(ops)
        ),
        "}",
    ]
    signature = ", ".join(f"%{name}s: memref<{count}x{type_}>" for name, type_ in types.items())
    program = lowered(launched(signature, "\n".join(body), 256, -(-count // 256)), arch)
    assemble(program.ptx)
    results = [np.zeros(count, scalar_type(type_).dtype) for _, type_ in ops]
    return list(run(program, *(values for _, values in inputs.values()), *results)[len(inputs) :])


def assert_same(got: np.ndarray, expected: np.ndarray, what: object) -> None:
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected, str(what))
    assert np.all((np.signbit(got) == np.signbit(expected)) | np.isnan(got)), what


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def integer_ops(bits: int) -> dict[str, Callable[[int, int], int | None]]:
    """What each op gives for two signed values; None where it is undefined."""

    def unsigned(function):
        return lambda a, b: function(a % 2**bits, b % 2**bits)

    def dividing(function):
        return lambda a, b: None if b == 0 or (a, b) == (-(2 ** (bits - 1)), -1) else function(a, b)

    def shifting(function):
        return lambda a, b: function(a, b) if 0 <= b < bits else None

    binary = {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "andi": operator.and_,
        "ori": operator.or_,
        "xori": operator.xor,
        "minsi": min,
        "maxsi": max,
        "minui": unsigned(min),
        "maxui": unsigned(max),
        "divsi": dividing(_truncated),
        "remsi": dividing(lambda a, b: a - b * _truncated(a, b)),
        "floordivsi": dividing(operator.floordiv),
        "ceildivsi": dividing(lambda a, b: -(-a // b)),
        "divui": dividing(unsigned(operator.floordiv)),
        "remui": dividing(unsigned(operator.mod)),
        "ceildivui": dividing(unsigned(lambda a, b: -(-a // b))),
        "shli": shifting(operator.lshift),
        "shrsi": shifting(operator.rshift),
        "shrui": shifting(unsigned(operator.rshift)),
    }
    return {f"arith.{name} %a, %b": function for name, function in binary.items()} | {
        "math.absi %a": lambda a, _: abs(a),
        "math.ctpop %a": unsigned(lambda a, _: a.bit_count()),
        "math.ctlz %a": unsigned(lambda a, _: bits - a.bit_length()),
        "math.cttz %a": lambda a, _: (a & -a).bit_length() - 1 if a else bits,
        "math.ipowi %a, %b": lambda a, b: pow(a, abs(b), 2**bits) if b >= 0 or abs(a) == 1 else 0 if a else None,
    }


RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@pytest.mark.parametrize("type", ["i1", "i4", "i8", "i13", "i16", "i24", "i32", "i40", "i64", "index"])
def test_integer_arithmetic(type):
    bits = 64 if type == "index" else int(type[1:])
    half = 2 ** (bits - 1)

    def wrapped(number):
        return (number + half) % (2 * half) - half

    # The bits above the type's width are not zero, and must not matter.
    raw = [0, 1, -1, 2, 3, -7, 5, -half, half - 1, half // 3, 0x5A5A5A5A5A, -0x123456789ABCDEF]
    pairs = [(a, b) for a in raw for b in raw]
    narrow, widen = ("index_cast",) * 2 if type == "index" else ("bitcast",) * 2 if bits == 64 else ("trunci", "extsi")
    prelude = f"%a = arith.{narrow} %x : i64 to {type}\n%b = arith.{narrow} %y : i64 to {type}\n"
    functions = {f"{op} : {type}": function for op, function in integer_ops(bits).items()}
    prelude += "".join(f"%v{n} = {op}\n" for n, op in enumerate(functions))
    ops = [(f"arith.{widen} %v{n} : {type} to i64", "i64") for n in range(len(functions))]
    for name, holds in RELATIONS.items():
        for letter, shift in (("", 0),) if name in ("eq", "ne") else (("s", half), ("u", 0)):
            ops.append((f"arith.cmpi {letter}{name}, %a, %b : {type}", "i1"))
            functions[ops[-1][0]] = lambda a, b, holds=holds, shift=shift: holds(
                *((n + shift) % 2**bits for n in (a, b))
            )
    for name, modulus in (("mulsi", None), ("mului", 2**bits)):
        prelude += f"%{name}:2 = arith.{name}_extended %a, %b : {type}\n"
        ops.append((f"arith.{widen} %{name}#1 : {type} to i64", "i64"))
        functions[name] = lambda a, b, m=modulus: (a * b if m is None else (a % m) * (b % m)) >> bits
    x, y = (("i64", np.array(column, np.int64)) for column in zip(*pairs, strict=True))
    for (op, function), results in zip(functions.items(), mapped(ops, prelude=prelude, x=x, y=y), strict=True):
        for (a, b), got in zip(pairs, results.tolist(), strict=True):
            expected = function(wrapped(a), wrapped(b))
            assert expected is None or wrapped(got) == wrapped(expected), (op, a, b)


def floats(type: str, count: int = 600, seed: int = 0) -> np.ndarray:
    """Special values, then numbers near 1, moderate ones, and those of every size."""
    rng, info = np.random.default_rng(seed), ml_dtypes.finfo(scalar_type(type).dtype)
    spread = rng.uniform(-1, 1, count) * 2.0 ** rng.integers(info.minexp - 4, info.maxexp, count)
    specials = np.repeat(SPECIALS, len(SPECIALS)) if seed else np.tile(SPECIALS, len(SPECIALS))
    return np.concatenate([specials, rng.uniform(-1.2, 1.2, count), rng.normal(0, 8, count), spread]).astype(info.dtype)


@pytest.mark.parametrize(
    ("type", "arch"),
    [(t, "sm_80") for t in ("f16", "bf16", "f32", "f64")]
    + [("bf16", "sm_70"), ("f32", "sm_70"), ("f8E4M3FN", "sm_80")],
)
def test_exact_float_arithmetic(type, arch):
    x, y = floats(type), floats(type, seed=1)
    a, b = x.astype(np.float64), y.astype(np.float64)
    sum_of_zeros = np.where((a == 0) & (b == 0), a + b, np.nan)

    def zeros_ordered(result, sign):
        return np.where(np.isnan(sum_of_zeros), result, sum_of_zeros if sign > 0 else -(-a - b))

    expected = {
        "arith.addf %x, %y": a + b,
        "arith.subf %x, %y": a - b,
        "arith.mulf %x, %y": a * b,
        "arith.divf %x, %y": a / b,
        "arith.negf %x": -a,
        "arith.maximumf %x, %y": zeros_ordered(np.maximum(a, b), 1),
        "arith.minimumf %x, %y": zeros_ordered(np.minimum(a, b), -1),
        "arith.maxnumf %x, %y": zeros_ordered(np.fmax(a, b), 1),
        "arith.minnumf %x, %y": zeros_ordered(np.fmin(a, b), -1),
        "math.absf %x": abs(a),
        "math.sqrt %x": np.sqrt(a),
        "math.copysign %x, %y": np.where(np.isnan(b), np.nan, np.copysign(a, b)),
        "math.floor %x": np.floor(a),
        "math.ceil %x": np.ceil(a),
        "math.trunc %x": np.trunc(a),
        "math.roundeven %x": np.rint(a),
        "math.round %x": np.where(abs(a - np.trunc(a)) >= 0.5, np.trunc(a) + np.sign(a), np.trunc(a)),
    }
    ops = [(f"{op} : {type}", type) for op in expected]
    unordered = np.isnan(a) | np.isnan(b)
    tests = {"ord": ~unordered, "uno": unordered}
    for name, holds in RELATIONS.items():
        tests |= {f"o{name}": holds(a, b) & ~unordered, f"u{name}": holds(a, b) | unordered}
    ops += [(f"arith.cmpf {name}, %x, %y : {type}", "i1") for name in tests]
    results = mapped(ops, arch, x=(type, x), y=(type, y))
    for (op, wanted), got in zip((expected | tests).items(), results, strict=True):
        defined = ~np.isnan(b) | ("copysign" not in op)
        assert_same(got[defined], wanted.astype(got.dtype)[defined], op)


def test_a_multiply_and_an_add_are_not_fused():
    x = np.float32([1 + 2**-12])
    ops = [("arith.subf %square, %one : f32", "f32"), ("math.fma %x, %x, %minus : f32", "f32")]
    prelude = "%square = arith.mulf %x, %x : f32\n%one = arith.constant 1.0 : f32\n%minus = arith.negf %one : f32"
    assert [r[0] for r in mapped(ops, prelude=prelude, x=("f32", x))] == [2**-11, 2**-11 + 2**-24]


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@pytest.mark.parametrize(("type", "ulps"), [("f16", 1), ("f32", 3), ("f64", 16)])
def test_elementary_functions(type, ulps):
    x, y = floats(type), floats(type, seed=1)
    a, b = x.astype(np.float64), y.astype(np.float64)
    expected = {f"math.{name} %x": function(a) for name, function in FUNCTIONS.items()}
    expected |= {"math.powf %x, %y": np.power(a, b), "math.atan2 %x, %y": np.arctan2(a, b)}
    results = mapped([(f"{op} : {type}", type) for op in expected], x=(type, x), y=(type, y))
    for (op, exact), got in zip(expected.items(), results, strict=True):
        wanted = exact.astype(x.dtype)
        is_plain = np.isfinite(wanted) & (exact != 0)
        assert_same(got[~is_plain], wanted[~is_plain], op)
        error = abs(got[is_plain] - exact[is_plain]) / np.spacing(abs(wanted[is_plain]))
        assert error.max() <= ulps, (op, x[is_plain][error.argmax()])


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_whole_powers_are_exact(type):
    x, n = (grid.ravel() for grid in np.meshgrid(np.arange(-12.0, 13), np.arange(0, 7, dtype=np.int32)))
    ops = [(f"math.fpowi %x, %n : {type}, i32", type), (f"math.powf %x, %y : {type}", type)]
    prelude = f"%y = arith.sitofp %n : i32 to {type}"
    for got in mapped(ops, prelude=prelude, x=(type, x.astype(scalar_type(type).dtype)), n=("i32", n)):
        assert_same(got, x**n, type)
    cube, prelude = (f"math.powf %x, %y : {type}", type), f"%y = arith.constant 3.0 : {type}"
    assert_same(mapped([cube], prelude=prelude, x=(type, x.astype(scalar_type(type).dtype)))[0], x**3, type)


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64", "f8E4M3FN", "i1", "i8", "i16", "i32", "i64"])
def test_constants_give_what_loaded_values_give(type):
    """Constants have no registers, and so take other paths through the lowering."""
    if type[0] == "i":
        numbers, ops = (1, 1) if type == "i1" else (-77, 3), [(f"{op} : {type}", type) for op in integer_ops(8)]
        ops += [(f"arith.{s}itofp %a : {type} to {to}", to) for s in "su" for to in ("f16", "bf16", "f64")]
        ops += [(f"arith.cmpi {test}, %a, %b : {type}", "i1") for test in ("slt", "ult", "eq")]
        ops += [(f"arith.ext{s}i %a : {type} to i64", "i64") for s in "su" if type != "i64"]
        ops = [op for op in ops if type != "i1" or not op[0].startswith("arith.sh")]
    else:
        names = [f"math.{name} %a" for name in (*FUNCTIONS, "round", "floor", "absf", "sqrt")]
        names += [f"arith.{name} %a, %b" for name in ("addf", "subf", "mulf", "divf", "maximumf")]
        names += ["math.powf %a, %b", "math.atan2 %a, %b", "math.copysign %a, %b", "math.fma %a, %a, %b"]
        numbers, ops = (0.75, -2.5), [(f"{name} : {type}", type) for name in names]
        ops += [(f"arith.fptosi %b : {type} to i8", "i8"), (f"arith.cmpf olt, %a, %b : {type}", "i1")]
        ops += [(f"arith.truncf %b : {type} to f4E2M1FN", "f4E2M1FN")]
    inputs = {
        name: (type, np.array([n]).astype(scalar_type(type).dtype)) for name, n in zip("ab", numbers, strict=True)
    }
    prelude = "".join(f"%{name} = arith.constant {n} : {type}\n" for name, n in zip("ab", numbers, strict=True))
    from_constants = mapped(ops, prelude=prelude, unused=inputs["a"])
    for op, got, expected in zip(ops, from_constants, mapped(ops, **inputs), strict=True):
        assert_same(got, expected, op)


SMALL = ["f16", "bf16", "f8E4M3FN", "f8E5M2", "f6E3M2FN", "f6E2M3FN", "f4E2M1FN", "f8E8M0FNU"]


def every_value(type: str) -> np.ndarray:
    scalar = scalar_type(type)
    return (
        np.arange(2**scalar.bits, dtype=f"u{scalar.dtype.itemsize}")[:: 37 if scalar.bits == 16 else 1]
        .copy()
        .view(scalar.dtype)
    )


@pytest.mark.parametrize("arch", ["sm_70", "sm_89"])
@pytest.mark.parametrize("type", SMALL)
def test_small_floats_widen_exactly_and_round_to_nearest(type, arch):
    codes = every_value(type)
    (wide,) = mapped([(f"arith.extf %x : {type} to f32", "f32")], arch, x=(type, codes))
    assert_same(wide, codes, type)

    steps = np.unique(wide[np.isfinite(wide)].astype(np.float64))
    middles = np.float32([*(steps[1:] + steps[:-1]) / 2, 1.5 * steps[-1] - 0.5 * steps[-2]])
    x = np.concatenate([middles, *(np.nextafter(middles, np.float32(end)) for end in (-np.inf, np.inf)), floats("f32")])
    x = x[~np.isnan(x)] if np.isfinite(wide).all() else x
    x = x[~(abs(x) < 2.0**-126)] if type == "f8E8M0FNU" else x
    (narrow,) = mapped([(f"arith.truncf %x : f32 to {type}", type)], arch, x=("f32", x))
    assert_same(narrow, x.astype(codes.dtype), type)


@pytest.mark.parametrize("arch", ["sm_70", "sm_80"])
def test_wide_values_round_once(arch):
    x, n = (
        np.array([1 + 2**-8 + 2**-40, 1 + 2**-8, 1 + 2**-4 + 2**-40]),
        np.array([2**40 + 2**32 + 1, 2**40 + 2**32, -3]),
    )
    ops = [(f"arith.truncf %x : f64 to {type_}", type_) for type_ in ("bf16", "f8E4M3FN")]
    results = mapped([*ops, ("arith.sitofp %n : i64 to bf16", "bf16")], arch, x=("f64", x), n=("i64", n))
    expected = [[1 + 2**-7, 1, 1 + 2**-4], [1, 1, 1.125], [2**40 + 2**33, 2**40, -3]]
    assert [result.astype(np.float64).tolist() for result in results] == expected


@pytest.mark.parametrize(("type", "step"), [("f16", 2**-10), ("bf16", 2**-7)])
def test_directed_rounding(type, step):
    ops = [(f"arith.truncf %x {mode} : f32 to {type}", type) for mode in ("downward", "upward", "toward_zero")]
    results = mapped(ops, x=("f32", np.float32([1.0001, -1.0001, 2])))
    assert [r.astype(np.float64).tolist() for r in results] == [[1, -1 - step, 2], [1 + step, -1, 2], [1, -1, 2]]


@pytest.mark.parametrize("type", ["f16", "bf16", "f32"])
def test_packed_weights_widen_without_the_conversion_instruction(type):
    def vector(element, length=8):
        return f"vector<{length}x{element}>"

    widenings = {
        "sitofp %bytes": lambda x: x.view(np.int8),
        "uitofp %bytes": lambda x: x,
        "sitofp %high": lambda x: x >> 4,
        "sitofp %low": lambda x: x & 15,
        "sitofp %nibbles": lambda x: (np.stack([x << 4, x], -1).view(np.int8) >> 4).reshape(32, 16)[:, :8],
    }
    body = f"""
    %bytes = vector.load %in[%t, %c0] : memref<32x8xi8>, {vector("i8")}
    %four = arith.constant dense<4> : {vector("i8")}
    %fifteen = arith.constant dense<15> : {vector("i8")}
    %scale = arith.constant dense<0.5> : {vector(type)}
    %high = arith.shrui %bytes, %four : {vector("i8")}
    %low = arith.andi %bytes, %fifteen : {vector("i8")}
    %word = vector.load %in[%t, %c0] : memref<32x8xi8>, {vector("i8", 4)}
    %nibbles = vector.bitcast %word : {vector("i8", 4)} to {vector("i4")}"""
    for n, op in enumerate(widenings):
        body += f"""
        %wide{n} = arith.{op} : {vector("i4" if "nibbles" in op else "i8")} to {vector(type)}
        %scaled{n} = arith.mulf %wide{n}, %scale : {vector(type)}
        vector.store %scaled{n}, %out[%c{n}, %t, %c0] : memref<5x32x8x{type}>, {vector(type)}"""
    program = lowered(launched(f"%in: memref<32x8xi8>, %out: memref<5x32x8x{type}>", body))
    assert "I2F" not in assemble(program.ptx).sass
    x = np.arange(256, dtype=np.uint8).reshape(32, 8)
    out = run(program, x, np.zeros((5, 32, 8), scalar_type(type).dtype))[1]
    for (op, widened), got in zip(widenings.items(), out, strict=True):
        assert_same(got, widened(x) * 0.5, op)


@pytest.mark.parametrize("integer", ["i8", "i16", "i32", "i64"])
def test_integers_and_floats_convert(integer):
    dtype = scalar_type(integer).dtype
    n = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 200, dtype)
    x, unsigned = np.linspace(-127.9, 127.9, 200), n.view(f"u{dtype.itemsize}")
    expected = {
        (f"arith.fptosi %x : f64 to {integer}", integer): x,
        (f"arith.fptoui %size : f16 to {integer}", integer): np.float16(abs(x)),
    }
    for type_ in ("f16", "f32", "f64"):
        expected |= {(f"arith.{s}itofp %n : {integer} to {type_}", type_): v for s, v in (("s", n), ("u", unsigned))}
    prelude = "%wide = math.absf %x : f64\n%size = arith.truncf %wide : f64 to f16"
    results = mapped(list(expected), prelude=prelude, n=(integer, n), x=("f64", x))
    for (op, wanted), got in zip(expected.items(), results, strict=True):
        assert_same(got, wanted.astype(got.dtype), op)
