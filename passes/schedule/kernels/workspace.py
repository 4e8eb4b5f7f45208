"""Kernels around the product that work cell by cell: copying an operand into shape, and adding up a split k."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import gcd, prod

from xdsl.dialects import arith, gpu, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, AnyFloat, MemRefType, f32
from xdsl.ir import Attribute, Block, SSAValue

from vyre_dialect.ir.fragment_ops import RoundTf32Op
from vyre_dialect.isa.targets import MAX_ACCESS_BYTES, SECTOR_BYTES
from vyre_dialect.passes.schedule.contraction.body import Axis, Body, Dimension
from vyre_dialect.passes.schedule.contraction.problem import Operand, Problem, Result
from vyre_dialect.passes.schedule.contraction.product import Feed
from vyre_dialect.passes.schedule.kernels.epilogue import finish_lines
from vyre_dialect.passes.schedule.kernels.fill import fetch
from vyre_dialect.passes.schedule.kernels.grid import Tile
from vyre_dialect.passes.schedule.kernels.values import items, load, pack, scalar, store, zero
from vyre_dialect.passes.symbolic.builder import INDEX, Builder, Condition
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.passes.symbolic.poly import ONE, ZERO, Poly

_THREADS = 256


@dataclass(frozen=True)
class Workspace:
    """A temporary with one dimension for each axis. It is not in the IR until `allocate` is called."""

    allocation: memref.AllocOp
    body: Body  # empty, with an argument for each axis

    @staticmethod
    def of(element: Attribute, extents: dict[Axis, Poly], indices: Indices, row_multiple: int = 1) -> "Workspace":
        *outer, row = extents.values()
        sizes = [*outer, row.ceildiv(row_multiple) * row_multiple]
        unknown = [size for size in sizes if size.constant is None]
        stand_ins = Block(arg_types=[INDEX] * len(unknown)).args
        for stand_in, size in zip(stand_ins, unknown, strict=True):
            indices.define(stand_in, size)
        type_ = MemRefType(element, [size.constant or DYNAMIC_INDEX for size in sizes])
        block = Block(arg_types=[INDEX] * len(extents))
        groups = {
            axis: [Dimension(indices.bound(argument, 0, extent.high - 1), extent)]
            for (axis, extent), argument in zip(extents.items(), block.args, strict=True)
        }
        return Workspace(memref.AllocOp(stand_ins, [], type_), Body(block, groups, indices))

    def allocate(self, b: Builder) -> None:
        self.allocation.operands = b.subscripts([b.indices.of(size) for size in self.allocation.dynamic_sizes])
        b.emit(self.allocation)

    @property
    def buffer(self) -> SSAValue:
        return self.allocation.memref


@dataclass(frozen=True)
class Repacked:
    """An operand copied ahead of the product: k contiguous, rows aligned, rounded, and equal batches once."""

    source: Feed
    workspace: Workspace
    operand: Operand

    @staticmethod
    def of(feed: Feed) -> "Repacked":
        operand, source = feed.operand, feed.operand.body
        extents = {
            Axis.BATCH: operand.distinct_batches,
            **{axis: source.extent(axis) for axis in (operand.axis, Axis.K)},
        }
        workspace = Workspace.of(feed.type, extents, source.indices, 8 * SECTOR_BYTES // feed.bits)
        body = workspace.body
        body.block.add_op(value := memref.LoadOp.get(workspace.buffer, body.block.args))
        if operand.distinct_batches != source.extent(Axis.BATCH):
            number = ZERO
            for dimension, repeats, count in operand.batch_runs:
                number = number * count + (dimension.index // repeats if count != 1 else 0)
            body.indices.define(body.block.args[0], number)
            batch = [replace(d, extent=d.extent.substitute(source.assumed)) for d in source.groups[Axis.BATCH]]
            body = replace(body, groups={**body.groups, Axis.BATCH: batch})
        return Repacked(feed, workspace, Operand(body, operand.axis, value.res, operand.unsigned, is_rounded=True))

    def _first_batch(self, number: Poly) -> Poly:
        """The first of the product's batches that read this one of the copy's."""
        operand = self.source.operand
        if operand.distinct_batches == operand.body.extent(Axis.BATCH):
            return number
        batch, stride = ZERO, ONE
        for _, repeats, count in reversed(operand.batch_runs):
            batch += number % count * repeats * stride
            number, stride = number // count, stride * count * repeats
        return batch

    def build(self, b: Builder) -> gpu.LaunchOp:
        """Each thread writes 16 bytes of one row, or of a few if it has to turn them. Both sides use whole sectors."""
        feed, body, axis = self.source, self.workspace.body, self.operand.axis
        length, is_turned = 8 * MAX_ACCESS_BYTES // feed.bits, not feed.operand.is_k_major
        rows = gcd(feed.operand.width, body.extent(axis).divisor, 4 if feed.bits <= 16 else 1) if is_turned else 1
        pairs = body.extent(Axis.K).ceildiv(2 * length)
        outer = [pairs, body.extent(axis) // rows] if is_turned else [body.extent(axis), pairs]
        counts = [body.extent(Axis.BATCH), *outer, Poly.of(2)]
        with _each_of(b, counts) as (
            launch,
            (batch, first, second, half),
            is_mine,
        ):
            pair, row = (first, second) if is_turned else (second, first)
            cell = {Axis.BATCH: self._first_batch(batch), axis: row * rows, Axis.K: (pair * 2 + half) * length}
            tile = Tile(cell, ZERO, {Axis.K: body.extent(Axis.K)} if body.extent(Axis.K) % (2 * length) != 0 else {})
            if is_turned:
                columns = [fetch(b, feed, tile, tile.cell({Axis.K: k}), axis, rows, is_mine) for k in range(length)]
                lines = list(zip(*(finish() for finish in columns), strict=True))
            else:
                lines = [fetch(b, feed, tile, cell, Axis.K, length, is_mine)()]
            for offset, line in enumerate(lines):
                rounded = (
                    [b.pure(RoundTf32Op, [scalar(b, item)], f32) for item in line] if feed.needs_rounding else line
                )
                place = [batch, cell[axis] + offset, cell[Axis.K]]
                b.branch(is_mine, partial(store, b, pack(b, rounded), self.workspace.buffer, place))
        return launch


@dataclass(frozen=True)
class PartialSums:
    """Each part of k stores its own sums, and a second kernel adds them in order: the result is deterministic."""

    workspace: Workspace
    result: Result  # that stores a part's sum

    @staticmethod
    def of(problem: Problem, element: Attribute, splits: int) -> "PartialSums":
        extents = {Axis.SPLIT: Poly.of(splits), **{axis: problem.extent(axis) for axis in (Axis.BATCH, Axis.M, Axis.N)}}
        workspace = Workspace.of(element, extents, problem.result.body.indices, row_multiple=4)
        block = workspace.body.block
        subscripts = block.args
        block.add_op(memref.StoreOp.get(block.insert_arg(element, len(subscripts)), workspace.buffer, subscripts))
        return PartialSums(workspace, Result(workspace.body))


def finish_sums(b: Builder, problem: Problem, parts: PartialSums | None) -> gpu.LaunchOp:
    """The kernel that hands `result` the total of the parts, or zero if there are none."""
    result = problem.result
    length, type_ = gcd(result.width, 4), parts.result.sum.type if parts else result.sum.type
    counts = [problem.extent(Axis.BATCH), problem.extent(Axis.M), problem.extent(Axis.N) // length]
    with _each_of(b, counts) as (launch, (batch, row, line), is_mine):
        cell = {Axis.BATCH: batch, Axis.M: row, Axis.N: line * length}

        def finish() -> None:
            total = pack(b, [zero(b, type_)] * length)
            if parts:
                with b.loop(0, parts.workspace.body.extent(Axis.SPLIT), [total]) as loop:
                    part = load(b, parts.workspace.buffer, [loop.index, *cell.values()], length)
                    loop.carried = [
                        b.binary(arith.AddfOp if isinstance(type_, AnyFloat) else arith.AddiOp, loop.carried[0], part)
                    ]
                total = loop.results[0]
            finish_lines(b, result, Tile(cell, ZERO, {}), [(cell, items(total), True)])

        b.branch(is_mine, finish)
    return launch


@contextmanager
def _each_of(b: Builder, counts: list[Poly]) -> Generator[tuple[gpu.LaunchOp, list[Poly], Condition]]:
    """A kernel with a thread for each combination of indices below `counts`; the last runs fastest."""
    total = prod(counts, start=Poly.of(1))
    with b.launch([total.ceildiv(_THREADS)], [_THREADS]) as kernel:
        rest = number = kernel.block[0] * _THREADS + kernel.thread[0]
        indices: list[Poly] = []
        for count in reversed(counts):
            indices.insert(0, rest % count)
            rest //= count
        yield kernel.op, indices, b.less(number, total)
