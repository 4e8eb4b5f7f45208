"""A sum and a product that both have `fastmath<contract>` become one FMA, even from the regions of two tile ops."""

from collections.abc import Sequence

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, f64
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue

from vyre_dialect.passes.symbolic.builder import Builder


def allow_fma(op: arith.AddfOp | arith.MulfOp) -> None:
    op.fastmath = arith.FastMathFlagsAttr([*op.fastmath.data, FastMathFlag.ALLOW_CONTRACT])


def fused(b: Builder, op: Operation, operands: Sequence[SSAValue]) -> SSAValue | None:
    """`op` on these operands, if it is such a sum."""
    if isinstance(op, arith.AddfOp) and _may_fuse(op) and op.result.type in (f32, f64):
        for other, product in (operands, operands[::-1]):
            if isinstance(product.owner, arith.MulfOp) and _may_fuse(product.owner):
                return b.pure(math.FmaOp, [*product.owner.operands, other], op.result.type)
    return None


def _may_fuse(op: arith.AddfOp | arith.MulfOp) -> bool:
    return FastMathFlag.ALLOW_CONTRACT in op.fastmath.data
