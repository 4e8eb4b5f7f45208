"""ldmatrix, stmatrix and movmatrix: 8x8 matrices of 16-bit values, one to a register."""

from functools import cache

import numpy as np

from vyre_dialect.isa.arrangements import CHUNK_BYTES
from vyre_dialect.isa.layouts import MATRIX_8X8
from vyre_dialect.isa.targets import WARP_SIZE
from vyre_dialect.sim import spaces
from vyre_dialect.sim.decoder import Decode, Decoder
from vyre_dialect.sim.instructions.access import as_rows, deliver
from vyre_dialect.sim.instructions.convergence import WHOLE_WARP, sync_aligned
from vyre_dialect.sim.machine import Machine
from vyre_dialect.sim.memory import Loaded
from vyre_dialect.sim.ops import Kind, Reader
from vyre_dialect.sim.scalars import U32, Array
from vyre_dialect.sim.spaces import GENERIC, Request

_ROWS = 8


@cache
def _cells(count: int, is_transposed: bool) -> Array:
    """For each lane, matrix and half of a register: where that value lies among the matrices' rows."""
    layout = MATRIX_8X8.transposed() if is_transposed else MATRIX_8X8
    lane, matrix, half = np.indices((WARP_SIZE, count, 2))
    row, col = layout.cell(lane, half)
    return ((matrix * _ROWS + row) * _ROWS + col).reshape(-1)


def _rearranged(data: Array, order: Array, row_bytes: int) -> Array:
    return data.view(np.uint16).reshape(-1, len(order)).take(order, axis=1).view(data.dtype).reshape(-1, row_bytes)


def _shape(decoder: Decoder) -> tuple[int, Array]:
    sync_aligned(decoder)
    decoder.need("m8n8")
    decoder.need("b16")
    count = 1 if decoder.name == "movmatrix" else int(decoder.need("x1", "x2", "x4")[1])
    return count, _cells(count, decoder.flag("trans"))


def _rows(machine: Machine, space: str, address: Reader, count: int) -> Request:
    """The first eight lanes give the addresses of the first matrix's rows, and so on."""
    addresses, threads = machine.lanes.pick(address(machine)), machine.lanes.threads
    if count * _ROWS < WARP_SIZE:
        addresses, threads = (x.reshape(-1, WARP_SIZE)[:, : count * _ROWS].reshape(-1) for x in (addresses, threads))
    return Request(space, addresses, CHUNK_BYTES, threads)


def _load(decoder: Decoder) -> None:
    (count, cells), space = _shape(decoder), decoder.space("shared", GENERIC)
    destination, source = decoder.operands(2)
    address, writers, slots = (
        decoder.address(source, space),
        decoder.results(destination, U32, count),
        decoder.slots(destination),
    )

    def run(machine: Machine) -> None:
        request = _rows(machine, space, address, count)
        request.is_collective = True
        loaded = spaces.read(machine, request)
        undefined = None if loaded.undefined is None else _rearranged(loaded.undefined, cells, 4 * count)
        deliver(machine, Loaded(_rearranged(loaded.data, cells, 4 * count), undefined), U32.dtype, writers, slots)
        machine.clocks.finish_collective_read(machine.lanes)

    decoder.emit(run, Kind.SHARED, gate=WHOLE_WARP)


def _store(decoder: Decoder) -> None:
    (count, cells), space = _shape(decoder), decoder.space("shared", GENERIC)
    destination, source = decoder.operands(2)
    address, readers, holders = (
        decoder.address(destination, space),
        decoder.sources(source, U32, count),
        np.argsort(cells),
    )

    def run(machine: Machine) -> None:
        rows = _rearranged(as_rows(machine, readers), holders, CHUNK_BYTES)
        spaces.write(machine, _rows(machine, space, address, count), rows)

    decoder.emit(run, Kind.SHARED, gate=WHOLE_WARP)


def _transpose(decoder: Decoder) -> None:
    if "trans" not in decoder.modifiers:
        raise decoder.error("expected .trans")
    _, cells = _shape(decoder)
    destination, source = decoder.operands(2)
    read, write = decoder.source(source, U32), decoder.result(destination, U32)

    def run(machine: Machine) -> None:
        deliver(machine, Loaded(_rearranged(as_rows(machine, [read]), cells, 4)), U32.dtype, [write], ())

    decoder.emit(run, Kind.WARP, gate=WHOLE_WARP)


DECODERS: dict[str, Decode] = {"ldmatrix": _load, "stmatrix": _store, "movmatrix": _transpose}
