"""Vyre as one pass of your own xDSL pipeline, on IR that stock xDSL parsed."""

import sys
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, math, memref, scf
from xdsl.parser import Parser
from xdsl.passes import PassPipeline
from xdsl.transforms.canonicalize import CanonicalizePass

from vyre_dialect.backend.ptx import PtxTarget
from vyre_dialect.passes.pipeline import Pipeline

context = Context()
for dialect in (builtin.Builtin, func.Func, scf.Scf, arith.Arith, math.Math, memref.MemRef):
    context.load_dialect(dialect)
module = Parser(context, Path(__file__).with_name("matmul.mlir").read_text()).parse_module()

PassPipeline((CanonicalizePass(), Pipeline(arch="sm_80", stages=3))).apply(context, module)
PtxTarget().emit(context, module, sys.stdout)
