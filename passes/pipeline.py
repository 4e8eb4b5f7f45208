"""The whole way down, as one pass."""

from dataclasses import dataclass, fields

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from vyre_dialect.passes.lower.outline import OutlineKernels
from vyre_dialect.passes.lower.to_ptx import LowerToPtx
from vyre_dialect.passes.normalize.normalize import Normalize
from vyre_dialect.passes.promote.promote_fma import PromoteFma
from vyre_dialect.passes.schedule.map_loops import MapLoops
from vyre_dialect.passes.schedule.plan import Plan, PlanOptions
from vyre_dialect.passes.schedule.tile import Tile
from vyre_dialect.upstream.verify import verify_module


@dataclass(frozen=True)
class Pipeline(PlanOptions):
    """Takes source programs to the ptx dialect, or for `wgpu` and `metal` to outlined kernels.

    `promote=false` leaves loops as scalar code. `line-info=true` makes the PTX cite the source's lines.
    `round-probabilities=true` rounds a softmax's f32 weights where they meet 16-bit values.
    """

    name = "vyre-pipeline"

    assume_fragments: bool = False
    promote: bool = True
    line_info: bool = False
    round_probabilities: bool = False

    def passes(self) -> list[ModulePass]:
        target = self.request().target
        lowering = LowerToPtx(arch=self.arch, device_name=self.device_name, line_info=self.line_info)
        return [
            Normalize(),
            PromoteFma(self.assume_fragments, self.promote, self.arch, self.tf32, self.round_probabilities),
            Plan(**{field.name: getattr(self, field.name) for field in fields(PlanOptions)}),
            Tile(),
            MapLoops(arch=self.arch),
            OutlineKernels(),
            *([lowering] if target.prints_ptx else []),
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        verify_module(op)  # a user's own tools may not have checked dominance
        for step in self.passes():
            step.apply(ctx, op)
