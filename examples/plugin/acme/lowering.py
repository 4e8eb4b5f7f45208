"""acme-lower: the acme dialect to arith."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

import vyre_dialect
from acme.dialect import LeakyReluOp


class LowerLeakyRelu(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: LeakyReluOp, rewriter: PatternRewriter, /) -> None:
        slope = arith.ConstantOp(FloatAttr(op.slope.value.data, op.result.type))
        if op.slope.value.data == 0:
            vyre_dialect.remark(op, "with a slope of 0 this is a plain ReLU", severity="warning")
            rewriter.replace(op, [slope, arith.MaximumfOp(op.input, slope)])
            return
        scaled = arith.MulfOp(op.input, slope)
        rewriter.replace(op, [slope, scaled, arith.MaximumfOp(op.input, scaled)])


@dataclass(frozen=True)
class LowerAcme(ModulePass):
    name = "acme-lower"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(LowerLeakyRelu()).rewrite_module(op)
