"""The published timings, and each one's kernel in the performance model's terms."""

import csv
from dataclasses import dataclass
from itertools import product as combinations
from pathlib import Path

from vyre_dialect.isa.product_costs import Multiplier, Stream, TiledProduct
from vyre_dialect.isa.rates import CARDS, Card, block_limits
from vyre_dialect.isa.targets import WARP_SIZE, best_arch, capabilities

_CARD_NAMES = {"Hopper": "H100", "Blackwell": "B200", "A100-40GB": "A100 40GB"}
_MULTIPLIERS = {"sync": Multiplier.WARPS, "wgmma": Multiplier.WARPGROUPS, "tcgen05": Multiplier.TENSOR_MEMORY}
_BYTES = {"f16": 2, "bf16": 2, "f32": 4}
_SPARE_REGISTERS = 64  # of a thread, beside its sums
# These sources time their host code too. Their smallest product takes 9 us, of which a bare kernel takes 3.
_HOST_MICROSECONDS = dict.fromkeys(("sharma-sync", "sharma-tiles"), 4.0)
# What a library is taken to choose from, in each generation.
_LIBRARY_TILES = [f"{m}x{n}x64" for m, n in combinations((64, 128), (32, 64, 128, 192, 256))]
_LIBRARY_SCHEDULES = {
    80: [{"mma": "sync", "load": "cp.async", "warps": warps} for warps in ("4", "8")],
    90: [{"mma": "wgmma", "producer": "1", "persistent": "all", "cluster": size} for size in "12"],
    100: [
        {"mma": "tcgen05", "producer": "1", "persistent": "all", "overlap": "epilogue", **pair}
        for pair in ({}, {"cluster": "2", "pair": "1"})
    ],
}


@dataclass(frozen=True, eq=False)
class Timing:
    card: Card
    source: str
    shape: tuple[int, int, int]
    types: tuple[str, ...]
    schedule: dict[str, str]  # empty for cuBLAS
    microseconds: float  # on the card

    @property
    def target(self):
        return capabilities(best_arch(self.card.sm))

    def kernels(self) -> list[TiledProduct]:
        """The kernel that ran, or for cuBLAS the usual ones, of which the model takes the fastest."""
        if self.schedule:
            return [self._kernel(self.schedule)]
        choices = combinations(_LIBRARY_SCHEDULES[self.card.sm], _LIBRARY_TILES, (1, 2, 4, 8))
        return [self._kernel({**schedule, "tile": tile, "split_k": split}) for schedule, tile, split in choices]

    def _kernel(self, words) -> TiledProduct:
        tile, (m, n, k) = tuple(map(int, words["tile"].split("x"))), self.shape
        multiplier, count = _MULTIPLIERS[words["mma"]], int(words.get("warps", 4))
        rows = tile[0] // int(words["warp_tile"].split("x")[0]) if "warp_tile" in words else 2
        is_paired, split = "pair" in words, int(words.get("split_k", 1))
        stage_bytes = 2 * tile[2] * (tile[0] + tile[1] // (1 + is_paired))
        stages = int(words.get("stages", self.target.shared_bytes // stage_bytes))
        sums = 0 if multiplier is Multiplier.TENSOR_MEMORY else tile[0] * tile[1] // (count * WARP_SIZE)
        limits = block_limits(self.target, count * WARP_SIZE, sums + _SPARE_REGISTERS, stages * stage_bytes)
        copying = 1 / 8 if words.get("load") == "cp.async" else 0
        return TiledProduct(
            sizes=(1, m, n, k),
            tile=tile,
            warps=(rows, count // rows),
            multiplier=multiplier,
            bits=16,
            streams=tuple(Stream(side, 2, 2 * size * k, instructions=copying) for side, size in enumerate((m, n))),
            result_bytes=_BYTES[self.types[2]],
            result_instructions=2,
            stages=stages,
            resident=1 if "persistent" in words else min(limits.values()),
            split_k=split,
            sums_in_cluster=split > 1,
            multicast=int(words.get("cluster", 1)),
            is_paired=is_paired,
            has_producer="producer" in words,
            is_persistent="persistent" in words,
            overlaps_finish="overlap" in words,
        )


def timings() -> list[Timing]:
    cards = {card.name: card for card in CARDS}
    with (Path(__file__).with_name("timings") / "products.tsv").open(encoding="utf-8") as file:
        return [
            Timing(
                cards[_CARD_NAMES.get(row["card"], row["card"])],
                row["source"],
                (int(row["m"]), int(row["n"]), int(row["k"])),
                tuple(row["types"].split(",")),
                dict(word.split("=") for word in row["schedule"].split()),
                float(row["microseconds"]) - _HOST_MICROSECONDS.get(row["source"], 0),
            )
            for row in csv.DictReader(file, delimiter="\t")
        ]
