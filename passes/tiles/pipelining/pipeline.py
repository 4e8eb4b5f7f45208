"""Picks the kind of ring for a kernel, and then stages what is left."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import gpu
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from vyre_dialect.ir.schedule import Fill
from vyre_dialect.passes.tiles.kernel import TileKernel, tile_launches
from vyre_dialect.passes.tiles.pipelining.ring import pipeline_loops
from vyre_dialect.passes.tiles.pipelining.stages import free_dead_stages, stage_in_place


@dataclass(frozen=True)
class PipelineTiles(ModulePass):
    """Gives a stage to each tile that goes to shared memory, and makes all barriers for those.

    A loop's loads get a ring of `stages` slots, filled ahead as `fill` says: by `cp.async`; through registers; or by
    TMA from a producer that runs beside the other warps. Fragments are read one MMA ahead, or a `wgmma` stays in flight
    across iterations. Other tiles are staged where they stand. A stage that is dead makes room for later ones.
    """

    name = "vyre-pipeline-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for launch in tile_launches(op):
            pipeline_tiles(launch)


def pipeline_tiles(launch: gpu.LaunchOp) -> None:
    kernel = TileKernel(launch)
    kernel.require_layouts()
    if kernel.constraints.fill is Fill.TMA:
        from vyre_dialect.passes.tiles.pipelining.specialize import specialize

        specialize(kernel)
    else:
        pipeline_loops(kernel)
    stage_in_place(kernel)
    free_dead_stages(kernel)
