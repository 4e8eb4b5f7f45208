"""What the command line calls a function's arguments and results."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from vyre_dialect.backend.launch import Argument
from vyre_dialect.errors import LaunchError
from vyre_dialect.runtime.calls.arguments import spell
from vyre_dialect.runtime.compilation.source import Source
from vyre_dialect.upstream.context import make_context
from vyre_dialect.upstream.text.parser import _Parser, decode_source  # pyright: ignore[reportPrivateUsage]


class _NamingParser(_Parser):
    def __init__(self, text: str, filename: str) -> None:
        super().__init__(make_context(), text, filename)
        self.names: dict[SSAValue, str] = {}

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Any) -> None:
        super()._register_ssa_definition(name, values, span)
        self.names |= dict.fromkeys(values, name)


def source_names(source: Source, function: str) -> list[str]:
    """The arguments as the source spells them. The IR has only hints, in which %x_1 is %x, and %0 has none."""
    assert isinstance(source.content, bytes)
    parser = _NamingParser(decode_source(source.content, source.filename).removeprefix("\ufeff"), source.filename)
    named = [op for op in parser.parse_file().walk() if op.get_attr_or_prop("sym_name") == StringAttr(function)]
    # A kernel gets a function of its name only if the module has no function.
    op = next(op for kind in ("func.func", "gpu.func") for op in named if op.name == kind and op.regions[0].blocks)
    return [parser.names[argument] for argument in op.regions[0].blocks[0].args]


def unique(name: str, is_taken: Callable[[str], bool]) -> str:
    while is_taken(name):
        name += "_"
    return name


class Names:
    """An argument whose name is a number is also called argN, after its position, unless another one is."""

    def __init__(self, signature: Sequence[Argument], spelled: Sequence[str], results: int) -> None:
        self._spelled = list(spelled[: len(signature)])
        self.arguments = [
            f"arg{position}" if name.isdecimal() and f"arg{position}" not in self._spelled else name
            for position, name in enumerate(self._spelled)
        ]
        self.signature = [argument.copy() for argument in signature]
        for argument, name in zip(self.signature, self.arguments, strict=True):
            argument["name"] = name
        outputs = {argument["name"] for argument in self.signature if argument.get("written")}
        wanted = ["result"] if results == 1 else [f"result{number}" for number in range(results)]
        self.results = [unique(name, outputs.__contains__) for name in wanted]

    def by_position(self, assignments: Sequence[str]) -> dict[int, str]:
        """Reads `NAME=VALUE` items, where NAME may be a position; a bare value goes to the next argument."""
        given: dict[int, str] = {}
        position = -1
        for assignment in assignments:
            match = re.fullmatch(r"(%?[\w.$-]+)=(.*)", assignment, re.S)
            position = self._position(match[1]) if match else position + 1
            if position >= len(self.signature):
                declared = ", ".join(map(spell, self.signature)) or "none"
                raise LaunchError(f"no argument takes {assignment!r}; the function has {declared}")
            if position in given:
                raise LaunchError(f"{assignment!r} sets %{self.arguments[position]} a second time; give it once")
            given[position] = match[2] if match else assignment
        return given

    def _position(self, name: str) -> int:
        """Past the last argument if there is none of that name."""
        spellings = enumerate(zip(self._spelled, self.arguments, strict=True))
        positions = {position for position, names in spellings if name.removeprefix("%") in names}
        positions |= {position for position in range(len(self.signature)) if name == str(position)}
        if len(positions) > 1:
            raise LaunchError(f"{name} is one argument's name and another's position; write %{name} for the name")
        return next(iter(positions), len(self.signature))
