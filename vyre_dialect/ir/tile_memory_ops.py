"""Ops that move tiles between global memory and a block."""

from collections.abc import Sequence
from enum import StrEnum
from typing import cast

from xdsl.dialects.builtin import (
    I32,
    I64,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, RecursiveMemoryEffect

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.base import yielded_by
from vyre_dialect.ir.tile_ops import TileOp, elements_of
from vyre_dialect.ir.tile_types import TileType, tile_of

_OPTIONS = (AttrSizedOperandSegments(as_property=True), ParsePropInAttrDict())


class Edge(StrEnum):
    """What becomes of a tile's rows, or its columns, that lie past the end."""

    MASKED = "masked"  # they are read as padding, and not written
    NONE = "none"  # there are none, so nothing is checked
    UNUSED = "unused"  # as masked, but what is read there does not matter


def edges_attribute(edges: Sequence[Edge]) -> ArrayAttr[StringAttr] | None:
    return ArrayAttr([StringAttr(edge.value) for edge in edges]) if set(edges) != {Edge.MASKED} else None


class WindowOp(TileOp):
    """Works on the cells from `origin` on, along the last two of its coordinates."""

    origin = var_operand_def(IndexType)
    edge_names = opt_prop_def(ArrayAttr[StringAttr], prop_name="edges")

    @property
    def edges(self) -> list[Edge]:
        return [Edge(name.data) for name in self.edge_names] if self.edge_names else [Edge.MASKED] * 2

    def check(self) -> None:
        self.require(len(self.origin) >= 2, "a tile has rows and columns; give it two coordinates or more")
        names = [name.data for name in self.edge_names] if self.edge_names is not None else [Edge.MASKED] * 2
        self.require(
            len(names) == 2 and set(names) <= set(Edge),
            f"give it two edges, for the rows and the columns, each one of {', '.join(Edge)}",
        )

    def require_buffer(self, buffer: SSAValue, tile: SSAValue) -> None:
        self.require_subscripts(buffer, self.origin, shared=False)
        stored, held = memref_type(buffer).element_type, tile_of(tile).element_type
        self.require(stored == held, f"the buffer holds {stored} and the tile {held}; convert with vyre.tile.map")

    def require_padding(self, padding: SSAValue | None, tile: SSAValue) -> None:
        wanted = tile_of(tile).element_type
        self.require(padding is None or padding.type == wanted, f"convert the padding to {wanted}")


_PADDING = "(`padding` `(` $padding^ `:` type($padding) `)`)?"


@irdl_op_definition
class LoadOp(WindowOp):
    """The tile of a buffer's last two dimensions that starts at the subscripts, none of which is negative.

    Cells past the end of those two get the `padding`, or zero. `edges` may promise more for the rows and for the
    columns: `"none"` that no cell is past the end, or `"unused"` that the values of those do not matter.

    ```mlir
    %k = vyre.tile.load %K[%head, %key, %c0] : memref<8x?x64xf16> -> !vyre.tile<128x64xf16>
    %x = vyre.tile.load %X[%i, %j] padding(%lowest : f32) {edges = ["none", "masked"]} : memref<64x?xf32> -> !row
    ```
    """

    name = "vyre.tile.load"
    buffer = operand_def(MemRefType)
    padding = opt_operand_def()
    result = result_def(TileType)
    traits = traits_def(MemoryReadEffect())
    irdl_options = _OPTIONS
    assembly_format = f"$buffer `[` $origin `]` {_PADDING} attr-dict `:` type($buffer) `->` type($result)"

    def check(self) -> None:
        super().check()
        self.require_buffer(self.buffer, self.result)
        self.require_padding(self.padding, self.result)


@irdl_op_definition
class StoreOp(WindowOp):
    """The reverse of `vyre.tile.load`. Cells past the end are not written.

    ```mlir
    vyre.tile.store %o, %O[%head, %row, %c0] : !vyre.tile<128x64xf16>, memref<8x?x64xf16>
    ```
    """

    name = "vyre.tile.store"
    tile = operand_def(TileType)
    buffer = operand_def(MemRefType)
    traits = traits_def(MemoryWriteEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$tile `,` $buffer `[` $origin `]` attr-dict `:` type($tile) `,` type($buffer)"

    def check(self) -> None:
        super().check()
        self.require_buffer(self.buffer, self.tile)


class CellwiseOp(WindowOp):
    """Runs its region for each cell that lies below `bounds`, with the cell's coordinates and its value in `inputs`."""

    bounds = var_operand_def(IndexType)
    inputs = var_operand_def(TileType)
    body = region_def("single_block")

    @property
    def tile_type(self) -> TileType:
        """Gives the cells, and who works on each."""
        return tile_of((*self.results, *self.inputs)[0])

    def add_operand(self, name: str, value: SSAValue) -> None:
        """Gives an optional operand that is not there yet."""
        place = [each for each, _ in self.get_irdl_definition().operands].index(name)
        sizes = list(cast(DenseArrayBase[I32], self.properties["operandSegmentSizes"]).get_values())
        start, sizes[place] = sum(sizes[:place]), 1
        self.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, sizes)
        self.operands = [*self.operands[:start], value, *self.operands[start:]]

    def require_cells(self, gives: Sequence[Attribute]) -> None:
        self.require(
            len(self.bounds) == len(self.origin), f"give it {len(self.origin)} bounds, one for each coordinate"
        )
        self.require_region(self.body, [*self.origin.types, *elements_of(self.inputs)], gives)

    def require_only_loads(self) -> None:
        written = (op.operands[1] for op in self.body.walk() if op.name in ("memref.store", "memref.atomic_rmw"))
        self.require(
            all(self.is_ancestor(buffer.owner) for buffer in written),
            "its region may run more than once for a cell; move its stores to a vyre.tile.scatter",
        )


WINDOW = "`[` $origin `]` `below` `[` $bounds `]` (`with` `(` $inputs^ `:` type($inputs) `)`)?"


@irdl_op_definition
class GatherOp(CellwiseOp):
    """A tile whose region says how to get each cell: from any memory, from its position, or from other tiles' cells.

    The tile starts at the coordinates and spans the last two; the others must be below their bounds. The region takes
    a cell's coordinates, then its value in each tile given `with`. It runs only below the bounds, and not at all unless
    `when` holds; other cells get the `padding`, or zero. `edges` is as for `vyre.tile.load`, which is a gather of one
    `memref.load`.

    ```mlir
    %rows = vyre.tile.gather [%i, %c0] below [%count, %c64] -> !vyre.tile<32x64xf16> {
    ^bb0(%row: index, %col: index):
      %token = memref.load %tokens[%row] : memref<?xindex>
      %x = memref.load %table[%token, %col] : memref<?x64xf16>
      vyre.tile.yield %x : f16
    }
    ```
    """

    name = "vyre.tile.gather"
    padding = opt_operand_def()
    condition = opt_operand_def(i1)
    result = result_def(TileType)
    traits = traits_def(RecursiveMemoryEffect())
    irdl_options = _OPTIONS
    assembly_format = f"{WINDOW} {_PADDING} (`when` $condition^)? attr-dict `->` type($result) $body"

    def __init__(
        self,
        origin: Sequence[SSAValue],
        bounds: Sequence[SSAValue],
        edges: Sequence[Edge],
        shape: Sequence[int],
        body: Block,
        padding: SSAValue | None = None,
        inputs: Sequence[SSAValue] = (),
    ) -> None:
        super().__init__(
            operands=[padding, None, bounds, inputs, origin],
            result_types=[TileType.of(shape, yielded_by(body)[0].type)],
            regions=[Region(body)],
            properties={"edges": edges_attribute(edges)},
        )

    def only_when(self, condition: SSAValue) -> None:
        self.add_operand("condition", condition)

    def check(self) -> None:
        super().check()
        self.require_alike([self.result, *self.inputs])
        self.require_cells([self.result.type.element_type])
        self.require_padding(self.padding, self.result)
        self.require_only_loads()


@irdl_op_definition
class ScatterOp(CellwiseOp):
    """Runs its region once for each cell of its tiles that lies below the bounds, in any order. That is an epilogue.

    The region takes the cell's coordinates and its value in each tile. It may load, compute, assert and store, but not
    read what it writes for another cell. `vyre.tile.store` is a scatter of one `memref.store`.

    `vyre-assign-layouts` may send it `through` a stage with a patch for each warp, where lanes trade cells until each
    has whole lines. With `tma`, the cells are finished first, and TMA stores the patch.

    ```mlir
    vyre.tile.scatter [%i, %j] below [%M, %N] with(%sums : !vyre.tile<128x64xf32>) {
    ^bb0(%row: index, %col: index, %sum: f32):
      memref.store %sum, %C[%row, %col] : memref<?x?xf32>
      vyre.tile.yield
    }
    ```
    """

    name = "vyre.tile.scatter"
    patch = opt_operand_def(MemRefType)
    by_tma = opt_prop_def(UnitAttr)
    traits = traits_def(RecursiveMemoryEffect())
    irdl_options = _OPTIONS
    assembly_format = (
        f"{WINDOW} (`through` `(` $patch^ `:` type($patch) `)`)? (`tma` $by_tma^)? attr-dict-with-keyword $body"
    )

    def __init__(
        self,
        origin: Sequence[SSAValue],
        bounds: Sequence[SSAValue],
        edges: Sequence[Edge],
        inputs: Sequence[SSAValue],
        body: Block,
    ) -> None:
        super().__init__(
            operands=[None, bounds, inputs, origin],
            regions=[Region(body)],
            properties={"edges": edges_attribute(edges)},
        )

    def send_through(self, patch: SSAValue) -> None:
        self.add_operand("patch", patch)

    def check(self) -> None:
        super().check()
        self.require(self.inputs, "it needs a tile to say how many cells there are; give one `with`")
        self.require_alike(self.inputs)
        self.require_cells([])
        self.require(self.patch or not self.by_tma, "TMA stores from shared memory; leave `tma` out")
        self.require(
            not self.patch or (len(set(self.inputs.types)) == 1 and self.tile_type.is_placed),
            "a patch takes tiles of one type, with a layout; leave `through` to vyre-assign-layouts",
        )


@irdl_op_definition
class AssumeOp(TileOp):
    """Promises that a size or a stride is a multiple of a number and below 2^30, or that it equals a number.

    It holds for the whole kernel, whose accesses can then be as wide as with static sizes.

    ```mlir
    vyre.tile.assume %K {multiple_of = 8}
    vyre.tile.assume %stride {equals = 1}
    ```
    """

    name = "vyre.tile.assume"
    value = operand_def(IndexType)
    multiple_of = opt_prop_def(IntegerAttr[I64])
    equals = opt_prop_def(IntegerAttr[I64])
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$value attr-dict"

    def check(self) -> None:
        given = [each.value.data for each in (self.multiple_of, self.equals) if each is not None]
        self.require(len(given) == 1 and given[0] > 0, "give it a positive `multiple_of` or `equals`, and not both")
        around = self.parent_op()
        self.require(around is None or around.name == "gpu.launch", "it holds for the whole kernel; move it to the top")
