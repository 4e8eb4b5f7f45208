"""The decorator, and the programs that it keeps for a function."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, overload

from vyre_dialect.errors import CompileError, LaunchError, Location
from vyre_dialect.frontends.loops import source
from vyre_dialect.frontends.loops.arrays import Array
from vyre_dialect.frontends.loops.code import Code
from vyre_dialect.frontends.loops.frames import Frame
from vyre_dialect.frontends.loops.outside import Outside
from vyre_dialect.frontends.loops.signature import Rebuilder, Results, key_of, parameter_for
from vyre_dialect.runtime.compilation.source import Source
from vyre_dialect.runtime.program import Program, compile

_MOST_PROGRAMS = 256
_OF_THE_CALL = ("device", "stream", "rounding", "step_limit", "progress", "blocks")


@dataclass(frozen=True)
class _Specialized:
    text: str
    program: Program
    outside: Outside
    positions: list[int]  # of the arguments that the program takes
    result_count: int
    rebuild: Rebuilder
    is_direct: bool  # the program takes every argument, and returns what the function does


class Jitted:
    """A function whose calls run as kernels."""

    def __init__(self, function: Callable[..., Any], arch: str | None, options: dict[str, Any]) -> None:
        if not isinstance(function, FunctionType):
            raise CompileError(f"jit takes a Python function, not a {type(function).__name__}; pass options by name")
        update_wrapper(self, function, updated=())
        source.remember(function)
        self.undecorated = function
        self._arch, self._options = arch, {"line_info": True, **options}
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._own_names = frozenset(_OF_THE_CALL) - set(self._signature.parameters)
        self._programs: dict[Hashable, _Specialized] = {}

    def __repr__(self) -> str:
        return f"<vyre_dialect.jit of {self.undecorated.__qualname__}>"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Keywords that the function lacks, such as `device`, are those of a `Program`."""
        names: tuple[str, ...] = ()
        if keywords and not self._own_names.issuperset(keywords):
            names, arguments = self._by_position(arguments, keywords)
            keywords = {name: value for name, value in keywords.items() if name in self._own_names}
        chosen = self._specialized(arguments, names, keywords.get("device") == "wgpu")
        if chosen.is_direct:
            return chosen.program(*arguments, **keywords)
        results = chosen.program(*[arguments[position] for position in chosen.positions], **keywords)
        return chosen.rebuild(iter(results if chosen.result_count > 1 else (results,)), arguments)

    def specialize(self, *arguments: Any, **keywords: Any) -> Program:
        """The program for these types and shapes. It takes the arrays and numbers among them, by position."""
        names, arguments = self._by_position(arguments, keywords)
        return self._specialized(arguments, names, keywords.get("device") == "wgpu").program

    def _by_position(
        self, arguments: Sequence[Any], keywords: dict[str, Any]
    ) -> tuple[tuple[str, ...], tuple[Any, ...]]:
        """The names of the function's own keywords, in the order of its parameters, and all the values."""
        given = [name for name in keywords if name not in self._own_names]
        self._signature.bind(*arguments, **dict.fromkeys(given))
        names = (*(name for name in self._signature.parameters if name in given),)
        names += (*(name for name in given if name not in names),)
        return names, (*arguments, *(keywords[name] for name in names))

    def _specialized(self, arguments: Sequence[Any], names: tuple[str, ...], is_for_webgpu: bool) -> _Specialized:
        key = (names, is_for_webgpu, *map(key_of, arguments))
        try:
            known = self._programs.get(key)
        except TypeError:
            raise LaunchError("an argument is a list or the like; pass arrays and numbers, each on its own") from None
        if known and known.outside.is_unchanged():
            return known
        if not known and len(self._programs) >= _MOST_PROGRAMS:
            self._programs.clear()
        try:
            made = self._programs[key] = self._translate(arguments, names, is_for_webgpu, known)
        except CompileError as error:
            raise source.with_caret(error) from None
        return made

    def _translate(
        self, arguments: Sequence[Any], names: tuple[str, ...], is_for_webgpu: bool, earlier: _Specialized | None
    ) -> _Specialized:
        function, count = self.undecorated, len(arguments) - len(names)
        inspect.signature(function, follow_wrapped=False).bind(*arguments[:count], **dict.fromkeys(names))
        place = Location(function.__code__.co_filename, function.__code__.co_firstlineno, 1)
        code, outside = Code(place), Outside()
        plain = function.__code__.co_varnames[: function.__code__.co_argcount]
        all_names = [*(*plain, *[""] * count)[:count], *names]
        parameters = [parameter_for(code, *each) for each in zip(all_names, arguments, strict=True)]
        seen = [value for _, value in parameters]
        results = Results(code, seen)
        try:
            returned = Frame(code, outside, function).run(seen[:count], dict(zip(names, seen[count:], strict=True)))
            rebuild = results.add(returned)
        except RecursionError:
            raise CompileError("loops, branches and calls are nested too deeply here; flatten some", place) from None
        except CompileError as error:
            raise CompileError(error.message, error.location or place) from None
        taken = {position: value for position, (value, _) in enumerate(parameters) if value}
        text = code.module(function.__name__, list(taken.values()), results.values)
        if earlier and earlier.text == text:
            program = earlier.program
        else:
            arch = self._arch or ("wgpu" if is_for_webgpu else None)
            program = compile(Source(text, f"<jit of {function.__name__}>"), arch, **self._options)
        is_plain = returned is None or (isinstance(returned, Array) and len(results.values) == 1)
        return _Specialized(
            text, program, outside, list(taken), len(results.values), rebuild, is_plain and len(taken) == len(arguments)
        )


@overload
def jit(function: Callable[..., Any], arch: str | None = None, **options: Any) -> Jitted: ...
@overload
def jit(function: None = None, arch: str | None = None, **options: Any) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, arch: str | None = None, **options: Any) -> Any:
    """Makes a function of loops over arrays run as kernels. `arch` and `options` are those of `compile`."""
    if function is None:
        return partial(Jitted, arch=arch, options=options)
    return Jitted(function.undecorated if isinstance(function, Jitted) else function, arch, options)
