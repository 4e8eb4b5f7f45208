"""MMAs whose a keeps two of every four values along k."""

from typing import ClassVar

from xdsl.dialects.builtin import I64, IntegerAttr, UnitAttr, VectorType, i1, i8, i32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    ParsePropInAttrDict,
    eq,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
)
from xdsl.traits import NoMemoryEffect

from vyre_dialect.ir.base import number
from vyre_dialect.ir.mma_ops import MultiplyOp
from vyre_dialect.ir.types import DescriptorType, FragmentType
from vyre_dialect.isa.forms import Family, MmaForm
from vyre_dialect.isa.sparsity import has_sparse_form, selectors
from vyre_dialect.isa.targets import WARP_SIZE, WARPGROUP_SIZE, WGMMA

METADATA = VectorType(i8, [4])
_TYPES = "attr-dict `:` type($a) `,` type($b) `,` type($c) `,` type($metadata)"


class SparseOp(MultiplyOp):
    """Its `form` is the dense one that takes the kept values, and half of b."""

    metadata = operand_def(eq(i32) | eq(METADATA))
    selector = prop_def(IntegerAttr[I64], default_value=number(0))
    satfinite = opt_prop_def(UnitAttr)
    irdl_options = (ParsePropInAttrDict(),)

    def _suits(self, form: MmaForm) -> bool:
        return form.scaling is None and form.satfinite == bool(self.satfinite)

    def verify_(self) -> None:
        super().verify_()
        self.require(
            has_sparse_form(self.form),
            f"{self.form.label} has no sparse form; use 16 rows of 32 bytes of f16, bf16 or i8, or 64 of f16 or bf16",
        )
        allowed, selector = selectors(self.form), self.selector.value.data
        self.require(selector in allowed, f"there is no selector {selector}; use {' or '.join(map(str, allowed))}")


@irdl_op_definition
class MmaSparseOp(SparseOp):
    """`a * b + c` by one warp (`mma.sp`). a has the kept values of a 2:4 matrix, and b comes as two halves of its k.

    A nibble of metadata gives the two positions in a group of four, the lower one in its low bits. For 16-bit types,
    that of row m and group j is nibble `j % 4 + 4 * (m / 8)` in lane `4 * (m % 8) + 2 * selector + j / 4`. For bytes it
    is nibble `j % 8` in lane `4 * (m % 8) + m / 8 + 2 * (j / 8)`.

    ```mlir
    %d = vyre.mma_sparse %a, %b0, %b1, %c metadata %e
        : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>,
          !vyre.fragment<acc, 16x8xf32>, i32
    ```
    """

    name = "vyre.mma_sparse"
    LANES: ClassVar[int] = WARP_SIZE
    second_half = operand_def(FragmentType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = (
        "$a `,` $b `,` $second_half `,` $c `metadata` $metadata (`satfinite` $satfinite^)? attr-dict "
        "`:` type($a) `,` type($b) `,` type($second_half) `,` type($c) `,` type($metadata)"
    )

    def __init__(self, a: SSAValue, b: tuple[SSAValue, SSAValue], c: SSAValue, metadata: SSAValue) -> None:
        super().__init__(operands=[b[1], metadata, a, b[0], c], result_types=[c.type])

    def verify_(self) -> None:
        super().verify_()
        self.require(self.second_half.type == self.b.type, "the halves of b differ in type; make them alike")


@irdl_op_definition
class WarpgroupMmaSparseOp(SparseOp):
    """`vyre.warpgroup_mma` with the kept values of a 2:4 matrix as a (`wgmma.sp`). b names the first half of its k.

    The other half follows in the stage, so a k-major b needs panels of 64 bytes or more. Warp w gives the metadata of
    rows 16w to 16w + 15, as for `vyre.mma_sparse`. It is made before the `vyre.warpgroup_fence`.

    ```mlir
    %d = vyre.warpgroup_mma_sparse %a, %b, %c metadata %e
        : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x128xf16>, !vyre.fragment<acc, 64x128xf32>, i32
    ```
    """

    name = "vyre.warpgroup_mma_sparse"
    FEATURE: ClassVar = WGMMA
    LANES: ClassVar[int] = WARPGROUP_SIZE
    accumulate = opt_operand_def(i1)
    assembly_format = f"$a `,` $b `,` $c `metadata` $metadata (`accumulate` $accumulate^)? {_TYPES}"

    @property
    def _family(self) -> Family:
        return Family.WGMMA

    def verify_(self) -> None:
        a, b = self.a.type, self.b.type
        self.require(
            isinstance(b, DescriptorType) and not (isinstance(a, DescriptorType) and a.is_in_tensor_memory),
            "b lies in shared memory, and a there or in registers; use vyre.descriptor",
        )
        super().verify_()
