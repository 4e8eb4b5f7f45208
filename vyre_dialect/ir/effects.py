"""What a kernel does with the buffers that it is given."""

from collections.abc import Iterator
from math import gcd

from xdsl.dialects import memref
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryEffectKind
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import BASE_ALIGNMENT, storage_bits
from vyre_dialect.ir.fragment_ops import FragmentAccess
from vyre_dialect.ir.memory_effects import READ, WRITE, effects_of
from vyre_dialect.ir.memory_ops import AsyncCopyOp
from vyre_dialect.ir.tma_ops import TensorMapOp


def root_of(value: SSAValue) -> SSAValue:
    """The buffer behind a view or a tensor map."""
    while isinstance(op := value.owner, memref.ReinterpretCastOp | memref.ExtractStridedMetaDataOp | TensorMapOp):
        value = op.source
    return value


def _uses(buffer: SSAValue) -> Iterator[tuple[Operation, SSAValue]]:
    for use in buffer.uses:
        yield use.operation, buffer
        if isinstance(use.operation, memref.ReinterpretCastOp | memref.ExtractStridedMetaDataOp):
            yield from _uses(use.operation.results[0])


def _has_effect(buffer: SSAValue, kind: MemoryEffectKind) -> bool:
    return any(kind in effects_of(op, on=view) for op, view in _uses(buffer))


def is_read(buffer: SSAValue) -> bool:
    return _has_effect(buffer, READ)


def is_written(buffer: SSAValue) -> bool:
    """Whether the kernel may write through this argument, a memref or a tensor map."""
    return _has_effect(buffer, WRITE)


def alignment_needed(buffer: SSAValue) -> int:
    """What the kernel's widest access takes this memref's base pointer to be a multiple of."""
    return max((gcd(_access_bytes(op), BASE_ALIGNMENT) for op, _ in _uses(buffer)), default=1)


def _access_bytes(op: Operation) -> int:
    if isinstance(op, AsyncCopyOp):
        return op.size_bytes
    if isinstance(op, FragmentAccess):
        type_ = op.fragment_type
        return BASE_ALIGNMENT if type_.is_opaque else max(1, type_.layout.contiguous * type_.element.storage_bits // 8)
    for type_ in (*op.operand_types, *op.result_types):
        if isa(type_, VectorType):
            return max(1, type_.element_count() * storage_bits(type_.element_type) // 8)
    return 1
