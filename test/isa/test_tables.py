"""The hardware tables against what ptxas accepts and the PTX manual lays out."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from vyre_dialect.errors import CompileError
from vyre_dialect.isa.arrangements import SWIZZLE_WIDTHS, Arrangement, TileLayout, swizzle
from vyre_dialect.isa.elements import BYTE_CONTAINER_SHIFT, ELEMENTS, EXACT_WIDENINGS
from vyre_dialect.isa.forms import FORMS, Family
from vyre_dialect.isa.layouts import Role, a_scale_lane, b_scale_lane
from vyre_dialect.isa.targets import TARGETS, best_arch, capabilities

DATA = Path(__file__).parents[1] / "data" / "isa"
LAYOUTS = json.loads((DATA / "fragment-layouts.json").read_text())
MMA_SYNC = {form.instruction: form for form in FORMS if form.family is Family.MMA}


def rows_of(name):
    with (DATA / name).open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_forms_are_those_that_assemble():
    rows = [
        row
        for row in rows_of("mma-forms.tsv")
        if ".b1." not in row["instruction"] and "8x8x4 products" not in row["note"]
    ]
    probed = {arch for row in rows for arch in row["targets"].split()} | {"sm_70"}
    assert {row["instruction"] for row in rows} == set(MMA_SYNC)
    for row in rows:
        form = MMA_SYNC[row["instruction"]]
        targets = {arch for arch in probed if form.is_on(TARGETS[arch])}
        emulated = {
            arch for part in row["note"].split(";") if "emulated" in part for arch in part.split(":")[1].split()
        }
        assert targets == set(row["targets"].split()), form
        assert {arch for arch in targets if form.is_emulated_on(TARGETS[arch])} == emulated, form
        assert "{}.{}".format(*form.min_ptx) == row["min_ptx"], form
        assert [form.registers(role) for role in Role] == [int(row[f"{name}_regs"]) for name in "abc"], form


def test_targets_have_their_lowest_ptx_version():
    rows = [row for row in rows_of("other-forms.tsv") if row["instruction"].startswith(".target")]
    ours = {arch: "{}.{}".format(*target.min_ptx) for arch, target in TARGETS.items() if target.prints_ptx}
    assert ours == {row["targets"]: row["min_ptx"] for row in rows}


def test_every_form_has_the_manuals_layout():
    families = {(f["m"], f["n"], f["k"], f["element_bits"]): f for f in LAYOUTS["families"].values()}
    for form in MMA_SYNC.values():
        family = families[form.m, form.n, form.k, form.operand_bits]
        assert form.a.name in family["types"]
        for role, name in zip(Role, "ABC", strict=True):
            layout = form.layout(role)
            cells = [[list(layout.cell(lane, element)) for element in range(layout.elements)] for lane in range(32)]
            assert cells == family[name], (form, role)
            along = int(role is not Role.B)
            run = next((i for i, cell in enumerate(cells[0]) if cell[along] != i or cell[1 - along]), layout.elements)
            assert layout.contiguous == run


def test_scale_lanes_and_byte_containers():
    scales = LAYOUTS["block_scale"]
    assert [[a_scale_lane(row, selector) for row in range(16)] for selector in range(2)] == scales["a_lane"]
    assert [[b_scale_lane(col, selector) for col in range(8)] for selector in range(4)] == scales["b_lane"]
    containers = {e.name: [shift, shift + e.bits - 1] for e, shift in BYTE_CONTAINER_SHIFT.items()}
    assert containers == LAYOUTS["containers"]["bits"]


def test_widenings_lose_nothing():
    import ml_dtypes

    def dtype(element):
        return np.dtype(getattr(ml_dtypes, element.dtype, element.dtype))

    for narrow, wider in EXACT_WIDENINGS.items():
        if narrow.bits > 16:
            continue
        patterns = np.arange(1 << narrow.bits).astype(f"u{dtype(narrow).itemsize}")
        with np.errstate(invalid="ignore"):
            values = patterns.view(dtype(narrow)).astype(np.float64)
        values = values[np.isfinite(values)]
        for wide in wider:
            kept = values.astype(dtype(wide))
            if wide is ELEMENTS["tf32"]:
                kept = (kept.view(np.uint32) & 0xFFFFE000).view(np.float32)
            assert np.array_equal(kept.astype(np.float64), values), (narrow, wide)


@pytest.mark.parametrize("arrangement", Arrangement)
@pytest.mark.parametrize(("row_bytes", "chunk"), [(32, 16), (64, 16), (128, 16), (96, 16), (512, 16), (256, 32)])
def test_arrangements_place_each_byte_once(arrangement, row_bytes, chunk):
    tile = TileLayout(arrangement, 16, row_bytes, chunk)
    offsets = tile.offset(*np.indices((16, row_bytes)))
    assert len(np.unique(offsets)) == offsets.size
    assert offsets.max() < tile.size_bytes
    assert (np.diff(offsets.reshape(-1, 16)) == 1).all()


@pytest.mark.parametrize("width", SWIZZLE_WIDTHS)
def test_swizzled_rows_match_the_hardware_and_spread_over_all_banks(width):
    rows, columns = np.indices((16, width))
    offsets = TileLayout(Arrangement.SWIZZLED, 16, width).offset(rows, columns)
    assert np.array_equal(offsets, swizzle(rows * width + columns, width))
    for chunk in range(0, width, 16):
        assert sorted(offsets[:8, chunk] % 128) == list(range(0, 128, 16))


@pytest.mark.parametrize(
    ("name", "has_them"),
    [
        *[
            (name, False)
            for name in (
                "NVIDIA GeForce GTX 1660 SUPER",
                "GeForce GTX 1650 Ti",
                "NVIDIA GeForce MX450",
                "NVIDIA T400 4GB",
                "NVIDIA T600 Laptop GPU",
                "Quadro T1000",
                "NVIDIA T1200 Laptop GPU",
                "Quadro T2000 with Max-Q Design",
                "NVIDIA T550 Laptop GPU",
            )
        ],
        *[
            (name, True)
            for name in ("NVIDIA GeForce RTX 2060", "Tesla T4", "NVIDIA T4G", "Quadro RTX 4000", "TITAN RTX")
        ],
    ],
)
def test_turing_cards_without_tensor_cores(name, has_them):
    assert any(form.is_on(capabilities("sm_75", name)) for form in FORMS) == has_them


def test_a_card_gets_its_most_capable_target():
    assert [best_arch(sm) for sm in (70, 86, 90, 120, 130)] == ["sm_70", "sm_86", "sm_90a", "sm_120a", "sm_121"]
    with pytest.raises(CompileError, match="older than sm_70"):
        best_arch(61)
    with pytest.raises(CompileError, match="unknown target 'sm_81'"):
        capabilities("sm_81")
