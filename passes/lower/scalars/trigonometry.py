"""The circular functions and their inverses in f64, for arguments of any size."""

import math
from collections.abc import Callable

from vyre_dialect.ir.approximations import PI_BITS, scaled_pi
from vyre_dialect.passes.lower.emission.code import made_by
from vyre_dialect.passes.lower.scalars.reals import Real, two_sum

_DIGIT_BITS = 53
_HUGE = 2.0**30  # below this, three digits of pi reduce an angle
_HEADROOM = 200  # moves the last digits of 1 / pi up into the range of f64


def _digits(scaled: int, count: int, power: int = 0) -> list[float]:
    """Floats that add up to `scaled` over two to the `PI_BITS`, times two to the `power`."""
    shifts = (scaled.bit_length() - _DIGIT_BITS * place for place in range(1, count + 1))
    return [math.ldexp((scaled >> shift) % (1 << _DIGIT_BITS), shift - PI_BITS + power) for shift in shifts]


def _reduce_huge(x: Real) -> tuple[Real, Real]:
    """Multiplies exactly by each digit of 1 / (2 pi), and keeps only the fractions of a turn."""
    count = 5 if made_by(x.value, "cvt.f64.f32") else 22
    x = x * 2.0**-_HEADROOM
    turns = rest = x.number(0)
    for digit in _digits((1 << 2 * PI_BITS) // (2 * scaled_pi()), count, _HEADROOM):
        large = x * digit
        for part in (large, x.fma(digit, -large)):
            turns, lost = two_sum(turns, part - part.rounded())
            rest += lost
    quarters = (turns * 4).rounded()
    return (quarters.fma(-0.25, turns) + rest) * math.tau, quarters


def _reduce(x: Real) -> tuple[Real, Real]:
    """An angle within an eighth of a turn, and how many quarter turns lie between it and `x`."""
    emit, quarters, angle = x.emit, (x * (2 / math.pi)).rounded(), x
    for digit in _digits(scaled_pi() // 2, 3):
        angle = quarters.fma(-digit, angle)
    results, skip = [emit.fresh(64), emit.fresh(64)], emit.new_label("reduced")
    with emit.scope() as rare:
        emit.copy(results, [part.value for part in _reduce_huge(x)])
    emit.copy(results, [angle.unless(x.test("eq", 0), x).value, quarters.value])
    emit.branch(skip, abs(x).test("lt", _HUGE))
    emit.code.extend(rare)
    emit.label(skip)
    return x.like(results[0]), x.like(results[1])


def _sine(angle: Real, quarters: Real) -> Real:
    square = angle * angle
    odd, even = (
        square * square.polynomial([(-1) ** n / math.factorial(2 * n + first) for n in range(1, 9)]) for first in (1, 0)
    )
    quadrant = (quarters * 0.25).rounded("rmi").fma(-4, quarters)
    value = odd.fma(angle, angle).with_sign_of(angle).unless(abs(quadrant - 2).test("eq", 1), even + 1)
    return value.unless(quadrant.test("ge", 2), -value)


def _sin(x: Real) -> Real:
    return _sine(*_reduce(x))


def _cos(x: Real) -> Real:
    angle, quarters = _reduce(x)
    return _sine(angle, quarters + 1)


def _tan(x: Real) -> Real:
    angle, quarters = _reduce(x)
    return _sine(angle, quarters) / _sine(angle, quarters + 1)


def _atan2(y: Real, x: Real) -> Real:
    rise, run = abs(y), abs(x)
    is_steep = rise.test("gt", run)
    slope = rise.unless(is_steep, run) / run.unless(is_steep, rise)
    slope = slope.unless(rise.test("eq", run), x.number(1).unless(run.test("eq", 0), 0))
    is_far = slope.test("gt", 0.5)
    t = slope.unless(is_far, (slope - 1) / (slope + 1))
    angle = (t * t * (t * t).polynomial([(-1) ** n / (2 * n + 1) for n in range(1, 27)])).fma(t, t)
    angle = angle.unless(is_far, angle + math.pi / 4)
    angle = angle.unless(is_steep, math.pi / 2 - angle)
    return angle.unless(x.number(1).with_sign_of(x).test("lt", 0), math.pi - angle).with_sign_of(y)


def _other_leg(x: Real) -> Real:
    return ((1 - x) * (x + 1)).sqrt()


def _atan(x: Real) -> Real:
    return _atan2(x, x.number(1))


def _asin(x: Real) -> Real:
    return _atan2(x, _other_leg(x))


def _acos(x: Real) -> Real:
    return _atan2(_other_leg(x), x)


FUNCTIONS: dict[str, Callable[..., Real]] = {
    "sin": _sin,
    "cos": _cos,
    "tan": _tan,
    "asin": _asin,
    "acos": _acos,
    "atan": _atan,
    "atan2": _atan2,
}
