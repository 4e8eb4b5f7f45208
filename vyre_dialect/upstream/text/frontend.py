"""Our parser, as a front end of `xdsl-opt`."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.frontend import Frontend

from vyre_dialect.upstream.context import make_context
from vyre_dialect.upstream.text.parser import parse_module
from vyre_dialect.upstream.text.source import read_stream


@dataclass(frozen=True)
class VyreFrontend(Frontend):
    """Makes `xdsl-opt` read all that `vyre-opt` reads, and note where each op was written."""

    name = "vyre-mlir"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        text = read_stream(input, input_name)
        return parse_module(text, input_name, make_context(ctx.allow_unregistered, beside=ctx))
