"""Which bytes a bulk copy moves: a plain range, or a box of a tensor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from vyre_dialect.errors import LaunchError
from vyre_dialect.isa.arrangements import BANK_ROW_BYTES, CHUNK_BYTES, swizzle
from vyre_dialect.isa.targets import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES, TMA_ALIGNMENT, TMA_MAX_RANK
from vyre_dialect.sim.execution.decoder import Decoder
from vyre_dialect.sim.execution.machine import Machine
from vyre_dialect.sim.execution.ops import Reader
from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.instructions.async_copy import read_to_copy
from vyre_dialect.sim.numerics.scalars import S32, U32, Array, DType, first_true
from vyre_dialect.sim.reading.syntax import Address, Operand
from vyre_dialect.sim.storage.memory import check_alignment
from vyre_dialect.sim.storage.reads import ASYNC
from vyre_dialect.sim.storage.spaces import GENERIC, Request
from vyre_dialect.sim.storage.tensor_map import UNTYPED, Tiling, decode_tensor_map

RANKS = tuple(f"{rank}d" for rank in range(1, TMA_MAX_RANK + 1))


@dataclass(frozen=True)
class Transfer:
    """Copies of one shape: a row of pieces for each of `threads`. The pieces outside the tensor read as zeros."""

    threads: Array
    shared: Array  # the address of each chunk
    sources: Array  # the global address of each piece
    inside: Array
    piece_bytes: int
    dtype: DType = UNTYPED  # of a tensor's elements

    def global_request(self) -> Request:
        threads = np.broadcast_to(self.threads[:, None], self.inside.shape)[self.inside]
        return Request("global", self.sources[self.inside], self.piece_bytes, threads, ASYNC)


Planner = Callable[[Machine], Iterator[Transfer]]


def values_of(values: Array, threads: Array) -> Array:
    return values.repeat(len(threads)) if len(values) == 1 else values[threads]


def _by_value(machine: Machine, values: Array) -> Iterator[tuple[int, Array]]:
    picked = machine.lanes.pick(values)
    return ((value, machine.lanes.threads[picked == value]) for value in np.unique(picked).tolist())


def plain_planner(decoder: Decoder, shared: Reader, source: Operand, size: Operand) -> Planner:
    start, sizes = decoder.address(source, "global"), decoder.source(size, U32)

    def plan(machine: Machine) -> Iterator[Transfer]:
        for size, threads in _by_value(machine, sizes(machine)):
            if size % CHUNK_BYTES or not 0 < size <= machine.shared.stride:
                cause = f"a bulk copy of {size} bytes; it must be a multiple of {CHUNK_BYTES} that fits shared memory"
                raise Violation(cause, threads[0])
            offsets, first = np.arange(0, size, CHUNK_BYTES), values_of(shared(machine), threads)
            check_alignment(first, CHUNK_BYTES, threads, "shared")
            sources = values_of(start(machine), threads)[:, None] + offsets
            yield Transfer(threads, first[:, None] + offsets, sources, np.ones(sources.shape, np.bool_), CHUNK_BYTES)

    return plan


def _read_tiling(machine: Machine, address: int, thread: int) -> Tiling:
    parts = np.arange(0, TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT) + address
    request = Request(GENERIC, parts, TENSOR_MAP_ALIGNMENT, np.full(len(parts), thread), is_counted=False)
    try:
        return decode_tensor_map(read_to_copy(machine, request).reshape(-1))
    except LaunchError as error:
        raise Violation(f"{error}; a kernel's argument should be a sim.TensorMap", thread) from None


def _box_transfer(tiling: Tiling, threads: Array, first: Array, corner: list[Array]) -> Transfer:
    element, row_bytes = tiling.element_bytes, tiling.box[0] * tiling.element_bytes
    check_alignment(first, BANK_ROW_BYTES, threads, "shared")
    if (odd := corner[0] * element % TMA_ALIGNMENT != 0).any():
        cause = f"misaligned box: its innermost coordinate must be a multiple of {TMA_ALIGNMENT} bytes"
        raise Violation(cause, threads[first_true(odd)])
    if tiling.swizzle not in (0, row_bytes):
        raise Violation("a box whose rows are narrower than its swizzle is not modelled", threads[0])
    piece_bytes = element if tiling.dims[0] * element % CHUNK_BYTES else CHUNK_BYTES
    sources, inside = np.full((len(threads), 1), tiling.address), np.ones((len(threads), 1), np.bool_)
    for axis in reversed(range(len(corner))):
        indices = corner[axis][:, None, None] + np.arange(0, tiling.box[axis], 1 if axis else piece_bytes // element)
        sources = (sources[:, :, None] + indices * tiling.strides[axis]).reshape(len(threads), -1)
        inside = (inside[:, :, None] & (indices >= 0) & (indices < tiling.dims[axis])).reshape(len(threads), -1)
    chunks = first[:, None] + np.arange(0, tiling.box_bytes, CHUNK_BYTES)
    return Transfer(threads, swizzle(chunks, tiling.swizzle or CHUNK_BYTES), sources, inside, piece_bytes, tiling.dtype)


def tensor_planner(decoder: Decoder, shared: Reader, tensor: Operand, *, is_store: bool) -> Planner:
    rank = int(decoder.need(*RANKS)[0])
    decoder.take("tile")
    maps = decoder.address(tensor, GENERIC, has_coordinates=True)
    assert isinstance(tensor, Address)
    assert tensor.coordinates is not None
    coordinates = decoder.sources(tensor.coordinates, S32, rank)

    def plan(machine: Machine) -> Iterator[Transfer]:
        for address, threads in _by_value(machine, maps(machine)):
            tiling = _read_tiling(machine, address, threads[0])
            if len(tiling.dims) != rank or tiling.box_bytes > machine.shared.stride:
                cause = f"the tensor map's box {tiling.box} does not have {rank} axes, or exceeds shared memory"
                raise Violation(cause, threads[0])
            corner = [values_of(read(machine), threads).astype(np.int64) for read in coordinates]
            if is_store and (negative := np.min(corner, axis=0) < 0).any():
                raise Violation(
                    "out-of-bounds box: a store's coordinates may not be negative", threads[first_true(negative)]
                )
            yield _box_transfer(tiling, threads, values_of(shared(machine), threads), corner)

    return plan
