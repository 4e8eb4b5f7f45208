"""Ops for Blackwell's tensor memory, and for the MMAs whose sums lie there (`tcgen05`)."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    I64,
    IndexType,
    IntAttr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    VectorType,
    i1,
    i32,
)
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    ParsePropInAttrDict,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import memref_type, storage_bits
from vyre_dialect.ir.base import KernelOp, constant_of, flag, number, type_as
from vyre_dialect.ir.elements import element_of, type_of
from vyre_dialect.ir.memory_space import is_shared
from vyre_dialect.ir.sync_ops import MbarrierOp
from vyre_dialect.ir.types import DescriptorType, tile_layout
from vyre_dialect.isa.arrangements import Arrangement
from vyre_dialect.isa.forms import FORMS, Family, MmaForm
from vyre_dialect.isa.instruction_descriptors import InstructionDescriptor
from vyre_dialect.isa.layouts import Layout, Role
from vyre_dialect.isa.targets import ELECT, TCGEN05, WARP_SIZE
from vyre_dialect.isa.tensor_memory import (
    ACCESS_SHAPES,
    ALLOCATION_SIZES,
    CELL_BYTES,
    LANES,
    MAX_ACCESS_REGISTERS,
    OPERAND_COLUMNS,
    SCALE_BLOCK_COLUMNS,
    access_layout,
)

_OPTIONS = (AttrSizedOperandSegments(as_property=True), ParsePropInAttrDict())


@irdl_attr_definition
class TensorMemoryType(ParametrizedAttribute, TypeAttribute):
    """So many columns of tensor memory, each of 128 lanes of 32 bits.

    With `pair`, the blocks of ranks 2i and 2i + 1 each hold them, and multiply as one. A kernel uses one kind only.

    ```mlir
    !vyre.tensor_memory<512, pair>
    ```
    """

    name = "vyre.tensor_memory"

    size: IntAttr
    group: IntAttr

    @staticmethod
    def of(columns: int, blocks: int) -> "TensorMemoryType":
        return TensorMemoryType(IntAttr(columns), IntAttr(blocks))

    @property
    def columns(self) -> int:
        return self.size.data

    @property
    def blocks(self) -> int:
        return self.group.data

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            columns = parser.parse_integer(allow_boolean=False)
            is_pair = parser.parse_optional_punctuation(",") and parser.parse_keyword("pair")
        return IntAttr(columns), IntAttr(2 if is_pair else 1)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.columns}{', pair' * (self.blocks > 1)}>")

    def verify(self) -> None:
        if self.columns not in ALLOCATION_SIZES:
            sizes = ", ".join(map(str, ALLOCATION_SIZES))
            raise VerifyException(f"tensor memory does not come in {self.columns} columns; use one of {sizes}")


class Tcgen05Op(KernelOp):
    FEATURE: ClassVar = TCGEN05

    def require_word(self, word: SSAValue) -> None:
        type_ = memref_type(word)
        self.require(
            is_shared(type_) and (type_.get_shape(), type_.element_type) == ((1,), i32),
            f"{type_} cannot hold the address; use a vyre.stage of memref<1xi32, 3>",
        )

    def require_columns(self, memory: SSAValue, column: SSAValue, count: int) -> None:
        """As far as that is known while compiling."""
        start, size = constant_of(column) or 0, type_as(memory, TensorMemoryType).columns
        self.require(
            0 <= start <= size - count,
            f"{count} columns from {start} are not among the {size} allocated; allocate more",
        )


@irdl_op_definition
class ElectOp(KernelOp):
    """True in one lane of the warp, and always in the same. ptxas then knows that what follows runs in one thread.

    ```mlir
    %is_elected = vyre.elect
    ```
    """

    name = "vyre.elect"
    FEATURE: ClassVar = ELECT
    LANES: ClassVar[int] = WARP_SIZE
    result = result_def(i1)
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__(result_types=[i1])


@irdl_op_definition
class TmemAllocOp(Tcgen05Op):
    """One warp waits for free columns, and stores their address. A barrier and `vyre.tmem_address` follow.

    With `last`, the block says that it will allocate no more. For a pair, a warp of each block runs this, after a
    `vyre.cluster_barrier`. The contents start undefined.

    ```mlir
    vyre.tmem_alloc !vyre.tensor_memory<256> to %word last : memref<1xi32, 3>
    ```
    """

    name = "vyre.tmem_alloc"
    LANES: ClassVar[int] = WARP_SIZE
    word = operand_def(MemRefType)
    allocation = prop_def(TensorMemoryType)
    last = opt_prop_def(UnitAttr)
    assembly_format = "qualified($allocation) `to` $word (`last` $last^)? attr-dict `:` type($word)"

    def __init__(self, word: SSAValue, allocation: TensorMemoryType) -> None:
        super().__init__(operands=[word], properties={"allocation": allocation, "last": UnitAttr()})

    def verify_(self) -> None:
        self.require_word(self.word)


@irdl_op_definition
class TmemAddressOp(Tcgen05Op):
    """The tensor memory whose address `vyre.tmem_alloc` has stored.

    ```mlir
    %tmem = vyre.tmem_address %word : memref<1xi32, 3> -> !vyre.tensor_memory<256>
    ```
    """

    name = "vyre.tmem_address"
    word = operand_def(MemRefType)
    result = result_def(TensorMemoryType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$word attr-dict `:` type($word) `->` type($result)"

    def __init__(self, word: SSAValue, allocation: TensorMemoryType) -> None:
        super().__init__(operands=[word], result_types=[allocation])

    def verify_(self) -> None:
        self.require_word(self.word)
        stored = {user.allocation for use in self.word.uses if isinstance(user := use.operation, TmemAllocOp)}
        self.require(self.result.type in stored, f"no vyre.tmem_alloc stores a {self.result.type} there; add one")


@irdl_op_definition
class TmemDeallocOp(Tcgen05Op):
    """One warp frees the columns, once all use of them has ended, in both blocks of a pair. A block must, to exit.

    ```mlir
    vyre.tmem_dealloc %tmem : !vyre.tensor_memory<256>
    ```
    """

    name = "vyre.tmem_dealloc"
    LANES: ClassVar[int] = WARP_SIZE
    memory = operand_def(TensorMemoryType)
    assembly_format = "$memory attr-dict `:` type($memory)"


class TmemAccessOp(Tcgen05Op):
    """A warp moves cells from a lane and a column on. Warp w reaches only the 32 lanes from `32 * (w % 4)`."""

    LANES: ClassVar[int] = WARP_SIZE
    memory = operand_def(TensorMemoryType)
    lane = operand_def(IndexType)
    column = operand_def(IndexType)
    shape = prop_def(StringAttr)

    @property
    def register_types(self) -> Sequence[Attribute]:
        return [*self.result_types, *self.operand_types[:-3]]

    @property
    def repeats(self) -> int:
        return len(self.register_types) // ACCESS_SHAPES[self.shape.data].elements

    @property
    def layout(self) -> Layout:
        return access_layout(self.shape.data, self.repeats)

    def verify_(self) -> None:
        shape, count = self.shape.data, len(self.register_types)
        self.require(shape in ACCESS_SHAPES, f"there is no shape {shape}; use one of {', '.join(ACCESS_SHAPES)}")
        least = ACCESS_SHAPES[shape].elements
        self.require(
            least <= count <= MAX_ACCESS_REGISTERS and count.bit_count() == 1,
            f"{shape} cannot move {count} registers; use a power of two from {least} to {MAX_ACCESS_REGISTERS}",
        )
        for type_ in set(self.register_types):
            element, length = (type_.element_type, type_.element_count()) if isa(type_, VectorType) else (type_, 1)
            self.require(
                element_of(element) and length * storage_bits(element) == 8 * CELL_BYTES,
                f"{type_} is no cell; use 32 bits, as f32, i32 or vector<2xf16>",
            )
        assert self.layout.shape is not None
        (height, width), lane = self.layout.shape, constant_of(self.lane) or 0
        self.require(lane in range(0, LANES, height), f"it cannot start at lane {lane}; use a multiple of {height}")
        self.require_columns(self.memory, self.column, width)


_PLACE = "$memory `[` $lane `,` $column `]`"


@irdl_op_definition
class TmemLoadOp(TmemAccessOp):
    """A warp reads cells from a lane and a column on. Warp w reaches only the 32 lanes from `32 * (w % 4)`.

    `32x32b` gives each thread a lane. `16x256b` gives 16 lanes as the sums of `vyre.mma` lie, and `16x128b` as its a
    does; `16x64b` gives two threads a lane. More registers take more columns. The results may be used at once, but
    `vyre.tmem_wait "loads"` comes before the cells are written again or freed.

    ```mlir
    %r:4 = vyre.tmem_load "16x256b" %tmem[%lane, %column] : !vyre.tensor_memory<256> -> f32, f32, f32, f32
    ```
    """

    name = "vyre.tmem_load"
    registers = var_result_def()
    assembly_format = f"$shape {_PLACE} attr-dict `:` type($memory) `->` type($registers)"

    def __init__(self, shape: str, place: Sequence[SSAValue], types: Sequence[Attribute]) -> None:
        super().__init__(operands=place, result_types=[types], properties={"shape": StringAttr(shape)})


@irdl_op_definition
class TmemStoreOp(TmemAccessOp):
    """The reverse of `vyre.tmem_load`. The cells are there after `vyre.tmem_wait "stores"`.

    ```mlir
    vyre.tmem_store "32x32b" %x, %y to %tmem[%lane, %column] : !vyre.tensor_memory<256>, f32, f32
    ```
    """

    name = "vyre.tmem_store"
    registers = var_operand_def()
    assembly_format = f"$shape $registers `to` {_PLACE} attr-dict `:` type($memory) `,` type($registers)"

    def __init__(self, shape: str, place: Sequence[SSAValue], registers: Sequence[SSAValue]) -> None:
        super().__init__(operands=[registers, *place], properties={"shape": StringAttr(shape)})


class _ChoiceOp(Tcgen05Op):
    CHOICES: ClassVar[tuple[str, str]]
    choice = prop_def(StringAttr)
    assembly_format = "$choice attr-dict"

    def __init__(self, choice: str) -> None:
        super().__init__(properties={"choice": StringAttr(choice)})

    def verify_(self) -> None:
        self.require(self.choice.data in self.CHOICES, 'write "{}" or "{}"'.format(*self.CHOICES))


@irdl_op_definition
class TmemWaitOp(_ChoiceOp):
    """Waits for the warp's `"loads"` of tensor memory, or for its `"stores"`.

    ```mlir
    vyre.tmem_wait "loads"
    ```
    """

    name = "vyre.tmem_wait"
    LANES: ClassVar[int] = WARP_SIZE
    CHOICES: ClassVar = ("loads", "stores")


@irdl_op_definition
class TmemFenceOp(_ChoiceOp):
    """Stands `"before"` a barrier or an arrival that hands tensor memory over, and `"after"` the wait that takes it.

    ```mlir
    vyre.tmem_fence "after"
    ```
    """

    name = "vyre.tmem_fence"
    CHOICES: ClassVar = ("before", "after")


@irdl_op_definition
class TmemOperandOp(Tcgen05Op):
    """Names the a of a `vyre.tmem_mma` that lies in 8 columns: each row in the lane of that row's sums, in order.

    ```mlir
    %a = vyre.tmem_operand %tmem[%column] : !vyre.tensor_memory<256> -> !vyre.descriptor<a, 128x16xf16, tensor_memory>
    ```
    """

    name = "vyre.tmem_operand"
    memory = operand_def(TensorMemoryType)
    column = operand_def(IndexType)
    result = result_def(DescriptorType)
    traits = traits_def(Pure())
    assembly_format = "$memory `[` $column `]` attr-dict `:` type($memory) `->` type($result)"

    def verify_(self) -> None:
        self.require(self.result.type.is_in_tensor_memory, "give its result the variant tensor_memory")
        self.require_columns(self.memory, self.column, OPERAND_COLUMNS)


@irdl_op_definition
class TmemCopyOp(Tcgen05Op):
    """One thread starts copying a k-major a of 128 rows into 8 columns, in order with its MMAs.

    ```mlir
    vyre.tmem_copy %a to %tmem[%column] : !vyre.descriptor<a, 128x16xf16>, !vyre.tensor_memory<256>
    ```
    """

    name = "vyre.tmem_copy"
    source = operand_def(DescriptorType)
    memory = operand_def(TensorMemoryType)
    column = operand_def(IndexType)
    assembly_format = "$source `to` $memory `[` $column `]` attr-dict `:` type($source) `,` type($memory)"

    def verify_(self) -> None:
        source = type_as(self.source, DescriptorType)
        self.require(
            (source.role, source.shape[0], source.variant.data) == (Role.A, LANES, ""),
            f"it cannot copy {source}; give it a k-major a of {LANES} rows in shared memory",
        )
        self.require_columns(self.memory, self.column, OPERAND_COLUMNS)


@irdl_op_definition
class TmemCopyScalesOp(Tcgen05Op):
    """One thread starts copying the block scales of 128 rows into 4 columns, in order with its MMAs.

    They are the 512 bytes from the subscripts on, with scale s of row j at `16 * (j % 32) + 4 * (j / 32) + s`.

    ```mlir
    vyre.tmem_copy_scales %stage[%c0, %c0] to %tmem[%column] : memref<4x128xf8E8M0FNU, 3>, !vyre.tensor_memory<256>
    ```
    """

    name = "vyre.tmem_copy_scales"
    stage = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    memory = operand_def(TensorMemoryType)
    column = operand_def(IndexType)
    assembly_format = (
        "$stage `[` $indices `]` `to` $memory `[` $column `]` attr-dict `:` type($stage) `,` type($memory)"
    )

    def verify_(self) -> None:
        self.require_subscripts(self.stage, self.indices, shared=True)
        stage = memref_type(self.stage)
        self.require(
            storage_bits(stage.element_type) == 8 and tile_layout(stage).arrangement is Arrangement.IN_ORDER,
            f"{stage} holds no scales; use a stage of bytes, in order",
        )
        self.require_columns(self.memory, self.column, SCALE_BLOCK_COLUMNS)


@irdl_op_definition
class TmemMmaOp(Tcgen05Op):
    """One thread starts adding `a * b` to the sums from a column on. Where `accumulate` is false, they count as zero.

    Row r of 128 lies in lane r, and of 64 in lane `r % 16 + 32 * (r / 16)`. For a pair, the even block issues it. Each
    block then gives its own rows of a and half of b's columns, at the same addresses, and gets all columns of its rows.

    `scales` are the columns of a's and of b's block scales, which are of `scale_type` and start at `scale_byte` of each
    cell. A thread's MMAs on the same sums run in order, and `vyre.tmem_commit` tells when they have ended.

    ```mlir
    vyre.tmem_mma %a, %b into %tmem[%column] accumulate %is_later {sum_type = f32}
        : !vyre.descriptor<a, 128x16xf16>, !vyre.descriptor<b, 16x256xf16>, !vyre.tensor_memory<256>
    ```
    """

    name = "vyre.tmem_mma"
    a = operand_def(DescriptorType)
    b = operand_def(DescriptorType)
    memory = operand_def(TensorMemoryType)
    column = operand_def(IndexType)
    accumulate = opt_operand_def(i1)
    scales = var_operand_def(IndexType)
    sum_type = prop_def(Attribute)
    scale_type = opt_prop_def(Attribute)
    scale_byte = opt_prop_def(IntegerAttr[I64])
    satfinite = opt_prop_def(UnitAttr)
    irdl_options = _OPTIONS
    assembly_format = (
        "$a `,` $b `into` $memory `[` $column `]` (`accumulate` $accumulate^)? (`scales` `(` $scales^ `)`)? "
        "(`satfinite` $satfinite^)? attr-dict `:` type($a) `,` type($b) `,` type($memory)"
    )

    def __init__(
        self,
        form: MmaForm,
        operands: Sequence[SSAValue],
        accumulate: SSAValue | None,
        scales: Sequence[SSAValue] = (),
        scale_byte: int = 0,
    ) -> None:
        """`operands` are a, b, the memory and the column."""
        properties = {
            "sum_type": type_of(form.acc),
            "scale_type": form.scaling and type_of(form.scaling.element),
            "scale_byte": number(scale_byte) if scale_byte else None,
            "satfinite": flag(form.satfinite),
        }
        super().__init__(operands=[*operands, accumulate, scales], properties=properties)

    @property
    def _factors(self) -> tuple[DescriptorType, DescriptorType]:
        return type_as(self.a, DescriptorType), type_as(self.b, DescriptorType)

    @property
    def _row(self) -> MmaForm | None:
        a, b = self._factors
        wanted = a.element, b.element, element_of(self.sum_type), self.scale_type, bool(self.satfinite)
        return next(
            (
                form
                for form in FORMS
                if form.family is Family.TCGEN05
                if (form.a, form.b, form.acc, form.scaling and type_of(form.scaling.element), form.satfinite) == wanted
            ),
            None,
        )

    @property
    def descriptor(self) -> InstructionDescriptor | None:
        (a, b), blocks, row = self._factors, type_as(self.memory, TensorMemoryType).blocks, self._row
        form = row and row.resized(a.shape[0] * blocks, b.shape[1] * blocks, blocks)
        byte = self.scale_byte.value.data if self.scale_byte else 0
        return form and InstructionDescriptor(form, (a.is_mn_major, b.is_mn_major), (byte, byte))

    def verify_(self) -> None:
        (a, b), descriptor = self._factors, self.descriptor
        self.require((a.role, b.role) == (Role.A, Role.B), "pass the descriptors of a and b, in that order")
        self.require(
            len(self.scales) == (2 if self.scale_type else 0), "give it a scale_type and two scales, or neither"
        )
        self.require(
            self._row,
            f"no tcgen05 multiplies {a.element} by {b.element} into {self.sum_type} with these scales and options; "
            "pick a form that `vyre-info forms --arch sm_100a` lists",
        )
        # A pair with 64 rows in each block folds its sums, which no other op here describes.
        is_folded = descriptor and descriptor.form.blocks > 1 and a.shape[0] < LANES
        self.require(
            descriptor and descriptor.is_valid and not is_folded,
            "tcgen05 has no such shape; a has 128 rows, or 64 in one block without scales, and n is at most 256 and a "
            "multiple of 8, doubled for a pair and for bytes. scale_byte is a multiple of the scales in a row",
        )
        assert descriptor is not None
        self.require_columns(self.memory, self.column, descriptor.form.n)


@irdl_op_definition
class TmemCommitOp(MbarrierOp):
    """Arrives once, when the MMAs and copies that this thread has started have ended. For a pair, in both blocks.

    ```mlir
    vyre.tmem_commit %tmem to %done[%slot] : !vyre.tensor_memory<256>, memref<2xi64, 3>
    ```
    """

    name = "vyre.tmem_commit"
    FEATURE: ClassVar = TCGEN05
    memory = operand_def(TensorMemoryType)
    assembly_format = "$memory `to` $barriers `[` $barrier_indices `]` attr-dict `:` type($memory) `,` type($barriers)"

    def __init__(self, memory: SSAValue, barriers: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[memory, barriers, indices])


OPS = (
    ElectOp, TmemAllocOp, TmemAddressOp, TmemDeallocOp, TmemLoadOp, TmemStoreOp, TmemWaitOp, TmemFenceOp,
    TmemOperandOp, TmemCopyOp, TmemCopyScalesOp, TmemMmaOp, TmemCommitOp,
)  # fmt: skip
