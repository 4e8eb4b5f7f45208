"""exp, log and their kin, within a few units in the last place.

What neural networks use has an f32 formula. The other functions compute in f64 and round.
"""

import math
from collections.abc import Callable
from functools import reduce

from xdsl.dialects.builtin import f32, f64

from vyre_dialect.ir.approximations import ERF_END, ERF_TAIL, ERFC_END, ERFC_RATIO, LOG2_ERFC, TANH_EDGE, TANH_TAIL
from vyre_dialect.passes.lower.emission.packing import halves, joined
from vyre_dialect.passes.lower.scalars import trigonometry
from vyre_dialect.passes.lower.scalars.reals import Real, two_sum

_LN2, _LOG2_E = math.log(2), 1 / math.log(2)
# What the nearest f64 lacks of ln 2 and of 1 / ln 10, and the nearest f32 of ln 2.
_LN2_REST, _LOG10_E_REST, _LN2_REST_F32 = 2.3190468138462996e-17, 1.098319650216765e-17, -1.904654299957768e-09
_TWO_THIRDS_REST = 2.0**-53 / 3
_LOG10_E = 0.4342944819032518
_LARGE = 2.0**28  # from here on, 1 is lost beside the square of an f64


def _exp_tail(r: Real, terms: int) -> Real:
    """`exp(r) - 1 - r`."""
    return r * r * r.polynomial([1 / math.factorial(n) for n in range(2, terms + 2)])


def _scaled(x: Real, power: Real) -> Real:
    """`x * 2 ** power` in f64, by two factors so that neither overflows."""
    pure = x.emit.pure
    whole = pure("cvt.rni.s32.f64", 32, power.value)
    half = pure("shr.s32", 32, whole, 1)
    for exponent in (half, pure("sub.s32", 32, whole, half)):
        x *= x.like(joined(x.emit, 0, pure("mad.lo.s32", 32, exponent, 1 << 20, 1023 << 20), 64))
    return x


def _clamped(x: Real, limit: float) -> Real:
    return x.unless(abs(x).test("gt", limit), x.number(limit).with_sign_of(x))


def _exp_of_sum(high: Real, low: Real | float) -> Real:
    x = _clamped(high, 800)
    power = (x * _LOG2_E).rounded()
    r = power.fma(-_LN2, x)
    rest = power.fma(-_LN2_REST, x.number(low).unless(x.test("ne", high), 0))
    return _scaled(r + (_exp_tail(r + rest, 13) + rest) + 1, power)


def exp(x: Real) -> Real:
    if x.type == f64:
        return _exp_of_sum(x, 0)
    power = x * _LOG2_E
    rest = power.fma(-_LN2_REST_F32, power.fma(-_LN2, x))
    return power.apply("ex2.approx") * (rest + 1).unless(abs(x).test("gt", 128), 1)


def _exp2(x: Real) -> Real:
    if x.type == f32:
        return x.apply("ex2.approx")
    x = _clamped(x, 1100)
    r = (x - x.rounded()) * _LN2
    return _scaled(r + _exp_tail(r, 13) + 1, x.rounded())


def _expm1(x: Real) -> Real:
    near_zero = (x + _exp_tail(x, 17 if x.type == f64 else 9)).with_sign_of(x)
    return (exp(x) - 1).unless(abs(x).test("lt", 0.75), near_zero)


def _fraction_and_power(x: Real) -> tuple[Real, Real]:
    """`f` and `k` of `x = (1 + f) * 2 ** k`, where `1 + f` lies within a factor of the root of two from 1."""
    emit, pure = x.emit, x.emit.pure
    is_tiny = x.test("lt", 2.0**-100)
    x = x.unless(is_tiny, x * 2.0**64)
    # The word that holds the exponent, its place there, and that word of the root of one half.
    *low, word = halves(emit, x.value, 64) if x.type == f64 else (x.value,)
    place, root = (20, 0x3FE6A09E) if low else (23, 0x3F3504F3)
    power = pure("shr.s32", 32, pure("sub.s32", 32, word, root), place)
    word = pure("mad.lo.s32", 32, power, -1 << place, word)
    power = pure("add.s32", 32, power, emit.select(is_tiny, -64, 0, 32))
    fraction = x.like(joined(emit, low[0], word, 64) if low else word) - 1
    return fraction, x.like(pure(f"cvt.rn.{x.type.name}.s32", x.bits, power))


