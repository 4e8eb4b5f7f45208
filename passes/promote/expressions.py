"""Values as pure expressions of loop counters and memory. Equal expressions are the same object."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar
from weakref import WeakValueDictionary

from xdsl.dialects.builtin import FloatAttr, IndexType, LocationAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import MAX_EXTENT
from vyre_dialect.ir.combiners import Combiner
from vyre_dialect.passes.promote.buffers import Buffer
from vyre_dialect.passes.symbolic.domains import Axis, Domain
from vyre_dialect.passes.symbolic.poly import Poly, Symbol

INDEX = IndexType()
Kind = type[Operation]
_LARGEST_SIZE = 1 << 30
_T = TypeVar("_T")


class NotPromotable(Exception):
    """Why some code is no provable statement or product, and what would help."""


@dataclass(frozen=True)
class Number:
    """An integer that follows only counters and values from outside the nest."""

    poly: Poly


@dataclass(frozen=True)
class Constant:
    text: str  # tells -0.0 from 0.0, which compare equal
    value: Attribute = field(compare=False)


@dataclass(frozen=True)
class Outer:
    value: SSAValue


@dataclass(frozen=True)
class Carried:
    """What a loop carried into this iteration."""

    symbol: Symbol


@dataclass(frozen=True)
class Apply:
    kind: Kind
    properties: tuple[tuple[str, Attribute], ...] = ()
    location: LocationAttr | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ForeignApply(Apply):
    """One result of a pure op from another dialect. Its attributes may bear on the value, so all are kept."""

    result: int = 0
    text: str = ""  # of its properties, attributes and result types; as text, 0.0 and -0.0 differ
    example: Operation | None = field(default=None, compare=False)

    @staticmethod
    def of(op: Operation, result: int) -> "ForeignApply":
        example = op.create(result_types=op.result_types, properties=op.properties, attributes=op.attributes)
        entries = (f"{name} = {value}" for name, value in sorted((op.properties | op.attributes).items()))
        text = ", ".join((*entries, *map(str, op.result_types)))
        return ForeignApply(type(op), location=op.location, result=result, text=text, example=example)

    def build(self, operands: Sequence[SSAValue]) -> Operation:
        assert self.example is not None
        op = self.example.clone()
        op.operands = operands
        return op


@dataclass(frozen=True)
class Load:
    """Operands: the subscripts. While lifting, `version` says which of the buffer's states is read."""

    buffer: Buffer
    version: int = 0
    location: LocationAttr | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Choice:
    """Operands: a condition and two values, of which only the chosen one is computed."""


@dataclass(frozen=True)
class Stores:
    """Operands: a load that names a cell and the value for it, and so on."""


@dataclass(frozen=True)
class Pair:
    """Operands: a value and its position, which make a term of an argmax or argmin."""


@dataclass(frozen=True)
class Over:
    """Operands: a body, the extents and the guards. Reduces the body over the domain, or does its stores everywhere.

    Without a `combiner` it is a sum from +0. Of the best `Pair`, `result` picks the value or the position.
    """

    counters: tuple[Symbol, ...]
    combiner: Combiner | None = None
    result: int = 0


Head = Number | Constant | Outer | Carried | Apply | Load | Choice | Stores | Pair | Over


class Expr:
    """`symbols` are the free ones, `size` counts nodes as if none were shared, `height` counts nested `Over`s."""

    __slots__ = ("__weakref__", "buffers", "head", "height", "operands", "size", "symbols", "type")

    def __init__(self, head: Head, type: Attribute, operands: tuple["Expr", ...]) -> None:
        self.head, self.type, self.operands = head, type, operands
        self.symbols: frozenset[Symbol] = _union([operand.symbols for operand in operands])
        self.buffers: frozenset[Buffer] = _union([operand.buffers for operand in operands])
        self.size: int = min(_LARGEST_SIZE, 1 + sum(operand.size for operand in operands))
        self.height: int = max((operand.height for operand in operands), default=0)
        if isinstance(head, Number):
            self.symbols = head.poly.symbols
        elif isinstance(head, Load):
            self.buffers |= {head.buffer}
        elif isinstance(head, Carried):
            self.symbols = frozenset((head.symbol,))
        elif isinstance(head, Over):
            self.symbols, self.height = self.symbols.difference(head.counters), self.height + 1

    @property
    def kind(self) -> Kind | None:
        return self.head.kind if isinstance(self.head, Apply) else None

    @property
    def location(self) -> LocationAttr | None:
        """Where the first op that gave this expression stood."""
        return self.head.location if isinstance(self.head, Apply | Load) else None

    @property
    def poly(self) -> Poly | None:
        return self.head.poly if isinstance(self.head, Number) else None

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.head, Load)
        return self.head.buffer

    @property
    def subscripts(self) -> list[Poly] | None:
        """Of a load, unless data decides them."""
        polys = [operand.head.poly for operand in self.operands if isinstance(operand.head, Number)]
        return polys if len(polys) == len(self.operands) else None

    @property
    def is_sum(self) -> bool:
        """Or a loop around stores."""
        return isinstance(self.head, Over) and self.head.combiner is None

    @property
    def is_zero(self) -> bool:
        head = self.head
        if isinstance(head, Constant) and isa(head.value, FloatAttr):
            return head.value.value.data == 0
        return self.poly == 0

    def with_operands(self, operands: Iterable["Expr"]) -> "Expr":
        operands = tuple(operands)
        return self if operands == self.operands else make(self.head, self.type, operands)


