"""Ops by which `vyre-pipeline-tiles` says where in shared memory tiles lie, and who brings them there."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, IndexType, IntegerAttr, MemRefType, UnitAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_region_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, RecursiveMemoryEffect

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.base import number
from vyre_dialect.ir.tile_memory_ops import WINDOW, CellwiseOp, GatherOp
from vyre_dialect.ir.tile_ops import TileOp
from vyre_dialect.ir.tile_types import TileType, tile_of
from vyre_dialect.ir.types import ArrangementAttr
from vyre_dialect.isa.targets import WARPGROUP_SIZE


def _require_slot(op: TileOp, stage: SSAValue, tile: TileType) -> None:
    type_ = memref_type(stage)
    op.require(
        isinstance(type_.layout, ArrangementAttr)
        and type_.get_num_dims() == 3
        and type_ == tile.placed(type_.layout).stage(type_.get_shape()[0]),
        f"{type_} has no slots for {tile}; use a vyre.stage of slots by rows by columns, with an arrangement",
    )


@irdl_op_definition
class ViewOp(TileOp):
    """The tile that lies in a slot of a stage. It is good until that slot is written again.

    ```mlir
    %a = vyre.tile.view %ring[%slot] : memref<3x128x64xf16, #shared, 3> -> !vyre.tile<128x64xf16, #shared>
    ```
    """

    name = "vyre.tile.view"
    stage = operand_def(MemRefType)
    slot = operand_def(IndexType)
    result = result_def(TileType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$stage `[` $slot `]` attr-dict `:` type($stage) `->` type($result)"

    def __init__(self, stage: SSAValue, slot: SSAValue, type: TileType) -> None:
        super().__init__(operands=[stage, slot], result_types=[type])

    def check(self) -> None:
        _require_slot(self, self.stage, self.result.type)
        layout = memref_type(self.stage).layout
        self.require(self.result.type.placement == layout, f"the tile stays in the stage; give it {layout}")


@irdl_op_definition
class WriteOp(TileOp):
    """Stores a tile from registers into a slot of a stage. Other threads see it after a barrier.

    ```mlir
    vyre.tile.write %a to %ring[%slot] : !vyre.tile<128x64xf16, #lines>, memref<3x128x64xf16, #shared, 3>
    ```
    """

    name = "vyre.tile.write"
    tile = operand_def(TileType)
    stage = operand_def(MemRefType)
    slot = operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$tile `to` $stage `[` $slot `]` attr-dict `:` type($tile) `,` type($stage)"

    def __init__(self, tile: SSAValue, stage: SSAValue, slot: SSAValue) -> None:
        super().__init__(operands=[tile, stage, slot])

    def check(self) -> None:
        self.require_alike([self.tile])
        _require_slot(self, self.stage, tile_of(self.tile))


@irdl_op_definition
class CopyOp(CellwiseOp):
    """Starts a gather whose region only loads, straight into a slot of a stage.

    Each thread copies the cells that the layout gives it by `cp.async`, so `vyre.async_commit` and `vyre.async_wait`
    follow. With `barrier`, the one thread that runs it uses TMA, which reports to that slot's mbarrier. With
    `multicast`, so many blocks of a cluster each load a part for all. With `pair`, it reports to the even block.

    ```mlir
    vyre.tile.copy [%i, %k] below [%M, %K] as !vyre.tile<128x64xf16, #lines>
        to %ring[%slot] : memref<3x128x64xf16, #shared, 3> { ... }
    ```
    """

    name = "vyre.tile.copy"
    stage = operand_def(MemRefType)
    slot = operand_def(IndexType)
    barriers = opt_operand_def(MemRefType)
    cells = prop_def(TileType)
    multicast = opt_prop_def(IntegerAttr[I64])
    pair = opt_prop_def(UnitAttr)
    traits = traits_def(RecursiveMemoryEffect(), MemoryWriteEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True), ParsePropInAttrDict())
    assembly_format = (
        f"{WINDOW} `as` qualified($cells) `to` $stage `[` $slot `]` `:` type($stage) "
        "(`barrier` `(` $barriers^ `:` type($barriers) `)`)? attr-dict-with-keyword $body"
    )

    def __init__(
        self, gather: GatherOp, stage: SSAValue, slot: SSAValue, barriers: SSAValue | None = None, sharers: int = 1
    ) -> None:
        """Takes the gather's region."""
        super().__init__(
            operands=[stage, slot, barriers, gather.bounds, [], gather.origin],
            regions=[Region(gather.body.detach_block(0))],
            properties={
                "edges": gather.edge_names,
                "cells": gather.result.type,
                "multicast": number(sharers) if sharers > 1 else None,
            },
        )

    @property
    def tile_type(self) -> TileType:
        return self.cells

    @property
    def sharers(self) -> int:
        return self.multicast.value.data if self.multicast else 1

    def check(self) -> None:
        super().check()
        self.require(not self.inputs, "it cannot read other tiles; use vyre.tile.gather and vyre.tile.write")
        self.require(self.cells.is_placed and not self.cells.is_shared, "give it the layout of the threads that copy")
        self.require(self.barriers or not self.multicast, "only TMA can multicast; give it a barrier")
        self.require_cells([self.cells.element_type])
        self.require_only_loads()
        _require_slot(self, self.stage, self.cells)


@irdl_op_definition
class SpecializeOp(TileOp):
    """Splits a block in parts that run side by side and meet at mbarriers.

    So many threads are the consumers: they hold the tiles, and a `gpu.barrier` among them waits for no others. One
    thread of the warpgroup after them is the producer. That warpgroup hands its registers over to the consumers.
    With `teams`, the consumers are so many equal groups, each of which holds whole tiles of its own.
    One thread of each of its next warps may be among the `issuers`, which start `tcgen05` dots.

    ```mlir
    vyre.tile.specialize 256 consumers { ... } producer { ... }
    ```
    """

    name = "vyre.tile.specialize"
    threads = prop_def(IntegerAttr[I64])
    teams = opt_prop_def(IntegerAttr[I64])
    consumers = region_def("single_block")
    producer = region_def("single_block")
    issuers = var_region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = (
        "$threads (`teams` $teams^)? attr-dict-with-keyword `consumers` $consumers `producer` $producer "
        "(`issuers` $issuers^)?"
    )

    def __init__(self, threads: int, blocks: Sequence[Block], teams: int = 1) -> None:
        first, second, *others = map(Region, blocks)
        properties = {"threads": number(threads), "teams": number(teams) if teams > 1 else None}
        super().__init__(regions=[first, second, others], properties=properties)

    @property
    def team_count(self) -> int:
        return self.teams.value.data if self.teams else 1

    def check(self) -> None:
        threads = self.threads.value.data
        self.require(
            min(threads, self.team_count) > 0 and threads % (self.team_count * WARPGROUP_SIZE) == 0,
            f"{threads} threads are not whole warpgroups; use a multiple of {WARPGROUP_SIZE}",
        )
        self.require(len(self.issuers) <= 3, "the producer's warpgroup has three more warps; use at most 3 issuers")
