"""Ops that compute on whole tiles. All threads of a block run each of them together."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar

from xdsl.dialects.builtin import I64, IntegerAttr, IntegerType, StringAttr, UnitAttr
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    ParsePropInAttrDict,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, NoMemoryEffect, Pure

from vyre_dialect.ir.base import KernelOp, number, yielded_by
from vyre_dialect.ir.contract import widens
from vyre_dialect.ir.dot_syntax import ScalesOrMetadata
from vyre_dialect.ir.elements import element_of, value_type
from vyre_dialect.ir.tile_types import LayoutAttr, TileType, is_tile, tile_of
from vyre_dialect.isa.elements import Element
from vyre_dialect.isa.forms import FORMS, Family, MmaForm
from vyre_dialect.isa.layouts import COLS, ROWS
from vyre_dialect.isa.sparsity import VALUES_PER_BYTE
from vyre_dialect.isa.tensor_memory import blocked_scales_shape


class TileOp(KernelOp):
    """An op of the tile level. It stands in a `gpu.launch`."""

    def verify_(self) -> None:
        around = self.parent_op()
        while around is not None and around.name in ("scf.for", "scf.if", "vyre.tile.specialize"):
            around = around.parent_op()
        self.require(
            around is None or around.name == "gpu.launch",
            "a whole block runs it; put it in a gpu.launch, within nothing but scf.for and scf.if",
        )
        self.check()

    def check(self) -> None:
        """What this kind of op demands."""
        raise NotImplementedError

    def require_alike(self, values: Sequence[SSAValue]) -> None:
        """That the tiles have their cells in the same places."""
        first, *others = map(tile_of, values)
        self.require(
            not first.is_shared and not first.is_in_tensor_memory, "it works in registers; use vyre.tile.convert first"
        )
        for other in others:
            self.require(
                other.shape == first.shape,
                f"{first} and {other} differ in shape; use vyre.tile.broadcast, or give them the same",
            )
            self.require(other.placement == first.placement, "its tiles differ in layout; use vyre.tile.convert")

    def require_region(self, region: Region, takes: Sequence[Attribute], gives: Sequence[Attribute]) -> None:
        block = region.block
        self.require(
            block.arg_types == tuple(takes),
            f"its region takes ({_listed(block.arg_types)}); give it the arguments ({_listed(takes)})",
        )
        self.require(
            isinstance(block.last_op, YieldOp) and block.last_op.operand_types == tuple(gives),
            f"end its region with a vyre.tile.yield of {_listed(gives) or 'nothing'}",
        )
        self.require(
            not any(is_tile(operand) for op in block.walk() for operand in op.operands),
            "its region works on single cells; pass a tile as an operand, and use the region's argument",
        )

    def require_no_memory(self, region: Region) -> None:
        self.require(
            not any(op.name in ("memref.load", "memref.store", "memref.atomic_rmw") for op in region.walk()),
            "its region cannot touch memory; use vyre.tile.gather or vyre.tile.scatter",
        )


def _listed(types: Sequence[Attribute]) -> str:
    return ", ".join(map(str, types))


def elements_of(tiles: Sequence[SSAValue]) -> list[Attribute]:
    return [tile_of(tile).element_type for tile in tiles]


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends a region of a tile op.

    ```mlir
    vyre.tile.yield %y : f32
    ```
    """

    name = "vyre.tile.yield"
    traits = traits_def(IsTerminator(), NoMemoryEffect())


@irdl_op_definition
class SplatOp(TileOp):
    """A tile with the same value in every cell.

    ```mlir
    %zeros = vyre.tile.splat %zero : f32 -> !vyre.tile<128x64xf32>
    ```
    """

    name = "vyre.tile.splat"
    scalar = operand_def()
    result = result_def(TileType)
    traits = traits_def(Pure())
    assembly_format = "$scalar attr-dict `:` type($scalar) `->` type($result)"

    def __init__(self, scalar: SSAValue, shape: Sequence[int]) -> None:
        super().__init__(operands=[scalar], result_types=[TileType.of(shape, scalar.type)])

    def check(self) -> None:
        wanted = self.result.type.element_type
        self.require(self.scalar.type == wanted, f"the value is {self.scalar.type}; convert it to {wanted}")
        self.require_alike(self.results)


