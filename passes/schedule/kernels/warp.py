"""The kernel in which each warp multiplies its share of a tile with `mma.sync` or `wmma`."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, gpu, memref, vector
from xdsl.dialects.builtin import MemRefType, VectorType, i32
from xdsl.ir import SSAValue

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.fragment_ops import FillOp, PackOp, PermuteBytesOp, StoreOp, UnpackOp
from vyre_dialect.ir.memory_ops import StageOp
from vyre_dialect.ir.mma_ops import MmaOp, MmaScaledOp
from vyre_dialect.ir.sync_ops import WarpBarrierOp
from vyre_dialect.ir.types import FragmentType
from vyre_dialect.isa.elements import UE4M3
from vyre_dialect.isa.forms import Family
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.targets import WARP_SIZE
from vyre_dialect.passes.schedule.contraction.body import Axis, Cell
from vyre_dialect.passes.schedule.contraction.product import Product
from vyre_dialect.passes.schedule.kernels.epilogue import Slab
from vyre_dialect.passes.schedule.kernels.fill import Filler
from vyre_dialect.passes.schedule.kernels.grid import Grid, Tile
from vyre_dialect.passes.schedule.kernels.ring import Ring, Values
from vyre_dialect.passes.schedule.kernels.stage import Stage, ring_bytes, shared_bytes
from vyre_dialect.passes.schedule.kernels.transport import Corner, Reader
from vyre_dialect.passes.schedule.kernels.values import items, scalar, zero
from vyre_dialect.passes.schedule.schedule import Fill, Schedule
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.poly import Index, Poly

_NIBBLE_SIGNS = 0x88888888


def slab_type(product: Product, schedule: Schedule) -> MemRefType:
    """As many of a warp's rows as fit where the ring was, and at least one band of fragments."""
    rows, cols = schedule.warp_tile
    band, room = 16 if rows % 16 == 0 else product.form.m, ring_bytes(product, schedule)
    types = [
        Slab.type(product.sum_type, schedule.threads // WARP_SIZE, height, cols, product.form.family is Family.WMMA)
        for height in range(rows, 0, -band)
        if rows % height == 0
    ]
    return next((type_ for type_ in types if shared_bytes(type_) <= room), types[-1])


def shared_memory(product: Product, schedule: Schedule) -> int:
    return max(ring_bytes(product, schedule), shared_bytes(slab_type(product, schedule)))


def build(b: Builder, product: Product, schedule: Schedule) -> gpu.LaunchOp:
    grid, form = Grid(product.problem, schedule), product.form
    with b.launch([grid.tiles], [schedule.threads]) as kernel:
        thread, tile = kernel.thread[0], grid.tile(kernel.block[0])
        warp, lane = thread // WARP_SIZE, thread % WARP_SIZE
        starts = warp // schedule.warps[1] * schedule.warp_tile[0], warp % schedule.warps[1] * schedule.warp_tile[1]
        stages = [Stage(feed, schedule) for feed in product.feeds]
        buffers = [b.value(StageOp(stage.type)) for stage in stages if schedule.fill is not Fill.NONE]
        readers = [
            Reader(b, stage, buffers[place] if buffers else None, tile, form, starts[stage.side], lane)
            for place, stage in enumerate(stages)
        ]
        multiplier = _WarpMultiplier(b, readers[:2], readers[2:], schedule.tile[2] // form.k)
        zeros = b.value(FillOp(zero(b, product.sum_type), FragmentType.of(form, Role.ACC)))
        sums = [zeros] * (len(readers[0].origins) * len(readers[1].origins))
        if buffers:
            fillers = [Filler(b, stage, buffer, tile, thread) for stage, buffer in zip(stages, buffers, strict=True)]
            reads_ahead = schedule.stages > 1
            sums = Ring(b, fillers, schedule.stages, tile.steps).run(multiplier, sums, reads_ahead)
            if reads_ahead:
                b.emit(gpu.BarrierOp())  # the last step read ahead, and the slabs take the ring's place
            for buffer in buffers:
                b.emit(memref.DeallocOp.get(buffer))
        else:
            sums = _run_unstaged(b, multiplier, tile, sums)
        run = 0 if form.family is Family.WMMA else 4 if readers[1].is_interleaved else 2
        slab = Slab(b, product.problem.result, b.value(StageOp(slab_type(product, schedule))), warp, lane, run)
        _finish(slab, tile, readers[0], readers[1], sums)
    return kernel.op


@dataclass(frozen=True)
class _WarpMultiplier:
    """Its operands are the fragments of a and of b, then their scales."""

    b: Builder
    readers: Sequence[Reader]
    scale_readers: Sequence[Reader]
    parts: int

    def read(self, slot: Index, part: int) -> Values:
        form = self.readers[0].form
        k = part * form.k
        if form.family is Family.WMMA:
            return [fragment for reader in self.readers for fragment in reader.opaque_fragments(slot, k)]
        fragments: Values = []
        scales: Values = []
        for side, reader in enumerate(self.readers):
            registers = reader.registers(slot, k)
            if self.scale_readers:
                scales += self._scales(side, slot, part, registers)
            for origin in reader.origins:
                fragments.append(
                    self.b.value(PackOp([registers[corner] for corner in reader.corners(origin)], reader.type))
                )
        return fragments + scales

    def multiply(self, operands: Values, sums: Values) -> Values:
        rows, cols = (len(reader.origins) for reader in self.readers)
        sums, scales = list(sums), operands[rows + cols :]
        for row in range(rows):
            # Back and forth, so that each instruction shares an operand with the one before.
            for col in range(cols)[:: -1 if row % 2 else 1]:
                factors = operands[row], operands[rows + col], sums[row * cols + col]
                op = MmaScaledOp(*factors, scales[row], scales[rows + col]) if scales else MmaOp(*factors)
                sums[row * cols + col] = self.b.value(op)
        return sums

    def _scales(self, side: int, slot: Index, part: int, registers: dict[Corner, SSAValue]) -> Values:
        """One vector for each fragment, from the lanes that selector 0 reads."""
        b, reader, source = self.b, self.readers[side], self.scale_readers[side]
        scaling, lane = reader.form.scaling, reader.lane
        assert scaling is not None

        def scales_of(held: Poly) -> SSAValue:
            line = source.line(slot, reader.position(held), part * scaling.runs, scaling.runs)
            return line if scaling.runs > 1 else b.pure(vector.BroadcastOp, [line], VectorType(line.type, [1]))

        if scaling.element == UE4M3:
            words = {across: _word(b, scales_of(lane // 4 + across)) for across in dict(registers.keys())}
            for (across, deep), register in registers.items():
                run = (lane % 4 * 8 + deep) // (reader.form.k // scaling.runs)
                registers[across, deep] = _with_sign_of(b, _word(b, register), words[across], run)
        held = lane // 4 + lane % 2 * 8 if reader.role is Role.A else lane // 4
        return [scales_of(held + origin) for origin in reader.origins]


def _run_unstaged(b: Builder, multiplier: _WarpMultiplier, tile: Tile, sums: Values) -> Values:
    """Parts wholly past the edge of k are skipped, since opaque fragments cannot be zeroed there."""
    k = multiplier.readers[0].form.k

    def run(step: Poly, part: int, sums: Values) -> Values:
        is_inside = tile.holds(b, tile.cell({Axis.K: (step * multiplier.parts + part) * k}), Axis.K)
        return list(b.branch(is_inside, lambda: multiplier.multiply(multiplier.read(step, part), sums), lambda: sums))

    with b.loop(0, tile.steps, sums) as loop:
        for part in range(multiplier.parts):
            loop.carried = run(loop.index, part, loop.carried)
    return list(loop.results)


def _word(b: Builder, packed: SSAValue) -> SSAValue:
    return scalar(b, items(b.pure(vector.BitcastOp, [packed], VectorType(i32, [1])))[0])


def _with_sign_of(b: Builder, nibbles: SSAValue, scales: SSAValue, run: Poly) -> SSAValue:
    """The instruction ignores the sign of an e4m3 scale, so a negative one passes it on to the values."""
    signs = b.pure(PermuteBytesOp, [scales, scales, b.integer((run + 8) * 0x1111, i32)], i32)
    return b.binary(arith.XOrIOp, nibbles, b.binary(arith.AndIOp, signs, b.integer(_NIBBLE_SIGNS, i32)))


def _finish(slab: Slab, tile: Tile, a: Reader, b: Reader, sums: Values) -> None:
    builder, height = slab.b, memref_type(slab.buffer).get_shape()[1]
    by_row = {origin: sums[place * len(b.origins) :][: len(b.origins)] for place, origin in enumerate(a.origins)}
    for top in range(0, a.origins.stop, height):
        if top:
            builder.emit(WarpBarrierOp())
        for row in range(0, height, a.origins.step):
            _write_band(slab, row, b, by_row[top + row])

        def cell_at(row: Poly, col: Poly, top: int = top) -> Cell:
            return tile.cell({Axis.M: a.start + a.position(row + top), Axis.N: b.start + col})

        slab.drain(tile, cell_at)


def _write_band(slab: Slab, row: int, b: Reader, fragments: Values) -> None:
    builder = slab.b
    if not slab.run:
        for col, fragment in zip(b.origins, fragments, strict=True):
            builder.emit(StoreOp(fragment, slab.buffer, builder.subscripts([slab.warp, row, col])))
        return
    registers = [builder.emit(UnpackOp(fragment)) for fragment in fragments]
    # Interleaved fragments hold the even and the odd columns, so a pair of them gives a lane four neighbours.
    together = slab.run // 2
    for first in range(0, len(fragments), together):
        for pair in range(0, len(registers[first]), 2):
            run = [registers[first + other][pair + place] for place in (0, 1) for other in range(together)]
            slab.write(slab.lane // 4 + row + 4 * pair, slab.lane % 4 * slab.run + b.origins[first], run)