def _union(sets: Sequence[frozenset[_T]]) -> frozenset[_T]:
    """Reuses one of `sets` where it can, so that a long chain holds few."""
    result = frozenset[_T]()
    for each in sets:
        if not each <= result:
            result = each if result <= each else result | each
    return result


_interned: WeakValueDictionary[tuple[Head, Attribute, tuple[Expr, ...]], Expr] = WeakValueDictionary()


def make(head: Head, type: Attribute, operands: Iterable[Expr] = ()) -> Expr:
    key = (head, type, tuple(operands))
    if (expr := _interned.get(key)) is None:
        expr = _interned[key] = Expr(*key)
    return expr


def number(poly: Poly, type: Attribute = INDEX) -> Expr:
    return make(Number(poly), type)


def constant(value: Attribute, type: Attribute) -> Expr:
    return make(Constant(repr(getattr(getattr(value, "value", None), "data", value)), value), type)


def apply(kind: Kind, *operands: Expr, type: Attribute | None = None) -> Expr:
    return make(Apply(kind), type or operands[-1].type, operands)


def load(buffer: Buffer, subscripts: Iterable[Poly]) -> Expr:
    return make(Load(buffer), buffer.element, map(number, subscripts))


def pair(value: Expr, position: Expr) -> Expr:
    return make(Pair(), value.type, (value, position))


def walk(roots: Iterable[Expr], enters: Callable[[Expr], object] = lambda _: True) -> Iterator[Expr]:
    """Each node once, operands first. Chains can be thousands of nodes long, so no recursion."""
    seen = set[Expr]()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        expr, is_ready = pending.pop()
        if is_ready:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            pending.append((expr, True))
            if expr.operands and enters(expr):
                pending += [(operand, False) for operand in reversed(expr.operands)]


def transform(root: Expr, change: Callable[[Expr], Expr], enters: Callable[[Expr], object] = lambda _: True) -> Expr:
    """`root` with `change` applied to each node after its operands."""
    done: dict[Expr, Expr] = {}
    for expr in walk([root], enters):
        done[expr] = change(expr.with_operands(done[operand] for operand in expr.operands) if enters(expr) else expr)
    return done[root]


def substitute(root: Expr, values: Mapping[Symbol, Poly]) -> Expr:
    def follows(expr: Expr) -> bool:
        return not expr.symbols.isdisjoint(values)

    def change(expr: Expr) -> Expr:
        if isinstance(expr.head, Number) and follows(expr):
            return number(expr.head.poly.substitute(values).recombined(), expr.type)
        return expr

    return transform(root, change, follows)


def replace(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    done = dict(replacements)
    for expr in walk([root], lambda expr: expr not in replacements):
        if expr not in done:
            done[expr] = expr.with_operands(done[operand] for operand in expr.operands)
    return done[root]


def polys_in(root: Expr) -> list[Poly]:
    return [expr.head.poly for expr in walk([root]) if isinstance(expr.head, Number)]


def subscripts_in(roots: Iterable[Expr]) -> list[Poly]:
    loads = (expr for expr in walk(roots) if isinstance(expr.head, Load))
    return [poly for load in loads for operand in load.operands for poly in polys_in(operand)]


def reductions_in(roots: Iterable[Expr]) -> list[Expr]:
    """The outermost ones."""
    found = walk(roots, lambda expr: expr.height and not isinstance(expr.head, Over))
    return [expr for expr in found if isinstance(expr.head, Over)]


@cache
def _counter(height: int, position: int) -> Symbol:
    return Symbol(Over, 0, MAX_EXTENT)


def bind(domain: Domain, body: Expr, combiner: Combiner | None = None, result: int = 0) -> Expr:
    """`body` over `domain`. Counters are named by their place, so two spellings of one sum are one expression."""
    counters = tuple(_counter(body.height, position) for position in range(len(domain.axes)))
    names = {axis.symbol: Poly.of(counter) for axis, counter in zip(domain.axes, counters, strict=True)}
    operands = (substitute(body, names), *map(number, domain.substitute(names).bounds))
    return make(Over(counters, combiner, result), (body.operands[result] if result else body).type, operands)


def rebind(over: Expr, domain: Domain, body: Expr) -> Expr:
    """A reduction of the same kind as `over`."""
    assert isinstance(over.head, Over)
    return bind(domain, body, over.head.combiner, over.head.result)


def bound_domain(over: Expr) -> Domain:
    """The domain of `over`, in the counters that its body uses. To change the body, use `unbind`."""
    assert isinstance(over.head, Over)
    counters = over.head.counters
    bounds = [bound.head.poly for bound in over.operands[1:] if isinstance(bound.head, Number)]
    return Domain(tuple(map(Axis, counters, bounds)), tuple(bounds[len(counters) :]))


def unbind(over: Expr) -> tuple[Domain, Expr]:
    """The domain and the body of `over`, in fresh counters."""
    domain, axes, names = bound_domain(over), list[Axis](), dict[Symbol, Poly]()
    for axis in domain.axes:
        axes.append(Axis.of(axis.extent.substitute(names)))
        names[axis.symbol] = axes[-1].index
    return Domain(tuple(axes), domain.substitute(names).guards), substitute(over.operands[0], names)
