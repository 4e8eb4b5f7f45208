"""Nests that follow each other form a run, which is fused and replaced as a whole, or else left untouched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from vyre_dialect.passes.promote.buffers import Buffer, Buffers
from vyre_dialect.passes.promote.contractions.emit import Emitter, holds
from vyre_dialect.passes.promote.contractions.fusion import fuse
from vyre_dialect.passes.promote.contractions.repeats import without_repeats
from vyre_dialect.passes.promote.contractions.steps import (
    NO_SUM,
    SHARED,
    Step,
    conditions_for,
    plan_steps,
    skipped_when_empty,
)
from vyre_dialect.passes.promote.contractions.twins import with_twins
from vyre_dialect.passes.promote.expressions import NotPromotable
from vyre_dialect.passes.promote.lifting.invariants import without_repeated_reductions
from vyre_dialect.passes.promote.lifting.lift import access_counts, lift, local_buffers
from vyre_dialect.passes.promote.notes import FALLBACK, FUSED, Note, refused
from vyre_dialect.passes.promote.numerics.narrowing import Precision
from vyre_dialect.passes.promote.numerics.wide_sums import with_wide_sums
from vyre_dialect.passes.promote.numerics.zero_points import without_zero_points
from vyre_dialect.passes.promote.statements import Statement
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.passes.symbolic.poly import Poly


@dataclass(frozen=True)
class Function:
    """What all the runs of a function share. `indices` takes each argument in `limits` to lie from 0 to that."""

    rewriter: PatternRewriter
    indices: Indices
    buffers: Buffers
    limits: Mapping[SSAValue, int]
    precision: Precision


class Run:
    """`host_iterations` says about how often the loops around it repeat it; None if there are none."""

    def __init__(self, function: Function, host_iterations: int | None) -> None:
        self._function, self._host_iterations = function, host_iterations
        self._ops: list[Operation] = []
        self._nests: dict[Operation, list[Statement]] = {}
        self._conditions: list[Poly] = []
        self.written: set[Buffer] = set()

    def add(self, ops: Sequence[Operation]) -> None:
        """Takes in one op with regions, or a stretch of straight-line code. After `NotPromotable` it is as before."""
        origin = next((op for op in ops if op.regions), ops[-1])
        statements = lift(ops, origin, self._function.indices, self._function.buffers)
        self._conditions += conditions_for(statements)
        self._ops += ops
        self._nests[origin] = statements
        self.written.update(*(statement.written for statement in statements))

    def finish(self) -> tuple[bool, list[Note]]:
        """Replaces the nests if they hold a product. Says whether it did, and what became of each."""
        steps = self._steps()
        notes, has_product = list(self._notes(steps)), any(step.product for step in steps)
        if has_product:
            self._replace(steps)
        return has_product, notes

    def _steps(self) -> list[Step]:
        statements = [statement for nest in self._nests.values() for statement in nest]
        if not any(statement.reductions for statement in statements):
            return []
        local = local_buffers(access_counts(self._ops, self._function.buffers))
        statements = without_repeated_reductions(statements)
        new = {buffer for statement in statements for buffer in statement.written if buffer.is_new}
        fused = fuse(statements, local | new, set() if self._host_iterations is None else local)
        try:
            self._conditions += conditions_for(fused)
        except NotPromotable:
            fused = statements
        precision, ready = self._function.precision, (with_wide_sums(skipped_when_empty(each)) for each in fused)
        ready = map(without_zero_points, ready) if precision.may_narrow else ready
        steps = without_repeats([step for each in ready for step in plan_steps(each, self._host_iterations, precision)])
        return with_twins(steps, local if self._host_iterations is None else (), precision)

    def _notes(self, steps: Sequence[Step]) -> Iterator[Note]:
        promoted = {step.statement.origin for step in steps if step.product or step.reason == SHARED}
        left = {step.statement.origin for step in steps}
        reasons = {step.statement.origin: step.reason for step in steps if step.reason != NO_SUM}
        for origin, statements in self._nests.items():
            if origin in promoted or not origin.regions:
                yield Note(origin, None)
            elif not statements:
                yield refused(origin, "it never stores anything")
            elif promoted and origin not in left:
                yield Note(origin, FUSED, is_telling=False)
            else:
                yield refused(origin, reasons.get(origin, NO_SUM), is_telling=origin in reasons)

    def _replace(self, steps: Sequence[Step]) -> None:
        """The host tests the conditions that are not known to hold, and runs the old code if one fails."""
        ops, anchor = self._ops, self._ops[-1].next_op
        assert anchor is not None
        releases = [op for op in between(ops[0], anchor) if isinstance(op, memref.DeallocOp)]
        builder = Builder(anchor, self._function.indices)
        builder.location = ops[-1].location
        # A fresh reading of the arguments, since ours takes their limits for granted.
        sizes = [(Indices().of(argument), limit) for argument, limit in self._function.limits.items()]
        conditions = [*self._conditions, *(room for size, limit in sizes for room in (size, limit - size))]
        is_safe = holds(builder, list(dict.fromkeys(conditions)))
        builder.branch(is_safe, lambda: Emitter(builder).emit(steps), lambda: builder.move(ops))
        for op in reversed(ops):
            if is_safe is True:
                self._function.rewriter.erase(op)
            elif op.regions and is_safe is not False:
                op.attributes[FALLBACK] = UnitAttr()
        builder.move(releases)


def between(first: Operation, end: Operation) -> Iterator[Operation]:
    op = first
    while op is not end and op is not None:
        yield op
        op = op.next_op
