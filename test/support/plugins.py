"""Ops of another project's dialect, and a way to register them as an installed package would."""

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, UnrealizedConversionCastOp
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    attr_def,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import NoMemoryEffect, Pure
from xdsl.universe import Universe
from xdsl.utils.exceptions import PassFailedException

import vyre_dialect


@irdl_attr_definition
class BoxType(ParametrizedAttribute, TypeAttribute):
    name = "other.box"


@irdl_op_definition
class ScaleOp(IRDLOperation):
    name = "other.scale"
    input = operand_def()
    by = attr_def(FloatAttr)
    result = result_def()
    traits = traits_def(Pure())

    def lowered(self):
        factor = arith.ConstantOp(FloatAttr(self.by.value.data, self.input.type))
        product = arith.MulfOp(self.input, factor)
        return [factor, product], product.results


@irdl_op_definition
class SortOp(IRDLOperation):
    name = "other.sort"
    inputs = var_operand_def()
    low = result_def()
    high = result_def()
    traits = traits_def(NoMemoryEffect())

    def lowered(self):
        ops = [arith.MinimumfOp(*self.inputs), arith.MaximumfOp(*self.inputs)]
        return ops, [op.result for op in ops]


@irdl_op_definition
class MirrorOp(IRDLOperation):
    """31 - input, on indices."""

    name = "other.mirror"
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def lowered(self):
        last = arith.ConstantOp.from_int_and_width(31, self.input.type)
        difference = arith.SubiOp(last, self.input)
        return [last, difference], difference.results


@irdl_op_definition
class WrapOp(IRDLOperation):
    """Puts a value into a box, or takes it out."""

    name = "other.wrap"
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def lowered(self):
        if isinstance(self.result.type, BoxType):
            cast = UnrealizedConversionCastOp.get([self.input], [self.result.type])
            return [cast], cast.results
        return [], self.input.owner.operands


@irdl_op_definition
class LogOp(IRDLOperation):
    name = "other.log"
    inputs = var_operand_def()


@dataclass(frozen=True)
class Lower(ModulePass):
    name = "other-lower"

    def apply(self, ctx, op):
        for inner in list(op.walk()):
            if isinstance(inner, LogOp):
                vyre_dialect.remark(inner, "logs are slow", severity="note")
                inner.emit_error("cannot lower", PassFailedException("there is no log to write to"))
            if hasattr(inner, "lowered"):
                Rewriter.replace_op(inner, *inner.lowered())
        for inner in list(op.walk()):
            if isinstance(inner, UnrealizedConversionCastOp):
                Rewriter.erase_op(inner)


UNIVERSE = Universe(
    all_dialects={"other": lambda: Dialect("other", [ScaleOp, SortOp, MirrorOp, WrapOp, LogOp], [BoxType])},
    all_passes={"other-lower": lambda: Lower},
)


def install(folder, target="support.plugins:UNIVERSE"):
    """Writes a package's metadata into `folder`, where entry points are found once it is on `sys.path`."""
    (home := folder / "other-1.0.dist-info").mkdir()
    (home / "METADATA").write_text("Metadata-Version: 2.1\nName: other\nVersion: 1.0\n")
    (home / "entry_points.txt").write_text(f"[xdsl.universe]\nother = {target}\n")
