"""Ops that multiply."""

from typing import ClassVar

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, UnitAttr, VectorType, f16, f32
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AnyAttr,
    ParsePropInAttrDict,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import NoMemoryEffect
from xdsl.utils.hints import isa

from vyre_dialect.ir.base import KernelOp, flag, number, type_as
from vyre_dialect.ir.elements import type_of
from vyre_dialect.ir.types import FragmentType, MatrixType
from vyre_dialect.isa.forms import Family, MmaForm, find_forms
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.targets import WARP_SIZE

F16_PAIR = VectorType(f16, [2])


@irdl_op_definition
class FmaOp(KernelOp):
    """A quarter of an m16n8k16 product, on fragment registers. It means nothing alone.

    Four in a row, on (a0, b0, c0), (a1, b1, c1), (a2, b0, c2) and (a3, b1, c3), spell one `vyre.mma`.
    It declares no purity, so CSE, DCE and hoisting leave a group whole.

    ```mlir
    %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
    ```
    """

    name = "vyre.fma"
    _PAIR: ClassVar = VarConstraint("PAIR", AnyAttr())
    _SUM: ClassVar = VarConstraint("SUM", AnyAttr())
    a = operand_def(_PAIR)
    b = operand_def(_PAIR)
    c = operand_def(_SUM)
    result = result_def(_SUM)
    assembly_format = "$a `,` $b `,` $c attr-dict `:` type($a) `,` type($c)"

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue) -> None:
        super().__init__(operands=[a, b, c], result_types=[c.type])

    def verify_(self) -> None:
        self.require(self.a.type == F16_PAIR, f"a and b are {self.a.type}; pack two f16 into each, as {F16_PAIR}")
        self.require(self.c.type == f32, f"c is {self.c.type}; keep the sum in f32")


class MultiplyOp(KernelOp):
    """`a * b + c`, by the row of the MMA table that the types and options pick."""

    ACCUMULATOR: ClassVar = VarConstraint("ACCUMULATOR", base(FragmentType))
    a = operand_def(MatrixType)
    b = operand_def(MatrixType)
    c = operand_def(ACCUMULATOR)
    result = result_def(ACCUMULATOR)

    @property
    def form(self) -> MmaForm:
        return next(form for form in self._typed_forms() if self._suits(form))

    @property
    def _family(self) -> Family:
        return Family.WMMA if type_as(self.c, MatrixType).is_opaque else Family.MMA

    def _suits(self, form: MmaForm) -> bool:
        raise NotImplementedError

    def _typed_forms(self) -> list[MmaForm]:
        a, b, c = (type_as(value, MatrixType) for value in (self.a, self.b, self.c))
        return find_forms(self._family, (*c.shape, a.shape[1]), a.element, b.element, c.element)

    def verify_(self) -> None:
        a, b, c = (type_as(value, MatrixType) for value in (self.a, self.b, self.c))
        for type_, role in zip((a, b, c), Role, strict=True):
            self.require(type_.role is role, f"{type_} stands where role {role} belongs; pass a, b, acc in that order")
            self.require(type_.is_opaque == c.is_opaque, "wmma fragments do not mix with others; make all three alike")
            is_in_registers = isinstance(type_, FragmentType)
            self.require(
                is_in_registers or self._family is Family.WGMMA, "this op takes no descriptor; use vyre.warpgroup_mma"
            )
        (m, k), (b_k, n) = a.shape, b.shape
        self.require(
            (k, m, n) == (b_k, *c.shape),
            f"{m}x{k} times {b_k}x{n} does not give {c.rows.data}x{c.cols.data}; use m by k, k by n and m by n",
        )
        forms = self._typed_forms()
        self.require(
            forms,
            f"no {self._family} m{m}n{n}k{k} multiplies {a.element} by {b.element} into {c.element}; "
            "pick a form that `vyre-info forms` lists",
        )
        self.require(
            any(self._suits(form) for form in forms),
            f"these scales or options suit no form of this shape and type; there is {forms[0].instruction}",
        )


_TYPES = "attr-dict `:` type($a) `,` type($b) `,` type($c)"


@irdl_op_definition
class MmaOp(MultiplyOp):
    """`a * b + c` by one warp: `mma.sync`, or `wmma.mma` on opaque fragments.

    `satfinite` clamps an integer sum. `{kind = "f8f6f4"}` picks that spelling where fp8 has two.

    ```mlir
    %d = vyre.mma %a, %b, %c : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
    ```
    """

    name = "vyre.mma"
    LANES: ClassVar[int] = WARP_SIZE
    satfinite = opt_prop_def(UnitAttr)
    kind = opt_prop_def(StringAttr)
    traits = traits_def(NoMemoryEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = f"$a `,` $b `,` $c (`satfinite` $satfinite^)? {_TYPES}"

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue, satfinite: bool = False, kind: str | None = None) -> None:
        properties = {"satfinite": flag(satfinite), "kind": StringAttr(kind) if kind else None}
        super().__init__(operands=[a, b, c], result_types=[c.type], properties=properties)

    def _suits(self, form: MmaForm) -> bool:
        is_kind = self.kind is None or self.kind.data == form.kind
        return form.scaling is None and form.satfinite == bool(self.satfinite) and is_kind


@irdl_op_definition
class MmaScaledOp(MultiplyOp):
    """`(a * a_scales) * (b * b_scales) + c` by one warp. A vector of 1, 2 or 4 scales cuts k into that many runs.

    Row r of a takes its scales from lane `r % 8 * 4 + 2 * a_selector + r / 8`, and column n of b from lane
    `n * 4 + b_selector`. Both selectors are 0 unless given. `kind` and `default_scale_vec` pick among PTX's spellings.

    ```mlir
    %d = vyre.mma_scaled %a, %b, %c scales %sa, %sb : vector<1xf8E8M0FNU>
        : !vyre.fragment<a, 16x32xf8E4M3FN>, !vyre.fragment<b, 32x8xf8E4M3FN>, !vyre.fragment<acc, 16x8xf32>
    ```
    """

    name = "vyre.mma_scaled"
    LANES: ClassVar[int] = WARP_SIZE
    _SCALES: ClassVar = VarConstraint("SCALES", base(VectorType))
    a_scales = operand_def(_SCALES)
    b_scales = operand_def(_SCALES)
    a_selector = prop_def(IntegerAttr[I64], default_value=number(0))
    b_selector = prop_def(IntegerAttr[I64], default_value=number(0))
    kind = opt_prop_def(StringAttr)
    default_scale_vec = opt_prop_def(UnitAttr)
    traits = traits_def(NoMemoryEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = f"$a `,` $b `,` $c `scales` $a_scales `,` $b_scales `:` type($a_scales) {_TYPES}"

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue, a_scales: SSAValue, b_scales: SSAValue) -> None:
        super().__init__(operands=[a_scales, b_scales, a, b, c], result_types=[c.type])

    def _suits(self, form: MmaForm) -> bool:
        scaling, scales = form.scaling, self.a_scales.type
        assert isa(scales, VectorType)
        return (
            scaling is not None
            and scales == VectorType(type_of(scaling.element), [scaling.runs])
            and scaling.spelled != bool(self.default_scale_vec)
            and (self.kind is None or self.kind.data == form.kind)
        )

    def verify_(self) -> None:
        super().verify_()
        for selector, count in ((self.a_selector, 2), (self.b_selector, 4)):
            self.require(
                0 <= selector.value.data < count, f"there is no selector {selector.value.data}; use 0 to {count - 1}"
            )
