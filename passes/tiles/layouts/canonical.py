"""Brings a tile program into the few forms that the passes read."""

from math import gcd

from xdsl.dialects import gpu, memref, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.rewriter import InsertPoint

from vyre_dialect.ir.tile_memory_ops import GatherOp, LoadOp, ScatterOp, StoreOp
from vyre_dialect.ir.tile_ops import SplatOp, TileOp, YieldOp
from vyre_dialect.ir.tile_types import tile_of
from vyre_dialect.passes.symbolic.builder import INDEX, Builder


def _sizes(b: Builder, buffer: SSAValue) -> list[SSAValue]:
    return b.subscripts(b.indices.view(buffer).sizes)


def _ended(block: Block, access: Operation, source: Operation) -> Block:
    block.add_ops([access, YieldOp(*access.results)])
    access.location = source.location
    return block


class LoadAsGather(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: LoadOp, rewriter: PatternRewriter, /) -> None:
        b, block = Builder(op), Block(arg_types=op.origin.types)
        body = _ended(block, memref.LoadOp.get(op.buffer, block.args), op)
        gather = GatherOp(op.origin, _sizes(b, op.buffer), op.edges, op.result.type.shape, body, op.padding)
        rewriter.replace(op, [], b.emit(gather))


class StoreAsScatter(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: StoreOp, rewriter: PatternRewriter, /) -> None:
        b, block = Builder(op), Block(arg_types=[*op.origin.types, tile_of(op.tile).element_type])
        body = _ended(block, memref.StoreOp.get(block.args[-1], op.buffer, block.args[:-1]), op)
        b.emit(ScatterOp(op.origin, _sizes(b, op.buffer), op.edges, [op.tile], body))
        rewriter.erase(op)


class SplatForEachUse(RewritePattern):
    """A splat costs nothing in any layout, so it must not tie those of its users together."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SplatOp, rewriter: PatternRewriter, /) -> None:
        for use in list(op.result.uses)[1:]:
            use.operation.operands[use.index] = Builder(op).value(op.clone())


class CountInUnits(RewritePattern):
    """A loop in steps of 64 counts to a 64th instead and multiplies, which shows that its tiles are aligned."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        index, b = op.body.block.args[0], Builder(op)
        if index.type != INDEX or not any(isinstance(inner, TileOp) for inner in op.walk()):
            return
        start, stop, step = map(b.indices.of, (op.lb, op.ub, op.step))
        if (unit := gcd(start.divisor, step.divisor)) <= 1:
            return
        op.operands = [*b.subscripts([start // unit, stop.ceildiv(unit), step // unit]), *op.iter_args]
        uses, first = list(index.uses), InsertPoint.at_start(op.body.block).insert_before
        assert first is not None
        inside = Builder(first)
        multiple = inside.index(inside.indices.of(index) * unit)
        for use in uses:
            use.operation.operands[use.index] = multiple


def canonicalize(launch: gpu.LaunchOp) -> None:
    patterns: list[RewritePattern] = [LoadAsGather(), StoreAsScatter(), SplatForEachUse(), CountInUnits()]
    applier = GreedyRewritePatternApplier(patterns, folding_enabled=False, dce_enabled=False)
    PatternRewriteWalker(applier, apply_recursively=False).rewrite_region(launch.body)
