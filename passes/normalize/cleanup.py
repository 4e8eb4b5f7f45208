"""Removes what the other steps leave behind: repeated index arithmetic, and values that nothing uses."""

from collections.abc import Hashable

from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Operation, SSAValue

from vyre_dialect.ir.foreign import rides_along
from vyre_dialect.passes.normalize.effects import VIEW_OPS
from vyre_dialect.passes.normalize.rewriting import KERNELS, blocks_of, erase, replace

_HARMLESS = (
    "arith.", "math.", "ub.poison", "memref.load", "memref.dim", "memref.alloc", "memref.get_global", "gpu.thread_id",
    "gpu.block_", "gpu.grid_dim", "gpu.dynamic_shared_memory", "vector.extract", "vector.from_elements", *VIEW_OPS,
)  # fmt: skip


def clean_up(module: ModuleOp) -> None:
    _share(module, {})
    for op in list(module.walk(reverse=True, region_first=True)):
        if all(result.first_use is None for result in op.results) and (
            op.name.startswith(_HARMLESS) or rides_along(op)
        ):
            erase(op)


def _share(parent: Operation, known: dict[Hashable, SSAValue]) -> None:
    for block in blocks_of(parent):
        added: list[Hashable] = []
        for op in list(block.ops):
            if op.regions:
                _share(op, {} if op.name in KERNELS else known)
            elif _is_addressing(op):
                key = op.name, op.results[0].type, *op.operands, *op.properties.values()
                if key in known:
                    replace(op, [known[key]])
                else:
                    known[key] = op.results[0]
                    added.append(key)
        for key in added:
            del known[key]


def _is_addressing(op: Operation) -> bool:
    if op.name in ("memref.reinterpret_cast", "memref.dim"):
        return True
    return op.name.startswith("arith.") and len(op.results) == 1 and isinstance(op.results[0].type, IndexType)
