"""Values as pure expressions of loop counters and memory. Equal expressions are the same object."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from weakref import WeakValueDictionary

from xdsl.dialects.builtin import FloatAttr, IndexType, LocationAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import MAX_EXTENT
from vyre_dialect.ir.combiners import Combiner
from vyre_dialect.passes.promote.buffers import Buffer
from vyre_dialect.passes.symbolic.domains import Axis, Domain
from vyre_dialect.passes.symbolic.poly import NO_SYMBOLS, Poly, Symbol

INDEX = IndexType()
Kind = type[Operation]
_LARGEST_SIZE = 1 << 30
_NO_BUFFERS = frozenset[Buffer]()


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


class _Label:
    """Stands for all equal pairs of a head and a type. Those are slow to hash, and a label is not."""

    __slots__ = ("__weakref__",)


class Expr:
    """`symbols` are the free ones, `size` counts nodes as if none were shared, `height` counts nested `Over`s."""

    __slots__ = ("__weakref__", "_label", "buffers", "head", "height", "operands", "size", "symbols", "type")

    def __init__(self, head: Head, type: Attribute, operands: tuple["Expr", ...], label: _Label | None) -> None:
        symbols, buffers, size, height = NO_SYMBOLS, _NO_BUFFERS, 1, 0
        for operand in operands:  # an operand's sets are reused where they can be, so that a long chain holds few
            if not operand.symbols <= symbols:
                symbols = operand.symbols if symbols <= operand.symbols else symbols | operand.symbols
            if not operand.buffers <= buffers:
                buffers = operand.buffers if buffers <= operand.buffers else buffers | operand.buffers
            size += operand.size
            if operand.height > height:
                height = operand.height
        if isinstance(head, Number):
            symbols = head.poly.symbols
        elif isinstance(head, Load):
            buffers |= {head.buffer}
        elif isinstance(head, Carried):
            symbols = frozenset((head.symbol,))
        elif isinstance(head, Over):
            symbols, height = symbols.difference(head.counters), height + 1
        self.head, self.type, self.operands, self._label = head, type, operands, label
        self.symbols: frozenset[Symbol] = symbols
        self.buffers: frozenset[Buffer] = buffers
        self.size: int = min(_LARGEST_SIZE, size)
        self.height: int = height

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
        if operands == self.operands:
            return self
        return _labelled(self._label or _label_of(self.head, self.type), self.head, self.type, operands)


_labels: WeakValueDictionary[tuple[Head, Attribute], _Label] = WeakValueDictionary()
_interned: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


def _label_of(head: Head, type: Attribute) -> _Label:
    return _labels.get((head, type)) or _labels.setdefault((head, type), _Label())


def _labelled(label: _Label, head: Head, type: Attribute, operands: tuple[Expr, ...]) -> Expr:
    if (expr := _interned.get(key := (label, *operands))) is None:
        expr = _interned[key] = Expr(head, type, operands, label)
    return expr


def make(head: Head, type: Attribute, operands: Iterable[Expr] = ()) -> Expr:
    if isinstance(head, Number):
        return number(head.poly, type)
    return _labelled(_label_of(head, type), head, type, tuple(operands))


def number(poly: Poly, type: Attribute = INDEX) -> Expr:
    key = poly if type is INDEX or type == INDEX else (poly, type)
    if (expr := _interned.get(key)) is None:
        expr = _interned[key] = Expr(Number(poly), type, (), None)
    return expr


def constant(value: Attribute, type: Attribute) -> Expr:
    return make(Constant(repr(getattr(getattr(value, "value", None), "data", value)), value), type)


def apply(kind: Kind, *operands: Expr, type: Attribute | None = None) -> Expr:
    return make(Apply(kind), type or operands[-1].type, operands)


def load(buffer: Buffer, subscripts: Iterable[Poly]) -> Expr:
    return make(Load(buffer), buffer.element, map(number, subscripts))


def pair(value: Expr, position: Expr) -> Expr:
    return make(Pair(), value.type, (value, position))


def walk(roots: Iterable[Expr], enters: Callable[[Expr], object] | None = None) -> Iterator[Expr]:
    """Each node once, operands first. Chains can be thousands of nodes long, so no recursion."""
    seen: set[Expr] = set()
    path: list[tuple[Expr, Iterator[Expr]]] = []  # the nodes that were entered, each with its later siblings
    siblings = iter(roots)
    while True:
        for expr in siblings:
            if expr not in seen:
                seen.add(expr)
                if expr.operands and (enters is None or enters(expr)):
                    path.append((expr, siblings))
                    siblings = iter(expr.operands)
                    break
                yield expr
        else:
            if not path:
                return
            expr, siblings = path.pop()
            yield expr


def transform(root: Expr, change: Callable[[Expr], Expr], enters: Callable[[Expr], object] | None = None) -> Expr:
    """`root` with `change` applied to each node after its operands."""
    done: dict[Expr, Expr] = {}
    changed = done.__getitem__
    for expr in walk([root], enters):
        is_entered = expr.operands and (enters is None or enters(expr))
        done[expr] = change(expr.with_operands(map(changed, expr.operands)) if is_entered else expr)
    return done[root]


def substitute(root: Expr, values: Mapping[Symbol, Poly]) -> Expr:
    symbols, done = frozenset(values), dict[Expr, Expr]()
    changed = done.__getitem__
    for expr in walk([root], lambda expr: not expr.symbols.isdisjoint(symbols)):
        if expr.symbols.isdisjoint(symbols):
            done[expr] = expr
        elif isinstance(expr.head, Number):
            done[expr] = number(expr.head.poly.substitute(values).recombined(), expr.type)
        else:
            done[expr] = expr.with_operands(map(changed, expr.operands))
    return done[root]


def replace(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    done = dict(replacements)
    for expr in walk([root], lambda expr: expr not in replacements):
        if expr not in done:
            done[expr] = expr.with_operands(map(done.__getitem__, expr.operands))
    return done[root]


def polys_in(root: Expr) -> list[Poly]:
    return [expr.head.poly for expr in walk([root]) if isinstance(expr.head, Number)]


def subscripts_in(roots: Iterable[Expr]) -> list[Poly]:
    polys: list[Poly] = []
    for expr in walk(roots, _reads_memory):
        if isinstance(expr.head, Load):
            polys += expr.subscripts or [poly for operand in expr.operands for poly in polys_in(operand)]
    return polys


def _reads_memory(expr: Expr) -> bool:
    """Whether there is a load below `expr`."""
    return expr.size > len(expr.operands) + 1 and bool(expr.buffers)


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
