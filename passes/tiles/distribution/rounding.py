"""`vyre.round_tf32` for targets that have no instruction for it."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from vyre_dialect.ir.fragment_ops import RoundTf32Op
from vyre_dialect.passes.symbolic.builder import Builder

_BITS_BEYOND_TF32, _MAGNITUDE, _INFINITY = 13, 0x7FFFFFFF, 0x7F800000  # of an f32


class RoundTf32InIntegers(RewritePattern):
    """Ties go away from zero, as with the instruction, so every target gives the same products."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: RoundTf32Op, rewriter: PatternRewriter, /) -> None:
        b, unit = Builder(op), 1 << _BITS_BEYOND_TF32
        bits = b.pure(arith.BitcastOp, [op.value], i32)
        raised = b.binary(arith.AddiOp, bits, b.constant(unit // 2, i32))
        rounded = b.binary(arith.AndIOp, raised, b.constant(-unit, i32))
        magnitude = b.binary(arith.AndIOp, bits, b.constant(_MAGNITUDE, i32))
        is_nan = b.value(arith.CmpiOp(magnitude, b.constant(_INFINITY, i32), "sgt"))
        rewriter.replace(op, [], [b.pure(arith.BitcastOp, [b.select(is_nan, bits, rounded)], f32)])
