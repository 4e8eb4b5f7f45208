"""Ops that make, take apart and move fragments."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, MemRefType, UnitAttr, f32, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.base import KernelOp, flag, type_as
from vyre_dialect.ir.elements import type_of, value_type
from vyre_dialect.ir.types import WMMA_COL, FragmentType, tile_layout
from vyre_dialect.isa.arrangements import Arrangement
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.targets import TF32_ROUNDING


@irdl_op_definition
class FillOp(KernelOp):
    """A fragment with the same value in every cell.

    ```mlir
    %zeros = vyre.fill %zero : f32 -> !vyre.fragment<acc, 16x8xf32>
    ```
    """

    name = "vyre.fill"
    scalar = operand_def()
    result = result_def(FragmentType)
    traits = traits_def(Pure())
    assembly_format = "$scalar attr-dict `:` type($scalar) `->` type($result)"

    def __init__(self, scalar: SSAValue, type: FragmentType) -> None:
        super().__init__(operands=[scalar], result_types=[type])

    def verify_(self) -> None:
        wanted = value_type(self.result.type.element)
        self.require(self.scalar.type == wanted, f"the value is {self.scalar.type}; convert it to {wanted}")


def _require_registers(op: KernelOp, fragment: FragmentType, types: Sequence[Attribute]) -> None:
    count, natural = fragment.register_count, fragment.register_type
    op.require(not fragment.is_opaque, "a wmma fragment is opaque; go through memory with vyre.load and vyre.store")
    op.require(len(types) == count, f"{fragment} has {count} registers a lane, not {len(types)}; list them all")
    for type_ in types:
        is_raw = type_ == i32 and fragment.bits <= 32
        op.require(type_ == natural or is_raw, f"a register of {fragment} is not {type_}; use {natural}")


@irdl_op_definition
class PackOp(KernelOp):
    """A fragment made of this lane's registers, in the order of the PTX instruction.

    A register holds one element or a vector of them. `i32` stands for the bits of any 32-bit register.

    ```mlir
    %b = vyre.pack %b0, %b1 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
    ```
    """

    name = "vyre.pack"
    registers = var_operand_def()
    result = result_def(FragmentType)
    traits = traits_def(Pure())
    assembly_format = "$registers attr-dict `:` type($registers) `->` type($result)"

    def __init__(self, registers: Sequence[SSAValue], type: FragmentType) -> None:
        super().__init__(operands=[registers], result_types=[type])

    def verify_(self) -> None:
        _require_registers(self, self.result.type, self.operand_types)


@irdl_op_definition
class UnpackOp(KernelOp):
    """This lane's registers of a fragment; the reverse of `vyre.pack`.

    ```mlir
    %d:4 = vyre.unpack %acc : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
    ```
    """

    name = "vyre.unpack"
    fragment = operand_def(FragmentType)
    registers = var_result_def()
    traits = traits_def(Pure())
    assembly_format = "$fragment attr-dict `:` type($fragment) `->` type($registers)"

    def __init__(self, fragment: SSAValue, register_type: Attribute | None = None) -> None:
        type_ = type_as(fragment, FragmentType)
        super().__init__(
            operands=[fragment], result_types=[[register_type or type_.register_type] * type_.register_count]
        )

    def verify_(self) -> None:
        _require_registers(self, type_as(self.fragment, FragmentType), self.result_types)


class FragmentAccess(KernelOp):
    """Moves a fragment whose cell (0, 0) is `buffer[indices]`, along the buffer's last two dimensions."""

    buffer = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    transposed = opt_prop_def(UnitAttr)

    @property
    def fragment_type(self) -> FragmentType:
        return type_as((*self.results, *self.operands)[0], FragmentType)

    @property
    def lanes(self) -> int:
        return self.fragment_type.lanes

    def verify_(self) -> None:
        fragment, buffer = self.fragment_type, memref_type(self.buffer)
        self.require_subscripts(self.buffer, self.indices)
        self.require(buffer.get_num_dims() >= 2, f"{buffer} has no rows and columns; view it in two dimensions")
        stored = value_type(fragment.element)
        self.require(
            buffer.element_type in (stored, type_of(fragment.element)),
            f"{fragment} lies in memory as {stored}, not {buffer.element_type}; change one of the types",
        )
        if fragment.is_opaque:
            self.require(
                tile_layout(buffer).arrangement is not Arrangement.SWIZZLED,
                "wmma takes a pointer and a stride, so it cannot follow a swizzle; make the stage in order or padded",
            )
            self.require(
                fragment.role is Role.ACC or (fragment.variant.data == WMMA_COL) == bool(self.transposed),
                f"a wmma operand remembers its order; use {WMMA_COL} exactly when the load is transposed",
            )


