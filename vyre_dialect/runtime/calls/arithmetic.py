"""The arith and math ops of host code."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from vyre_dialect.errors import LaunchError
from vyre_dialect.runtime.calls.scalars import Number, ScalarType

_Function = Callable[..., Any]
_ORDERS = ("lt", "le", "gt", "ge")
_WIDEST_SHIFT = 64


def _same(value: Number) -> Number:
    return value


def _divide(a: int, b: int) -> int:
    """Toward zero."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _remainder(a: int, b: int) -> int:
    return a - b * _divide(a, b)


def _divide_up(a: int, b: int) -> int:
    return -(-a // b)


def _shift_left(a: int, b: int) -> int:
    return a << min(b, _WIDEST_SHIFT)


def _shift_right(a: int, b: int) -> int:
    return a >> abs(b)


def _power(a: int, b: int) -> int:
    return pow(a, b, 1 << 64) if b >= 0 else _divide(1, a) ** (2 + b % 2)


def _select(condition: int, a: Number, b: Number) -> Number:
    return a if condition else b


def _to_integer(value: float) -> int:
    return int(value) if math.isfinite(value) else 0


def _fma(a: float, b: float, c: float) -> float | Fraction:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    return Fraction(a) * Fraction(b) + Fraction(c) if math.isfinite(c) else c


def _rsqrt(value: float) -> float:
    return 1 / np.sqrt(value)


def _round_away(value: float) -> float:
    fraction, whole = math.modf(value)
    return whole + math.copysign(abs(fraction) >= 0.5, value)


def _whole_power(base: float, exponent: int) -> float:
    """The sign comes from the integer, which as a float may have lost its last bit."""
    return math.copysign(np.float_power(abs(base), float(exponent)), base if exponent % 2 else 1)


def _extreme(usual: _Function, pick: _Function) -> _Function:
    """Minus zero is less than zero."""

    def function(a: float, b: float) -> float:
        return pick(a, b, key=partial(math.copysign, 1)) if a == b else usual(a, b)

    return function


_ON_SIGNED: dict[str, _Function] = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "absi": abs, "ipowi": _power},
    **{"divsi": _divide, "remsi": _remainder, "floordivsi": int.__floordiv__, "ceildivsi": _divide_up},
    **{"andi": int.__and__, "ori": int.__or__, "xori": int.__xor__, "shrsi": _shift_right},
    **{"minsi": min, "maxsi": max, "select": _select, "cmpi.eq": operator.eq, "cmpi.ne": operator.ne},
    **{f"cmpi.s{order}": getattr(operator, order) for order in _ORDERS},
    **dict.fromkeys(("index_cast", "trunci", "extsi", "sitofp", "extf", "truncf"), _same),
    **{"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "negf": np.negative},
    **{"maximumf": _extreme(np.maximum, max), "minimumf": _extreme(np.minimum, min), "remf": np.fmod},
    **{"maxnumf": _extreme(np.fmax, max), "minnumf": _extreme(np.fmin, min), "erfc": math.erfc},
    **{"fptosi": _to_integer, "fptoui": _to_integer, "fma": _fma, "absf": abs, "erf": math.erf, "rsqrt": _rsqrt},
    **{"powf": np.float_power, "fpowi": _whole_power, "roundeven": np.rint, "round": _round_away},
    **{
        name: getattr(np, name)
        for name in (
            *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt"),
            *("ceil", "floor", "trunc", "copysign"),
        )
    },
}
_ON_UNSIGNED: dict[str, _Function] = {
    **{"divui": int.__floordiv__, "remui": operator.mod, "ceildivui": _divide_up, "minui": min, "maxui": max},
    **{"shli": _shift_left, "shrui": _shift_right, "ctpop": int.bit_count},
    **{f"cmpi.u{order}": getattr(operator, order) for order in _ORDERS},
    **dict.fromkeys(("extui", "uitofp"), _same),
}
# These give twice the bits, of which a step takes the low or the high half.
_EXTENDED: dict[str, _Function] = {
    "addui_extended": operator.add,
    "mului_extended": operator.mul,
    "mulsi_extended": operator.mul,
}


def evaluate(name: str, operands: Sequence[Any], operand_type: ScalarType, type: ScalarType) -> Number:
    try:
        if not (operand_type.is_float or type.is_float):
            return type.wrap(_exact(name, operands, operand_type, type))
        with np.errstate(all="ignore"):
            value = _exact(name, operands, operand_type, type)
            return type.wrap(_ready_to_round(value, type) if type.is_float else value)
    except ZeroDivisionError:
        raise LaunchError(f"host code divides by zero in {name}; check the sizes and scalar arguments") from None


def _ready_to_round(value: Number | Fraction, type: ScalarType) -> float:
    """A float that `type.wrap` takes to the nearest of its type, though it may round twice on the way."""
    try:
        nearest = float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    if type.bits == 64 or not nearest or not math.isfinite(nearest):
        return nearest
    # Rounding to odd, with bits to spare, keeps an inexact value off the ties.
    step = Fraction(2) ** (math.frexp(nearest)[1] - (type.bits + 1))
    steps, lost = divmod(abs(Fraction(value)), step)
    return math.copysign((steps | bool(lost)) * step, nearest)


def _exact(name: str, operands: Sequence[Any], source: ScalarType, type: ScalarType) -> Any:
    if name in _ON_SIGNED:
        return _ON_SIGNED[name](*operands)
    if name in _ON_UNSIGNED:
        return _ON_UNSIGNED[name](*map(source.unsigned, operands))
    op, _, variant = name.partition(".")
    if op == "cmpf":
        return _compare_floats(variant, *operands)
    if op == "bitcast":
        return type.decode(source.encode(operands[0]))
    if op in _EXTENDED:
        whole = _EXTENDED[op](*(operands if op == "mulsi_extended" else map(source.unsigned, operands)))
        return whole >> (source.bits if variant == "high" else 0)
    if op in ("ctlz", "cttz"):
        digits = f"{source.unsigned(operands[0]):0{source.bits}b}"
        return source.bits - len(digits.lstrip("0") if op == "ctlz" else digits.rstrip("0"))
    raise LaunchError(f"the host cannot compute {name}; move it into a loop that stores its result")


def _compare_floats(predicate: str, a: float, b: float) -> bool:
    is_ordered = a == a and b == b
    if predicate in (fixed := {"false": False, "true": True, "ord": is_ordered, "uno": not is_ordered}):
        return fixed[predicate]
    return getattr(operator, predicate[1:])(a, b) if is_ordered else predicate[0] == "u"