def _atanh_tail(s: Real) -> Real:
    """`2 * atanh(s) / s - 2`."""
    return s * s * (s * s).polynomial([2 / (2 * n + 3) for n in range(12 if s.type == f64 else 5)])


def _log_near_one(f: Real) -> Real:
    s = f / (f + 2)
    return s.fma(_atanh_tail(s) - f, f)


def _as_logarithm(x: Real, usual: Real) -> Real:
    return usual.unless(x.test("eq", math.inf), x).unless(x.test("eq", 0), -math.inf).unless(x.test("ltu", 0), math.nan)


def log(x: Real) -> Real:
    f, k = _fraction_and_power(x)
    return _as_logarithm(x, k.fma(_LN2, k.fma(_LN2_REST if x.type == f64 else _LN2_REST_F32, _log_near_one(f))))


def _log2(x: Real) -> Real:
    f, k = _fraction_and_power(x)
    return _as_logarithm(x, _log_near_one(f).fma(_LOG2_E, k))


def _long_log(x: Real) -> tuple[Real, Real]:
    """The logarithm of a finite, positive f64 as a sum of two."""
    f, k = _fraction_and_power(x)
    s = f / (f + 2)
    s_rest = (-s).fma(f, s.fma(-2, f)) / (f + 2)
    whole = k * _LN2
    high, low = two_sum(whole, s * 2)
    # The series goes on with 2/3 s^3, which a large power would show the rounding of.
    square = s * s
    cube = square * s
    cube_rest = s.fma(s, -square).fma(s, square.fma(s, -cube))
    term = cube * (2 / 3)
    term_rest = cube.fma(_TWO_THIRDS_REST, cube_rest.fma(2 / 3, cube.fma(2 / 3, -term)))
    high, lost = two_sum(high, term)
    tail = (cube * square).fma(square.polynomial([2 / (2 * n + 5) for n in range(12)]), term_rest)
    small = s_rest.fma(square.fma(square.fma(2, 2), 2), tail) + k.fma(_LN2_REST, k.fma(_LN2, -whole))
    return two_sum(high, low + lost + small)


def _log10(x: Real) -> Real:
    high, low = _long_log(x)
    return _as_logarithm(x, high.fma(_LOG10_E, high.fma(_LOG10_E_REST, low * _LOG10_E)))


def _log1p(x: Real) -> Real:
    total = x + 1
    lost = (x - (total - 1)) / total
    return (log(total) + lost.unless(lost.test("nan", lost), 0)).unless(total.test("eq", 1), x)


def power_of(x: Real, y: Real) -> Real:
    emit, size = x.emit, abs(x)
    high, low = _long_log(size)
    high = _as_logarithm(size, high)
    product = y * high
    result = _exp_of_sum(product, y.fma(low, y.fma(high, -product))).unless(size.test("eq", 1), y - y + 1)
    is_whole = y.rounded().test("eq", y)
    is_odd = emit.both(is_whole, (y * 0.5).rounded().test("ne", y * 0.5))
    result = result.unless(emit.both(size.test("eq", 1), is_whole), 1)
    result = result.unless(is_odd, result.with_sign_of(x))
    has_no_root = emit.both(emit.both(x.test("lt", 0), x.test("gt", -math.inf)), emit.negate(is_whole))
    return result.unless(has_no_root, math.nan).unless(emit.either(y.test("eq", 0), x.test("eq", 1)), 1)


def _powf(x: Real, y: Real) -> Real:
    """Front ends write GELU's cube as a power."""
    for exponent in (2, 3, 4):
        if y == y.number(exponent):
            return reduce(Real.__mul__, [x] * exponent)
    return power_of(x.to(f64), y.to(f64))


def _cbrt(x: Real) -> Real:
    guess = exp(log(abs(x)) / 3).with_sign_of(x)
    root = (x / (guess * guess) - guess).fma(1 / 3, guess)
    return root.unless(root.test("nan", root), x)


def _tanh(x: Real) -> Real:
    if x.type == f64:
        grown = _expm1(_clamped(abs(x), 20) * 2)
        return (grown / (grown + 2)).with_sign_of(x)
    tail = (x * x).polynomial(TANH_TAIL)
    far = ((abs(x) * (2 * _LOG2_E)).apply("ex2.approx.ftz") + 1).apply("rcp.approx.ftz").fma(-2, 1)
    return far.unless(abs(x).test("lt", TANH_EDGE), (x * x * tail).fma(x, x)).with_sign_of(x)


