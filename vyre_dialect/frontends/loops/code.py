"""Writes MLIR as text, so that a cached program needs no xDSL. Equal ops are shared, and unused ones are left out."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from vyre_dialect.errors import Location

Bounds = tuple[int, int]


@dataclass(eq=False)
class Value:
    type: str
    needs: list["Value"] = field(default_factory=list["Value"], repr=False)
    name: str = ""  # most get theirs when they are printed


Facts = dict[Value, Bounds]
Text = Sequence[str | Value | Sequence[Value]]


@dataclass(eq=False)
class Block:
    parent: "Block | None"
    facts: Facts = field(default_factory=Facts)
    ops: list["_Op | Construct"] = field(default_factory=list["_Op | Construct"])
    known: dict[tuple[str | Value, ...], Value] = field(default_factory=dict[tuple[str | Value, ...], Value])
    can_run_early: bool = True
    has_effect: bool = False

    def outwards(self) -> Iterator["Block"]:
        yield self
        yield from self.parent.outwards() if self.parent else ()


@dataclass(eq=False)
class _Op:
    result: Value | None  # without one, it has an effect
    text: Text
    place: Location


@dataclass(eq=False)
class Construct:
    """An scf.for, which has an `index`, or an scf.if."""

    controls: list[Value]
    blocks: list[Block]
    place: Location
    index: Value | None = None
    results: dict[Value, list[Value]] = field(default_factory=dict[Value, list[Value]])
    """For each, what a loop starts with, takes and yields; or what either branch yields."""

    def add_result(self, *sources: Value) -> Value:
        result = Value(sources[0].type, [*sources, *self.controls])
        if self.index:
            sources[1].needs.append(result)
        self.results[result] = list(sources)
        return result


def quoted(text: str) -> str:
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data) + '"'


class Code:
    """One function. Ops go to the end of `block`, and cite `place`."""

    def __init__(self, place: Location) -> None:
        self.place = self._start = place
        self._constants = Block(None)
        self.block = self._body = Block(self._constants)
        self.tables: dict[str, str] = {}  # the symbol for each type and contents
        self.true, self.false = self.constant("1", "i1"), self.constant("0", "i1")
        self._assumed = self.true
        self._implied: dict[tuple[Value, bool], Facts] = {}

    def constant(self, literal: str, type: str) -> Value:
        with self.inside(self._constants):
            return self.pure(type, f"arith.constant {literal} : {type}")

    def pure(self, type: str, *text: str | Value, can_run_early: bool = True) -> Value:
        for block in self.block.outwards():
            if text in block.known:
                return block.known[text]
        self.block.can_run_early &= can_run_early
        self.block.known[text] = result = self._add(type, text)
        return result

    def arithmetic(self, name: str, *operands: Value) -> Value:
        """An op whose result has the type of its operands."""
        listed = [part for operand in operands for part in (", ", operand)][1:]
        is_safe = "div" not in name and "rem" not in name
        return self.pure(operands[0].type, f"{name} ", *listed, f" : {operands[0].type}", can_run_early=is_safe)

    def cast(self, name: str, value: Value, type: str) -> Value:
        return value if value.type == type else self.pure(type, f"arith.{name} ", value, f" : {value.type} to {type}")

    def compare(self, name: str, predicate: str, lhs: Value, rhs: Value) -> Value:
        return self.pure("i1", f"arith.{name} {predicate}, ", lhs, ", ", rhs, f" : {lhs.type}")

    def select(self, condition: Value, chosen: Value, other: Value) -> Value:
        if chosen is other or condition in (self.true, self.false):
            return other if condition is self.false else chosen
        if other is self.false or other is condition:
            return self.both(condition, chosen)
        if chosen is self.true or chosen is condition:
            return self.either(condition, other)
        return self.pure(chosen.type, "arith.select ", condition, ", ", chosen, ", ", other, f" : {chosen.type}")

    def both(self, lhs: Value, rhs: Value) -> Value:
        return self._joined("arith.andi", True, lhs, rhs)

    def either(self, lhs: Value, rhs: Value) -> Value:
        return self._joined("arith.ori", False, lhs, rhs)

    def _joined(self, name: str, holds: bool, lhs: Value, rhs: Value) -> Value:
        """The result is `holds` only if both operands are."""
        neutral, deciding = (self.true, self.false) if holds else (self.false, self.true)
        if lhs is neutral or rhs is deciding or lhs is rhs:
            return rhs
        if rhs is neutral or lhs is deciding:
            return lhs
        result = self.arithmetic(name, lhs, rhs)
        self.imply(result, holds, [*self.implied(lhs, holds).items(), *self.implied(rhs, holds).items()])
        return result

    def negation(self, value: Value) -> Value:
        if value in (self.true, self.false):
            return self.false if value is self.true else self.true
        result = self.arithmetic("arith.xori", value, self.true)
        for holds in (True, False):
            self.imply(result, holds, self.implied(value, not holds).items())
        return result

    def imply(self, condition: Value, holds: bool, facts: Iterable[tuple[Value, Bounds]]) -> None:
        """The first call counts: a later one may come from an inner branch, and rest on what is known only there."""
        known: Facts = {}
        for value, bounds in facts:
            known[value] = _overlap(bounds, known.get(value, bounds))
        self._implied.setdefault((condition, holds), known)

    def implied(self, condition: Value, holds: bool) -> Facts:
        return self._implied.get((condition, holds), {})

    def bounds_here(self, value: Value, bounds: Bounds) -> Bounds:
        """Narrowed by the conditions of the branches around this block."""
        for block in self.block.outwards():
            bounds = _overlap(bounds, block.facts.get(value, bounds))
        return bounds

    def access(self, type: str, *text: str | Value | Sequence[Value]) -> Value:
        """A load or an allocation, which is not shared."""
        self.block.can_run_early = False
        return self._add(type, text)

    def effect(self, *text: str | Value | Sequence[Value]) -> None:
        self.block.ops.append(_Op(None, text, self.place))
        self.block.can_run_early, self.block.has_effect = False, True

    def require(self, condition: Value, message: str) -> None:
        holds = self.either(self.negation(self._assumed), condition)
        if holds is not self.true and not any(("cf.assert", holds) in each.known for each in self.block.outwards()):
            self.block.known["cf.assert", holds] = holds
            self.effect("cf.assert ", holds, f", {quoted(message)}")

    @contextmanager
    def assuming(self, condition: Value) -> Generator[None]:
        """Within it, what is required need only hold under that condition."""
        before, self._assumed = self._assumed, self.both(self._assumed, condition)
        try:
            yield
        finally:
            self._assumed = before

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        before, self.block = self.block, block
        try:
            yield
        finally:
            self.block = before

    def append(self, construct: Construct) -> None:
        self.block.ops.append(construct)
        self.block.can_run_early = False
        self.block.has_effect |= any(block.has_effect for block in construct.blocks)

    def _add(self, type: str, text: Text) -> Value:
        result = Value(type, list(_values_in(text)))
        self.block.ops.append(_Op(result, text, self.place))
        return result

    def module(self, name: str, arguments: Sequence[Value], results: Sequence[Value]) -> str:
        printer = _Printer([*results, *_needed_by_effects(self._body)])
        declared = ", ".join(f"{printer.spell(each)}: {each.type}" for each in arguments)
        header = f"func.func @{quoted(name)}({declared}) -> ({_types(results)}) {{"
        body = [*printer.lines(self._constants), *printer.lines(self._body), printer.ending("return", results)]
        used = [each for each in self.tables.items() if any(f"{each[1]} :" in line for line in body)]
        tables = [f'memref.global "private" constant {symbol} : {table}' for table, symbol in used]
        return "\n".join([*tables, header, *body, f"}} {_location(self._start)}\n"])


def _overlap(first: Bounds, second: Bounds) -> Bounds:
    """In a branch that never runs there is none, and any will do."""
    low, high = max(first[0], second[0]), min(first[1], second[1])
    return (low, high) if low <= high else first


def _values_in(text: Text) -> Iterator[Value]:
    for part in text:
        yield from [part] if isinstance(part, Value) else () if isinstance(part, str) else part


def _needed_by_effects(block: Block) -> Iterator[Value]:
    for op in block.ops:
        if isinstance(op, _Op):
            yield from () if op.result else _values_in(op.text)
        elif any(inner.has_effect for inner in op.blocks):
            yield from op.controls
            yield from (value for inner in op.blocks for value in _needed_by_effects(inner))


def _types(values: Sequence[Value]) -> str:
    return ", ".join(value.type for value in values)


def _location(place: Location) -> str:
    return f"loc({quoted(place.file)}:{place.line}:{place.column})"


class _Printer:
    def __init__(self, needed: list[Value]) -> None:
        self._numbers: dict[Value, int] = {}
        self._used: set[Value] = set()
        while needed:
            if (value := needed.pop()) not in self._used:
                self._used.add(value)
                needed += value.needs

    def spell(self, part: str | Value | Sequence[Value]) -> str:
        if isinstance(part, Value):
            return f"%{part.name or self._numbers.setdefault(part, len(self._numbers))}"
        return part if isinstance(part, str) else ", ".join(map(self.spell, part))

    def ending(self, name: str, values: Sequence[Value]) -> str:
        return f"  {name} {self.spell(values)} : {_types(values)}" if values else f"  {name}"

    def lines(self, block: Block) -> Iterator[str]:
        for op in block.ops:
            if isinstance(op, Construct):
                yield from (f"  {line}" for line in self._construct(op))
            elif op.result is None or op.result in self._used:
                named = f"{self.spell(op.result)} = " if op.result else ""
                yield f"  {named}{''.join(map(self.spell, op.text))} {_location(op.place)}"

    def _construct(self, op: Construct) -> Iterator[str]:
        results = [result for result in op.results if result in self._used]
        if not results and not any(block.has_effect for block in op.blocks):
            return
        sources, controls = [op.results[result] for result in results], list(map(self.spell, op.controls))
        named, types = (f"{self.spell(results)} = ", f" -> ({_types(results)})") if results else ("", "")
        if op.index:
            carried = ", ".join(f"{self.spell(taken)} = {self.spell(start)}" for start, taken, _ in sources)
            steps = f"{self.spell(op.index)} = {controls[0]} to {controls[1]} step {controls[2]}"
            yield f"{named}scf.for {steps}{f' iter_args({carried})' if results else ''}{types} {{"
        else:
            yield f"{named}scf.if {controls[0]}{types} {{"
        for number, block in enumerate(op.blocks):
            if number and not results and not block.has_effect:
                break
            yield from ["} else {"] * number
            yield from self.lines(block)
            yield self.ending("scf.yield", [each[-1 if op.index else number] for each in sources])
        yield f"}} {_location(op.place)}"
