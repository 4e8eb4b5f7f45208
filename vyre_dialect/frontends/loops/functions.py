"""The functions of numbers that Python, `math` and numpy have."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from vyre_dialect.errors import CompileError
from vyre_dialect.frontends.loops.code import Code
from vyre_dialect.frontends.loops.integers import Integers
from vyre_dialect.frontends.loops.mixed import Mixed, for_each_case, merged
from vyre_dialect.frontends.loops.operators import operate
from vyre_dialect.frontends.loops.scalars import (
    Number,
    Scalar,
    bits_of,
    convert,
    is_bool,
    is_constant,
    is_float,
    is_number_type,
    operator,
    result_type,
    type_of,
)

Rule = Callable[..., Number]
"""Takes the code and numbers of one type each."""

_SAME_NAMES = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh copysign".split()  # noqa: SIM905
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
_OPS = {
    **{name: f"math.{name}" for name in (*_SAME_NAMES, "erf", "erfc", "fma")},
    **{f"{prefix}{name}": f"math.a{name}" for name in _INVERSES for prefix in ("a", "arc")},
    "fabs": "math.absf",
    "pow": "math.powf",
}
_ROUNDINGS = {"floor": "math.floor", "ceil": "math.ceil", "trunc": "math.trunc", "rint": "math.roundeven"}
_TESTS = ("isnan", "isinf", "isfinite")
_NUMPY_OPERATORS: dict[str, Any] = {"abs": abs, "negative": operator.neg, "power": operator.pow, "mod": operator.mod}


def apply(code: Code, function: Callable[..., Any], *operands: Number) -> Number:
    """One of Python's operators."""
    return for_each_case(code, function, partial(operate, code, function), *operands)


def truth(code: Code, number: Number) -> bool | Scalar:
    outcome = for_each_case(code, bool, partial(convert, code, type_=bool), number)
    return (
        outcome.value is code.true
        if isinstance(outcome, Scalar) and outcome.value in (code.true, code.false)
        else outcome
    )


def _require_count(name: str, operands: tuple[Number, ...]) -> None:
    count = 3 if name == "math.fma" else 2 if name in ("math.atan2", "math.copysign", "math.powf", "arith.remf") else 1
    if len(operands) != count:
        raise CompileError(f"this function takes {count} arguments here, but gets {len(operands)}")


def _of_math(name: str, code: Code, *operands: Number) -> Number:
    """It works on Python floats. Where f32s go in and the result is rounded to one, it is computed in f32."""
    if name == "math.log" and len(operands) == 2:
        return operate(code, operator.truediv, *(_of_math(name, code, operand) for operand in operands))
    _require_count(name, operands)
    wide = [convert(code, operand, float) for operand in operands]
    narrow = [
        convert(code, each, np.float32).value
        for each in operands
        if is_float(type_of(each)) and bits_of(type_of(each)) <= 32
    ]
    narrowed = Scalar(np.float32, code.arithmetic(name, *narrow)) if len(narrow) == len(wide) else None
    return Scalar(float, code.arithmetic(name, *(each.value for each in wide)), narrowed=narrowed)


def _of_numpy(function: Any, name: str, code: Code, *operands: Number) -> Scalar:
    type_ = result_type(function, *operands)
    if not is_float(type_):  # a rounding of an integer
        return convert(code, operands[0], type_)
    wide = type_ if bits_of(type_) >= 32 else np.float32
    values = (convert(code, convert(code, operand, type_), wide).value for operand in operands)
    return convert(code, Scalar(wide, code.arithmetic(name, *values)), type_)


def _as_numpy(function: Any, on_numbers: Any, code: Code, *operands: Number) -> Number:
    type_ = result_type(function, *operands)
    return operate(code, on_numbers, *(convert(code, operand, type_) for operand in operands))


def _rounded_to_int(name: str, code: Code, *operands: Number) -> Scalar:
    _require_count(name, operands)
    (number,) = operands
    if is_float(type_of(number)):
        wide = convert(code, number, np.float32 if bits_of(type_of(number)) <= 32 else float)
        number = Scalar(wide.type, code.arithmetic(name, wide.value))
    return convert(code, number, int)


def _test(name: str, type_: type, code: Code, *operands: Number) -> Number:
    _require_count(name, operands)
    if not is_float(type_of(operands[0])):
        return type_(name == "isfinite")
    value = convert(code, operands[0], type_of(operands[0])).value
    return Scalar(type_, code.pure("i1", f"math.{name} ", value, f" : {value.type}"), (0, 1))


def _numpy_extreme(function: Any, builtin: Any, on_floats: str, code: Code, *operands: Number) -> Number:
    type_ = result_type(function, *operands)
    if is_float(type_):
        return _of_numpy(function, on_floats, code, *operands)
    return Integers(code, type_).extreme(builtin, *operands)


def _cast(type_: type, code: Code, *operands: Number) -> Scalar:
    _require_count("cast", operands)
    return convert(code, operands[0], type_)


def _builtin(function: Any, code: Code, *operands: Number) -> Number:
    return operate(code, function, *operands)


_RULES: dict[Any, Rule] = {
    **{getattr(math, name): partial(_of_math, op) for name, op in _OPS.items() if hasattr(math, name)},
    **{
        getattr(np, name): partial(_of_numpy, getattr(np, name), op)
        for name, op in (_OPS | _ROUNDINGS).items()
        if hasattr(np, name)
    },
    **{getattr(np, name): partial(_as_numpy, getattr(np, name), each) for name, each in _NUMPY_OPERATORS.items()},
    **{getattr(math, name): partial(_rounded_to_int, op) for name, op in _ROUNDINGS.items() if hasattr(math, name)},
    **{getattr(math, name): partial(_test, name, bool) for name in _TESTS},
    **{getattr(np, name): partial(_test, name, np.bool_) for name in _TESTS},
    math.fmod: partial(_of_math, "arith.remf"),
    np.maximum: partial(_numpy_extreme, np.maximum, max, "arith.maximumf"),
    np.minimum: partial(_numpy_extreme, np.minimum, min, "arith.minimumf"),
    round: partial(_rounded_to_int, "math.roundeven"),
    abs: partial(_builtin, abs),
    pow: partial(_builtin, operator.pow),
}


def _extreme(code: Code, function: Any, best: Number, other: Number) -> Number:
    """As in Python, it is one of the two, with its own type: the first, unless the second beats it."""
    if is_constant(best) and is_constant(other):
        return function(best, other)
    is_plain = not isinstance(best, Mixed) and not isinstance(other, Mixed) and type_of(best) is type_of(other)
    if is_plain and not is_float(type_of(best)) and not is_bool(type_of(best)):
        return Integers(code, type_of(best)).extreme(function, best, other)
    beats = truth(code, apply(code, operator.gt if function is max else operator.lt, other, best))
    return (
        merged(code, [(code.true, best), (beats.value, other)])
        if isinstance(beats, Scalar)
        else other
        if beats
        else best
    )


def emitter_of(code: Code, function: Any) -> Callable[..., Number] | None:
    """What writes a call of it with numbers."""
    if function in (max, min):
        return lambda *numbers: reduce(partial(_extreme, code, function), numbers)
    rule = partial(_cast, function) if is_number_type(function) else _RULES.get(function)
    return rule and partial(for_each_case, code, function, partial(rule, code))
