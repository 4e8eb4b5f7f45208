"""Attributes and subscripts of arrays, tuples and whatever comes from outside; and new arrays."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from vyre_dialect.errors import CompileError
from vyre_dialect.frontends.loops.arrays import Array, allocate, as_tuple, element_type, table
from vyre_dialect.frontends.loops.code import Code
from vyre_dialect.frontends.loops.functions import apply
from vyre_dialect.frontends.loops.mixed import Mixed, is_number, usable
from vyre_dialect.frontends.loops.outside import Outside
from vyre_dialect.frontends.loops.scalars import Number, Scalar, is_constant, operator, type_of

_FILLS: dict[Any, int | None] = {np.zeros: 0, np.empty: None, np.ones: 1}
_FILLS_OF_LIKE: dict[Any, int | None] = {np.zeros_like: 0, np.empty_like: None, np.ones_like: 1}
ALLOCATORS = (*_FILLS, *_FILLS_OF_LIKE, np.full)


@dataclass(frozen=True)
class Objects:
    code: Code
    outside: Outside

    def sequence(self, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, tuple | list):
            raise CompileError("a tuple is needed here")
        return tuple(map(usable, self.outside.items(cast(Any, value)) if isinstance(value, list) else cast(Any, value)))

    def attribute(self, holder: Any, name: str) -> Any:
        if isinstance(holder, np.ndarray):
            holder = self.as_array(holder)
        if not isinstance(holder, Array | Scalar | Mixed):
            return self.outside.attribute(holder, name)
        if not isinstance(holder, Array) or name not in ("shape", "ndim", "size", "dtype"):
            raise CompileError(f"jit has no .{name}; arrays have .shape, .ndim, .size and .dtype, and numbers nothing")
        if name == "size":
            size: Number = 1
            for each in holder.shape:
                size = apply(self.code, operator.mul, size, each)
            return size
        return {"shape": holder.shape, "ndim": len(holder.shape), "dtype": np.dtype(holder.type)}[name]

    def subscript(self, holder: Any, key: Any) -> Any:
        if issubclass(holder.__class__, tuple | list | dict) and is_fixed(key):
            return usable(self.outside.item(self.sequence(holder) if type(key) is slice else holder, cast(Any, key)))
        cell = self.as_array(holder).at(self.code, as_tuple(key))
        return cell if cell.shape else cell.load(self.code)

    def as_array(self, value: Any) -> Array:
        if isinstance(value, np.ndarray):
            array = cast(Any, value)
            self.outside.watch_contents(array)
            return table(self.code, array, element_type(array.dtype))
        if isinstance(value, tuple | list):
            items = self.sequence(value)
            if not all(map(is_constant, items)) or len({type_of(item) for item in items}) != 1:
                raise CompileError("a subscript that varies needs an array, or constants that all have one type")
            return table(self.code, np.array(items), type_of(items[0]))
        if not isinstance(value, Array):
            raise CompileError("this is not an array; pass it as an argument, or make it with np.zeros or np.empty")
        return value

    def allocate(self, callee: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], is_in_loop: bool) -> Array:
        names = ["shape", *["fill_value"] * (callee is np.full), "dtype"]
        given = dict(zip(names, arguments, strict=False)) | keywords
        if len(given) != len(arguments) + len(keywords) or not {*names[:-1]} <= given.keys() <= {*names}:
            raise CompileError(f"np.{callee.__name__} takes only {', '.join(names)} here")
        shape, dtype, fill = given["shape"], given.get("dtype"), _FILLS.get(callee)
        if callee in _FILLS_OF_LIKE:
            like = self.as_array(shape)
            shape, dtype, fill = like.shape, like.type if dtype is None else dtype, _FILLS_OF_LIKE[callee]
        elif callee is np.full:
            fill = as_number(given["fill_value"])
            if dtype is None and isinstance(fill, Mixed):
                raise CompileError("the type of this value depends on the path that leads here; pass a dtype")
            dtype = dtype if dtype is not None else type_of(fill)
        return allocate(self.code, shape, dtype, fill, is_in_loop)


def is_fixed(value: Any) -> bool:
    """Whether it is known while compiling, and cannot change unseen."""
    if value.__class__ is slice:
        return is_fixed((value.start, value.stop, value.step))
    if isinstance(value, tuple):
        return all(map(is_fixed, cast(tuple[Any, ...], value)))
    return not isinstance(value, Array | Scalar | Mixed) and type(value).__hash__ is not None


def as_number(value: Any) -> Number:
    if is_number(value):
        return value
    kind = "an array" if isinstance(value, Array | np.ndarray) else f"a {type(value).__name__}"
    raise CompileError(f"a number is needed here, not {kind}; jit has no arithmetic on whole arrays, so write a loop")
