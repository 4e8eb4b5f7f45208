"""What this package adds to every xDSL tool. Each entry imports its module only when it is used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from xdsl.universe import Universe

DIALECTS = {
    "vyre": "ir.dialect:Vyre",
    "ptx": "ir.ptx:Ptx",
}
PASSES = {
    "vyre-pipeline": "passes.pipeline:Pipeline",
    "vyre-normalize": "passes.normalize.normalize:Normalize",
    "vyre-promote-fma": "passes.promote.promote_fma:PromoteFma",
    "vyre-report-tile-loops": "passes.promote.tile_loops:ReportTileLoops",
    "vyre-plan": "passes.schedule.plan:Plan",
    "vyre-tile": "passes.schedule.tile:Tile",
    "vyre-map-loops": "passes.schedule.map_loops:MapLoops",
    "vyre-outline-kernels": "passes.lower.outline:OutlineKernels",
    "vyre-lower-to-ptx": "passes.lower.to_ptx:LowerToPtx",
}
TARGETS = {
    "ptx": "backend.ptx:PtxTarget",
    "vyre-wgsl": "backend.wgsl:WgslTarget",
    "vyre-launch": "backend.launch_target:LaunchTarget",
}


def _loaders(paths: dict[str, str]) -> dict[str, Callable[[], Any]]:
    def loader(path: str) -> Callable[[], Any]:
        module, name = path.split(":")
        return lambda: getattr(import_module(f"vyre_dialect.{module}"), name)

    return {name: loader(path) for name, path in paths.items()}


UNIVERSE = Universe(all_dialects=_loaders(DIALECTS), all_passes=_loaders(PASSES), all_targets=_loaders(TARGETS))