@irdl_op_definition
class MapOp(TileOp):
    """Runs scalar arithmetic for each cell. The region takes a cell of each operand, and yields one of each result.

    ```mlir
    %p = vyre.tile.map %s, %top : !vyre.tile<64x64xf32>, !vyre.tile<64x64xf32> -> !vyre.tile<64x64xf32> {
    ^bb0(%x: f32, %m: f32):
      %d = arith.subf %x, %m : f32
      vyre.tile.yield %d : f32
    }
    ```
    """

    name = "vyre.tile.map"
    inputs = var_operand_def(TileType)
    outputs = var_result_def(TileType)
    body = region_def("single_block")
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$inputs attr-dict `:` type($inputs) `->` type($outputs) $body"

    def __init__(self, inputs: Sequence[SSAValue], body: Block) -> None:
        types = [TileType.of(tile_of(inputs[0]).shape, value.type) for value in yielded_by(body)]
        super().__init__(operands=[inputs], result_types=[types], regions=[Region(body)])

    def check(self) -> None:
        self.require(self.inputs and self.outputs, "it needs a tile and a result; use vyre.tile.splat for a constant")
        self.require_alike([*self.inputs, *self.outputs])
        self.require_region(self.body, elements_of(self.inputs), elements_of(self.outputs))
        self.require_no_memory(self.body)


@irdl_op_definition
class ReduceOp(TileOp):
    """Combines the cells along an axis: 1 gives a column with a value for each row, and 0 gives a row.

    The region takes a value of each operand, then another of each. It must be associative and commutative. The order is
    fixed when compiling, so results repeat.

    ```mlir
    %top = vyre.tile.reduce %s along 1 : !vyre.tile<64x64xf32> -> !vyre.tile<64x1xf32> {
    ^bb0(%x: f32, %y: f32):
      %larger = arith.maximumf %x, %y : f32
      vyre.tile.yield %larger : f32
    }
    ```
    """

    name = "vyre.tile.reduce"
    inputs = var_operand_def(TileType)
    outputs = var_result_def(TileType)
    along = prop_def(IntegerAttr[I64])
    body = region_def("single_block")
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$inputs `along` $along attr-dict `:` type($inputs) `->` type($outputs) $body"

    @property
    def axis(self) -> int:
        return self.along.value.data

    def check(self) -> None:
        self.require(self.axis in (ROWS, COLS), f"there is no axis {self.axis}; use 0 or 1")
        elements = elements_of(self.inputs)
        self.require(elements and elements == elements_of(self.outputs), "give it a result like each operand")
        self.require_alike(self.inputs)
        self.require_alike(self.outputs)
        _require_reduced(self, tile_of(self.inputs[0]), tile_of(self.outputs[0]), self.axis)
        self.require_region(self.body, 2 * elements, elements)
        self.require_no_memory(self.body)


def _require_reduced(op: TileOp, whole: TileType, reduced: TileType, axis: int) -> None:
    rows, cols = (1, whole.shape[1]) if axis == ROWS else (whole.shape[0], 1)
    op.require(reduced.shape == (rows, cols), f"{reduced} does not go with {whole}; make it {rows}x{cols}")
    if isinstance(whole.placement, LayoutAttr):
        wanted = LayoutAttr(whole.layout.reduced(axis))
        op.require(reduced.placement == wanted, f"threads hold other cells of its two tiles; give the small {wanted}")


class UnaryOp(TileOp):
    source = operand_def(TileType)
    result = result_def(TileType)
    traits = traits_def(Pure())

    def check(self) -> None:
        before, after = elements_of([self.source, self.result])
        self.require(before == after, f"it cannot turn {before} into {after}; use vyre.tile.map")


_UNARY_TYPES = "attr-dict `:` type($source) `->` type($result)"


