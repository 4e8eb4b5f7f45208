"""Adds a block's sum, times its scales, to the total.

The source may group these factors in any way, so no product of some of them may overflow or vanish here. Where one
would, which is rare, a row takes a branch that multiplies in f64.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import Float8E8M0FNUType, bf16, f32, f64
from xdsl.ir import SSAValue

from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.tiles.values import convert, scalar

_NORMAL = 2.0**126  # up to this and down to its inverse, an f32 has all its digits
_MODERATE = 2.0**64  # the same for its product with a block's sum, which is within 2^±48 for f16 and fp8 values


def add_scaled(
    b: Builder, total: SSAValue, part: SSAValue, of_row: Sequence[SSAValue], of_column: Sequence[SSAValue]
) -> SSAValue:
    """For one cell. The scales become one factor, except that a column's follows alone, so that a row has one test."""
    scales = [*of_row, *of_column]
    factors = [scalar(b, convert(b, each, f32)) for each in scales] or [b.constant(1, f32)]
    times = partial(b.binary, arith.MulfOp)
    if len(factors) == 1:
        return b.value(math.FmaOp(part, factors[0], total))
    together = factors[:-1] if of_column else factors
    products = list(accumulate(together, times))

    def in_f32() -> list[SSAValue]:
        pair = (times(part, products[-1]), factors[-1]) if of_column else (part, products[-1])
        return [b.value(math.FmaOp(*pair, total))]

    def in_f64() -> list[SSAValue]:
        wide_total, wide_part, *wide = (scalar(b, convert(b, each, f64)) for each in (total, part, *factors))
        return [scalar(b, convert(b, b.value(math.FmaOp(wide_part, reduce(times, wide), wide_total)), f32))]

    if len(together) <= 2 and not any(map(_has_range_of_f32, scales[: len(together)])):
        return in_f32()[0]
    checked = range(0 if len(together) == 1 else 1, len(together))
    limit = _MODERATE if of_column else _NORMAL
    is_safe = b.all_of(*(_is_within(b, products[last], together[: last + 1], limit) for last in checked))
    return b.branch(is_safe, in_f32, in_f64, keeps_work=True)[0]


def _has_range_of_f32(scale: SSAValue) -> bool:
    return scale.type in (f32, bf16) or isinstance(scale.type, Float8E8M0FNUType)


def _is_within(b: Builder, product: SSAValue, factors: Sequence[SSAValue], limit: float) -> SSAValue:
    """Whether its size is between 1 / `limit` and `limit`, or it is zero because a factor is, as in padding."""

    def compare(value: SSAValue, predicate: str, number: float) -> SSAValue:
        return b.value(arith.CmpfOp(value, b.constant(number, f32), predicate))

    size = b.pure(math.AbsFOp, [product], f32)
    keeps_digits = [compare(size, "oge", 1 / limit), *(compare(factor, "oeq", 0) for factor in factors)]
    return b.binary(arith.AndIOp, compare(size, "ole", limit), reduce(partial(b.binary, arith.OrIOp), keeps_digits))
