"""A schedule: every choice about how a contraction runs, and none about what it computes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from math import prod
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DictionaryAttr, IntegerAttr, StringAttr, i1, i64
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from vyre_dialect.errors import CompileError
from vyre_dialect.isa.arrangements import Arrangement
from vyre_dialect.isa.targets import WARP_SIZE

OptionValue = bool | int | str | tuple[int, ...]


class Path(StrEnum):
    MMA = "mma"
    WGMMA = "wgmma"
    COOPERATIVE = "cooperative"


class Transport(StrEnum):
    MANUAL = "manual"
    LDMATRIX = "ldmatrix"
    WMMA = "wmma"
    DESCRIPTOR = "descriptor"


class Fill(StrEnum):
    ASYNC = "async"
    REGISTERS = "registers"
    NONE = "none"
    TMA = "tma"


class Refusal(Exception):
    """A schedule that cannot serve a problem; the message gives the cause and the fix."""


@dataclass(frozen=True)
class Schedule:
    path: Path
    tile: tuple[int, int, int]
    warps: tuple[int, int]
    stages: int
    line: int
    arrangement: Arrangement
    transport: Transport
    fill: Fill
    group: int
    split_k: int
    cluster: int
    flush: int
    repack: bool
    adapt: bool

    @property
    def threads(self) -> int:
        """That multiply; `wgmma` adds a warpgroup that loads."""
        return prod(self.warps) * WARP_SIZE

    @property
    def warp_tile(self) -> tuple[int, int]:
        return self.tile[0] // self.warps[0], self.tile[1] // self.warps[1]

    def options(self) -> dict[str, OptionValue]:
        """As `compile`'s keywords."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value.value if isinstance(value, StrEnum) else value for name, value in values.items()}

    def to_attribute(self) -> DictionaryAttr:
        return DictionaryAttr({name: _attribute(value) for name, value in self.options().items()})

    def __str__(self) -> str:
        return self.shown(*self.options())

    def shown(self, *names: str) -> str:
        """As pipeline options, without those that are switched off."""
        off = {"split_k": 1, "cluster": 1, "flush": 0, "repack": False, "adapt": False}
        values = self.options()
        return " ".join(spelled(name, values[name]) for name in names if off.get(name) != values[name])


@dataclass(frozen=True)
class Wishes:
    """The schedule options that the user has set; the planner picks the rest."""

    path: Path | None = None
    tile: tuple[int, ...] | None = None
    warps: tuple[int, ...] | None = None  # along m and n, or just their number
    stages: int | None = None
    line: int | None = None
    arrangement: Arrangement | None = None
    transport: Transport | None = None
    fill: Fill | None = None
    group: int | None = None
    split_k: int | None = None
    cluster: int | None = None
    flush: int | None = None
    repack: bool | None = None
    adapt: bool | None = None

    @staticmethod
    def of(options: Mapping[str, object]) -> "Wishes":
        """Checks each option on its own; whether they suit a problem is for the planner."""
        return Wishes(**{name: _checked(name, value) for name, value in options.items() if value is not None})

    @staticmethod
    def from_attribute(attribute: DictionaryAttr) -> "Wishes":
        return Wishes.of({name: _value(value) for name, value in attribute.data.items()})


_CHOICES: dict[str, type[StrEnum]] = {"path": Path, "arrangement": Arrangement, "transport": Transport, "fill": Fill}
_NUMBERS: dict[str, range | tuple[int, ...]] = {
    "stages": range(17),
    "line": (1, 2, 4, 8, 16, 32),
    "group": range(1, 1025),
    "split_k": range(1, 257),
    "cluster": (1, 2),
    "flush": range(1 << 20),
}
_LISTS = {"tile": ((3,), 512, "m,n,k, as in tile=128,256,64"), "warps": ((1, 2), 32, "m,n or a total, as in warps=2,4")}


def _checked(name: str, value: object) -> Any:
    if name in _CHOICES:
        choices = [choice.value for choice in _CHOICES[name]]
        if value in choices:
            return _CHOICES[name](value)
        wanted = f"one of {', '.join(choices)}"
    elif name in _NUMBERS:
        numbers = _NUMBERS[name]
        if type(value) is int and value in numbers:
            return value
        wanted = (
            f"{numbers[0]} to {numbers[-1]}" if isinstance(numbers, range) else f"one of {', '.join(map(str, numbers))}"
        )
    elif name in _LISTS:
        lengths, most, shape = _LISTS[name]
        sizes = value if isa(value, tuple[int, ...]) else (value,)
        if len(sizes) in lengths and all(type(size) is int and 0 < size <= most for size in sizes):
            return sizes
        wanted = f"{shape}, each from 1 to {most}"
    elif name in ("repack", "adapt"):
        if isinstance(value, bool):
            return value
        wanted = "true or false"
    else:
        raise CompileError(f"'{name}' is no schedule option; use {', '.join(field.name for field in fields(Wishes))}")
    raise CompileError(f"bad option {spelled(name, value)}; give {wanted}")


def spelled(name: str, value: object) -> str:
    text = ",".join(map(str, value)) if isa(value, tuple[int, ...]) else str(value)
    return f"{name.replace('_', '-')}={text.lower() if isinstance(value, bool) else text}"


def _attribute(value: OptionValue) -> Attribute:
    if isinstance(value, tuple):
        return ArrayAttr([_attribute(item) for item in value])
    if isinstance(value, str):
        return StringAttr(value)
    return BoolAttr.from_bool(value) if isinstance(value, bool) else IntegerAttr(value, i64)


def _value(attribute: Attribute) -> object:
    if isa(attribute, ArrayAttr):
        return tuple(_value(item) for item in attribute)
    if isa(attribute, IntegerAttr):
        return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
    return attribute.data if isinstance(attribute, StringAttr) else attribute
