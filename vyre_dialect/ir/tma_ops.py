"""Ops for the tensor memory accelerator, which copies whole boxes between global and shared memory."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import ClassVar

from xdsl.dialects.builtin import I64, DenseArrayBase, IndexType, MemRefType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from vyre_dialect.ir.abi import memref_type, storage_bits
from vyre_dialect.ir.base import KernelOp, flag, number, type_as
from vyre_dialect.ir.memory_effects import CopiesFromFirstOperand
from vyre_dialect.ir.memory_ops import GroupWait
from vyre_dialect.ir.memory_space import is_shared
from vyre_dialect.ir.sync_ops import MbarrierOp
from vyre_dialect.ir.types import TensorMapType, tile_layout
from vyre_dialect.isa.arrangements import CHUNK_BYTES, SWIZZLE_WIDTHS, Arrangement
from vyre_dialect.isa.im2col import Im2col
from vyre_dialect.isa.targets import TMA, TMA_ALIGNMENT, TMA_MAX_BOX, TMA_MAX_RANK


@irdl_op_definition
class TensorMapOp(KernelOp):
    """Describes a memref, or a view of one, to TMA. It stands in host code, and the runtime encodes it.

    The last stride is 1; the start and the other strides are multiples of 16 bytes. Reads past an edge give zero,
    and writes there are dropped. Four-bit elements move as whole bytes.

    With `lower`, `upper` and `strides`, the memref holds images, channels last, and a box's rows are the windows of a
    convolution. Along each spatial axis those start from `lower` on, `strides` apart, below its size plus `upper`.

    ```mlir
    %map = vyre.tensor_map %A : memref<?x512xf16> -> !vyre.tensor_map<memref<128x64xf16, #vyre.arrangement<swizzled>>>
    %windows = vyre.tensor_map %X {lower = array<i64: -1>, upper = array<i64: -1>, strides = array<i64: 2>}
        : memref<8x100x64xf16> -> !vyre.tensor_map<memref<1x128x64xf16>>
    ```
    """

    name = "vyre.tensor_map"
    FEATURE: ClassVar = TMA
    source = operand_def(MemRefType)
    result = result_def(TensorMapType)
    lower = opt_prop_def(DenseArrayBase[I64])
    upper = opt_prop_def(DenseArrayBase[I64])
    strides = opt_prop_def(DenseArrayBase[I64])
    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$source attr-dict `:` type($source) `->` type($result)"

    def __init__(self, source: SSAValue, box: MemRefType, im2col: Im2col | None = None) -> None:
        windows = {name: DenseArrayBase.from_list(i64, each) for name, each in asdict(im2col).items()} if im2col else {}
        super().__init__(operands=[source], result_types=[TensorMapType(box)], properties=windows)

    @property
    def im2col(self) -> Im2col | None:
        given = self.lower, self.upper, self.strides
        is_tiled = all(each is None for each in given)
        return None if is_tiled else Im2col(*(() if each is None else each.get_values() for each in given))

    def verify_(self) -> None:
        source, box = memref_type(self.source), self.result.type.box
        rank, tile, bits = source.get_num_dims(), tile_layout(box), storage_bits(box.element_type)
        self.require(not is_shared(source), "TMA maps global memory; pass a function argument or an allocation")
        self.require(1 <= rank <= TMA_MAX_RANK, f"TMA cannot map {rank} dimensions; use 1 to {TMA_MAX_RANK}")
        self.require(
            (box.get_num_dims(), box.element_type) == (rank, source.element_type),
            f"{box} is no box of {source}; give it the same rank and element type",
        )
        self.require(bits >= 8 or source.get_shape()[-1] % 2 == 0, "its rows end within a byte; pad them")
        if windows := self.im2col:
            self.require(not (refusal := windows.refusal(rank)), f"{refusal}; change its windows")
            self.require(
                set(box.get_shape()[:-2]) == {1}, "an im2col box is pixels by channels; make its other sides 1"
            )
        self.require(
            all(0 < size <= TMA_MAX_BOX for size in box.get_shape()),
            f"a side of {box} is out of range; use 1 to {TMA_MAX_BOX}",
        )
        if tile.arrangement is Arrangement.IN_ORDER:
            self.require(
                tile.row_bytes % TMA_ALIGNMENT == 0,
                f"a box row is {tile.row_bytes} bytes; use a multiple of {TMA_ALIGNMENT}",
            )
        else:
            self.require(
                tile.arrangement is Arrangement.SWIZZLED
                and tile.chunk_bytes == CHUNK_BYTES
                and tile.row_bytes in SWIZZLE_WIDTHS,
                f"TMA cannot arrange {box}; use in_order, or swizzled with rows of 32, 64 or 128 bytes",
            )
        *outer, inner = source.get_strides() or (1,)
        self.require(inner in (1, None), f"the last stride is {inner}; TMA needs it to be 1")
        for stride in outer:
            self.require(
                stride is None or stride * bits // 8 % TMA_ALIGNMENT == 0,
                f"a stride of {stride} elements is no multiple of {TMA_ALIGNMENT} bytes; pad the rows",
            )


def _require_coordinates(op: KernelOp, map: SSAValue, coordinates: Sequence[SSAValue]) -> None:
    rank = type_as(map, TensorMapType).box.get_num_dims()
    op.require(len(coordinates) == rank, f"the map takes {rank} coordinates, not {len(coordinates)}; give one each")


def _require_transfer(
    op: KernelOp, map: SSAValue, coordinates: Sequence[SSAValue], stage: SSAValue, indices: Sequence[SSAValue]
) -> None:
    op.require_subscripts(stage, indices, shared=True)
    box, type_ = type_as(map, TensorMapType).box, memref_type(stage)
    box_tile, tile = tile_layout(box), tile_layout(type_)
    _require_coordinates(op, map, coordinates)
    op.require(
        (box.element_type, box_tile.arrangement, box_tile.pitch, box_tile.chunk_bytes)
        == (type_.element_type, tile.arrangement, tile.pitch, tile.chunk_bytes),
        f"{box} does not lie as a part of {type_} does; "
        "give the box the stage's element type, arrangement and panel width",
    )


@irdl_op_definition
class TmaLoadOp(MbarrierOp):
    """Starts copying the box at the coordinates into a stage. Its bytes count toward the mbarrier's phase.

    For an im2col map the coordinates are those of the first window, and one tap's offset along each spatial axis
    follows them. One thread issues it.

    With `multicast`, box and count reach each block of the cluster whose bit is set. With
    `pair`, the count goes to the even block of the pair that it writes.

    ```mlir
    vyre.tma_load %map[%i, %k] to %ring[%slot, %c0, %c0] barrier %full[%slot]
        : !vyre.tensor_map<memref<64x64xf16>>, memref<4x64x64xf16, 3>, memref<4xi64, 3>
    ```
    """

    name = "vyre.tma_load"
    FEATURE: ClassVar = TMA
    map = operand_def(TensorMapType)
    coordinates = var_operand_def(IndexType)
    stage = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    multicast = opt_operand_def(IndexType)
    pair = opt_prop_def(UnitAttr)
    traits = traits_def(CopiesFromFirstOperand())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$map `[` $coordinates `]` `to` $stage `[` $indices `]` `barrier` $barriers `[` $barrier_indices `]` "
        "(`multicast` $multicast^)? (`pair` $pair^)? attr-dict `:` type($map) `,` type($stage) `,` type($barriers)"
    )

    def __init__(
        self,
        map: SSAValue,
        coordinates: Sequence[SSAValue],
        stage: SSAValue,
        indices: Sequence[SSAValue],
        barriers: SSAValue,
        barrier_indices: Sequence[SSAValue],
        multicast: SSAValue | None = None,
        pair: bool = False,
    ) -> None:
        operands = [map, coordinates, stage, indices, multicast, barriers, barrier_indices]
        super().__init__(operands=operands, properties={"pair": flag(pair)})

    def verify_(self) -> None:
        super().verify_()
        _require_transfer(
            self, self.map, self.coordinates[: self.rank] if self.taps else self.coordinates, self.stage, self.indices
        )

    @property
    def rank(self) -> int:
        return type_as(self.map, TensorMapType).box.get_num_dims()

    @property
    def taps(self) -> Sequence[SSAValue]:
        return self.coordinates[self.rank :] if len(self.coordinates) == 2 * self.rank - 2 else ()


@irdl_op_definition
class TmaStoreOp(KernelOp):
    """Starts copying a box from a stage to the coordinates. One thread issues it, after a proxy fence and a barrier.

    ```mlir
    vyre.tma_store %tile[%c0, %c0] to %map[%i, %j] : memref<64x64xf16, 3>, !vyre.tensor_map<memref<64x64xf16>>
    ```
    """

    name = "vyre.tma_store"
    FEATURE: ClassVar = TMA
    map = operand_def(TensorMapType)
    coordinates = var_operand_def(IndexType)
    stage = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = "$stage `[` $indices `]` `to` $map `[` $coordinates `]` attr-dict `:` type($stage) `,` type($map)"

    def verify_(self) -> None:
        _require_transfer(self, self.map, self.coordinates, self.stage, self.indices)


@irdl_op_definition
class TmaPrefetchOp(KernelOp):
    """Asks for the box at the coordinates to be brought into L2. It is a hint, and nothing waits for it.

    ```mlir
    vyre.tma_prefetch %map[%i, %j] : !vyre.tensor_map<memref<64x64xf16>>
    ```
    """

    name = "vyre.tma_prefetch"
    FEATURE: ClassVar = TMA
    map = operand_def(TensorMapType)
    coordinates = var_operand_def(IndexType)
    traits = traits_def(CopiesFromFirstOperand())
    assembly_format = "$map `[` $coordinates `]` attr-dict `:` type($map)"

    def verify_(self) -> None:
        _require_coordinates(self, self.map, self.coordinates)


@irdl_op_definition
class TmaCommitOp(KernelOp):
    """Closes the group of the TMA stores that this thread has started since the last commit.

    ```mlir
    vyre.tma_commit
    ```
    """

    name = "vyre.tma_commit"
    FEATURE: ClassVar = TMA
    assembly_format = "attr-dict"


@irdl_op_definition
class TmaWaitOp(GroupWait):
    """Waits until at most so many groups of TMA stores are unfinished.

    With `read`, a store counts as finished once it has read its stage.

    ```mlir
    vyre.tma_wait 0 read
    ```
    """

    name = "vyre.tma_wait"
    FEATURE: ClassVar = TMA
    read = opt_prop_def(UnitAttr)
    assembly_format = "$pending (`read` $read^)? attr-dict"

    def __init__(self, pending: int, read: bool = False) -> None:
        super().__init__(properties={"pending": number(pending), "read": flag(read)})
