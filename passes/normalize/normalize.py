"""vyre-normalize: every source dialect to loops, loads, stores and scalar arithmetic."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Normalize(ModulePass):
    name = "vyre-normalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pass
