"""Two models of a kernel on a card: how many blocks an SM holds, and which unit would be the busiest."""

import re
from dataclasses import dataclass

from vyre_dialect.isa.elements import ELEMENTS
from vyre_dialect.isa.rates import F16_BITS, REGISTER_GRANULE, SCHEDULERS, Card, max_sm_blocks, typical_card
from vyre_dialect.isa.targets import SM_REGISTERS, WARP_SIZE, Capabilities
from vyre_dialect.sim import Profile


@dataclass(frozen=True)
class Occupancy:
    blocks_per_sm: int
    limited_by: str
    share: float  # of the warps that an SM can hold


def occupancy(target: Capabilities, threads: int, registers: int, shared_bytes: int) -> Occupancy:
    warps, most_warps = -(-threads // WARP_SIZE), target.max_sm_threads // WARP_SIZE
    warp_registers = -(-max(registers, 1) * WARP_SIZE // REGISTER_GRANULE) * REGISTER_GRANULE
    limits = {
        "threads": most_warps // warps,
        "blocks": max_sm_blocks(target.sm),
        "registers": SM_REGISTERS // SCHEDULERS // warp_registers * SCHEDULERS // warps,
        "shared memory": target.sm_shared_bytes // max(1, shared_bytes + target.reserved_shared_bytes),
    }
    tightest = min(limits, key=lambda name: limits[name])
    return Occupancy(limits[tightest], tightest, limits[tightest] * warps / most_warps)


@dataclass(frozen=True)
class Roofline:
    card: str
    bound: str
    load: dict[str, float]  # how busy each unit would be, as a share of the busiest


def roofline(target: Capabilities, profile: Profile, array_bytes: int) -> Roofline:
    """With every SM in use, latency hidden, and each byte of the arrays crossing the memory bus once."""
    card, totals = typical_card(target.sm), profile.totals
    cycles = card.sm_count * card.gigahertz * 1e9
    tensor = (
        line.counts.tensor_flops / _tensor_rate(card, line.text) for line in profile.lines if line.counts.tensor_flops
    )
    demands = {
        "tensor cores": sum(tensor),
        "scalar math": totals.scalar_flops / (card.f32_tflops * 1e12),
        "instruction issue": totals.instructions / (SCHEDULERS * cycles),
        "shared memory": totals.shared_wavefronts / cycles,
        "global memory": array_bytes / (card.gigabytes_per_second * 1e9),
    }
    bound = max(demands, key=lambda name: demands[name])
    return Roofline(
        card.name, bound, {name: round(demand / (demands[bound] or 1), 3) for name, demand in demands.items()}
    )


def _tensor_rate(card: Card, instruction: str) -> float:
    """FLOP/s, which double as the operands' width halves."""
    mnemonic = next(word for word in instruction.split() if "mma" in word)
    types = [ELEMENTS[name] for name in re.findall(r"\w+", mnemonic) if name in ELEMENTS]
    if any(element.bits == 64 for element in types):
        return card.f64_tflops * 1e12
    bits = min((element.bits for element in types if element.name not in ("f32", "s32")), default=F16_BITS)
    return card.f16_tflops * 1e12 * F16_BITS / (max(bits, 8) if "f8f6f4" in mnemonic else bits)