@irdl_op_definition
class BroadcastOp(UnaryOp):
    """Repeats a column across a tile, or a row down it.

    ```mlir
    %tops = vyre.tile.broadcast %top : !vyre.tile<64x1xf32> -> !vyre.tile<64x64xf32>
    ```
    """

    name = "vyre.tile.broadcast"
    assembly_format = f"$source {_UNARY_TYPES}"

    @property
    def axis(self) -> int:
        return COLS if tile_of(self.source).shape[0] == self.result.type.shape[0] else ROWS

    def check(self) -> None:
        super().check()
        _require_reduced(self, self.result.type, tile_of(self.source), self.axis)


@irdl_op_definition
class ConvertOp(UnaryOp):
    """The same cells in another layout, or in or out of shared or tensor memory. `vyre-assign-layouts` inserts these.

    Between two layouts it only renames registers; what must move between threads goes through shared memory.

    ```mlir
    %staged = vyre.tile.convert %a : !vyre.tile<16x64xf16, #lines> -> !vyre.tile<16x64xf16, #vyre.arrangement<swizzled>>
    ```
    """

    name = "vyre.tile.convert"
    assembly_format = f"$source {_UNARY_TYPES}"

    def __init__(self, source: SSAValue, type: TileType) -> None:
        super().__init__(operands=[source], result_types=[type])

    def check(self) -> None:
        super().check()
        before, after = tile_of(self.source), self.result.type
        self.require(before.shape == after.shape, f"it cannot turn {before} into {after}; keep the shape")
        self.require(before.is_placed and after.is_placed, "it takes tiles with layouts; leave it out")
        if before.is_in_tensor_memory or after.is_in_tensor_memory:
            return self.require(before != after and not after.is_shared, "take it out of tensor memory to a layout")
        self.require(
            before.is_shared != after.is_shared
            or (not after.is_shared and after.layout.sources_in(before.layout) is not None),
            "cells would move between threads; convert to a #vyre.arrangement, and from that to a layout",
        )


@irdl_op_definition
class SliceOp(UnaryOp):
    """The part of a tile that starts at a row and a column, each a multiple of the part's size. Nothing moves.

    `vyre-assign-layouts` cuts a dot's operands with it, and sends a tile through shared memory if cells would move.

    ```mlir
    %part = vyre.tile.slice %staged[0, 16] : !vyre.tile<16x64xf16, #shared> -> !vyre.tile<16x16xf16, #shared>
    ```
    """

    name = "vyre.tile.slice"
    row = prop_def(IntegerAttr[I64])
    col = prop_def(IntegerAttr[I64])
    assembly_format = f"$source `[` $row `,` $col `]` {_UNARY_TYPES}"

    def __init__(self, source: SSAValue, start: Sequence[int], type: TileType) -> None:
        properties = {"row": number(start[0]), "col": number(start[1])}
        super().__init__(operands=[source], result_types=[type], properties=properties)

    @property
    def start(self) -> tuple[int, int]:
        return self.row.value.data, self.col.value.data

    def check(self) -> None:
        super().check()
        whole, part = tile_of(self.source), self.result.type
        for start, size, side in zip(self.start, part.shape, whole.shape, strict=True):
            self.require(
                start % size == 0 and 0 <= start <= side - size,
                f"{size} cells from {start} are no part of {side}; start within the tile, at a multiple of {size}",
            )
        if isinstance(whole.placement, LayoutAttr) and isinstance(part.placement, LayoutAttr):
            stays = part.layout.sources_in(whole.layout) is not None
        else:
            stays = whole.placement == part.placement
        self.require(stays, "its cells must stay where they are; give the part the layout that they have in the whole")


@irdl_op_definition
class ExtractOp(TileOp):
    """The value of a tile of one cell, which all threads hold. So a block can branch on what it has reduced.

    ```mlir
    %total = vyre.tile.extract %reduced : !vyre.tile<1x1xf32> -> f32
    ```
    """

    name = "vyre.tile.extract"
    source = operand_def(TileType)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = f"$source {_UNARY_TYPES}"

    def __init__(self, source: SSAValue) -> None:
        super().__init__(operands=[source], result_types=elements_of([source]))

    def check(self) -> None:
        tile = tile_of(self.source)
        self.require(
            tile.shape == (1, 1) and tile.element_type == self.result.type and not tile.is_shared,
            f"{tile} is not one {self.result.type} in registers; reduce it along both axes first",
        )