def _erf(x: Real) -> Real:
    if x.type == f64:
        x = _clamped(x, 6)
        # All terms of this series are positive, so nothing cancels.
        series = (x * x).polynomial([2**n / math.prod(range(1, 2 * n + 2, 2)) for n in range(104)])
        return _clamped(x * (2 / math.sqrt(math.pi)) * series * exp(-(x * x)), 1).unless(abs(x).test("eq", 6), x / 6)
    near = (x * x).polynomial(ERF_TAIL).fma(x, x)
    beyond = abs(x).apply("min", ERF_END) - 1
    power = beyond.polynomial(LOG2_ERFC)
    return near.unless(abs(x).test("ge", 1), (1 - power.apply("ex2.approx.ftz")).with_sign_of(x))


def _gaussian(x: Real) -> Real:
    """`exp(-x^2)`, with what rounding takes from the square put back."""
    square = x * x
    value = exp(-square)
    return (-x).fma(x, square).fma(value, value)


def _erfc_by_trapezoids(x: Real) -> Real:
    """For an f64 from 0.5 on: the trapezoid rule with steps of 0.5 on erfc's integral, less its pole's share."""
    square = x * x
    terms = [math.exp(-n * n / 4) / (square + n * n / 4) for n in range(13, 0, -1)]
    total = reduce(Real.__add__, [*terms, 0.5 / square])
    pole = (2 / (exp(x * (4 * math.pi)) - 1)).unless(x.test("gt", math.tau), 0)
    return (total * x * (1 / math.pi)).fma(_gaussian(x), -pole)


def _erfc(x: Real) -> Real:
    if x.type == f64:
        size = _clamped(abs(x), 28)
        taylor = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(13)]
        tail = _erfc_by_trapezoids(size).unless(size.test("lt", 0.5), (-size).fma((x * x).polynomial(taylor), 1))
    else:
        size = _clamped(abs(x), ERFC_END)
        tail = ((size - 2) / (size + 2)).polynomial(ERFC_RATIO) / size.fma(2, 1) * _gaussian(size)
    return tail.unless(x.test("lt", 0), 2 - tail)


def _rsqrt(x: Real) -> Real:
    return 1 / x.sqrt()


def _half_exp(x: Real) -> Real:
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root


def _sinh(x: Real) -> Real:
    grown = _expm1(abs(x))
    return ((grown + grown / (grown + 1)) * 0.5).unless(abs(x).test("gt", 700), _half_exp(x)).with_sign_of(x)


def _cosh(x: Real) -> Real:
    return ((exp(abs(x)) + 1 / exp(abs(x))) * 0.5).unless(abs(x).test("gt", 700), _half_exp(x))


def _asinh(x: Real) -> Real:
    size = abs(x)
    near = _log1p(size + x * x / (x.fma(x, 1).sqrt() + 1))
    return near.unless(size.test("gt", _LARGE), log(size) + _LN2).with_sign_of(x)


def _acosh(x: Real) -> Real:
    near = _log1p(x - 1 + ((x - 1) * (x + 1)).sqrt())
    return near.unless(x.test("gt", _LARGE), log(x) + _LN2).unless(x.test("lt", 1), math.nan)


def _atanh(x: Real) -> Real:
    return (_log1p(abs(x) * 2 / (1 - abs(x))) * 0.5).with_sign_of(x)


def _in_f64(function: Callable[..., Real]) -> Callable[..., Real]:
    def formula(*operands: Real) -> Real:
        return function(*(operand.to(f64) for operand in operands))

    return formula


_IN_OWN_TYPE: dict[str, Callable[..., Real]] = {
    "exp": exp,
    "exp2": _exp2,
    "expm1": _expm1,
    "log": log,
    "log2": _log2,
    "log1p": _log1p,
    "tanh": _tanh,
    "erf": _erf,
    "erfc": _erfc,
    "powf": _powf,
    "rsqrt": _rsqrt,
}
_IN_F64: dict[str, Callable[..., Real]] = {
    "log10": _log10,
    "cbrt": _cbrt,
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    **trigonometry.FUNCTIONS,
}
FUNCTIONS: dict[str, Callable[..., Real]] = {
    **{f"math.{name}": function for name, function in _IN_OWN_TYPE.items()},
    **{f"math.{name}": _in_f64(function) for name, function in _IN_F64.items()},
}
