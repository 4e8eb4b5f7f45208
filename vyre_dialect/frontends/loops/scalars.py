"""Numbers with the types that Python and numpy give them. One that is known while compiling is just itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from vyre_dialect.errors import CompileError
from vyre_dialect.frontends.loops.code import Bounds, Code, Value
from vyre_dialect.isa.elements import ELEMENTS

operator: Any = import_module("operator")  # its stubs leave half of the functions untyped
Operator = Callable[..., Any]

PYTHON_TYPES = (bool, int, float)
INT64: Bounds = (-(2**63), 2**63 - 1)
TOO_LARGE = "a Python int outgrows 64 bits here; use a numpy integer, which wraps, or a float"
_LARGEST_INDEX = 2**48
_FLOATS = {element.dtype: element.mlir for element in ELEMENTS.values() if element.is_float and element.bits >= 8}
_FLOATS["float32"] = "f32"
_DTYPES = {*_FLOATS, "bool", "longlong", "ulonglong", *(f"{sign}int{8 << n}" for sign in ("", "u") for n in range(4))}


@dataclass(frozen=True)
class Scalar:
    """A number that is known only when the program runs. A Python int is an `index` while its bounds allow."""

    type: type
    value: Value
    bounds: Bounds = (0, 0)  # of an integer
    narrowed: "Scalar | None" = None  # stands in for this f64 where it is rounded to 32 bits or fewer


@dataclass(frozen=True)
class Held:
    """A number that is kept in one of another type. A `constant` may be rounded there; any other is exact."""

    type: type
    holder: Scalar
    constant: Any | None = None


Number = Scalar | Held | Any


def is_number_type(value: object) -> bool:
    is_numpys = isinstance(value, type) and np.generic in value.__mro__ and value.__name__ in _DTYPES
    return is_numpys or any(value is each for each in PYTHON_TYPES)


def is_constant(value: object) -> bool:
    return is_number_type(type(value))


def type_of(number: Number) -> type:
    return number.type if isinstance(number, Scalar | Held) else number.__class__


@cache
def element_name(type_: type) -> str | None:
    """MLIR's name for the type, as an array holds it."""
    dtype: np.dtype[Any] = np.dtype(type_)
    return {"b": "i1", "i": f"i{8 * dtype.itemsize}", "u": f"i{8 * dtype.itemsize}"}.get(
        dtype.kind, _FLOATS.get(dtype.name)
    )


def name_of(type_: type) -> str:
    return type_.__name__ if type_ in PYTHON_TYPES else f"np.{type_.__name__}"


def result_type(function: Operator, *operands: Number) -> type:
    """What Python and numpy give for a sample of the operands."""
    types = [type_of(operand) for operand in operands]
    try:
        with np.errstate(all="ignore"):
            result = type_of(function(*(each(1) for each in types)))
    except TypeError as error:
        raise CompileError(f"Python refuses this for {' and '.join(map(name_of, types))}: {error}") from None
    if element_name(result) is None:
        raise CompileError(f"the result would be a {name_of(result)}, which kernels lack; cast the operands")
    return result


def is_float(type_: type) -> bool:
    return np.dtype(type_).kind not in "biu"


def is_bool(type_: type) -> bool:
    return type_ in (bool, np.bool_)


def bits_of(type_: type) -> int:
    return 1 if is_bool(type_) else 8 * np.dtype(type_).itemsize


@cache
def limits_of(type_: type) -> Bounds:
    if is_float(type_) or is_bool(type_):
        return 0, int(is_bool(type_))
    limits = np.iinfo(np.dtype(type_).name)
    return limits.min, limits.max


def is_within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def spelling(type_: type, bounds: Bounds) -> str:
    is_index = type_ is int and is_within(bounds, (-_LARGEST_INDEX, _LARGEST_INDEX))
    return "index" if is_index else str(element_name(type_))


def bounds_of(code: Code, number: Number) -> Bounds:
    if is_float(type_of(number)):
        return 0, 0
    if isinstance(number, Scalar):
        return code.bounds_here(number.value, number.bounds)
    if isinstance(number, Held) and number.constant is None:
        return limits_of(number.type) if is_float(number.holder.type) else _wrapped(number.holder.bounds, number.type)
    constant: Any = number.constant if isinstance(number, Held) else number
    return int(constant), int(constant)


def _wrapped(bounds: Bounds, type_: type) -> Bounds:
    return bounds if is_within(bounds, limits_of(type_)) else limits_of(type_)


def nearest(number: Any, type_: type) -> Any:
    """What a holder of that type has for a constant."""
    try:
        with np.errstate(all="ignore"):
            return type_(number)
    except (OverflowError, ValueError):
        return type_(0)


def is_same(first: Any, second: Any) -> bool:
    """Of two constants. Unlike `==`, it tells -0.0 from 0.0 and takes NaN for itself."""
    return type(first) is type(second) and np.asarray(first).tobytes() == np.asarray(second).tobytes()


def literal(code: Code, number: Any, name: str | None = None) -> Value:
    name = name or spelling(type_of(number), bounds_of(code, number))
    if is_float(type_of(number)):
        return code.constant(f"0x{int.from_bytes(np.asarray(number).tobytes(), 'little'):X}", name)
    if type(number) is int and not is_within((number, number), INT64):
        raise CompileError(TOO_LARGE)
    bits = bits_of(type_of(number))
    return code.constant(str(int(number) - (2**bits if bits > 1 and int(number) >= 2 ** (bits - 1) else 0)), name)


