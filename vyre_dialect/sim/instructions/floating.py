"""Floating-point arithmetic. The `.approx` instructions give the rounded exact value, which is within their bounds."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from vyre_dialect.sim.execution.decoder import Decode, Decoder
from vyre_dialect.sim.execution.ops import Kind
from vyre_dialect.sim.numerics.floats import direct, flush, fma, narrow, widen
from vyre_dialect.sim.numerics.scalars import FLOAT_TYPES, PRED, Array, unsigned

MODES = ("rn", "rz", "rm", "rp")
_TYPES = (*FLOAT_TYPES, "f32x2")

Function = Callable[..., Array]


def has_float_type(decoder: Decoder) -> bool:
    return any(modifier in _TYPES for modifier in decoder.modifiers)


def clamp_to_unit(x: Array) -> Array:
    return np.where(x > 0, np.minimum(x, x.dtype.type(1)), x.dtype.type(0))


def relu(x: Array) -> Array:
    return np.where(x <= 0, x.dtype.type(0), x)


def _emit(decoder: Decoder, function: Function, arity: int, kind: Kind = Kind.FLOAT, flops: int = 0) -> None:
    """Adds what `.ftz`, `.sat` and `.relu` do."""
    scalar, flushes = decoder.scalar(*_TYPES), decoder.flag("ftz")
    steps = [step for name, step in (("sat", clamp_to_unit), ("relu", relu)) if decoder.flag(name)]

    def modified(*operands: Array) -> Array:
        result = flush(function(*map(flush, operands))) if flushes else function(*operands)
        return reduce(lambda value, step: step(value), steps, result)

    chosen = modified if flushes or steps else function
    decoder.compute(chosen, kind, scalar, *[scalar] * arity, flops=flops * scalar.count)


def _add(decoder: Decoder) -> None:
    mode, sign = decoder.take(*MODES) or "rn", -1 if decoder.name == "sub" else 1

    def directed(a: Array, b: Array) -> Array:
        return fma(b, np.full(1, sign, b.dtype), a, mode)

    _emit(decoder, directed if mode != "rn" else np.add if sign > 0 else np.subtract, 2, flops=1)


def _multiply(decoder: Decoder) -> None:
    mode = decoder.take(*MODES) or "rn"

    def directed(a: Array, b: Array) -> Array:
        return fma(a, b, np.full(1, 0.0 if mode == "rm" else -0.0, a.dtype), mode)

    _emit(decoder, np.multiply if mode == "rn" else directed, 2, flops=1)


def _fused(decoder: Decoder) -> None:
    _emit(decoder, partial(fma, mode=decoder.need(*MODES)), 3, flops=2)


def _rounded(function: Function, excess: Callable[..., Fraction], arity: int, decoder: Decoder) -> None:
    """div, rcp and sqrt. Their float64 result is close enough to be rounded again to any narrower type."""
    mode = decoder.need(*MODES, "approx", "full")
    mode = mode if mode in MODES else "rn"

    def rounded(*operands: Array) -> Array:
        result = function(*map(widen, operands))
        if operands[0].dtype != np.float64:
            return narrow(result, operands[0].dtype, mode)
        return result if mode == "rn" else direct(result, mode, excess, *operands)

    _emit(decoder, rounded, arity, Kind.SPECIAL)


def _quotient_excess(result: Fraction, a: Fraction, b: Fraction) -> Fraction:
    return a / b - result if b else Fraction(0)


def _reciprocal_excess(result: Fraction, a: Fraction) -> Fraction:
    return _quotient_excess(result, Fraction(1), a)


def _root_excess(result: Fraction, a: Fraction) -> Fraction:
    return a - result * result


def _approximate(function: Callable[[Array], Array], decoder: Decoder) -> None:
    decoder.need("approx")

    def rounded(a: Array) -> Array:
        return narrow(function(widen(a)), a.dtype)

    _emit(decoder, rounded, 1, Kind.SPECIAL)


def _sign_bit(a: Array) -> Array:
    return np.array([1 << (8 * a.itemsize - 1)], unsigned(a.itemsize))


def _bits(a: Array) -> Array:
    return a.view(unsigned(a.itemsize))


def _absolute(a: Array) -> Array:
    return (_bits(a) & ~_sign_bit(a)).view(a.dtype)


def _negative(a: Array) -> Array:
    return (_bits(a) ^ _sign_bit(a)).view(a.dtype)


def _copy_sign(sign: Array, magnitude: Array) -> Array:
    return (_bits(_absolute(magnitude)) | _bits(sign) & _sign_bit(sign)).view(sign.dtype)


def extremum(a: Array, b: Array, *, is_max: bool, propagates_nan: bool = False) -> Array:
    """-0 counts as less than +0. A NaN loses, unless it propagates."""
    pick = ((np.fmin, np.fmax), (np.minimum, np.maximum))[propagates_nan][is_max]
    of_equals = _bits(a) & _bits(b) if is_max else _bits(a) | _bits(b)
    return np.where(a == b, of_equals.view(a.dtype), pick(a, b))


def _extremum(decoder: Decoder) -> None:
    pick = partial(extremum, is_max=decoder.name == "max", propagates_nan=decoder.flag("NaN"))
    of_magnitudes, xors_sign = decoder.flag("abs"), decoder.flag("xorsign")

    def function(*operands: Array) -> Array:
        result = reduce(pick, map(_absolute, operands) if of_magnitudes else operands)
        return _copy_sign((_bits(operands[0]) ^ _bits(operands[1])).view(result.dtype), result) if xors_sign else result

    _emit(decoder, function, len(decoder.operands(3, optional=1)) - 1)


def _is_subnormal(a: Array) -> Array:
    return (a != 0) & (flush(a) == 0)


_PROPERTIES: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda a: ~np.isnan(a),
    "notanumber": np.isnan,
    "normal": lambda a: np.isfinite(a) & ~_is_subnormal(a),  # PTX counts the zeros in
    "subnormal": _is_subnormal,
}


def _test(decoder: Decoder) -> None:
    decoder.compute(_PROPERTIES[decoder.need(*_PROPERTIES)], Kind.FLOAT, PRED, decoder.scalar("f32", "f64"))


DECODERS: dict[str, Decode] = {
    **dict.fromkeys(("add", "sub"), _add),
    **dict.fromkeys(("fma", "mad"), _fused),
    **dict.fromkeys(("min", "max"), _extremum),
    "mul": _multiply,
    "div": partial(_rounded, np.divide, _quotient_excess, 2),
    "rcp": partial(_rounded, np.reciprocal, _reciprocal_excess, 1),
    "sqrt": partial(_rounded, np.sqrt, _root_excess, 1),
    "rsqrt": partial(_approximate, lambda a: 1 / np.sqrt(a)),
    "sin": partial(_approximate, np.sin),
    "cos": partial(_approximate, np.cos),
    "lg2": partial(_approximate, np.log2),
    "ex2": partial(_approximate, np.exp2),
    "tanh": partial(_approximate, np.tanh),
    "abs": partial(_emit, function=_absolute, arity=1),
    "neg": partial(_emit, function=_negative, arity=1),
    "copysign": partial(_emit, function=_copy_sign, arity=2),
    "testp": _test,
}
