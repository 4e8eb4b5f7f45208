"""Arrays and their subscripts, which count from the end if negative and are checked unless bounds prove them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from vyre_dialect.errors import CompileError
from vyre_dialect.frontends.loops.code import Code, Value
from vyre_dialect.frontends.loops.comparisons import holds
from vyre_dialect.frontends.loops.functions import apply
from vyre_dialect.frontends.loops.mixed import for_each_case, is_number
from vyre_dialect.frontends.loops.scalars import (
    Number,
    Scalar,
    as_int,
    bounds_of,
    convert,
    element_name,
    is_bool,
    is_constant,
    is_float,
    limits_of,
    name_of,
    operator,
    type_of,
)

_LARGEST_PADDED_SIZE = 2**24


@dataclass(frozen=True, eq=False)
class Array:
    """A memref, or with some subscripts a row of it."""

    memref: Value
    type: type  # of its elements
    shape: tuple[Number, ...]
    subscripts: tuple[Value, ...] = ()
    is_writable: bool = True
    can_be_returned: bool = False

    def at(self, code: Code, subscripts: Sequence[object]) -> "Array":
        if len(subscripts) > len(self.shape):
            raise CompileError(f"too many subscripts: the array has {len(self.shape)} axes, and gets {len(subscripts)}")
        places = [
            _place(code, whole_number(code, each), size) for each, size in zip(subscripts, self.shape, strict=False)
        ]
        return replace(
            self, shape=self.shape[len(places) :], subscripts=(*self.subscripts, *places), can_be_returned=False
        )

    def load(self, code: Code) -> Scalar:
        value = code.access(str(element_name(self.type)), "memref.load ", *self._cell())
        return Scalar(self.type, value, limits_of(self.type))

    def store(self, code: Code, number: object) -> None:
        if not self.is_writable:
            raise CompileError("an array from outside the function is a constant; pass it as an argument to write it")
        if self.shape or not is_number(number):
            raise CompileError("only a number can be stored, and only in one element; write a loop over the others")
        code.effect(
            "memref.store ", convert(code, cast_to(code, self.type, number), self.type).value, ", ", *self._cell()
        )

    def _cell(self) -> list[Any]:
        return [self.memref, "[", self.subscripts, f"] : {self.memref.type}"]


def as_tuple(value: Any) -> tuple[Any, ...]:
    return cast(tuple[Any, ...], value) if isinstance(value, tuple) else (value,)


def cast_to(code: Code, type_: type, number: Number) -> Number:
    return for_each_case(code, type_, partial(convert, code, type_=type_), number)


def whole_number(code: Code, value: object) -> Number:
    """A subscript, a size or a bound, as a Python int."""

    def as_python_int(number: Number) -> Number:
        if is_float(type_of(number)) or is_bool(type_of(number)):
            raise CompileError(f"an integer is needed here, not {name_of(type_of(number))}; use int(...) or //")
        return convert(code, number, int)

    def evaluate(number: Any) -> int:
        return operator.index(None if is_bool(type_of(number)) else number)

    if not is_number(value):
        raise CompileError("an integer is needed here; slices, lists and arrays cannot stand for one, so write a loop")
    return for_each_case(code, evaluate, as_python_int, value)


def _place(code: Code, subscript: Number, size: Number) -> Value:
    is_negative, (low, high) = holds(code, operator.lt, subscript, 0), bounds_of(code, subscript)
    least = apply(code, operator.neg, size)
    is_inside = code.both(holds(code, operator.ge, subscript, least), holds(code, operator.lt, subscript, size))
    code.require(is_inside, f"a subscript is out of range{f' for an axis of size {size}' if is_constant(size) else ''}")
    place = as_int(code, subscript, "index")
    if low >= 0:
        return place
    from_the_end = code.arithmetic("arith.addi", place, as_int(code, size, "index"))
    return from_the_end if high < 0 else code.select(is_negative, from_the_end, place)


def element_type(dtype: Any) -> type:
    try:
        type_: type = cast(Any, np).dtype(dtype).type
    except TypeError:
        raise CompileError("this is no dtype; name one of numpy's, such as np.float32") from None
    if element_name(type_) is None:
        raise CompileError(f"kernels have no {name_of(type_)}; use a float, integer or bool type of 8 to 64 bits")
    return type_


def memref_type(shape: Sequence[int | str], type_: type, layout: str = "") -> str:
    return f"memref<{'x'.join([*map(str, shape), str(element_name(type_))])}{layout}>"


def allocate(code: Code, shape: object, dtype: object, fill: Number | None, is_in_loop: bool) -> Array:
    """An array whose size changes from one iteration to the next gets room for the largest."""
    type_, sizes = element_type(dtype), [whole_number(code, size) for size in as_tuple(shape)]
    for size in sizes:
        code.require(holds(code, operator.ge, size, 0), "negative dimensions are not allowed")
    largest = [max(bounds_of(code, size)[1], 0) for size in sizes]
    is_static = [
        is_constant(size) or (is_in_loop and most <= _LARGEST_PADDED_SIZE)
        for size, most in zip(sizes, largest, strict=True)
    ]
    name = memref_type([most if static else "?" for most, static in zip(largest, is_static, strict=True)], type_)
    dynamic = [as_int(code, size, "index") for size, static in zip(sizes, is_static, strict=True) if not static]
    memref = code.access(name, "memref.alloc(", dynamic, f") : {name}")
    if fill is not None:
        value = convert(code, cast_to(code, type_, fill), type_).value
        code.effect("linalg.fill ins(", value, f" : {value.type}) outs(", memref, f" : {name})")
    return Array(memref, type_, tuple(sizes), can_be_returned=True)


def table(code: Code, values: Any, type_: type) -> Array:
    """A numpy array that is a constant of the program."""
    name = memref_type(values.shape, type_)
    if not values.size or is_bool(type_):
        contents = str(values.tolist()).lower() if values.size else ""
    else:
        contents = f'"0x{values.astype(type_).tobytes().hex()}"'
    symbol = code.tables.setdefault(f"{name} = dense<{contents}>", f"@table.{len(code.tables)}")
    return Array(code.access(name, f"memref.get_global {symbol} : {name}"), type_, values.shape, is_writable=False)
