"""The combiners of reductions, by the names that affine, memref and vector give them."""

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, SSAValue

from vyre_dialect.ir.combiners import COMBINERS, Combiner
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.passes.symbolic.builder import Builder


def _combiner(builder: Builder, kind: str, type: Attribute) -> Combiner:
    is_float = isinstance(type, AnyFloat)
    combiner = COMBINERS.get(kind) or COMBINERS.get(kind + ("f" if is_float else "i"))
    if combiner is None or combiner.on_floats != is_float:
        raise error_at(builder.anchor, f"{builder.anchor.name} cannot reduce {type} by {kind}")
    return combiner


def combine(builder: Builder, kind: str, total: SSAValue, value: SSAValue) -> SSAValue:
    return builder.value(_combiner(builder, kind, total.type).op(total, value))


def neutral(builder: Builder, kind: str, type: Attribute) -> SSAValue:
    (identity,) = _combiner(builder, kind, type).identity([type])
    return builder.constant(identity or 0, type)  # upstream starts a sum from +0.0
