"""The acme dialect."""

from typing import ClassVar

from xdsl.dialects.builtin import AnyFloatConstr, FloatAttr
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, VarConstraint, irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException


@irdl_op_definition
class LeakyReluOp(IRDLOperation):
    """`input` where it is positive, and `slope * input` elsewhere. Since it is `Pure`, vyre fuses it into products."""

    name = "acme.leaky_relu"
    T: ClassVar = VarConstraint("T", AnyFloatConstr)
    input = operand_def(T)
    slope = prop_def(FloatAttr)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$input `slope` `(` $slope `)` attr-dict `:` type($result)"

    def verify_(self) -> None:
        if not 0 <= self.slope.value.data < 1:
            raise VerifyException("the slope must be at least 0 and below 1")


Acme = Dialect("acme", [LeakyReluOp])
