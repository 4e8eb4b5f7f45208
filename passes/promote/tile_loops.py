"""Finds the loops that hold the four-FMA idiom, without rewriting anything."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from vyre_dialect.ir.diagnostics import location_of
from vyre_dialect.passes.promote.idiom import idiom_at

_LOOPS = ("scf.for", "scf.while", "scf.parallel", "scf.forall", "affine.for", "affine.parallel")

RegionPath = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class TileLoop:
    """A loop whose own body holds the idiom.

    `region_path` leads from the module to the region that the loop stands in: at each level the index of an op and of
    its region. `loop_index` is the loop's place there, and `fma_index` the place of the first FMA in its body.
    """

    loop: Operation
    region_path: RegionPath
    loop_index: int
    fma_index: int

    def __str__(self) -> str:
        path = ", ".join(f"{op}.{region}" for op, region in self.region_path)
        return f"{self.loop.name}: region path [{path}], loop index {self.loop_index}, first FMA {self.fma_index}"


def infer_tile_loops(module: Operation, assume_fragments: bool = False) -> list[TileLoop]:
    """The structured loops under `module` whose bodies hold the idiom, in the order of the text."""
    found: list[TileLoop] = []

    def visit(op: Operation, path: RegionPath | None, index: int) -> None:
        bodies = [[inner for block in region.blocks for inner in block.ops] for region in op.regions]
        if op.name in _LOOPS and path is not None:
            starts = (place for ops in bodies for place, inner in enumerate(ops) if idiom_at(inner, assume_fragments))
            if (start := next(starts, None)) is not None:
                found.append(TileLoop(op, path, index, start))
        for region, ops in enumerate(bodies):
            for place, inner in enumerate(ops):
                visit(inner, () if path is None else (*path, (index, region)), place)

    visit(module, None, 0)
    return found


@dataclass(frozen=True)
class ReportTileLoops(ModulePass):
    """Prints a comment for each loop whose body holds the four-FMA idiom, and changes nothing.

    `assume-fragments=true` counts scalar `math.fma`s too.
    """

    name = "vyre-report-tile-loops"

    assume_fragments: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for found in infer_tile_loops(op, self.assume_fragments):
            place = " ".join(str(location_of(found.loop) or "<unknown>").splitlines())
            print(f"// tile loop at {place}: {found}")
