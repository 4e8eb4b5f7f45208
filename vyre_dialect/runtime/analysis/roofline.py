"""A profiled kernel in the performance model: how many blocks an SM holds, and which unit would be the busiest."""

import re
from dataclasses import dataclass

from vyre_dialect.isa.arrangements import BANK_ROW_BYTES
from vyre_dialect.isa.elements import ELEMENTS
from vyre_dialect.isa.performance import UNITS, Demand, tensor_cycles, unit_cycles
from vyre_dialect.isa.rates import F16_BITS, Card, block_limits, card_of
from vyre_dialect.isa.targets import SECTOR_BYTES, WARP_SIZE, Capabilities
from vyre_dialect.sim import Profile


@dataclass(frozen=True)
class Occupancy:
    blocks_per_sm: int
    limited_by: str
    share: float  # of the warps that an SM can hold


def occupancy(target: Capabilities, threads: int, registers: int, shared_bytes: int) -> Occupancy:
    warps, most_warps = -(-threads // WARP_SIZE), target.max_sm_threads // WARP_SIZE
    limits = block_limits(target, threads, registers, shared_bytes)
    tightest = min(limits, key=lambda name: limits[name])
    return Occupancy(limits[tightest], tightest, limits[tightest] * warps / most_warps)


@dataclass(frozen=True)
class Roofline:
    card: str
    bound: str
    load: dict[str, float]  # how busy each unit would be, as a share of the busiest


def roofline(target: Capabilities, profile: Profile, array_bytes: int) -> Roofline:
    """With every SM in use, latency hidden, and each byte of the arrays crossing the memory bus once."""
    card, totals = card_of(target), profile.totals
    tensor = sum(
        _tensor_cycles(card, line.text, flops) for line in profile.lines if (flops := line.counts.tensor_flops)
    )
    shared, fetched = totals.shared_wavefronts * BANK_ROW_BYTES, totals.sectors_fetched * SECTOR_BYTES
    demand = Demand(tensor, totals.scalar_flops, totals.instructions, shared, fetched, array_bytes)
    cycles = dict(zip(UNITS, unit_cycles(card, demand, card.sm_count), strict=True))
    bound = max(cycles, key=lambda name: cycles[name])
    return Roofline(card.name, bound, {name: round(each / (cycles[bound] or 1), 3) for name, each in cycles.items()})


def _tensor_cycles(card: Card, instruction: str, flops: float) -> float:
    mnemonic = next(word for word in instruction.split() if "mma" in word)
    types = [ELEMENTS[name] for name in re.findall(r"\w+", mnemonic) if name in ELEMENTS]
    bits = min((element.bits for element in types if element.name not in ("f32", "s32")), default=F16_BITS)
    by_warps = mnemonic.startswith(("mma", "wmma"))
    return tensor_cycles(card, flops, max(bits, 8) if "f8f6f4" in mnemonic else bits, by_warps)
