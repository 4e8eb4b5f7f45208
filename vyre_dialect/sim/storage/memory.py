"""Global memory: numpy buffers at device addresses."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from vyre_dialect.errors import LaunchError
from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.numerics.scalars import Array, first_true
from vyre_dialect.sim.reading.syntax import Variable

# Each buffer lies in the middle of a region of its own, so the high bits of a stray address still name it.
REGION_BITS = 40
_FIRST_REGION = 16


@dataclass(frozen=True)
class Loaded:
    """The bytes that each access read, one row each, and which of them nothing had written."""

    data: Array
    undefined: Array | None = None


def gather(data: Array, offsets: Array, size: int) -> Array:
    """The `size` bytes at each offset, which is a multiple of `size`."""
    return data[: len(data) // size * size].reshape(-1, size).take(offsets >> (size.bit_length() - 1), axis=0)


def scatter(data: Array, offsets: Array, rows: Array) -> None:
    size = rows.shape[1]
    unit = f"u{size}" if size <= 8 else f"V{size}"
    units = data[: len(data) // size * size].view(unit)
    units[offsets >> (size.bit_length() - 1)] = np.ascontiguousarray(rows).view(unit)[:, 0]


def any_outside(offsets: Array, last: int) -> bool:
    unsigned = offsets.view(np.uint64)
    return unsigned.item(unsigned.argmax()) > last  # `max` takes several times as long to start


def check_alignment(addresses: Array, alignment: int, threads: Array, space: str) -> None:
    if (addresses.item(0) if len(addresses) == 1 else np.bitwise_or.reduce(addresses)) & (alignment - 1):
        at = first_true(addresses & (alignment - 1) != 0)
        cause = f"misaligned {space} access: address {int(addresses[at]):#x} is not a multiple of {alignment} bytes"
        raise Violation(cause, threads[at])


@dataclass(frozen=True)
class Buffer:
    name: str
    address: int
    data: Array
    written: Array | None  # one flag a byte, for a buffer that starts undefined


class Memory:
    """The buffers that kernels can reach. None is copied, so a huge `np.zeros` costs only the pages touched."""

    def __init__(self) -> None:
        self.variables: dict[Variable, int] = {}  # the addresses of modules' global variables
        self._buffers: dict[int, Buffer] = {}
        self._next_region = _FIRST_REGION

    def map(self, array: Array, name: str = "a buffer", misalignment: int = 0) -> int:
        """The address of the array's first element: a multiple of 256, plus `misalignment`."""
        axes = list(zip(array.shape, array.strides, strict=True))
        if array.dtype.hasobject or any(stride < 0 for extent, stride in axes if extent > 1):
            raise LaunchError(f"{name} holds objects or has negative strides; pass a contiguous array of numbers")
        if array.size == 0:
            return self._add(name, np.empty(0, np.uint8), None, misalignment)
        span = array.itemsize + sum((extent - 1) * stride for extent, stride in axes)
        first = array[(*(slice(1) for _ in axes), ...)].reshape(1).view(np.uint8)
        return self._add(name, as_strided(first, (span,), (1,)), None, misalignment)

    def allocate(self, size: int, name: str = "a temporary") -> int:
        """The address of `size` new bytes, whose values a kernel may not use before they are written."""
        try:
            return self._add(name, np.zeros(size, np.uint8), np.zeros(size, np.uint8), 0)
        except (MemoryError, ValueError):
            raise LaunchError(f"cannot allocate {size} bytes for {name}") from None

    def free(self, address: int) -> None:
        del self._buffers[address >> REGION_BITS]

    def read(self, address: int, size: int) -> bytes:
        buffer, span = self._span(address, size)
        return buffer.data[span].tobytes()

    def write(self, address: int, data: bytes) -> None:
        buffer, span = self._span(address, len(data))
        buffer.data[span] = np.frombuffer(data, np.uint8)
        if buffer.written is not None:
            buffer.written[span] = 1

    def buffer_at(self, address: int) -> Buffer:
        return self._buffers[address >> REGION_BITS]

    def holds(self, addresses: Array) -> Array:
        held = np.zeros(addresses.shape, np.bool_)
        for region in self._buffers.keys() & set(np.unique(addresses >> REGION_BITS).tolist()):
            offsets = addresses - self._buffers[region].address
            held |= (offsets >= 0) & (offsets < len(self._buffers[region].data))
        return held

    def load(self, addresses: Array, size: int, threads: Array) -> Loaded:
        """For a kernel: `size` bytes at each address, which is aligned to `size`."""
        if (elsewhere := _other_regions(addresses)) is not None:
            return merge(elsewhere, *(self.load(addresses[p], size, threads[p]) for p in (elsewhere, ~elsewhere)))
        buffer, skipped, offsets = self._locate(addresses, size, threads, "read")
        data = gather(buffer.data[skipped:], offsets, size)
        if buffer.written is None or (written := gather(buffer.written[skipped:], offsets, size)).all():
            return Loaded(data)
        return Loaded(data, written == 0)

    def store(self, addresses: Array, rows: Array, threads: Array) -> Array:
        """Returns the rows that were there before."""
        if (elsewhere := _other_regions(addresses)) is not None:
            replaced = np.empty_like(rows)
            for part in (elsewhere, ~elsewhere):
                replaced[part] = self.store(addresses[part], rows[part], threads[part])
            return replaced
        buffer, skipped, offsets = self._locate(addresses, rows.shape[1], threads, "write")
        if not buffer.data.flags.writeable:
            raise Violation(f"global write to {buffer.name}, which is read-only", threads[0])
        replaced = gather(buffer.data[skipped:], offsets, rows.shape[1])
        scatter(buffer.data[skipped:], offsets, rows)
        if buffer.written is not None:
            scatter(buffer.written[skipped:], offsets, np.ones_like(rows))
        return replaced

    def _add(self, name: str, data: Array, written: Array | None, misalignment: int) -> int:
        region, self._next_region = self._next_region, self._next_region + 1
        address = (region << REGION_BITS) + (1 << (REGION_BITS - 1)) + misalignment
        self._buffers[region] = Buffer(name, address, data, written)
        return address

    def _span(self, address: int, size: int) -> tuple[Buffer, slice]:
        buffer = self._buffers.get(address >> REGION_BITS)
        if buffer is None or not 0 <= address - buffer.address <= len(buffer.data) - size:
            raise LaunchError(f"no buffer holds the {size} bytes at {address:#x}")
        return buffer, slice(address - buffer.address, address - buffer.address + size)

    def _locate(self, addresses: Array, size: int, threads: Array, verb: str) -> tuple[Buffer, int, Array]:
        """The buffer, how many of its bytes precede the first aligned address, and the offsets from that one."""
        buffer = self._buffers.get(addresses.item(0) >> REGION_BITS)
        if buffer is None:
            raise Violation(f"out-of-bounds global {verb}: no buffer lies at {int(addresses[0]):#x}", threads[0])
        offsets = addresses - buffer.address
        if any_outside(offsets, len(buffer.data) - size):
            at = first_true((offsets < 0) | (offsets > len(buffer.data) - size))
            where = f"at offset {offsets[at]} of {buffer.name}, which has {len(buffer.data)} bytes"
            raise Violation(f"out-of-bounds global {verb} of {size} bytes {where}", threads[at])
        skipped = -buffer.address % size
        return buffer, skipped, offsets - skipped if skipped else offsets


def region_range(addresses: Array) -> tuple[int, int]:
    """The lowest region that an address names, and the highest."""
    return addresses.item(addresses.argmin()) >> REGION_BITS, addresses.item(addresses.argmax()) >> REGION_BITS


def _other_regions(addresses: Array) -> Array | None:
    """If the addresses lie in several regions, a mask that parts those regions about evenly."""
    if len(addresses) == 1:
        return None
    low, high = region_range(addresses)
    return None if low == high else addresses >> REGION_BITS > (low + high) // 2


def merge(mask: Array, where_true: Loaded, where_false: Loaded) -> Loaded:
    data = np.empty((len(mask), where_true.data.shape[1]), np.uint8)
    undefined = np.zeros(data.shape, np.bool_)
    for rows, part in ((mask, where_true), (~mask, where_false)):
        data[rows] = part.data
        undefined[rows] = False if part.undefined is None else part.undefined
    return Loaded(data, undefined if undefined.any() else None)
