"""The ops for which jaxlib's passes would give other values than XLA does, or costlier code than the math dialect."""

from typing import Any

from vyre_dialect.importers.stablehlo.jaxlib import converted, create, hlo, integer, ir, is_unsigned, splat

PRODUCTS = ("stablehlo.dot_general", "stablehlo.dot", "stablehlo.convolution")
_FUNCTIONS = ("erf", "erfc", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")


def _as_math(op: Any) -> list[Any] | None:
    if not isinstance(op.result.type.element_type, ir.FloatType):
        return None
    return [create(op.name.replace("chlo.", "math."), op.operands, op.result.type)]


def _plain_product(op: Any) -> None:
    """linalg's products extend operands as signed. They name no algorithm, and are as exact as their operands."""
    if "algorithm" in op.attributes:
        del op.attributes["algorithm"]
    for position, operand in enumerate(list(op.operands)):
        if is_unsigned(operand.type.element_type) or operand.type.element_type == integer(1):
            op.operands[position] = converted(operand, op.result.type.element_type)


def _saturate(op: Any) -> None:
    """A float becomes the nearest integer of the type. The hardware sees to that from 32 bits up."""
    source, target = op.operands[0].type.element_type, op.result.type.element_type
    if isinstance(source, ir.FloatType) and isinstance(target, ir.IntegerType) and 1 < target.width < 32:
        low = 0 if is_unsigned(target) else -(1 << (target.width - 1))
        value = converted(op.operands[0], source if source.width >= 32 else ir.F32Type.get())
        op.operands[0] = hlo.clamp(splat(low, value.type), value, splat(low + (1 << target.width) - 1, value.type))


RULES = {
    **{f"chlo.{name}": _as_math for name in _FUNCTIONS},
    **dict.fromkeys(PRODUCTS, _plain_product),
    "stablehlo.convert": _saturate,
}
