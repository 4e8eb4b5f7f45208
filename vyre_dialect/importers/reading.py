"""Reads source text, whether it is in upstream's dialects or in StableHLO."""

from importlib.util import find_spec

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from vyre_dialect.errors import CompileError
from vyre_dialect.upstream.text.parser import UnknownOpError, parse_module

NEEDS_F32 = "vyre.needs_f32"
"""The attribute of a module in which a product must not get tf32."""

_OF_JAX = ("stablehlo.", "chlo.", "sdy.")


def read_module(text: str, filename: str, context: Context) -> ModuleOp:
    try:
        return parse_module(text, filename, context)
    except UnknownOpError as error:
        if not error.name.startswith(_OF_JAX):
            raise
        if find_spec("jaxlib") is None:
            problem = f"{error.name} is StableHLO, which takes jaxlib to read; pip install 'vyre-dialect[jax]'"
            raise CompileError(problem, error.location) from None
    from vyre_dialect.importers.stablehlo.lowering import to_linalg

    lowered, needs_f32 = to_linalg(text, filename)
    module = parse_module(lowered, f"{filename} (as linalg)", context)
    if needs_f32:
        module.attributes[NEEDS_F32] = UnitAttr()
    return module