@cache
def _forms_by_instruction() -> dict[str, MmaForm]:
    return {form.name: form for form in FORMS}


@irdl_op_definition
class DotOp(TileOp):
    """`a * b + c`, where a is m by k and b is k by n, unless marked `transpose`.

    `lhs_type` and `rhs_type` say what tensor cores read the cells as, where their type does not: `tf32` for f32, which
    is cut off unless a map has rounded it; `ui8` or `ui4`; or a narrow float that an i8 holds. With `scales`, each run
    of k in a row of a, and in a column of b, is multiplied by a cell of those tiles, which are m or n by runs.
    With `blocked_scales`, which gives a run's length, they lie as `tcgen05` reads them: in blocks of 8 by 64 cells,
    one under another, for each 128 rows and then for each 4 runs, laid out as for `vyre.tmem_copy_scales`.

    With `metadata`, a has only the two values that a 2:4 sparse matrix keeps of each four along k. That tile is m by
    k / 8 of i8, as `vyre_dialect.pack_sparse` makes it. A nibble of 0, as in padding, stands for the first two.

    `vyre-assign-layouts` sets `form`, the MMA that it picked; without one, FMAs multiply. A dot that is `in_flight`
    goes on beside other work, and its result passes through `vyre.tile.wait` before anything but a dot uses it.
    With `pair`, the two blocks of a cluster each give half of b's columns, the even one the first.

    ```mlir
    %s = vyre.tile.dot %q, transpose %k, %zeros : !vyre.tile<64x80xf16>, !vyre.tile<32x80xf16>, !vyre.tile<64x32xf32>
    ```
    """

    name = "vyre.tile.dot"
    _SUMS: ClassVar = VarConstraint("SUMS", base(TileType))
    a = operand_def(TileType)
    b = operand_def(TileType)
    c = operand_def(_SUMS)
    scales = var_operand_def(TileType)
    result = result_def(_SUMS)
    transpose_a = opt_prop_def(UnitAttr)
    transpose_b = opt_prop_def(UnitAttr)
    lhs_type = opt_prop_def(Attribute)
    rhs_type = opt_prop_def(Attribute)
    instruction = opt_prop_def(StringAttr, prop_name="form")
    in_flight = opt_prop_def(UnitAttr)
    pair = opt_prop_def(UnitAttr)
    sparse = opt_prop_def(UnitAttr)
    custom_directives = (ScalesOrMetadata,)
    blocked_scales = opt_prop_def(IntegerAttr[I64])
    traits = traits_def(NoMemoryEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "(`transpose` $transpose_a^)? $a `,` (`transpose` $transpose_b^)? $b `,` $c "
        "custom<ScalesOrMetadata>($scales, type($scales), $sparse) (`in_flight` $in_flight^)? "
        "attr-dict `:` type($a) `,` type($b) `,` type($c)"
    )

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue, scales: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[a, b, c, scales], result_types=[c.type])

    @property
    def is_transposed(self) -> tuple[bool, bool]:
        return self.transpose_a is not None, self.transpose_b is not None

    @property
    def k_axes(self) -> tuple[int, int]:
        """The axis of a, and of b, that is k."""
        return ROWS if self.transpose_a else COLS, COLS if self.transpose_b else ROWS

    @property
    def size(self) -> tuple[int, int, int]:
        """m, n and k."""
        return *tile_of(self.c).shape, tile_of(self.a).shape[self.k_axes[0]] * (2 if self.sparse else 1)

    @property
    def elements(self) -> tuple[Element | None, Element | None]:
        """Of a and b, as tensor cores would read them."""
        a, b = elements_of([self.a, self.b])
        return element_of(self.lhs_type or a), element_of(self.rhs_type or b)

    @property
    def form(self) -> MmaForm | None:
        form = _forms_by_instruction().get(self.instruction.data) if self.instruction else None
        if form and form.family is Family.TCGEN05:
            return form.resized(min(self.size[0], form.m) * self.blocks, self.size[1], self.blocks)
        return form.with_n(self.size[1]) if form and form.family is Family.WGMMA else form

    @property
    def is_by_warpgroup(self) -> bool:
        return (form := self.form) is not None and form.family is Family.WGMMA

    @property
    def is_by_issuer(self) -> bool:
        """Whether one thread issues it, and its sums lie in tensor memory."""
        return (form := self.form) is not None and form.family is Family.TCGEN05

    @property
    def takes_descriptors(self) -> bool:
        return self.is_by_warpgroup or self.is_by_issuer

    @property
    def blocks(self) -> int:
        return 2 if self.pair else 1

    def check(self) -> None:
        (m, n, k), (a_axis, b_axis), a, b = self.size, self.k_axes, tile_of(self.a), tile_of(self.b)
        self.require(
            (a.shape[1 - a_axis], b.shape[1 - b_axis] * self.blocks, b.shape[b_axis]) == (m, n, k),
            f"{a.shape[1 - a_axis]}x{k} times {b.shape[b_axis]}x{b.shape[1 - b_axis]} does not give {m}x{n}; "
            "use m by k, k by n and m by n, or mark an operand `transpose`",
        )
        sums = tile_of(self.c).element_type
        for tile, read_as, element in zip((a, b), (self.lhs_type, self.rhs_type), self.elements, strict=True):
            fits = element and (value_type(element) == tile.element_type or tile.element_type == IntegerType(8))
            self.require(not read_as or fits, f"{tile.element_type} cannot be read as {read_as}; leave that out")
            kind = read_as or tile.element_type
            self.require(
                widens(kind, sums),
                f"{kind} cannot be summed in {sums}; convert it with vyre.tile.map",
            )
        if self.sparse:
            given = [
                (tile.shape[0], tile.shape[1] * VALUES_PER_BYTE, tile.element_type)
                for tile in map(tile_of, self.scales)
            ]
            self.require(
                given == [(m, k, IntegerType(8))], f"give it one tile of metadata, {m}x{k // VALUES_PER_BYTE}xi8"
            )
        self.require(self.sparse or len(self.scales) in (0, 2), "give it scales for both a and b, or for neither")
        for scales, rows in zip(map(tile_of, () if self.sparse else self.scales), (m, n), strict=False):
            if self.blocked_scales is not None:
                run = self.blocked_scales.value.data
                self.require(run > 0 and k % run == 0, f"runs of {run} do not make up k; give a divisor of {k}")
                shape = blocked_scales_shape(rows, k // run)
                self.require(scales.shape == shape, f"{scales} are no scales for this dot; give {shape[0]}x{shape[1]}")
                continue
            self.require(
                scales.shape[0] == rows
                and k % scales.shape[1] == 0
                and scales.shape[1] == tile_of(self.scales[0]).shape[1],
                f"{scales} are no scales for this dot; give {rows} rows, and a column for each equal run of k",
            )
        self.require(not self.instruction or self.form, "it names no MMA; leave `form` to vyre-assign-layouts")
        self.require(not self.pair or self.is_by_issuer, "only tcgen05 multiplies in pairs; leave `pair` out")
        self.require(not self.in_flight or self.is_by_warpgroup, "only wgmma can be in flight; leave `in_flight` out")


@irdl_op_definition
class WaitOp(TileOp):
    """Waits until at most so many dots are in flight, and hands back the sums of the others.

    ```mlir
    %done = vyre.tile.wait 0, %sums : !vyre.tile<128x256xf32, #sums> -> !vyre.tile<128x256xf32, #sums>
    ```
    """

    name = "vyre.tile.wait"
    pending = prop_def(IntegerAttr[I64])
    sums = var_operand_def(TileType)
    ready = var_result_def(TileType)
    assembly_format = "$pending attr-dict (`,` $sums^ `:` type($sums) `->` type($ready))?"

    def __init__(self, pending: int, sums: Sequence[SSAValue] = ()) -> None:
        types = [tile.type for tile in sums]
        super().__init__(operands=[sums], result_types=[types], properties={"pending": number(pending)})

    def check(self) -> None:
        self.require(self.operand_types == self.result_types, "it hands back what it takes; give it the same types")
