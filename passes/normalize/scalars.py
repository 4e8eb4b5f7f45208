"""Scalar ops that are spelled out in others, so that later passes meet fewer kinds."""

from collections.abc import Sequence

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import AnyFloat, Float8E8M0FNUType, IndexType, IntegerType, ModuleOp, f32, f64, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.passes.normalize.rewriting import Rule, rewrite
from vyre_dialect.passes.symbolic.builder import INDEX, Builder
from vyre_dialect.upstream.numbers import Numbers


def normalize(module: ModuleOp) -> None:
    rewrite(module, RULES)


def _unsigned_index_cast(builder: Builder, op: Operation) -> Sequence[SSAValue]:
    numbers, type_ = Numbers(builder.value, unsigned=True), op.results[0].type
    return [numbers.convert(numbers.convert(op.operands[0], i64) if type_ == INDEX else op.operands[0], type_)]


def _scaling_extf(builder: Builder, op: Operation) -> Sequence[SSAValue]:
    if not isinstance(op.operands[1].type, Float8E8M0FNUType):
        raise error_at(op, "arith.scaling_extf: the scale must be f8E8M0FNU")
    numbers = Numbers(builder.value)
    return [numbers.mul(*(numbers.convert(operand, op.results[0].type) for operand in op.operands))]


def _against_infinity(predicate: str) -> Rule:
    def rule(builder: Builder, op: Operation) -> Sequence[SSAValue]:
        type_ = f64 if op.operands[0].type == f64 else f32
        magnitude = builder.value(math.AbsFOp(Numbers(builder.value).convert(op.operands[0], type_)))
        return builder.emit(arith.CmpfOp(magnitude, builder.constant(float("inf"), type_), predicate))

    return rule


def _poison(builder: Builder, op: Operation) -> Sequence[SSAValue] | None:
    type_ = op.results[0].type
    return [builder.constant(0, type_)] if isa(type_, AnyFloat | IntegerType | IndexType) else None


RULES: dict[str, Rule] = {
    "arith.index_castui": _unsigned_index_cast,
    "arith.scaling_extf": _scaling_extf,
    "math.isnan": _against_infinity("uno"),
    "math.isinf": _against_infinity("oeq"),
    "math.isfinite": _against_infinity("olt"),
    "ub.poison": _poison,
    "llvm.mlir.undef": _poison,
}
