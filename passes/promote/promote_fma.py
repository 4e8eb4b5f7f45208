"""vyre-promote-fma: multiply-adds become tensor-core ops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker

from vyre_dialect.passes.promote.idiom import CollapseIdiom, remark_on_leftovers
from vyre_dialect.passes.promote.real_loops import PromoteLoops


@dataclass(frozen=True)
class PromoteFma(ModulePass):
    """Collapses each four-FMA idiom into a `vyre.mma`, and turns nests that are provably products into `vyre.contract`.

    Elementwise nests before and after a product are fused into it, and every other nest gets a remark.
    `assume-fragments=true` declares that the a and b of scalar f32 `math.fma`s in the idiom's pattern hold packed pairs
    of f16. `loops=false` collapses only the idiom.
    """

    name = "vyre-promote-fma"

    assume_fragments: bool = False
    loops: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(CollapseIdiom(self.assume_fragments), apply_recursively=False).rewrite_module(op)
        remark_on_leftovers(op, self.assume_fragments)
        if self.loops:
            PatternRewriteWalker(PromoteLoops(), apply_recursively=False).rewrite_module(op)
