"""How far a promoted program's values may lie from the unpromoted program's, given its types and k."""

from collections.abc import Sequence
from math import prod, sqrt

import numpy as np
from xdsl.dialects import arith, math, memref
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Operation, SSAValue

from vyre_dialect.ir.contract import ContractOp, yielded
from vyre_dialect.isa.elements import FP8
from vyre_dialect.runtime.compare import DEVIATIONS, Tolerance
from vyre_dialect.runtime.scalars import float_limits, scalar_type
from vyre_dialect.runtime.size_rules import extent_of

_TF32_ROUNDOFF = 2.0**-11
_TRUNCATION = 2.0**-23  # tensor cores cut an f32 sum toward zero, so these errors add up rather than cancel
_FP8_TRUNCATION = 2.0**-13
_PRODUCTS_PER_TRUNCATION = {False: 4, True: 16}  # at the fewest, by whether the operands are fp8


def tolerance_of(function: Operation, sizes: Sequence[int | Sequence[int]], tf32: bool, truncates: bool) -> Tolerance:
    """For a promoted function, with each argument's shape or value. `truncates`: sums round as on real cards."""
    relative, deepest = 0.0, 0
    for op in function.walk():
        if isinstance(op, ContractOp) and isinstance(op.sum.type, AnyFloat):
            k = _depth(op, sizes)
            operands = {str(yielded(region).type) for region in (op.lhs, op.rhs)}
            is_fp8 = operands <= {element.mlir for element in FP8}
            relative += DEVIATIONS * sqrt(k) * _roundoff(op.sum.type)
            relative += DEVIATIONS * _TF32_ROUNDOFF if tf32 and "f32" in operands else 0
            if truncates and str(op.sum.type) != "f64":
                relative += k / _PRODUCTS_PER_TRUNCATION[is_fp8] * (_FP8_TRUNCATION if is_fp8 else _TRUNCATION)
            deepest = max(deepest, k)
    if any(op.dialect_name() == "math" and not isinstance(op, math.FmaOp) for op in function.walk()):
        relative *= sqrt(deepest)  # exp turns a sum's absolute error into a relative one
    if relative:
        narrowed = (op.result.type for op in function.walk() if isinstance(op, arith.TruncFOp) and _is_reused(op))
        relative += 2 * max(map(_roundoff, narrowed), default=0)
    return Tolerance(relative, deepest)


def _roundoff(type: Attribute) -> float:
    return float_limits(scalar_type(str(type)).dtype)[0] / 2


def _depth(op: ContractOp, sizes: Sequence[int | Sequence[int]]) -> int:
    """The length of the sum. An extent that cannot be traced is taken as the largest size of any argument."""
    largest = max((int(np.max(size, initial=1)) for size in sizes), default=1)

    def length(value: SSAValue) -> int:
        if (extent := extent_of(value)) is None:
            return largest
        size = 0 if extent["argument"] is None else sizes[extent["argument"]]
        return max(0, extent["plus"] + (size if isinstance(size, int) else size[extent["axis"] or 0]))

    return prod(map(length, op.k))


def _is_reused(op: arith.TruncFOp) -> bool:
    """Whether a narrowed value is computed with, so that a rounding that falls the other way spreads."""
    parent = op.parent_op()
    if isinstance(parent, ContractOp) and op.parent_region() is not parent.result and not _loads_temporary(parent):
        return False
    for use in op.result.uses:
        if not isinstance(store := use.operation, memref.StoreOp):
            return True
        if isinstance(store.memref.owner, memref.AllocOp) and any(
            isinstance(other.operation, memref.LoadOp) for other in store.memref.uses
        ):
            return True
    return False


def _loads_temporary(op: ContractOp) -> bool:
    return any(isinstance(each, memref.LoadOp) and isinstance(each.memref.owner, memref.AllocOp) for each in op.walk())
