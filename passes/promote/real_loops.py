"""Walks a function's host code, and gathers its nests into runs."""

from collections.abc import Sequence

from xdsl.dialects import func, gpu, memref, scf
from xdsl.ir import Block, Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from vyre_dialect.passes.promote.arguments import SizeIndices, assumed_limits
from vyre_dialect.passes.promote.buffers import ALLOCATIONS, DESCRIPTIONS, Access, Buffer, Buffers, writes
from vyre_dialect.passes.promote.expressions import Refusal
from vyre_dialect.passes.promote.notes import Note, refused, report
from vyre_dialect.passes.promote.runs import Function, Run
from vyre_dialect.passes.promote.values import is_scalar_arithmetic

_INERT = (*DESCRIPTIONS, *ALLOCATIONS, memref.GetGlobalOp, memref.DeallocOp)
_READERS = (*DESCRIPTIONS, memref.LoadOp, scf.ForOp, scf.IfOp, scf.YieldOp)
_SOURCE_NESTS = ("affine.for", "affine.parallel", "scf.parallel", "scf.forall", "linalg.", "vector.contract")


class PromoteLoops(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        indices, limits = SizeIndices(), assumed_limits(op)
        for argument, limit in limits.items():
            indices.bound(argument, 0, limit)
        may_repeat = len(op.body.blocks) > 1
        walker = _Walker(Function(rewriter, indices, Buffers(indices), limits), 1 if may_repeat else None)
        for block in op.body.blocks:
            walker.walk(block)
        report(walker.notes)
        if walker.changed:
            _erase_unused(op, rewriter)


def _is_inert(op: Operation) -> bool:
    """Whether `op` neither reads nor writes a buffer's contents."""
    return isinstance(op, _INERT) or is_scalar_arithmetic(op)


def _only_reads(op: Operation) -> bool:
    return all(isinstance(each, _READERS) or is_scalar_arithmetic(each) for each in op.walk())


class _Walker:
    def __init__(self, function: Function, host_turns: int | None) -> None:
        self._function, self._host_turns = function, host_turns
        self._run = Run(function, host_turns)
        self.notes: list[Note] = []
        self.changed = False

    def walk(self, block: Block) -> None:
        stretch: list[Operation] = []
        for op in list(block.ops):
            if op is not block.last_op and (_is_inert(op) or writes(op) or _only_reads(op)):
                stretch.append(op)
                continue
            self._add_stretch(block, stretch)
            stretch = []
            if isinstance(op, scf.ForOp | scf.IfOp | gpu.LaunchOp) and not any(r.first_use for r in op.results):
                self._add([op])
            else:
                self._end_run()
                self._leave(op, _reason_for(op))

    def _add_stretch(self, block: Block, stretch: Sequence[Operation]) -> None:
        """Adds the stores of straight-line code, with the loads and arithmetic that serve only them."""
        touching: dict[Operation, None] = {}
        for op in stretch:
            if not _is_inert(op) or (is_scalar_arithmetic(op) and any(x.owner in touching for x in op.operands)):
                touching[op] = None
        taken = set[Operation | None]()
        for op in reversed(touching):
            if all(block.find_ancestor_op_in_block(use.operation) in taken for r in op.results for use in r.uses):
                taken.add(op)
        stored, is_stuck = set[Buffer | None](), False
        for op in touching:
            touched = {self._function.buffers.of(each.memref) for each in op.walk() if isinstance(each, Access)}
            if op in taken:
                stored.update(touched if writes(op) else ())
                continue
            # A run's stores move to its end, so none may pass a load that stays.
            is_stuck |= writes(op) or None in touched or not stored.isdisjoint(touched)
            if is_stuck or not self._run.written.isdisjoint(touched):
                self._end_run()
            self._leave(op, "its result is returned, or used by other nests; store it")
        if stored and not is_stuck:
            self._add([op for op in touching if op in taken])

    def _add(self, ops: Sequence[Operation]) -> None:
        try:
            self._run.add(ops)
        except Refusal as refusal:
            self._end_run()
            for op in ops:
                self._leave(op, str(refusal))

    def _end_run(self) -> None:
        changed, notes = self._run.finish()
        self.changed |= changed
        self.notes += notes
        self._run = Run(self._function, self._host_turns)

    def _leave(self, op: Operation, reason: str) -> None:
        """Keeps `op`, though products inside a loop or a condition may still be promoted."""
        loops = (each for each in op.walk() if each.regions or each.name.startswith(_SOURCE_NESTS))
        if all(isinstance(each, scf.IfOp) for each in loops) or any(e.dialect_name() == "vyre" for e in op.walk()):
            return
        inner = _Walker(self._function, self._turns_inside(op))
        if isinstance(op, scf.ForOp | scf.IfOp | scf.WhileOp):
            for block in (block for region in op.regions for block in region.blocks):
                inner.walk(block)
        self.changed |= inner.changed
        around = Note(op, f"stays on the host, around the products in it: {reason}")
        self.notes += [around, *inner.notes] if inner.changed else [refused(op, reason)]

    def _turns_inside(self, op: Operation) -> int | None:
        if not isinstance(op, scf.ForOp):
            return self._host_turns if isinstance(op, scf.IfOp) else self._host_turns or 1
        start, stop, step = (self._function.indices.of(bound) for bound in (op.lb, op.ub, op.step))
        return (self._host_turns or 1) * max(1, ((stop - start).constant or 1) // (step.constant or 1))


def _reason_for(op: Operation) -> str:
    if isinstance(op, scf.WhileOp):
        return "an scf.while has no trip count; use scf.for"
    if isinstance(op, scf.ForOp | scf.IfOp):
        return "it both stores and hands out a result; split it"
    return f"{op.name} is not in the normal form; run vyre-normalize first"


def _erase_unused(function: func.FuncOp, rewriter: PatternRewriter) -> None:
    """Removes the sizes, views and temporaries that only the old nests used."""
    for op in list(function.walk(reverse=True, region_first=True)):
        if _is_inert(op) and op.results:
            users = [use.operation for result in op.results for use in result.uses]
            if all(isinstance(user, memref.DeallocOp) and isinstance(op, ALLOCATIONS) for user in users):
                for each in (*users, op):
                    rewriter.erase(each)
