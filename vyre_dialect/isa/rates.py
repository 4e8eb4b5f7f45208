"""The peak rates that NVIDIA states for a typical card of each generation. Models use them; none is a measurement."""

from dataclasses import dataclass

from vyre_dialect.isa.targets import TARGETS

SCHEDULERS = 4  # in an SM; each issues one warp's instruction a cycle, and has a quarter of the registers
REGISTER_GRANULE = 256  # a warp's registers come in multiples of this
F16_BITS = 16


@dataclass(frozen=True)
class Card:
    name: str
    sm: int
    gigahertz: float
    f16_tflops: float  # dense, on tensor cores, into f32
    f32_tflops: float
    f64_tflops: float
    gigabytes_per_second: float

    @property
    def sm_count(self) -> int:
        return TARGETS[f"sm_{self.sm}"].sm_count


_CARDS = (
    Card("V100", 70, 1.53, 125, 15.7, 7.8, 900),
    Card("T4", 75, 1.59, 65, 8.1, 0.25, 320),
    Card("A100", 80, 1.41, 312, 19.5, 19.5, 1555),
    Card("RTX 3090", 86, 1.70, 71, 35.6, 0.56, 936),
    Card("RTX 4090", 89, 2.52, 165, 82.6, 1.3, 1008),
    Card("H100 SXM", 90, 1.83, 989, 67, 67, 3350),
    Card("B200", 100, 1.86, 2250, 75, 37, 8000),
    Card("RTX 5090", 120, 2.41, 209, 105, 1.6, 1792),
)


def typical_card(sm: int) -> Card:
    return max((card for card in _CARDS if card.sm <= sm), key=lambda card: card.sm, default=_CARDS[0])


def max_sm_blocks(sm: int) -> int:
    return {75: 16, 86: 16, 87: 16, 88: 16, 89: 24, 101: 24, 110: 24, 120: 24, 121: 24}.get(sm, 32)
