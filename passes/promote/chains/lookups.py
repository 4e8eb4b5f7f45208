"""Loop bounds that a table holds, such as each sequence's length, as parts of polynomials.

That lets such loops be compared and tidied like any others. Only a chain can run them, as its range.
"""

from collections.abc import Iterable
from functools import reduce

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import i1

from vyre_dialect.passes.promote.buffers import Buffer, writes
from vyre_dialect.passes.promote.chains.folding import ON_POSITIONS, boolean, folded
from vyre_dialect.passes.promote.expressions import (
    INDEX,
    Choice,
    Expr,
    Kind,
    Load,
    apply,
    make,
    number,
    transform,
    walk,
)
from vyre_dialect.passes.promote.lifting.conditions import all_natural, guards_of
from vyre_dialect.passes.promote.numerics.ranges import bits_of
from vyre_dialect.passes.promote.statements import Statement
from vyre_dialect.passes.symbolic import poly as polys
from vyre_dialect.passes.symbolic.domains import Domain
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.passes.symbolic.poly import ZERO, Atom, Derived, Operator, Poly, Symbol, minimum

_LARGEST_BOUND = 64  # nodes
_KINDS: dict[Operator, Kind] = {
    Operator.FLOORDIV: arith.FloorDivSIOp,
    Operator.MIN: arith.MinSIOp,
    Operator.MAX: arith.MaxSIOp,
    Operator.XOR: arith.XOrIOp,
}


def looked_up(bound: Expr) -> Poly | None:
    """`bound` as a polynomial, if it is made from counters and from tables that the function does not write."""
    done: dict[Expr, Poly] = {}
    for expr in walk([bound], lambda expr: not isinstance(expr.head, Load)) if bound.size <= _LARGEST_BOUND else ():
        if isinstance(expr.head, Load):
            poly = _entry(expr)
        elif rule := ON_POSITIONS.get(expr.kind):
            poly = rule([done[operand] for operand in expr.operands])
        else:
            poly = expr.poly
        if poly is None or not poly.fits(bits_of(expr.type)):
            return None
        done[expr] = poly
    return done.get(bound)


def _entry(load: Expr) -> Poly | None:
    """Cells are numbered row by row, whatever the table's strides are."""
    buffer, subscripts = load.buffer, load.subscripts
    if subscripts is None or buffer.source is None or any(map(writes, buffer.accesses)) or bits_of(load.type) < 2:
        return None
    cell = subscripts[0] if subscripts else ZERO
    for subscript, size in zip(subscripts[1:], buffer.whole.sizes[1:], strict=False):
        cell = cell * size + subscript
    return polys.apply(Operator.LOOKUP, cell, Poly.of(buffer.entry))


def has_lookups(symbols: Iterable[Symbol]) -> bool:
    return any(isinstance(symbol.source, Buffer) for symbol in symbols)


def within_scratch(stop: Poly, loop: scf.ForOp, indices: Indices) -> Poly:
    """The counter of `loop` cannot pass the end of an allocation that it runs along on every iteration."""
    for op in loop.body.ops if has_lookups(stop.symbols) else ():
        if isinstance(op, memref.LoadOp | memref.StoreOp) and isinstance(
            op.memref.owner, memref.AllocOp | memref.AllocaOp
        ):
            pairs = zip(op.indices, indices.view(op.memref).sizes, strict=True)
            stop = reduce(minimum, (size for index, size in pairs if index is loop.body.block.args[0]), stop)
    return stop


def with_loads(root: Expr) -> Expr:
    """`root` with each entry of a table loaded."""

    def change(expr: Expr) -> Expr:
        if expr.poly is None or not has_lookups(expr.symbols):
            return expr
        value = _computed(expr.poly)
        return value if expr.type == INDEX else apply(arith.IndexCastOp, value, type=expr.type)

    return transform(root, change, lambda expr: has_lookups(expr.symbols))


def as_plain_assertion(statement: Statement) -> Statement:
    """If it only asserts, within loops that another loop or a table bounds: the same, with those as a condition."""
    domain = statement.domain
    guards = [guard for guard in domain.guards if has_lookups(guard.symbols) or guard.symbols & domain.symbols]
    if statement.writes or not guards:
        return statement
    runs, needs = all_natural(guards), {cell: guards_of(folded(test)) for cell, test in statement.stores.items()}
    stores = {
        cell: make(Choice(), i1, (runs, statement.stores[cell], boolean(True)))
        for cell, need in needs.items()
        if need is None or not all(map(domain.proves, need))
    }
    rest = Domain(domain.axes, tuple(guard for guard in domain.guards if guard not in guards))
    return Statement(rest, {cell: with_loads(test) for cell, test in stores.items()}, statement.origin)


def _computed(poly: Poly) -> Expr:
    loaded, rest = poly.partition(lambda monomial: any(has_lookups(atom.symbols) for atom in monomial))
    terms = [number(rest)] if rest != 0 or loaded == 0 else []
    for monomial, factor in loaded.sorted_terms():
        factors = [*map(_atom, monomial), *[number(Poly.of(factor))] * (factor != 1)]
        terms.append(reduce(lambda lhs, rhs: apply(arith.MuliOp, lhs, rhs), factors))
    return reduce(lambda lhs, rhs: apply(arith.AddiOp, lhs, rhs), terms)


def _atom(atom: Atom) -> Expr:
    if not isinstance(atom, Derived) or not has_lookups(atom.symbols):
        return number(Poly.of(atom))
    if atom.operator is Operator.MOD:
        return _computed(atom.lhs - atom.lhs // atom.rhs * atom.rhs)
    if atom.operator is not Operator.LOOKUP:
        return apply(_KINDS[atom.operator], _computed(atom.lhs), _computed(atom.rhs))
    (buffer,) = (symbol.source for symbol in atom.rhs.symbols)
    assert isinstance(buffer, Buffer)
    rest, subscripts = atom.lhs, list[Poly]()
    for size in () if buffer.is_flat else reversed(buffer.whole.sizes[1:]):
        rest, subscripts = rest // size, [rest % size, *subscripts]
    subscripts = [rest, *subscripts] if buffer.is_flat or buffer.whole.sizes else []
    entry = make(Load(buffer), buffer.element, map(_computed, subscripts))
    return entry if entry.type == INDEX else apply(arith.IndexCastOp, entry, type=INDEX)
