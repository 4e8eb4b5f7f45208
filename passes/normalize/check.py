"""Refuses, by name and place, whatever has no normal form."""

from collections.abc import Callable

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ComplexType,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    NoneAttr,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
    UnregisteredOp,
    VectorType,
)
from xdsl.ir import Attribute, Operation, SSAValue

from vyre_dialect.errors import CompileError
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.ir.memory_space import AddressSpaceAttr
from vyre_dialect.passes.normalize.rewriting import blocks_of
from vyre_dialect.upstream.shapes import element_of, is_memref

REGISTER_OPS = frozenset(
    f"vector.{name}" for name in ("load", "store", "extract", "insert", "from_elements", "broadcast", "bitcast")
)
"""What a warp-level kernel may do with its 1-D vectors."""

_WHOLE_DIALECTS = ("arith.", "math.", "vyre.", "ptx.")
_NORMAL_OPS = REGISTER_OPS | {
    "builtin.module", "func.func", "func.return",
    "scf.for", "scf.if", "scf.while", "scf.yield", "scf.condition",
    "memref.load", "memref.store", "memref.atomic_rmw", "memref.alloc", "memref.alloca", "memref.dealloc",
    "memref.dim", "memref.extract_strided_metadata", "memref.reinterpret_cast", "memref.global", "memref.get_global",
    "gpu.module", "gpu.func", "gpu.return", "gpu.launch", "gpu.launch_func", "gpu.terminator", "gpu.barrier",
    "gpu.shuffle", "gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim", "gpu.lane_id",
}  # fmt: skip
_ADVICE = {
    "memref.cast": "give the memref a rank",
    "builtin.unrealized_conversion_cast": "finish the conversion that left it, or run --reconcile-unrealized-casts",
    "vector.print": "write the value to a memref argument",
}
_UNSTRUCTURED = "branches between blocks cannot be compiled; use scf, or run mlir-opt --lift-cf-to-scf"


def values_of(op: Operation) -> list[SSAValue]:
    """Those that the op defines: its results, and the arguments of its regions."""
    return [*op.results, *(argument for block in blocks_of(op) for argument in block.args)]


def check_input(op: Operation) -> None:
    """What the steps themselves could not work on."""
    if op.successors or any(len(region.blocks) > 1 for region in op.regions):
        branch = next((inner for inner in op.walk() if inner.successors), op)
        raise error_at(branch, f"{branch.name}: {_UNSTRUCTURED}")
    _check_types(op, _input_problem)


def _check_types(op: Operation, problem_with: Callable[[Attribute], str | None]) -> None:
    for value in values_of(op):
        if problem := problem_with(value.type):
            raise error_at(op, f"{op.name}: {value.type} cannot be compiled; {problem}")


def _input_problem(type: Attribute) -> str | None:
    if isinstance(type, UnrankedTensorType):
        return "give it a rank"
    if isinstance(element := element_of(element_of(type) if is_memref(type) else type), ComplexType):
        return "keep the real and imaginary parts apart"
    if element is not type and not isinstance(element, AnyFloat | IntegerType | IndexType):
        return "its elements must be numbers"
    if isinstance(type, TensorType) and not isinstance(type.encoding, NoneAttr):
        return "only dense tensors without an encoding can"
    return "give it a fixed length" if isinstance(type, VectorType) and type.get_num_scalable_dims() else None


def refusal(op: Operation) -> CompileError:
    name = op.op_name.data if isinstance(op, UnregisteredOp) else op.name
    return error_at(
        op, f"{name} cannot be compiled; {_ADVICE.get(name, 'lower it to linalg, scf, arith or memref first')}"
    )


def check_normal_form(module: ModuleOp) -> None:
    for op in module.walk():
        if op.name not in _NORMAL_OPS and not op.name.startswith(_WHOLE_DIALECTS):
            raise refusal(op)
    for op in module.walk():
        _check_types(op, _output_problem)
        if op.name.startswith(("scf.", "arith.")) and any(isinstance(type_, MemRefType) for type_ in op.result_types):
            raise error_at(op, f"{op.name} picks a memref at run time; pick an index into one buffer instead")
        if isinstance(mode := op.attributes.get("roundingmode"), IntegerAttr) and mode.value.data:
            raise error_at(op, f"{op.name} can only round to nearest even")


def _output_problem(type: Attribute) -> str | None:
    if isinstance(type, UnrankedMemRefType):
        return "give it a rank"
    if not isinstance(type, MemRefType):
        return "this op takes no tensors" if isinstance(type, TensorType) else None
    if not isinstance(type.memory_space, NoneAttr | IntegerAttr | AddressSpaceAttr):
        return "its memory space must be a number or a #gpu.address_space"
    return "write its layout as strided<[...]>" if isinstance(type.layout, AffineMapAttr) else None
