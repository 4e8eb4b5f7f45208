"""Finds a module's kernels and their launches, and reads what they do with their arguments."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from math import gcd

from xdsl.dialects import gpu, memref
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, VectorType, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import BASE_ALIGNMENT, storage_bits
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.ir.fragment_ops import FragmentAccess
from vyre_dialect.ir.memory_ops import AsyncCopyOp
from vyre_dialect.ir.tma_ops import TensorMapOp

WRITTEN, ALIGNMENT = "vyre.written", "vyre.alignment"
SHARED_BYTES, ENTRY = "vyre.shared_bytes", "vyre.entry"
CLUSTER, MIN_BLOCKS = "vyre.cluster", "vyre.min_blocks"
BOUNDS = "vyre.bounds"  # triples of an argument's number, its least value and its greatest

_READERS = frozenset(
    [
        *("memref.load", "memref.dim", "memref.reinterpret_cast", "memref.extract_strided_metadata", "vector.load"),
        *("vyre.load", "vyre.async_copy", "vyre.tma_load"),
    ]
)


@dataclass(frozen=True)
class Kernel:
    op: gpu.FuncOp
    launches: list[gpu.LaunchFuncOp]


def find_kernels(module: ModuleOp) -> list[Kernel]:
    kernels: dict[tuple[str, ...], Kernel] = {}
    launches: list[gpu.LaunchFuncOp] = []
    for top in module.ops:
        if isinstance(top, gpu.ModuleOp):
            for op in top.body.ops:
                if isinstance(op, gpu.FuncOp) and op.kernel:
                    kernels[top.sym_name.data, op.sym_name.data] = Kernel(op, [])
        else:
            launches += [op for op in top.walk() if isinstance(op, gpu.LaunchFuncOp)]
    for launch in launches:
        path = tuple(name.data for name in (launch.kernel.root_reference, *launch.kernel.nested_references))
        if path not in kernels:
            raise error_at(launch, f"there is no kernel {launch.kernel}; name a gpu.func that is marked `kernel`")
        if launch.kernelOperands.types != kernels[path].op.body.blocks[0].arg_types:
            raise error_at(launch, f"{launch.kernel} takes other arguments; pass {kernels[path].op.function_type}")
        kernels[path].launches.append(launch)
    return list(kernels.values())


def grid_of(launch: gpu.LaunchOp | gpu.LaunchFuncOp) -> tuple[SSAValue, ...]:
    return launch.gridSizeX, launch.gridSizeY, launch.gridSizeZ


def block_of(launch: gpu.LaunchOp | gpu.LaunchFuncOp) -> tuple[SSAValue, ...]:
    return launch.blockSizeX, launch.blockSizeY, launch.blockSizeZ


def integers_of(op: Operation, name: str) -> tuple[int, ...]:
    """The attribute `name`, which is an `array<i64>` if it is there."""
    if (attribute := op.attributes.get(name)) is None:
        return ()
    if not isa(attribute, DenseArrayBase) or attribute.elt_type != i64:
        raise error_at(op, f"{name} is {attribute}; write it as array<i64: ...>")
    return tuple(int(number) for number in attribute.get_values())


def argument_bounds(kernel: gpu.FuncOp) -> dict[SSAValue, tuple[int, int]]:
    numbers, arguments = integers_of(kernel, BOUNDS), kernel.body.block.args
    triples = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=False)
    return {arguments[number]: (low, high) for number, low, high in triples if 0 <= number < len(arguments)}


def unique_name(wanted: str, taken: Container[str]) -> str:
    name, count = wanted, 0
    while name in taken:
        count += 1
        name = f"{wanted}_{count}"
    return name


def root_of(value: SSAValue) -> SSAValue:
    """The buffer behind a view or a tensor map."""
    while isinstance(op := value.owner, memref.ReinterpretCastOp | memref.ExtractStridedMetaDataOp | TensorMapOp):
        value = op.source
    return value


def _users(buffer: SSAValue) -> Iterator[Operation]:
    for use in buffer.uses:
        yield use.operation
        if isinstance(use.operation, memref.ReinterpretCastOp | memref.ExtractStridedMetaDataOp):
            yield from _users(use.operation.results[0])


def is_written(buffer: SSAValue) -> bool:
    """Whether the kernel may write through this argument, a memref or a tensor map."""
    return any(op.name not in _READERS for op in _users(buffer))


def alignment_needed(buffer: SSAValue) -> int:
    """What the kernel's widest access takes this memref's base pointer to be a multiple of."""
    return max((gcd(_access_bytes(op), BASE_ALIGNMENT) for op in _users(buffer)), default=1)


def _access_bytes(op: Operation) -> int:
    if isinstance(op, AsyncCopyOp):
        return op.size_bytes
    if isinstance(op, FragmentAccess):
        type = op.fragment_type
        return BASE_ALIGNMENT if type.is_opaque else max(1, type.layout.contiguous * type.element.storage_bits // 8)
    for type in (*op.operand_types, *op.result_types):
        if isa(type, VectorType):
            return max(1, type.element_count() * storage_bits(type.element_type) // 8)
    return 1


def read_only_arguments(kernel: Kernel, buffers: list[SSAValue]) -> set[SSAValue]:
    """Those of the `buffers` that no launch also passes as an argument that is written."""
    written = {buffer for buffer in buffers if is_written(buffer)}
    read_only = set(buffers) - written
    for launch in kernel.launches:
        sharing: defaultdict[SSAValue, set[SSAValue]] = defaultdict(set)
        for operand, argument in zip(launch.kernelOperands, kernel.op.body.block.args, strict=True):
            sharing[root_of(operand)].add(argument)
        read_only.difference_update(*(group for group in sharing.values() if group & written))
    return read_only
