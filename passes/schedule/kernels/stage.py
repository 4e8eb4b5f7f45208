"""How a schedule lays an operand out in shared memory, and by what means it goes in and comes out."""

from dataclasses import dataclass
from math import gcd, prod

from xdsl.dialects.builtin import MemRefType

from vyre_dialect.ir.abi import storage_bits
from vyre_dialect.ir.memory_space import SHARED
from vyre_dialect.ir.types import ArrangementAttr, tile_layout
from vyre_dialect.isa.arrangements import CHUNK_BYTES, Arrangement
from vyre_dialect.isa.targets import ASYNC_COPY_BYTES, BANK_BYTES, MAX_ACCESS_BYTES
from vyre_dialect.passes.schedule.contraction.body import Axis
from vyre_dialect.passes.schedule.contraction.product import Feed, Product
from vyre_dialect.passes.schedule.schedule import Fill, Path, Schedule, Transport


@dataclass(frozen=True)
class Stage:
    feed: Feed
    schedule: Schedule

    @property
    def side(self) -> int:
        """0 for a, 1 for b: the operand's place in a tile's or a warp grid's sizes."""
        return int(self.feed.operand.axis is Axis.N)

    @property
    def shape(self) -> tuple[int, int]:
        across, deep = self.schedule.tile[self.side], self.schedule.tile[2] // self.feed.operand.k_unit
        return (across, deep) if self.feed.is_k_major else (deep, across)

    @property
    def line(self) -> int:
        """The elements that one thread moves at a time.

        Narrow loads get short lines, to stay coalesced. Narrow elements that will be widened get a whole load's worth.
        """
        feed, line = self.feed, self.stored_length
        if line * feed.bits == 8 * MAX_ACCESS_BYTES and feed.is_k_major == feed.operand.is_k_major:
            line = max(line, min(feed.operand.cells_per_load, 4 * line))
        if feed.operand.load and feed.operand.width * storage_bits(feed.operand.type) < 8 * MAX_ACCESS_BYTES:
            line = min(line, max(feed.operand.width, 8 * BANK_BYTES // feed.bits))
        return gcd(line, self.shape[1])

    @property
    def stored_length(self) -> int:
        """The most elements that lie together in the stage, whatever its arrangement."""
        return max(self.schedule.line, 8 // self.feed.bits)

    @property
    def lines(self) -> int:
        return self.shape[0] * self.shape[1] // self.line

    @property
    def copy_length(self) -> int:
        """The elements in one load from global memory."""
        return min(self.line, self.feed.operand.width)

    @property
    def is_async(self) -> bool:
        is_copyable = self.feed.is_verbatim and self.copy_length * self.feed.bits // 8 in ASYNC_COPY_BYTES
        return self.schedule.fill is Fill.ASYNC and is_copyable

    @property
    def transport(self) -> Transport:
        """`ldmatrix` moves up to 32 bits an element, and transposes pairs of bytes only."""
        feed, asked = self.feed, self.schedule.transport
        if asked is not Transport.LDMATRIX:
            return asked
        if feed.is_k_major:
            serves = feed.bits <= 32 and not feed.is_scale
        else:
            serves = feed.bits == 16 or (feed.bits == 8 and self.schedule.warp_tile[self.side] % 16 == 0)
        return asked if serves else Transport.MANUAL

    @property
    def type(self) -> MemRefType:
        feed, schedule = self.feed, self.schedule
        chunk = max(CHUNK_BYTES, schedule.line * feed.bits // 8)
        # Lanes that each load one wide element read 32 bytes from each of four rows.
        reads_four_rows = feed.bits == 64 or (feed.bits == 32 and not feed.is_k_major)
        if reads_four_rows and schedule.path is Path.MMA and schedule.arrangement is Arrangement.SWIZZLED:
            chunk = max(chunk, 2 * CHUNK_BYTES)
        is_arranged = not feed.is_scale and self.shape[1] * feed.bits % (8 * chunk) == 0
        layout = ArrangementAttr.of(schedule.arrangement if is_arranged else Arrangement.IN_ORDER, chunk)
        return MemRefType(feed.type, [schedule.stages, *self.shape], layout, SHARED)


def shared_bytes(type: MemRefType) -> int:
    """The room that a stage takes, rounded up so that the next one stays aligned."""
    tile = tile_layout(type)
    return -(-prod(type.get_shape()[:-2]) * tile.size_bytes // tile.alignment) * tile.alignment


def ring_bytes(product: Product, schedule: Schedule) -> int:
    return sum(shared_bytes(Stage(feed, schedule).type) for feed in product.feeds)
