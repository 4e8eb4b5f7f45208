"""Builds IR for statements: a `vyre.contract` for each product, and parallel loops for the rest."""

from collections import ChainMap
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from xdsl.dialects import arith, cf, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.contract import ContractOp, YieldOp
from vyre_dialect.passes.promote.buffers import Buffer
from vyre_dialect.passes.promote.contractions.steps import Step
from vyre_dialect.passes.promote.expressions import (
    INDEX,
    Apply,
    Choice,
    Constant,
    Expr,
    ForeignApply,
    Load,
    Number,
    Outer,
    make,
    replace,
    unbind,
    walk,
)
from vyre_dialect.passes.promote.lifting.sums import Term, add_up, zero
from vyre_dialect.passes.promote.statements import Cells
from vyre_dialect.passes.symbolic.builder import Builder, Condition
from vyre_dialect.passes.symbolic.domains import Axis, Domain
from vyre_dialect.passes.symbolic.poly import ONE, Poly, Symbol, maximum


def holds(builder: Builder, guards: Sequence[Poly]) -> Condition:
    return builder.all_of(*(builder.less(-1, guard) for guard in guards))


class Emitter:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._counters: dict[Symbol, Poly] = {}
        self._domain = Domain()
        self._known = ChainMap[Expr, SSAValue]()

    def emit(self, steps: Sequence[Step]) -> None:
        builder, temporaries = self._builder, list[SSAValue]()
        for step in steps:
            builder.location, domain = step.statement.origin.location, step.statement.domain
            for buffer in (write.load.buffer for write in step.statement.writes if write.load.buffer.source is None):
                temporaries.append(root := builder.allocate(buffer.element, buffer.shape))
                buffer.source = root, builder.indices
            builder.branch(
                holds(builder, domain.guards), partial(self._contract if step.product else self._loops, step)
            )
        for root in temporaries:
            builder.emit(memref.DeallocOp.get(root))

    def _contract(self, step: Step) -> None:
        builder, statement, product = self._builder, step.statement, step.product
        assert product is not None
        self._domain = statement.domain + Domain(tuple(product.k))
        products = [product, step.twin] if step.twin else [product]

        def finish(block: Block) -> Sequence[SSAValue]:
            sums = zip(statement.sums, products, block.args[-len(products) :], strict=True)
            total = {over: each.value_of(make(Outer(value), each.sum_type)) for over, each, value in sums}
            self._store({cell: replace(value, total) for cell, value in statement.stores.items()})
            return ()

        a, b = product.factors.lhs, product.factors.rhs
        groups = (product.batch, product.m, product.n, product.k)
        batch, m, n, k = (builder.subscripts([axis.extent for axis in group]) for group in groups)
        lhs = self._region([*product.batch, *product.m, *product.k], lambda _: [self._value(a.element)])
        elements = [each.factors.rhs.element for each in products]
        rhs = self._region([*product.batch, *product.n, *product.k], lambda _: list(map(self._value, elements)))
        result = self._region([*product.batch, *product.m, *product.n], finish, *(each.sum_type for each in products))
        builder.emit(ContractOp(batch, m, n, k, lhs, rhs, result, a.is_unsigned, b.is_unsigned))

    def _loops(self, step: Step) -> None:
        statement = step.statement
        self._domain = statement.domain
        with ExitStack() as nest:
            for axis in statement.domain.axes:
                self._counters[axis.symbol] = nest.enter_context(
                    self._builder.loop(0, axis.extent, parallel=True)
                ).index
            self._store(statement.stores)

    def _region(self, axes: Sequence[Axis], build: Callable[[Block], Sequence[SSAValue]], *more: Attribute) -> Block:
        block = Block(arg_types=[*[INDEX] * len(axes), *more])
        for axis, argument in zip(axes, block.args, strict=False):
            self._counters[axis.symbol] = self._builder.indices.bound(argument, 0, axis.symbol.high)
        with self._builder.inside(block):
            self._builder.emit(YieldOp(*self._scoped(lambda: build(block))))
        return block

    def _scoped(self, build: Callable[[], Sequence[SSAValue]]) -> Sequence[SSAValue]:
        self._known = self._known.new_child()
        values = build()
        self._known = self._known.parents
        return values

    def _store(self, stores: Mapping[Expr, Expr]) -> None:
        self._known = self._known.new_child()
        for cell, condition in stores.items():
            if (message := cell.buffer.message) is not None:
                with self._citing(cell):
                    self._builder.emit(cf.AssertOp(self._value(condition), message))
        values = {cell: self._value(value) for cell, value in stores.items() if cell.buffer.message is None}
        for cell, value in values.items():
            with self._citing(cell):
                self._builder.emit(memref.StoreOp.get(value, *self._place(cell)))
        self._known = self._known.parents

    def _value(self, root: Expr) -> SSAValue:
        def enters(expr: Expr) -> bool:
            return isinstance(expr.head, Apply) and expr not in self._known

        for expr in walk([root], enters):
            if expr not in self._known:
                with self._citing(expr):
                    self._known[expr] = self._node(expr)
        return self._known[root]

    @contextmanager
    def _citing(self, expr: Expr) -> Generator[None]:
        """Fused work keeps its own place in the source."""
        builder = self._builder
        outer, builder.location = builder.location, expr.location or builder.location
        yield
        builder.location = outer

    def _node(self, expr: Expr) -> SSAValue:
        builder = self._builder
        match head := expr.head:
            case Number():
                return builder.integer(head.poly.substitute(self._counters), expr.type)
            case Constant():
                return builder.shared((head.text, expr.type), (), lambda: _constant(head, expr.type))
            case Outer():
                return head.value
            case ForeignApply():
                return builder.emit(head.build([self._known[operand] for operand in expr.operands]))[head.result]
            case Apply():
                operands = [self._known[operand] for operand in expr.operands]
                op = head.kind.create(operands=operands, result_types=[expr.type], properties=dict(head.properties))
                return builder.value(op)
            case Load():
                return builder.value(memref.LoadOp.get(*self._place(expr)))
            case Choice():
                condition, then, otherwise = expr.operands
                return builder.branch(
                    self._value(condition),
                    lambda: self._scoped(lambda: [self._value(then)]),
                    lambda: self._scoped(lambda: [self._value(otherwise)]),
                )[0]
            case _:
                domain, body = unbind(expr)
                outer, self._domain = self._domain, self._domain + domain
                total = self._sum(domain.axes, body, self._value(zero(expr.type)))
                self._domain = outer
                return total

    def _sum(self, axes: Sequence[Axis], body: Expr, start: SSAValue) -> SSAValue:
        if not axes:
            total = add_up([Term(make(Outer(start), body.type)), Term(body)], body.type)
            return self._scoped(lambda: [self._value(total)])[0]
        with self._builder.loop(0, axes[0].extent, [start]) as loop:
            self._counters[axes[0].symbol] = loop.index
            loop.carried = [self._sum(axes[1:], body, loop.carried[0])]
        return loop.results[0]

    def _place(self, cell: Expr) -> tuple[SSAValue, Sequence[SSAValue]]:
        """A memref and subscripts. A flat access uses the buffer's own dimensions where it keeps within them."""
        whole = cell.buffer.whole
        if (subscripts := Cells(self._domain, cell).rows_and_columns) is not None:
            return whole.root, self._builder.subscripts([poly.substitute(self._counters) for poly in subscripts])
        operands = [self._value(operand) for operand in cell.operands]
        if not cell.buffer.is_flat:
            return whole.root, operands
        reach = (maximum((size - 1) * step, 0) for size, step in zip(whole.sizes, whole.strides, strict=True))
        length = sum(reach, whole.offset + ONE)
        size = self._builder.index(length) if length.constant is None else length.offset
        shape = [size if isinstance(size, int) else DYNAMIC_INDEX]
        type_ = MemRefType(cell.type, shape, memory_space=memref_type(whole.root).memory_space)
        flat = self._builder.shared(
            (Buffer, whole.root),
            [whole.root],
            lambda: memref.ReinterpretCastOp.from_dynamic(whole.root, [0], [size], [1], type_),
        )
        return flat, operands


def _constant(head: Constant, type: Attribute) -> Operation:
    return arith.ConstantOp.create(result_types=[type], properties={"value": head.value})
