"""Replaces runs of nests that hold products by `vyre.contract`s, and says why the other nests stay."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import func, gpu, memref, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from vyre_dialect.ir.diagnostics import location_of, remark
from vyre_dialect.passes.promote.arguments import SizeIndices, assumed_limits
from vyre_dialect.passes.promote.buffers import Access, Buffer, Buffers
from vyre_dialect.passes.promote.emit import Emitter, all_natural
from vyre_dialect.passes.promote.expressions import Refusal
from vyre_dialect.passes.promote.fusion import fuse
from vyre_dialect.passes.promote.lift import access_counts, lift, local_buffers, writes
from vyre_dialect.passes.promote.statements import Statement
from vyre_dialect.passes.promote.steps import NO_SUM, Step, conditions_for, plan_steps
from vyre_dialect.passes.promote.values import is_scalar_arithmetic
from vyre_dialect.passes.promote.zero_points import without_zero_points
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.passes.symbolic.poly import Poly

_DESCRIPTIONS = (memref.ReinterpretCastOp, memref.ExtractStridedMetaDataOp, memref.DimOp, memref.GetGlobalOp)
_ALLOCATIONS = (memref.AllocOp, memref.AllocaOp)
_STRUCTURE = (scf.ForOp, scf.IfOp, scf.YieldOp)
_SOURCE_NESTS = ("affine.for", "affine.parallel", "scf.parallel", "scf.forall", "linalg.", "vector.contract")

_FUSED = "fused into the nest that it feeds or follows"

_Notes = list[tuple[Operation, str | None]]  # None for a promoted nest: the planner remarks on those


class PromoteLoops(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        indices, limits = SizeIndices(), assumed_limits(op)
        for argument, limit in limits.items():
            indices.bound(argument, 0, limit)
        buffers, changed = Buffers(indices), False
        for block in op.body.blocks:
            promoter = _Promoter(rewriter, indices, buffers, limits, in_loop=len(op.body.blocks) > 1)
            changed |= promoter.promote(block)
            _report(promoter.notes)
        if changed:
            _erase_unused(op, rewriter)


def _report(notes: _Notes) -> None:
    """One source op may have become several nests, such as a copy and a sum. Its most telling note stands for all."""
    best: dict[object, tuple[Operation, str | None]] = {}
    for nest, note in notes:
        place = location_of(nest) or nest
        if place not in best or best[place][1] in (_FUSED, f"not promoted: {NO_SUM}"):
            best[place] = nest, note
    for nest, note in best.values():
        if note:
            remark(nest, note)


@dataclass(frozen=True)
class _Nest:
    """One op with regions, or a stretch of straight-line code, and what it stores."""

    ops: Sequence[Operation]
    statements: Sequence[Statement]
    conditions: Sequence[Poly]


def _is_inert(op: Operation) -> bool:
    """Whether `op` neither reads nor writes a buffer's contents."""
    return is_scalar_arithmetic(op) or isinstance(op, (*_DESCRIPTIONS, *_ALLOCATIONS, memref.DeallocOp))


def _only_reads(op: Operation) -> bool:
    return all(
        is_scalar_arithmetic(each) or isinstance(each, (memref.LoadOp, *_DESCRIPTIONS, *_STRUCTURE))
        for each in op.walk()
    )