@irdl_op_definition
class LoadOp(FragmentAccess):
    """Loads a fragment whose first cell is at the subscripts, which all lanes share, from shared or global memory.

    With `transposed`, the fragment's rows run along the last dimension. f32 is rounded to nearest for a tf32 fragment.

    ```mlir
    %a = vyre.load %A[%i, %k] : memref<64x64xf16> -> !vyre.fragment<a, 16x16xf16>
    %b = vyre.load %B[%j, %k] transposed : memref<64x64xf16> -> !vyre.fragment<b, 16x8xf16>
    ```
    """

    name = "vyre.load"
    result = result_def(FragmentType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "$buffer `[` $indices `]` (`transposed` $transposed^)? attr-dict `:` type($buffer) `->` type($result)"
    )

    def __init__(
        self, buffer: SSAValue, indices: Sequence[SSAValue], type: FragmentType, transposed: bool = False
    ) -> None:
        super().__init__(operands=[buffer, indices], result_types=[type], properties={"transposed": flag(transposed)})


@irdl_op_definition
class StoreOp(FragmentAccess):
    """Stores an accumulator; the reverse of `vyre.load`.

    ```mlir
    vyre.store %acc, %C[%i, %j] : !vyre.fragment<acc, 16x8xf32>, memref<64x64xf32>
    ```
    """

    name = "vyre.store"
    fragment = operand_def(FragmentType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = (
        "$fragment `,` $buffer `[` $indices `]` (`transposed` $transposed^)? attr-dict "
        "`:` type($fragment) `,` type($buffer)"
    )

    def __init__(
        self, fragment: SSAValue, buffer: SSAValue, indices: Sequence[SSAValue], transposed: bool = False
    ) -> None:
        super().__init__(operands=[fragment, buffer, indices], properties={"transposed": flag(transposed)})

    def verify_(self) -> None:
        self.require(self.fragment_type.role is Role.ACC, "only accumulators are stored; unpack an operand to store it")
        super().verify_()


@irdl_op_definition
class RoundTf32Op(KernelOp):
    """The nearest tf32 value, with ties away from zero. Tensor cores would cut the low bits off instead.

    ```mlir
    %rounded = vyre.round_tf32 %x
    ```
    """

    name = "vyre.round_tf32"
    FEATURE: ClassVar = TF32_ROUNDING
    value = operand_def(f32)
    result = result_def(f32)
    traits = traits_def(Pure())
    assembly_format = "$value attr-dict"


@irdl_op_definition
class PermuteBytesOp(KernelOp):
    """Picks four of the eight bytes of `low` (0 to 3) and `high` (4 to 7), by the selector's four lowest hex digits.

    A digit with 8 added gives that byte's sign bit eight times over.

    ```mlir
    %even = vyre.permute_bytes %low, %high, %x6420
    ```
    """

    name = "vyre.permute_bytes"
    low = operand_def(i32)
    high = operand_def(i32)
    selector = operand_def(i32)
    result = result_def(i32)
    traits = traits_def(Pure())
    assembly_format = "$low `,` $high `,` $selector attr-dict"
