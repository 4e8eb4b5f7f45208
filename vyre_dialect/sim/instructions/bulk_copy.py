"""cp.async.bulk, with or without a tensor map (TMA).

The bytes move at once. A load is ordered only before those who see its mbarrier's phase end, and a store goes on
reading shared memory until its thread waits for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vyre_dialect.isa.arrangements import BANK_ROW_BYTES, CHUNK_BYTES, swizzle
from vyre_dialect.isa.targets import TMA_ALIGNMENT, TMA_MAX_RANK
from vyre_dialect.sim import spaces
from vyre_dialect.sim.clocks import COPY_AGENTS
from vyre_dialect.sim.decoder import Decode, Decoder
from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.instructions.access import operands_without_hints
from vyre_dialect.sim.instructions.async_copy import commit_group, read_to_copy, wait_group
from vyre_dialect.sim.instructions.mbarrier import MBARRIER_BYTES, find_mbarriers
from vyre_dialect.sim.machine import Machine
from vyre_dialect.sim.mbarriers import MBarrier
from vyre_dialect.sim.memory import check_alignment
from vyre_dialect.sim.ops import Kind, Reader
from vyre_dialect.sim.reads import ASYNC, PENDING, Access, Reads
from vyre_dialect.sim.scalars import S32, SCALARS, U32, Array, first_true
from vyre_dialect.sim.spaces import CLUSTER, GENERIC, RANK_SHIFT, Request
from vyre_dialect.sim.syntax import Address, Operand
from vyre_dialect.sim.tensor_map import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES, Tiling, decode_tensor_map


@dataclass(frozen=True)
class _Transfer:
    """Copies of one shape: a row of pieces for each of `threads`. The pieces outside the tensor read as zeros."""

    threads: Array
    shared: Array  # the address of each chunk
    sources: Array  # the global address of each piece
    inside: Array
    piece_bytes: int

    def global_request(self) -> Request:
        threads = np.broadcast_to(self.threads[:, None], self.inside.shape)[self.inside]
        return Request("global", self.sources[self.inside], self.piece_bytes, threads)


Planner = Callable[[Machine], Iterator[_Transfer]]


def _of(values: Array, threads: Array) -> Array:
    return values.repeat(len(threads)) if len(values) == 1 else values[threads]


def _by_value(machine: Machine, values: Array) -> Iterator[tuple[int, Array]]:
    picked = machine.lanes.pick(values)
    return ((value, machine.lanes.threads[picked == value]) for value in np.unique(picked).tolist())


def _plain_planner(decoder: Decoder, shared: Reader, source: Operand, size: Operand) -> Planner:
    start, sizes = decoder.address(source, "global"), decoder.source(size, U32)

    def plan(machine: Machine) -> Iterator[_Transfer]:
        for size, threads in _by_value(machine, sizes(machine)):
            if size % CHUNK_BYTES or not 0 < size <= machine.shared.stride:
                cause = f"a bulk copy of {size} bytes; it must be a multiple of {CHUNK_BYTES} that fits shared memory"
                raise Violation(cause, threads[0])
            offsets, first = np.arange(0, size, CHUNK_BYTES), _of(shared(machine), threads)
            check_alignment(first, CHUNK_BYTES, threads, "shared")
            sources = _of(start(machine), threads)[:, None] + offsets
            yield _Transfer(threads, first[:, None] + offsets, sources, np.ones(sources.shape, np.bool_), CHUNK_BYTES)

    return plan


def _read_tiling(machine: Machine, address: int, thread: int) -> Tiling:
    parts = np.arange(0, TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT) + address
    request = Request(GENERIC, parts, TENSOR_MAP_ALIGNMENT, np.full(len(parts), thread), is_counted=False)
    tiling = decode_tensor_map(spaces.read(machine, request).data.tobytes())
    if tiling is None:
        raise Violation("the address holds no tensor map; pass a sim.TensorMap for this argument", thread)
    return tiling


def _box_transfer(tiling: Tiling, threads: Array, first: Array, corner: list[Array]) -> _Transfer:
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
    return _Transfer(threads, swizzle(chunks, tiling.swizzle or CHUNK_BYTES), sources, inside, piece_bytes)


def _tensor_planner(decoder: Decoder, shared: Reader, tensor: Operand, *, is_store: bool) -> Planner:
    rank = int(decoder.need(*(f"{rank}d" for rank in range(1, TMA_MAX_RANK + 1)))[0])
    decoder.take("tile")
    maps = decoder.address(tensor, GENERIC, has_coordinates=True)
    assert isinstance(tensor, Address)
    assert tensor.coordinates is not None
    coordinates = decoder.sources(tensor.coordinates, S32, rank)

    def plan(machine: Machine) -> Iterator[_Transfer]:
        for address, threads in _by_value(machine, maps(machine)):
            tiling = _read_tiling(machine, address, threads[0])
            if len(tiling.dims) != rank or tiling.box_bytes > machine.shared.stride:
                cause = f"the tensor map's box {tiling.box} does not have {rank} axes, or exceeds shared memory"
                raise Violation(cause, threads[0])
            corner = [_of(read(machine), threads).astype(np.int64) for read in coordinates]
            if is_store and (negative := np.min(corner, axis=0) < 0).any():
                raise Violation(
                    "out-of-bounds box: a store's coordinates may not be negative", threads[first_true(negative)]
                )
            yield _box_transfer(tiling, threads, _of(shared(machine), threads), corner)

    return plan


def _shared_access(machine: Machine, space: str, chunks: Array, threads: Array, flags: int) -> Access:
    request = Request(space, chunks.reshape(-1), CHUNK_BYTES, threads.repeat(chunks.shape[1]), flags, is_counted=False)
    blocks, offsets, span = spaces.locate_shared(machine, request)
    agents = machine.batch.in_cluster[request.threads]
    addresses = blocks * machine.shared.stride + offsets
    return Access(addresses, CHUNK_BYTES, request.threads, agents, machine.tick(), span, flags)


def _copy_agent(machine: Machine, barrier: MBarrier, thread: int) -> int:
    geometry = machine.batch.geometry
    agents = machine.copy_agents.setdefault(thread // geometry.cluster_threads, {})
    agent = agents.setdefault(barrier.address, len(agents))
    if agent >= COPY_AGENTS * geometry.cluster_blocks:
        raise Violation(f"more than {COPY_AGENTS} mbarriers a block that track bulk copies are not modelled", thread)
    return machine.clocks.first_copy_agent + agent


def _land(machine: Machine, space: str, chunks: Array, data: Array, mbarriers: Array, threads: Array) -> None:
    """Writes one row of `data` for each thread, and tells its mbarrier."""
    access = _shared_access(machine, space, chunks, threads, ASYNC)
    found = find_mbarriers(machine, Request(space, mbarriers, MBARRIER_BYTES, threads))
    barriers = [barrier for barrier, rows in found for _ in range(rows.start, rows.stop)]
    blocks, agents = access.addresses[:: chunks.shape[1]] // machine.shared.stride, np.empty(len(threads), np.int64)
    for row, (barrier, thread) in enumerate(zip(barriers, threads.tolist(), strict=True)):
        if barrier.address // machine.shared.stride != blocks[row]:
            raise Violation("the mbarrier of a bulk copy must lie in the block that the copy writes", thread)
        agents[row] = _copy_agent(machine, barrier, thread)
    machine.shared.write(replace(access, agents=agents.repeat(chunks.shape[1])), data.reshape(-1, CHUNK_BYTES))
    spaces.note_visits(machine, blocks, threads, agents)
    for barrier, agent, thread in zip(barriers, agents.tolist(), threads.tolist(), strict=True):
        barrier.complete_copy(data.shape[1], agent, access.time, thread)
    machine.synchronisations += 1


def _multicast(machine: Machine, transfer: _Transfer, data: Array, mbarriers: Array, masks: Array) -> None:
    """The data and the signal go to the same offsets in each block that the mask names."""
    blocks, offset_bits = machine.batch.geometry.cluster_blocks, (1 << RANK_SHIFT) - 1
    if (stray := (masks == 0) | (masks >> blocks != 0)).any():
        cause = f"the multicast mask must name some of the cluster's {blocks} blocks, and no others"
        raise Violation(cause, transfer.threads[first_true(stray)])
    rows, ranks = np.nonzero(masks[:, None] >> np.arange(blocks) & 1)
    block_bits = ranks + 1 << RANK_SHIFT
    chunks = transfer.shared[rows] & offset_bits | block_bits[:, None]
    _land(machine, CLUSTER, chunks, data[rows], mbarriers[rows] & offset_bits | block_bits, transfer.threads[rows])


def _load(decoder: Decoder, is_tensor: bool) -> None:
    space = decoder.space("shared", CLUSTER)
    decoder.need("global")
    decoder.need("mbarrier::complete_tx::bytes")
    is_multicast = decoder.flag("multicast::cluster")
    operands = operands_without_hints(decoder, (3 if is_tensor else 4) + is_multicast)
    shared, mbarriers = decoder.address(operands[0], space), decoder.address(operands[-1 - is_multicast], space)
    masks = decoder.source(operands[-1], SCALARS["u16"]) if is_multicast else None
    if is_tensor:
        plan = _tensor_planner(decoder, shared, operands[1], is_store=False)
    else:
        plan = _plain_planner(decoder, shared, operands[1], operands[2])

    def run(machine: Machine) -> None:
        for transfer in plan(machine):
            threads = transfer.threads
            pieces = np.zeros((*transfer.inside.shape, transfer.piece_bytes), np.uint8)
            if transfer.inside.any():
                pieces[transfer.inside] = read_to_copy(machine, transfer.global_request())
            data, signals = pieces.reshape(len(threads), -1), _of(mbarriers(machine), threads)
            if masks:
                _multicast(machine, transfer, data, signals, _of(masks(machine), threads))
            else:
                _land(machine, space, transfer.shared, data, signals, threads)

    decoder.emit(run, Kind.COPY)


def _hold_until_waited_for(machine: Machine, access: Access) -> None:
    log, reads = machine.shared.log, Reads.of(access)
    log.pending.append(reads)

    def finish(done: Array) -> None:
        log.pending.remove(reads)
        time = machine.clocks.tick(machine.clocks.instruction_at(access.time))
        log.add(Reads.of(replace(access, time=time, flags=ASYNC)))

    machine.bulk_stores.issue(machine.instruction, access.threads[:1], finish)


def _store(decoder: Decoder, is_tensor: bool) -> None:
    decoder.need("global")
    decoder.need("bulk_group")
    operands = operands_without_hints(decoder, 2 if is_tensor else 3)
    shared = decoder.address(operands[1], decoder.space("shared"))
    if is_tensor:
        plan = _tensor_planner(decoder, shared, operands[0], is_store=True)
    else:
        plan = _plain_planner(decoder, shared, operands[0], operands[2])

    def run(machine: Machine) -> None:
        for transfer in plan(machine):
            access = _shared_access(machine, "shared", transfer.shared, transfer.threads, ASYNC | PENDING)
            loaded, shape = machine.shared.read(access), (*transfer.inside.shape, transfer.piece_bytes)
            request = transfer.global_request()
            if loaded.undefined is not None and (undefined := loaded.undefined.reshape(shape)[transfer.inside]).any():
                cause = "use of undefined shared memory: nothing had written what this bulk store reads"
                raise Violation(cause, request.threads[first_true(undefined)])
            if transfer.inside.any():
                spaces.write(machine, request, loaded.data.reshape(shape)[transfer.inside])
            for rows in np.arange(len(access.addresses)).reshape(transfer.shared.shape):
                _hold_until_waited_for(machine, access.select(rows))

    decoder.emit(run, Kind.COPY)


def _copy(decoder: Decoder) -> None:
    is_tensor = decoder.flag("tensor")
    first_space = next((word for word in decoder.modifiers if word.startswith(("global", "shared"))), None)
    (_store if first_space == "global" else _load)(decoder, is_tensor)


def _wait(decoder: Decoder) -> None:
    decoder.take("read")
    wait_group(lambda machine: machine.bulk_stores, decoder)


DECODERS: dict[str, Decode] = {
    "cp.async.bulk": _copy,
    "cp.async.bulk.commit_group": partial(commit_group, lambda machine: machine.bulk_stores),
    "cp.async.bulk.wait_group": _wait,
}
