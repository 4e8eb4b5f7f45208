"""An op on an unranked memref becomes one on the ranked memref that was cast to it."""

from xdsl.dialects.builtin import ModuleOp, UnrankedMemRefType
from xdsl.ir import Operation

_TAKE_ANY_RANK = (
    "memref.cast", "memref.reinterpret_cast", "memref.dim", "memref.rank", "memref.copy", "memref.dealloc",
)  # fmt: skip


def normalize(module: ModuleOp) -> None:
    for op in (op for op in module.walk() if op.name in _TAKE_ANY_RANK):
        for position, operand in enumerate(op.operands):
            cast = operand.owner
            if (
                isinstance(operand.type, UnrankedMemRefType)
                and isinstance(cast, Operation)
                and cast.name == "memref.cast"
            ):
                op.operands[position] = cast.operands[0]
