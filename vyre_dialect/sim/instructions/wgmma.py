"""wgmma. The product is made at once, but its registers and its shared memory stay in use until it is waited for."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from vyre_dialect.isa.arrangements import CHUNK_BYTES, swizzle
from vyre_dialect.isa.elements import ELEMENTS
from vyre_dialect.isa.forms import Family, MmaForm, find_forms
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.targets import WARP_SIZE, WARPGROUP_SIZE
from vyre_dialect.sim.execution.decoder import Decode, Decoder
from vyre_dialect.sim.execution.machine import Machine
from vyre_dialect.sim.execution.ops import Action, Kind, Op, Reader
from vyre_dialect.sim.faults import Violation
from vyre_dialect.sim.instructions.async_copy import commit_group, wait_group
from vyre_dialect.sim.instructions.convergence import WHOLE_WARP, WHOLE_WARPGROUP, sync_aligned
from vyre_dialect.sim.instructions.mma import matrix_reader, matrix_writer
from vyre_dialect.sim.numerics.fragments import decode_values
from vyre_dialect.sim.numerics.scalars import PRED, U64, Array, first_true, unsigned
from vyre_dialect.sim.numerics.sums import Factors, multiply_add
from vyre_dialect.sim.ordering.clocks import ORDERED
from vyre_dialect.sim.ordering.groups import CommitGroups, InFlight
from vyre_dialect.sim.reading.names import Storage
from vyre_dialect.sim.reading.syntax import Operand, Vector
from vyre_dialect.sim.storage.reads import ASYNC, Access

_SHAPE = re.compile(r"m(\d{1,3})n(\d{1,3})k(\d{1,3})")
_FIELD = 0x3FFF  # a descriptor's addresses and strides, in chunks
_SWIZZLE_BY_MODE = (CHUNK_BYTES, 128, 64, 32)


@lru_cache(256)
def _described(descriptor: int, extent: int, is_k_major: bool) -> Array:
    """The addresses of an operand's chunks.

    K-major, that is two chunks for each of `extent` rows. Otherwise it is `extent / 8` chunks for each of 16 ks.
    """
    start, leading, stride = ((descriptor >> shift & _FIELD) * CHUNK_BYTES for shift in (0, 16, 32))
    width = _SWIZZLE_BY_MODE[descriptor >> 62]
    row, chunk = np.indices((extent, 2) if is_k_major else (16, extent // 8))
    across = width // CHUNK_BYTES
    if across == 1 and not is_k_major:
        leading, stride = stride, leading
    offsets = row // 8 * stride + row % 8 * width + chunk // across * leading + chunk % across * CHUNK_BYTES
    return swizzle(start + offsets.reshape(-1), width)


def _shared_operand(decoder: Decoder, operand: Operand, form: MmaForm, role: Role, is_k_major: bool) -> Reader:
    """Reads the matrices that the descriptors point to, with k last."""
    descriptors, extent = decoder.source(operand, U64), form.m if role is Role.A else form.n

    def read(machine: Machine) -> Array:
        leaders = machine.lanes.threads[::WARPGROUP_SIZE]
        given = machine.lanes.pick(descriptors(machine)).reshape(-1, WARPGROUP_SIZE)
        if (differs := given != given[:, :1]).any():
            raise Violation("the threads of a warpgroup give different descriptors", leaders[first_true(differs)])
        if (has_base := given[:, 0] >> 49 & 7 != 0).any():
            raise Violation("a descriptor with a base offset is not modelled", leaders[first_true(has_base)])
        offsets = np.stack([_described(descriptor, extent, is_k_major) for descriptor in given[:, 0].tolist()])
        threads, offsets = leaders.repeat(offsets.shape[1]), offsets.reshape(-1)
        span = machine.shared.check_bounds(offsets, CHUNK_BYTES, threads)
        addresses = machine.batch.block_of[threads] * machine.shared.stride + offsets
        agents, warps = machine.clocks.tensor_agent[threads], WARPGROUP_SIZE // WARP_SIZE
        access = Access(addresses, CHUNK_BYTES, threads, agents, machine.tick(), span, ASYNC, True, warps)
        loaded = machine.shared.read(access)
        if loaded.undefined is not None:
            at = first_true(loaded.undefined)
            raise Violation(f"use of undefined shared memory: nothing had written address {offsets[at]}", threads[at])
        values = decode_values(
            loaded.data.view(unsigned(form.operand_bits // 8)), form.element(role), form.operand_bits
        )
        return values.reshape(-1, extent, form.k) if is_k_major else values.reshape(-1, form.k, extent).swapaxes(1, 2)

    return read


def _form(decoder: Decoder) -> MmaForm:
    sync_aligned(decoder)
    satfinite, (shape, *types) = decoder.flag("satfinite"), decoder.modifiers or [""]
    match = _SHAPE.fullmatch(shape)
    if match and len(types) == 3 and all(name in ELEMENTS for name in types):
        acc, a, b = (ELEMENTS[name] for name in types)
        for form in find_forms(Family.WGMMA, (int(match[1]), int(match[2]), int(match[3])), a, b, acc):
            if form.satfinite == satfinite:
                decoder.modifiers.clear()
                return form
    raise decoder.error("no such form is modelled")


def _multiply(decoder: Decoder) -> None:
    form = _form(decoder)
    a_in_registers = isinstance(decoder.operands(4, optional=4)[1], Vector)
    sign_count = 2 if form.a.is_float else 0
    order_count = 2 - a_in_registers if form.takes_mn_major else 0
    d, first, second, third, *immediates = decoder.operands(4 + sign_count + order_count)
    is_negated = [decoder.constant(sign, (1, -1)) for sign in immediates[:sign_count]].count(-1) == 1
    *_, a_order, b_order = 0, 0, *(decoder.constant(order, (0, 1)) for order in immediates[sign_count:])
    if a_in_registers:
        a = matrix_reader(decoder, first, form, Role.A)
    else:
        a = _shared_operand(decoder, first, form, Role.A, a_order == 0)
    b, accumulates = _shared_operand(decoder, second, form, Role.B, b_order == 0), decoder.source(third, PRED)
    c, write = matrix_reader(decoder, d, form, Role.ACC), matrix_writer(decoder, d, form)
    accumulators = frozenset(slot for slot in decoder.slots(d) if slot is not None)
    operands = frozenset(slot for slot in decoder.slots(first) if slot is not None and a_in_registers)

    def run(machine: Machine) -> None:
        _check_fenced(machine, accumulators, operands)
        keeps = machine.lanes.pick(accumulates(machine))[::WARPGROUP_SIZE, None, None]
        factors = Factors(-a(machine) if is_negated else a(machine), b(machine).swapaxes(1, 2))
        write(
            machine, multiply_add(machine, form, factors, c(machine) if keeps.all() else np.where(keeps, c(machine), 0))
        )
        threads, clocks, time = machine.lanes.threads[::WARP_SIZE], machine.clocks, machine.clocks.now

        def finish(done: Array) -> None:
            clocks.known[threads[done] // WARP_SIZE, ORDERED, clocks.tensor_agent[threads[done]]] = time

        machine.wgmmas.issue(machine.instruction, threads, finish, accumulators, operands)

    decoder.emit(run, Kind.TENSOR, gate=WHOLE_WARPGROUP, flops=form.flops // form.lanes)
    decoder.ops[-1].wgmma_registers = accumulators | operands


def _check_fenced(machine: Machine, accumulators: frozenset[int], operands: frozenset[int]) -> None:
    unfenced = ~machine.has_wgmma_fence
    for slot in machine.unfenced.keys() & (accumulators | operands):
        unfenced = unfenced | machine.unfenced[slot]
    if lanes := machine.lanes.where(unfenced):
        cause = "missing wgmma.fence: one must precede the first wgmma, and follow any other access to its registers"
        raise Violation(cause, lanes.threads[0])
    for earlier in machine.wgmmas.in_flight:  # only accumulators that match may be chained
        overlaps = earlier.accumulators != accumulators and not earlier.accumulators.isdisjoint(accumulators)
        if overlaps or not (earlier.accumulators.isdisjoint(operands) and earlier.operands.isdisjoint(accumulators)):
            _refuse_if_in_flight(machine, earlier, "a register")


def _refuse_if_in_flight(machine: Machine, wgmma: InFlight, register: str) -> None:
    if (clashes := wgmma.unfinished & machine.lanes.mask[wgmma.threads]).any():
        cause = f"{register} is touched while the wgmma at {wgmma.instruction.place} is in flight and uses it"
        raise Violation(f"{cause}; commit that wgmma and wait for it first", wgmma.threads[first_true(clashes)])


def watch_wgmma_registers(ops: list[Op], storage: Storage) -> None:
    """Makes every other op that touches the registers of a wgmma check that it may."""
    watched = frozenset[int]().union(*(op.wgmma_registers for op in ops))
    for op in ops:
        reads, writes = watched.intersection(op.reads), watched.intersection(op.writes)
        if (reads or writes) and not op.wgmma_registers:
            op.run = partial(_run_watched, op.run, reads | writes, writes, storage)


def _run_watched(
    run: Action, touched: frozenset[int], writes: frozenset[int], storage: Storage, machine: Machine
) -> None:
    for wgmma in machine.wgmmas.in_flight:
        if clashing := wgmma.accumulators & touched or wgmma.operands & writes:
            role = "the accumulator" if wgmma.accumulators & touched else "the operand"
            _refuse_if_in_flight(machine, wgmma, f"{role} {storage.registers[min(clashing)].name}")
    for slot in touched:
        mask = machine.lanes.mask
        machine.unfenced[slot] = machine.unfenced[slot] | mask if slot in machine.unfenced else mask
    run(machine)


def _fence(decoder: Decoder) -> None:
    sync_aligned(decoder)
    decoder.operands(0)

    def run(machine: Machine) -> None:
        others = ~machine.lanes.mask
        machine.has_wgmma_fence |= machine.lanes.mask
        machine.unfenced = {slot: rest for slot, mask in machine.unfenced.items() if (rest := mask & others).any()}

    decoder.emit(run, Kind.SYNC, gate=WHOLE_WARP)


def _group_operation(operation: Callable[..., None], decoder: Decoder) -> None:
    def queue(machine: Machine) -> CommitGroups:
        return machine.wgmmas

    sync_aligned(decoder)
    operation(queue, decoder, WHOLE_WARP)


DECODERS: dict[str, Decode] = {
    "wgmma.mma_async": _multiply,
    "wgmma.fence": _fence,
    "wgmma.commit_group": partial(_group_operation, commit_group),
    "wgmma.wait_group": partial(_group_operation, wait_group),
}
