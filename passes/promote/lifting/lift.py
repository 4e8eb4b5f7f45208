"""Lifts a nest of loops, guards and threads to statements, from the inside out."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith, cf, gpu, memref, scf
from xdsl.dialects.builtin import AnyFloat, MemRefType
from xdsl.ir import Block, Operation, SSAValue

from vyre_dialect.ir.assertions import has_assertion
from vyre_dialect.passes.promote.buffers import Access, Buffer, Buffers, adds_atomically, values_in, writes
from vyre_dialect.passes.promote.contractions.fusion import fuse
from vyre_dialect.passes.promote.contractions.steps import skipped_when_empty
from vyre_dialect.passes.promote.expressions import (
    INDEX,
    Carried,
    Choice,
    Expr,
    Load,
    NotPromotable,
    Stores,
    apply,
    make,
    number,
    replace,
    substitute,
    transform,
)
from vyre_dialect.passes.promote.lifting.axes import tidy
from vyre_dialect.passes.promote.lifting.conditions import Guards, guards_of, is_choice
from vyre_dialect.passes.promote.lifting.dependences import (
    agree_under,
    around,
    as_single_iteration,
    in_sequence,
    require_few,
)
from vyre_dialect.passes.promote.lifting.sums import accumulate, gather_sums
from vyre_dialect.passes.promote.lifting.values import DIVISIONS, Values
from vyre_dialect.passes.promote.statements import Statement
from vyre_dialect.passes.symbolic.domains import Axis, Domain, is_natural, without_remainders
from vyre_dialect.passes.symbolic.indices import LAUNCH_ARGUMENTS, Indices
from vyre_dialect.passes.symbolic.poly import ZERO, Poly, Symbol

_DEEPEST_NEST = 32
_MOST_PIPELINE_STAGES = 8


@dataclass
class _Body:
    """A block being lifted. Its latest single stores wait in `pending`, where they can be overwritten and read back."""

    statements: list[Statement] = field(default_factory=list[Statement])
    guards: Guards = ()
    sum_guards: Guards = ()  # of the ifs that hand a value out, since a sum may be computed away from its if
    pending: dict[Expr, tuple[Guards, Expr]] = field(default_factory=dict[Expr, tuple[Guards, Expr]])
    pending_buffers: set[Buffer] = field(default_factory=set[Buffer])
    late_loads: list[Expr] = field(default_factory=list[Expr])
    allocated: set[Buffer] = field(default_factory=set[Buffer])


def access_counts(ops: Iterable[Operation], buffers: Buffers) -> Counter[Buffer]:
    found = (buffers.of(inner.memref) for op in ops for inner in op.walk() if isinstance(inner, Access))
    return Counter(buffer for buffer in found if buffer)


def local_buffers(counts: Counter[Buffer]) -> set[Buffer]:
    """The temporaries that have no other accesses than those counted."""
    return {buffer for buffer, count in counts.items() if buffer.is_temporary and count == len(buffer.accesses)}


def lift(ops: Sequence[Operation], origin: Operation, indices: Indices, buffers: Buffers) -> list[Statement]:
    """Statements that store what `ops` do. Raises `NotPromotable`."""
    try:
        return _Lifter(Values(ops[-1], indices, buffers), buffers, origin).run(ops)
    finally:
        indices.forget(values_in(ops))


def _data_decides() -> NotPromotable:
    return NotPromotable("a store or a loop depends on a condition that is no bound; use arith.select instead")


def _computed_ahead(
    carried: Sequence[Expr], starts: Sequence[Expr], nexts: Sequence[Expr], axis: Axis
) -> dict[Expr, Expr]:
    """What each carried value is in an iteration, if the one before only loaded it early, as a pipelined loop does."""
    known: dict[Expr, Expr] = {}
    for _ in range(_MOST_PIPELINE_STAGES if len(carried) > 1 and is_natural(axis.extent) else 0):
        found = len(known)
        for value, first, following in zip(carried, starts, nexts, strict=True):
            if value in known or not isinstance(value.head, Carried):
                continue
            following = replace(following, known) if known else following
            if all(symbol.source is not Carried for symbol in following.symbols):
                own = substitute(following, {axis.symbol: axis.index - 1})
                if substitute(own, {axis.symbol: ZERO}) is first:
                    known[value] = own
        if len(known) == found:
            break
    return known


class _Lifter:
    def __init__(self, values: Values, buffers: Buffers, origin: Operation) -> None:
        self.values, self.buffers, self.origin = values, buffers, origin
        self.versions = Counter[Buffer]()
        self.launch: Sequence[SSAValue] = ()
        self.depth = 0

    def run(self, ops: Sequence[Operation]) -> list[Statement]:
        body = _Body()
        self._ops(ops, body)
        self._flush(body)
        if body.allocated:
            raise NotPromotable("a buffer is allocated under a condition; allocate it before")
        return body.statements

    def _ops(self, ops: Iterable[Operation], body: _Body) -> Sequence[Expr]:
        """Lifts `ops` into `body`, and gives what they yield."""
        values = self.values
        for op in ops:
            if values.read(op):
                continue
            match op:
                case memref.LoadOp():
                    values[op.res] = self._load(values.cell(op), body)
                case memref.StoreOp():
                    self._store(values.cell(op), values[op.value], body)
                case memref.AtomicRMWOp() if adds_atomically(op):
                    cell = values.cell(op)
                    kind = arith.AddfOp if isinstance(cell.type, AnyFloat) else arith.AddiOp
                    self._store(cell, apply(kind, self._load(cell, body), values[op.value]), body)
                case cf.AssertOp():
                    self._store(values.assertion(op), values[op.arg], body)
                case memref.AllocOp() | memref.AllocaOp():
                    values.indices.forget(op.results)
                    body.allocated.add(values.buffer(op.memref))
                case gpu.BlockIdOp() | gpu.ThreadIdOp() | gpu.GridDimOp() | gpu.BlockDimOp() if self.launch:
                    place = 3 * LAUNCH_ARGUMENTS.index(type(op)) + "xyz".index(op.dimension.data)
                    values[op.result] = values[self.launch[place]]
                case scf.ForOp() | scf.IfOp() | gpu.LaunchOp():
                    self._region_op(op, body)
                case scf.YieldOp():
                    return [values[operand] for operand in op.operands]
                case gpu.TerminatorOp():
                    pass
                case memref.DeallocOp() if values.buffer(op.memref) in body.allocated:
                    pass
                case _:
                    raise NotPromotable(
                        f"it holds {op.name}; only loops, guards, loads, stores and arithmetic can be fused"
                    )
        return ()

    def _region_op(self, op: scf.ForOp | scf.IfOp | gpu.LaunchOp, body: _Body) -> None:
        self.depth += 1
        if self.depth > _DEEPEST_NEST:
            raise NotPromotable(f"it is more than {_DEEPEST_NEST} regions deep; flatten it")
        if any(isinstance(type_, MemRefType) for type_ in op.result_types):
            raise NotPromotable(
                "a memref is handed out of a region, and may be any of several buffers; name it directly"
            )
        if isinstance(op, scf.IfOp):
            self._if(op, body)
        elif isinstance(op, scf.ForOp):
            self._for(op, body)
        else:
            self._launch(op, body)
        self.depth -= 1

    # Memory

    def _load(self, cell: Expr, body: _Body) -> Expr:
        if waiting := body.pending.get(cell):
            if set(waiting[0]) <= set(body.guards):
                return waiting[1]
            self._flush(body)
        elif cell.buffer in body.pending_buffers:
            body.late_loads.append(cell)
        return make(Load(cell.buffer, self.versions[cell.buffer], cell.location), cell.type, cell.operands)

    def _store(self, cell: Expr, value: Expr, body: _Body) -> None:
        if cell.subscripts is None:
            raise NotPromotable(
                f"data, or arithmetic that may wrap, decides where {cell.buffer.name} is written; "
                "compute that subscript from the counters, in index"
            )
        if cell in body.pending and body.pending[cell][0] != body.guards:
            self._flush(body)
        body.pending[cell] = (body.guards, value)
        body.pending_buffers.add(cell.buffer)

    def _flush(self, body: _Body) -> None:
        if not body.pending:
            return
        values = gather_sums(make(Stores(), INDEX, (value for _, value in body.pending.values())))
        current = transform(values, self._as_current, lambda expr: any(self.versions[each] for each in expr.buffers))
        pairs = zip(body.pending.items(), current.operands, strict=True)
        stores = {cell: (guards, value) for (cell, (guards, _)), value in pairs}
        body.statements += in_sequence(stores, body.late_loads, self.origin)
        self.versions.update(body.pending_buffers)
        body.pending, body.pending_buffers, body.late_loads = {}, set(), []

    def _as_current(self, expr: Expr) -> Expr:
        if not isinstance(expr.head, Load):
            return expr
        if expr.head.version != self.versions[expr.buffer]:
            raise NotPromotable(
                f"a value is read from {expr.buffer.name}, and used after that is written; "
                "write the result to a buffer of its own"
            )
        return make(Load(expr.buffer, location=expr.location), expr.type, expr.operands)

    # Regions

    def _if(self, op: scf.IfOp, body: _Body) -> None:
        condition, inside = self.values[op.cond], [inner for inner in op.walk() if inner is not op]
        guards = guards_of(condition)
        if self._without_choice(op, guards, body):
            return
        is_lazy = any(isinstance(inner, (memref.LoadOp, scf.ForOp, *DIVISIONS)) for inner in inside)

        def choose(then: Expr, otherwise: Expr) -> Expr:
            operands = (condition, then, otherwise)
            return make(Choice(), then.type, operands) if is_lazy else apply(arith.SelectOp, *operands)

        if (
            guards is None
            and (any(map(writes, inside)) or has_assertion(op))
            and not any(inner.regions for inner in inside)
        ):
            sides = self._alternative_stores(op, body, choose)
        else:
            sides = [self._guarded_side(op, holds, body) for holds in (True, False)]
        for result, then, otherwise in zip(op.results, *sides, strict=True):
            self.values[result] = choose(then, otherwise)

    def _side(self, op: scf.IfOp, holds: bool, body: _Body) -> Sequence[Expr]:
        region = op.true_region if holds else op.false_region
        return self._ops(region.ops if region.blocks else (), body)

    def _guarded_side(self, op: scf.IfOp, holds: bool, body: _Body) -> Sequence[Expr]:
        outer, region = (body.guards, body.sum_guards), op.true_region if holds else op.false_region
        if any(writes(inner) or isinstance(inner, scf.ForOp | cf.AssertOp) for inner in region.walk()):
            guards = self._guards_of(op, holds)
            body.guards = tuple(dict.fromkeys(body.guards + guards))
            body.sum_guards += guards if op.results else ()
        yielded = self._side(op, holds, body)
        body.guards, body.sum_guards = outer
        return yielded

    def _alternative_stores(
        self, op: scf.IfOp, body: _Body, choose: Callable[[Expr, Expr], Expr]
    ) -> list[Sequence[Expr]]:
        """Data decides between stores to the same cells, as in a ReLU: one store of a choice."""
        before, count, yielded = dict(body.pending), len(body.statements), [self._side(op, True, body)]
        then, body.pending = body.pending, before
        yielded.append(self._side(op, False, body))
        if len(body.statements) != count or then.keys() != body.pending.keys():
            raise _data_decides()
        for cell, (guards, value) in then.items():
            if (otherwise := body.pending[cell][1]) is not value:
                body.pending[cell] = guards, choose(value, otherwise)
        return yielded

    def _without_choice(self, op: scf.IfOp, guards: Guards | None, body: _Body) -> bool:
        """Lifts an if whose condition is known, or that has loops on both sides: often a version for whole tiles."""
        if guards is None:
            return False
        if all(guard.low >= 0 for guard in guards) or any(guard.high < 0 for guard in guards):
            yielded = self._side(op, all(guard.low >= 0 for guard in guards), body)
            for result, value in zip(op.results, yielded, strict=True):
                self.values[result] = value
            return True
        if op.results or not all(any(isinstance(each, scf.ForOp) for each in side.walk()) for side in op.regions):
            return False
        whole, partial = (self._loop_body(side.block, body)[0] for side in op.regions)
        if agree_under(guards, whole, partial):
            self._append(partial, body)
            return True
        self._append(whole, body, guards)
        self._append(partial, body, self._guards_of(op, holds=False))
        return True

    def _guards_of(self, op: scf.IfOp, holds: bool) -> Guards:
        if (guards := guards_of(self.values[op.cond], holds)) is None:
            raise _data_decides()
        return guards

    def _for(self, op: scf.ForOp, body: _Body) -> None:
        values, (counter, *carried) = self.values, op.body.block.args
        start, stop, step = (without_remainders(values.bound(bound)) for bound in (op.lb, op.ub, op.step))
        if step.high <= 0 or not all(poly.fits(64) or poly.depth == 0 for poly in (start, stop)):
            raise NotPromotable("a loop's step is not positive, or its bounds may wrap; count upwards over a size")
        axis, starts = Axis.of((stop - start).ceildiv(step)), [values[value] for value in op.iter_args]
        if axis.extent.high <= 0:
            totals = starts
        elif axis.extent == 1 or (not starts and is_natural(step - stop + start)):
            values[counter] = number(start, counter.type)
            for argument, first in zip(carried, starts, strict=True):
                values[argument] = first
            statements, nexts = self._loop_body(op.body.block, body)
            for statement in map(as_single_iteration, statements):
                # A peeled remainder adds up as many terms as there is room for an iteration, so it needs no guard.
                is_safe = axis.extent == 1 or stop - start - 1 in skipped_when_empty(statement).domain.guards
                self._append([statement], body, () if is_safe else (stop - start - 1,))
            once = Domain((), body.sum_guards)
            totals = [accumulate(new, old, old, once) or new for new, old in zip(nexts, starts, strict=True)]
        else:
            values[counter] = number(start + step * axis.index, counter.type)
            totals = self._iterations(op, axis, starts, body)
        for result, total in zip(op.results, totals, strict=True):
            values[result] = total

    def _iterations(self, op: scf.ForOp, axis: Axis, starts: Sequence[Expr], body: _Body) -> list[Expr]:
        values, block = self.values, op.body.block
        assert block.last_op is not None
        unknowns: set[Symbol] = set()
        for argument, first, following in zip(block.args[1:], starts, block.last_op.operands, strict=True):
            if first.poly is not None and (stride := self._stride(argument, following)) is not None:
                values[argument] = number(first.poly + stride * axis.index, argument.type)
            else:
                unknowns.add(symbol := Symbol(Carried, 0, 1))
                values[argument] = make(Carried(symbol), argument.type)
        statements, nexts = self._loop_body(block, body)
        ahead = _computed_ahead([values[argument] for argument in block.args[1:]], starts, nexts, axis)
        totals, iterations = list[Expr](), Domain((axis,), body.sum_guards)
        for argument, first, following, result in zip(block.args[1:], starts, nexts, op.results, strict=True):
            following = replace(following, ahead) if ahead else following
            if values[argument] in ahead:
                total = substitute(following, {axis.symbol: axis.extent - 1})
            else:
                total = self._total(following, values[argument], first, iterations) if result.first_use else first
            if total is None or not total.symbols.isdisjoint(unknowns):
                raise NotPromotable(
                    "a loop carries something other than a sum; only sums of products run on tensor cores"
                )
            totals.append(total)
        if any(not statement.body.symbols.isdisjoint(unknowns) for statement in statements):
            raise NotPromotable("a loop stores its partial results; store only the total, after the loop")
        self._append(around(axis, statements), body)
        return totals

    def _stride(self, argument: SSAValue, following: SSAValue) -> Poly | None:
        """What each iteration adds to an index that walks through a buffer."""
        op = following.owner
        if argument.type != INDEX or not isinstance(op, arith.AddiOp) or argument not in op.operands:
            return None
        other = op.rhs if op.lhs is argument else op.lhs
        loop = argument.owner.parent_op()
        is_fixed = isinstance(other.owner, arith.ConstantOp) or (loop and not loop.is_ancestor(other.owner))
        return self.values[other].poly if is_fixed else None

    def _total(self, following: Expr, accumulator: Expr, start: Expr, iterations: Domain) -> Expr | None:
        if not isinstance(accumulator.head, Carried):
            return None
        while is_choice(following):
            condition, then, otherwise = following.operands
            guards = guards_of(condition, otherwise is accumulator)
            if guards is None or accumulator not in (then, otherwise):
                return None
            following, iterations = then if otherwise is accumulator else otherwise, iterations + Domain((), guards)
        return accumulate(following, accumulator, start, iterations)

    def _launch(self, op: gpu.LaunchOp, body: _Body) -> None:
        """Threads that never synchronise may run one after another."""
        sizes = (op.gridSizeX, op.gridSizeY, op.gridSizeZ, op.blockSizeX, op.blockSizeY, op.blockSizeZ)
        if len(op.operands) > len(sizes) or op.results or len(op.body.blocks) > 1:
            raise NotPromotable("the launch has clusters, shared memory or tokens, so it is compiled as written")
        axes, self.launch = [Axis.of(self.values.bound(size)) for size in sizes], op.body.block.args
        for place, axis in enumerate(axes):
            self.values[self.launch[place]] = number(Poly.of(0) if axis.extent == 1 else axis.index)
            self.values[self.launch[place + len(axes)]] = number(axis.extent)
        statements, _ = self._loop_body(op.body.block, body)
        for axis in (*axes[3:], *axes[:3]):
            if axis.extent != 1:
                statements = fuse(around(axis, statements), set(), set(), in_loop=True)
        self._append(statements, body)

    def _loop_body(self, block: Block, outer: _Body) -> tuple[list[Statement], Sequence[Expr]]:
        counts = access_counts(block.ops, self.buffers)
        written = {self.values.buffer(op.memref) for op in block.walk() if isinstance(op, Access) and writes(op)}
        if written or any(map(has_assertion, block.ops)) or not outer.pending_buffers.isdisjoint(counts):
            self._flush(outer)
        self.versions.update(written)
        body = _Body(sum_guards=outer.sum_guards)
        yielded = self._ops(block.ops, body)
        self._flush(body)
        self.versions.update(written)
        require_few(body.statements)
        local = {buffer for buffer in counts if buffer.is_scratch_in(block)} | local_buffers(counts)
        local = local.difference(*(value.buffers for value in yielded))
        statements = fuse(body.statements, local, local - body.allocated, in_loop=True)
        for buffer in body.allocated:
            if any(buffer in each.buffers for each in (*yielded, *(statement.body for statement in statements))):
                raise NotPromotable(
                    f"{buffer.name} is allocated in a loop and cannot be fused away; allocate it before"
                )
        return statements, yielded

    def _append(self, statements: Iterable[Statement], body: _Body, guards: Guards = ()) -> None:
        where = Domain((), body.guards + guards)
        for each in statements:
            body.statements.append(
                Statement.of(*tidy(each.domain + where, each.body), each.origin) if where.guards else each
            )
