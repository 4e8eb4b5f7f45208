"""Scalar ops with their exact values, inputs over each type's whole range, and a program that maps the ops."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import ml_dtypes
import numpy as np

from support.kernels import launched
from vyre_dialect.runtime.calls.scalars import scalar_type

# On x86 this has 64 bits of precision. Where it is an f64, the reference itself may be off by a unit.
WIDE = np.longdouble
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 3.0, -3.0, 1.5, -2.5, math.inf, -math.inf, math.nan, 1e-40, 1e-310]


def mapping(
    ops: Sequence[tuple[str, str]], prelude: str, inputs: dict[str, tuple[str, np.ndarray]]
) -> tuple[str, list]:
    """A kernel that runs `prelude`, then each op, given with its result type, on each element; and its arguments."""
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
    results = [np.zeros(count, scalar_type(type_).dtype) for _, type_ in ops]
    text = launched(signature, "\n".join(body), 256, -(-count // 256))
    return text, [*(values for _, values in inputs.values()), *results]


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


def floats(type: str, count: int = 600, seed: int = 0) -> np.ndarray:
    """Special values, which meet each other across seeds 0 and 1; then edges, and numbers of every size."""
    rng, info = np.random.default_rng(seed), ml_dtypes.finfo(scalar_type(type).dtype)
    specials = np.repeat(SPECIALS, len(SPECIALS)) if seed else np.tile(SPECIALS, len(SPECIALS))
    largest, least, eps = float(info.max), float(info.smallest_subnormal), float(info.eps)
    overflows = [math.log(largest), math.log(largest) + 0.6, math.log(least), math.sqrt(-math.log(least)) - 0.5]
    edges = [largest, least, float(info.tiny), 0.5 - eps / 4, 1 / eps + 1, *overflows, *(math.pi / 2 * np.arange(1, 9))]
    sizes = [
        np.array(edges * 2),
        rng.uniform(0, 1.2, count),
        rng.normal(0, 8, count),
        rng.uniform(0, math.log(largest), count // 4),
        1 + rng.uniform(-1, 1, count // 4) * 2.0 ** rng.integers(-info.nmant, 0, count // 4),
        rng.uniform(0, 1, count) * 2.0 ** rng.integers(info.minexp - 4, info.maxexp, count),
    ]
    signed = (rng.permutation(each * (-1) ** (np.arange(len(each)) * 2 // len(each))) for each in sizes)
    return np.concatenate([specials, *signed]).astype(info.dtype)


def _with_zeros(usual: Callable, sign: int) -> Callable:
    return lambda a, b: np.where((a == 0) & (b == 0), sign * (sign * a + sign * b), usual(a, b))


def _in_f64(function: Callable) -> Callable:
    """For what numpy lacks in the wide type, or what an f64 would get from it by rounding twice."""
    return lambda *arrays: function(*(array.astype(np.float64) for array in arrays)).astype(WIDE)


def _fma(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Rounded to odd, to 62 bits, so that it can be rounded again."""
    results = a * b + c
    for place in np.flatnonzero(np.isfinite(results) & (a * b != 0)):
        x, y, z = (Fraction(float(each[place])) for each in (a, b, c))
        exact = x * y + z
        power = exact.numerator.bit_length() - exact.denominator.bit_length() - 61
        steps, lost = divmod(exact, Fraction(2) ** power)
        results[place] = np.ldexp(WIDE(steps | bool(lost)), power)
    return results


@dataclass(frozen=True)
class FloatOp:
    name: str
    operands: str  # of x, y and z, which are floats, and n, an i32
    reference: Callable[..., np.ndarray]
    is_exact: bool  # rounded correctly

    def text(self, type: str) -> str:
        types = f"{type}, i32" if "n" in self.operands else type
        return f"{self.name} {', '.join(f'%{name}' for name in self.operands)} : {types}"


_EXACT = {
    "arith.addf xy": _in_f64(np.add),
    "arith.subf xy": _in_f64(np.subtract),
    "arith.mulf xy": _in_f64(np.multiply),
    "arith.divf xy": _in_f64(np.divide),
    "math.sqrt x": _in_f64(np.sqrt),
    "arith.remf xy": np.fmod,
    "arith.negf x": np.negative,
    "arith.maximumf xy": _with_zeros(np.maximum, 1),
    "arith.minimumf xy": _with_zeros(np.minimum, -1),
    "arith.maxnumf xy": _with_zeros(np.fmax, 1),
    "arith.minnumf xy": _with_zeros(np.fmin, -1),
    "math.fma xyz": _fma,
    "math.absf x": np.abs,
    "math.copysign xy": np.copysign,
    **{f"math.{name} x": getattr(np, name) for name in ("floor", "ceil", "trunc")},
    "math.roundeven x": np.rint,
    "math.round x": lambda a: np.where(abs(a - np.trunc(a)) >= 0.5, np.trunc(a) + np.sign(a), np.trunc(a)),
}
_APPROXIMATE = {
    **{f"math.{name} x": getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{f"math.{name} x": getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt")},
    **{f"math.a{name} x": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "math.erf x": _in_f64(np.vectorize(math.erf)),
    "math.erfc x": _in_f64(np.vectorize(math.erfc)),
    "math.rsqrt x": lambda a: 1 / np.sqrt(a),
    "math.atan2 xy": np.arctan2,
    "math.powf xy": np.power,
    "math.fpowi xn": np.power,
}
FLOAT_OPS = [FloatOp(*key.split(), reference, key in _EXACT) for key, reference in (_EXACT | _APPROXIMATE).items()]


def operands(type: str, count: int) -> dict[str, tuple[str, np.ndarray]]:
    """Every other z nearly cancels x * y, and every third n takes x to a power that is large but may be finite."""
    x, y, z = (floats(type, count, seed) for seed in range(3))
    a, b = x.astype(np.float64), y.astype(np.float64)
    z[1::2] = (-a * b)[1::2].astype(z.dtype)
    n = np.random.default_rng(3).integers(-9, 10, len(x))
    n[::3] = np.nan_to_num(n * math.log(ml_dtypes.finfo(x.dtype).max) / 8.5 / np.log(abs(a))).clip(-2e9, 2e9 + 1)[::3]
    return {"x": (type, x), "y": (type, y), "z": (type, z), "n": ("i32", n.astype(np.int32))}


def exact_values(op: FloatOp, inputs: dict[str, tuple[str, np.ndarray]]) -> np.ndarray:
    return op.reference(*(inputs[name][1].astype(np.float64).astype(WIDE) for name in op.operands))


def errors(got: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """In units of the last place: 0 if rounded correctly, and infinite for a wrong sign, NaN or exact zero."""
    info = ml_dtypes.finfo(got.dtype)
    unit = np.ldexp(WIDE(1), np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    nearest = (np.rint(exact / unit) * unit).astype(np.float64).astype(got.dtype).astype(np.float64)
    got, beyond = got.astype(np.float64), np.ldexp(WIDE(1), info.maxexp)
    error = np.nan_to_num(abs(got.astype(WIDE).clip(-beyond, beyond) - exact) / unit, nan=np.inf, posinf=np.inf)
    error[(got == nearest) | (np.isnan(got) & np.isnan(nearest))] = 0
    error[(np.signbit(got) != np.signbit(exact)) & ~np.isnan(nearest) | (exact == 0) & (got != 0)] = np.inf
    return error
