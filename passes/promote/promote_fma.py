"""vyre-promote-fma: multiply-adds become tensor-core ops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker

from vyre_dialect.isa.targets import DEFAULT_ARCH, capabilities
from vyre_dialect.passes.normalize.obstacles import leave_alone
from vyre_dialect.passes.promote.idiom import CollapseIdiom, remark_on_leftovers
from vyre_dialect.passes.promote.real_loops import PromoteLoops


@dataclass(frozen=True)
class PromoteFma(ModulePass):
    """Collapses each four-FMA idiom into a `vyre.mma`, and turns nests that are provably products into `vyre.contract`.

    Elementwise nests before and after a product are fused into it, and every other nest gets a remark.
    `assume-fragments=true` declares that the a and b of scalar f32 `math.fma`s in the idiom's pattern hold packed pairs
    of f16. `loops=false` collapses only the idiom. `round-probabilities=true` rounds a softmax's f32 weights where
    they meet 16-bit values. `arch` and `tf32` say which operand types are worth reaching. Other
    dialects' pure ops on scalars are fused as arithmetic is. The nests of a function that cannot be compiled stay.
    """

    name = "vyre-promote-fma"

    assume_fragments: bool = False
    loops: bool = True
    arch: str = DEFAULT_ARCH
    tf32: bool = False
    round_probabilities: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(CollapseIdiom(self.assume_fragments), apply_recursively=False).rewrite_module(op)
        remark_on_leftovers(op, self.assume_fragments)
        if self.loops:
            may_narrow, left_alone = capabilities(self.arch).prints_ptx, leave_alone(op, self.name)
            pattern = PromoteLoops(self.tf32, self.round_probabilities, may_narrow, left_alone)
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_module(op)