def as_int(code: Code, number: Number, name: str) -> Value:
    """An integer as a Python int, in `index` or `i64`."""
    if is_constant(number):
        return literal(code, bounds_of(code, number)[0], name)
    return code.cast("index_cast", convert(code, number, int).value, name)


def convert(code: Code, number: Number, type_: type, *, is_checked: bool = True) -> Scalar:
    """As `type_(number)` does. Where that raises for an integer that is out of range, an assertion fails."""
    if isinstance(number, Held):
        if number.constant is None:
            is_direct = is_float(type_) and is_float(number.type)
            own = number.holder if is_direct else convert(code, number.holder, number.type, is_checked=False)
            return convert(code, own, type_, is_checked=is_checked)
        rounded, wanted = nearest(number.constant, number.holder.type), nearest(number.constant, type_)
        is_held = is_same(nearest(rounded, type_), wanted) and (is_float(type_) or wanted == number.constant == rounded)
        return convert(code, number.holder if is_held else number.constant, type_, is_checked=not is_held)
    if not isinstance(number, Scalar):
        return _constant(code, number, type_)
    source, bounds = number.type, bounds_of(code, number)
    if source is type_:
        return replace(number, bounds=bounds)
    if is_bool(type_):
        return Scalar(type_, _is_true(code, number), (0, 1))
    if is_float(type_):
        return _to_float(code, number, type_)
    if is_float(source):
        return _from_float(code, number, type_, is_checked)
    if is_checked and int in (source, type_) and not is_within(bounds, limits_of(type_)):
        _require_fit(code, number, type_)
    value, bounds = (
        code.cast("index_cast", number.value, "i64") if source is int else number.value,
        _wrapped(bounds, type_),
    )
    extend = "extsi" if limits_of(source)[0] else "extui"
    value = code.cast(extend if bits_of(source) < bits_of(type_) else "trunci", value, str(element_name(type_)))
    return Scalar(type_, code.cast("index_cast", value, spelling(type_, bounds)), bounds)


def _constant(code: Code, number: Any, type_: type) -> Scalar:
    try:
        with np.errstate(all="ignore"):
            converted: Any = type_(number)
    except (OverflowError, ValueError) as error:  # only if this code is reached
        code.require(code.false, str(error))
        converted = type_(0)
    return Scalar(type_, literal(code, converted), bounds_of(code, converted))


def _is_true(code: Code, number: Scalar) -> Value:
    if is_bool(number.type):
        return number.value
    zero = literal(code, number.type(0), number.value.type)
    return code.compare(*(("cmpf", "une") if is_float(number.type) else ("cmpi", "ne")), number.value, zero)


def _to_float(code: Code, number: Scalar, type_: type) -> Scalar:
    name, source = str(element_name(type_)), number.type
    if not is_float(source):
        value = code.cast("index_cast", number.value, "i64") if source is int else number.value
        return Scalar(type_, code.cast("sitofp" if limits_of(source)[0] else "uitofp", value, name))
    if number.narrowed and bits_of(type_) <= 32:
        return convert(code, number.narrowed, type_)
    if bits_of(source) == bits_of(type_) and number.value.type != name:
        return convert(code, convert(code, number, np.float32), type_)
    value = code.cast("extf" if bits_of(source) < bits_of(type_) else "truncf", number.value, name)
    return Scalar(
        type_, value, narrowed=None if bits_of(type_) < 64 else number if bits_of(source) < 64 else number.narrowed
    )


def _from_float(code: Code, number: Scalar, type_: type, is_checked: bool) -> Scalar:
    if type_ is int and is_checked:
        require_int64(code, number, "this is NaN, infinite or too large for an int of 64 bits")
    if type_ is np.uint64:
        return Scalar(type_, code.cast("fptoui", number.value, "i64"), limits_of(type_))
    whole = np.int32 if is_within(limits_of(type_), limits_of(np.int32)) else np.int64
    value = code.cast("fptosi", number.value, str(element_name(whole)))
    return convert(code, Scalar(whole, value, limits_of(whole)), type_)


def require_int64(code: Code, estimate: Scalar, message: str) -> None:
    """The limit is a little less than 2^63, since the float may be rounded."""
    wide = convert(code, estimate, np.float32 if bits_of(estimate.type) <= 32 else float)
    limit = literal(code, wide.type(2.0**63 * (1 - 2.0**-50)))
    code.require(code.compare("cmpf", "olt", code.arithmetic("math.absf", wide.value), limit), message)


def _require_fit(code: Code, number: Scalar, type_: type) -> None:
    value, (low, high) = code.cast("index_cast", number.value, "i64"), limits_of(type_)
    at_least = code.compare("cmpi", "sge", value, literal(code, 0 if type_ is int else low, "i64"))
    at_most = code.compare("cmpi", "sle", value, literal(code, min(high, INT64[1]), "i64"))
    message = TOO_LARGE if type_ is int else f"a Python int is out of bounds for {name_of(type_)}"
    code.require(code.both(at_least, at_most), message)