@dataclass
class _Promoter:
    """Walks one host block. Nests that follow each other form a run, which is fused and replaced as a whole."""

    rewriter: PatternRewriter
    indices: Indices
    buffers: Buffers
    limits: Mapping[SSAValue, int]
    in_loop: bool
    notes: _Notes = field(default_factory=_Notes)
    changed: bool = False
    _run: list[_Nest] = field(default_factory=list[_Nest])
    _written: set[Buffer] = field(default_factory=set[Buffer])

    def promote(self, block: Block) -> bool:
        stretch: list[Operation] = []
        for op in list(block.ops):
            if op is not block.last_op and (_is_inert(op) or writes(op) or _only_reads(op)):
                stretch.append(op)
                continue
            self._add_stretch(stretch)
            stretch = []
            if isinstance(op, scf.ForOp | scf.IfOp | gpu.LaunchOp) and not any(r.first_use for r in op.results):
                self._add([op])
            else:
                self._end_run()
                self._leave(op, _reason_for(op))
        return self.changed

    def _add_stretch(self, stretch: Sequence[Operation]) -> None:
        """Lifts the stores of straight-line code, with the loads and arithmetic that serve only them."""
        touching = set[Operation]()
        for op in stretch:
            is_fed = is_scalar_arithmetic(op) and any(operand.owner in touching for operand in op.operands)
            if is_fed or not _is_inert(op):
                touching.add(op)
        lifted, block = set[Operation](), stretch[0].parent if stretch else None
        for op in reversed(stretch):
            users = (block and block.find_ancestor_op_in_block(use.operation) for r in op.results for use in r.uses)
            if op in touching and all(user in lifted for user in users):
                lifted.add(op)
        stored, is_stuck = set[Buffer | None](), False
        for op in (op for op in stretch if op in touching):
            touched = {self.buffers.of(each.memref) for each in op.walk() if isinstance(each, Access)}
            if op in lifted:
                stored |= touched if writes(op) else set()
                continue
            # What stays reads before the run's stores would now happen.
            is_stuck |= writes(op) or None in touched or not stored.isdisjoint(touched)
            if is_stuck or not self._written.isdisjoint(touched):
                self._end_run()
            self._leave(op, "its result is returned, or used by other nests; store it")
        if stored and not is_stuck:
            self._add([op for op in stretch if op in lifted])

    def _add(self, ops: Sequence[Operation]) -> None:
        try:
            statements = lift(ops, self.indices, self.buffers)
            conditions = conditions_for(statements)
        except Refusal as refusal:
            self._end_run()
            for op in ops:
                self._leave(op, str(refusal))
        else:
            self._run.append(_Nest(ops, statements, conditions))
            self._written.update(*(statement.written for statement in statements))

    def _leave(self, op: Operation, reason: str | None) -> None:
        """Keeps `op`, though products inside a loop or a condition may still be promoted."""
        if reason is None or not (op.regions or op.name.startswith(_SOURCE_NESTS)):
            return
        if any(each.dialect_name() == "vyre" for each in op.walk()):
            return
        in_loop = self.in_loop or not isinstance(op, scf.IfOp)
        inner = _Promoter(self.rewriter, self.indices, self.buffers, self.limits, in_loop)
        if isinstance(op, scf.ForOp | scf.IfOp | scf.WhileOp):
            for block in (block for region in op.regions for block in region.blocks):
                self.changed |= inner.promote(block)
        if inner.changed:
            self.notes += [(op, f"stays on the host, around the products in it: {reason}"), *inner.notes]
        elif any(not isinstance(each, scf.IfOp) for each in op.walk() if each.regions) or not op.regions:
            self.notes.append((op, f"not promoted: {reason}"))

    def _end_run(self) -> None:
        run, self._run, self._written = self._run, [], set()
        statements = [statement for nest in run for statement in nest.statements]
        ops = [op for nest in run for op in nest.ops]
        steps, conditions = list[Step](), [poly for nest in run for poly in nest.conditions]
        if any(statement.sums for statement in statements):
            local = local_buffers(access_counts(ops, self.buffers))
            fused = fuse(statements, local, local if self.in_loop else set(), in_loop=False)
            try:
                conditions += conditions_for(fused)
            except Refusal:
                fused = statements
            steps = [step for statement in fused for step in plan_steps(without_zero_points(statement), self.in_loop)]
        promoted = {step.statement.origin for step in steps if step.product}
        reasons = {step.statement.origin: step.reason for step in steps if step.reason != NO_SUM}
        left = {step.statement.origin for step in steps}
        for nest in run:
            origin = nest.statements[0].origin if nest.statements else nest.ops[0]
            if origin in promoted or not origin.regions:
                self.notes.append((origin, None))
            elif not nest.statements:
                self.notes.append((origin, "not promoted: it never stores anything"))
            elif promoted and origin not in left:
                self.notes.append((origin, _FUSED))
            else:
                self.notes.append((origin, f"not promoted: {reasons.get(origin, NO_SUM)}"))
        if promoted:
            self._replace(ops, steps, list(dict.fromkeys(conditions)))

    def _replace(self, ops: Sequence[Operation], steps: Sequence[Step], conditions: Sequence[Poly]) -> None:
        """Where `conditions` are not known to hold, the host checks them, and runs the old code if they do not."""
        anchor = ops[-1].next_op
        assert anchor is not None
        releases = [op for op in _between(ops[0], anchor) if isinstance(op, memref.DeallocOp)]
        builder = Builder(anchor, self.indices)
        builder.location = ops[-1].location

        def move(moved: Sequence[Operation]) -> None:
            for op in moved:
                op.detach()
                builder.location = op.location
                builder.emit(op)

        # A fresh reading of the arguments, since ours takes their limits for granted.
        sizes = [(Indices().of(argument), limit) for argument, limit in self.limits.items()]
        holds = all_natural(builder, [*conditions, *(room for size, limit in sizes for room in (size, limit - size))])
        builder.branch(holds, lambda: Emitter(builder).emit(steps), lambda: move(ops))
        if holds is True:
            for op in reversed(ops):
                self.rewriter.erase(op)
        move(releases)
        self.changed = True


def _between(first: Operation, end: Operation) -> Iterator[Operation]:
    op = first
    while op is not end and op is not None:
        yield op
        op = op.next_op


def _reason_for(op: Operation) -> str | None:
    if op.name.startswith(_SOURCE_NESTS):
        return f"{op.name} is not in the normal form; run vyre-normalize first"
    if isinstance(op, scf.WhileOp):
        return "an scf.while has no trip count; use scf.for"
    return "it both stores and hands out a result; split it" if isinstance(op, _STRUCTURE) else None


def _erase_unused(function: func.FuncOp, rewriter: PatternRewriter) -> None:
    """Removes the sizes, views and temporaries that only the old nests used."""
    for op in list(function.walk(reverse=True, region_first=True)):
        if _is_inert(op) and op.results:
            users = [use.operation for result in op.results for use in result.uses]
            if all(isinstance(user, memref.DeallocOp) and isinstance(op, _ALLOCATIONS) for user in users):
                for each in (*users, op):
                    rewriter.erase(each)
