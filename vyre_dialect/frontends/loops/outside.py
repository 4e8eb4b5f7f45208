"""What a function reads from outside itself. Each read is repeated before a call, in case it has changed."""

import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from vyre_dialect.errors import CompileError
from vyre_dialect.frontends.loops.scalars import is_constant, is_same

_MISSING = object()
_IMMUTABLE = (tuple, str, np.dtype, np.finfo, np.iinfo, np.generic)


class Outside:
    def __init__(self) -> None:
        self._keys: set[tuple[int, object]] = set()
        self._reads: list[Callable[[], object]] = []
        self._values: list[object] = []
        self._arrays: list[tuple[Any, tuple[object, ...]]] = []

    def is_unchanged(self) -> bool:
        try:
            if not all(map(operator.is_, map(operator.call, self._reads), self._values)):
                pairs = zip(map(operator.call, self._reads), self._values, strict=True)
                if not all(now is then or (is_constant(now) and is_same(now, then)) for now, then in pairs):
                    return False
        except (AttributeError, LookupError, ValueError):  # it was deleted
            return False
        return not self._arrays or all(_contents(array) == contents for array, contents in self._arrays)

    def _watch(self, holder: object, key: object, read: Callable[[], object]) -> Any:
        value = read()
        if not isinstance(holder, _IMMUTABLE) and (id(holder), key) not in self._keys:
            self._keys.add((id(holder), key))
            self._reads.append(read)
            self._values.append(value)
        return value

    def name(self, function: FunctionType, name: str) -> Any:
        if name in function.__code__.co_freevars:
            cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
            try:
                return self.attribute(cell, "cell_contents")
            except ValueError:
                raise CompileError(f"{name} has no value yet") from None
        scopes: list[dict[str, object]] = [function.__globals__, function.__builtins__]
        for scope in scopes:
            if (value := self._watch(scope, ("name", name), partial(scope.get, name, _MISSING))) is not _MISSING:
                return value
        raise CompileError(f"{name} is not defined")

    def attribute(self, holder: object, name: str) -> Any:
        try:
            return self._watch(holder, ("attribute", name), partial(getattr, holder, name))
        except AttributeError as error:
            raise CompileError(str(error)) from None

    def item(self, holder: Any, key: object) -> Any:
        try:
            return self._watch(holder, ("item", key), partial(operator.getitem, holder, key))
        except (LookupError, TypeError) as error:
            raise CompileError(f"{type(error).__name__}: {error}") from None

    def items(self, holder: list[object]) -> tuple[object, ...]:
        return tuple(self.item(holder, index) for index in range(self._watch(holder, "length", holder.__len__)))

    def watch_contents(self, array: Any) -> None:
        if not any(each is array for each, _ in self._arrays):
            self._arrays.append((array, _contents(array)))


def _contents(array: Any) -> tuple[object, ...]:
    return array.dtype, array.shape, array.tobytes()
