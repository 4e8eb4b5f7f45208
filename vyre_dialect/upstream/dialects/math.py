"""The math ops that xDSL lacks."""

from typing import ClassVar

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.irdl import AnyAttr, IRDLOperation, VarConstraint, irdl_op_definition, operand_def, prop_def, result_def

from vyre_dialect.upstream.dialects.arith import NO_FASTMATH, parse_test
from vyre_dialect.upstream.supplement import Amendment, Supplement, always


@irdl_op_definition
class ErfcOp(IRDLOperation):
    name = "math.erfc"
    T: ClassVar = VarConstraint("T", AnyAttr())
    operand = operand_def(T)
    result = result_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)
    assembly_format = "$operand (`fastmath` `` $fastmath^)? attr-dict `:` type($result)"


class _Classification(IRDLOperation):
    operand = operand_def()
    result = result_def()


@irdl_op_definition
class IsNanOp(_Classification):
    name = "math.isnan"


@irdl_op_definition
class IsInfOp(_Classification):
    name = "math.isinf"


@irdl_op_definition
class IsFiniteOp(_Classification):
    name = "math.isfinite"


_CLASSIFICATIONS = [IsNanOp, IsInfOp, IsFiniteOp]

SUPPLEMENT = Supplement(
    operations=[ErfcOp, *_CLASSIFICATIONS],
    amendments={op.name: Amendment(parse_test, prints_generically=always) for op in _CLASSIFICATIONS},
)
