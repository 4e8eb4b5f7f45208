import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from vyre_dialect.isa.forms import FORMS, Family
from vyre_dialect.tools.info import main

TABLE = Path(__file__).parents[1] / "data" / "isa" / "mma-forms.tsv"


@pytest.fixture
def info(capsys):
    def info(*arguments, status=0):
        assert main(["--traceback", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return printed.out if printed.out else printed.err

    return info


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_120a"])
def test_forms_are_those_that_assemble(info, arch):
    with TABLE.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if arch in row["targets"].split()]
    wanted = {row["instruction"] for row in rows if ".b1" not in row["instruction"]}
    wanted -= {name for name in wanted if "m8n8k4" in name and "f64" not in name}
    assert {line.split()[0] for line in info("forms", "--arch", arch).splitlines() if line.startswith("mma")} == wanted


def test_forms_say_what_is_emulated_or_missing(info):
    form = "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32"
    assert f"{form}\n" in info("forms", "--arch", "sm_89")
    assert f"{form}  (emulated)\n" in info("forms", "--arch", "sm_90")
    assert "offers no MMA" in info("forms", "--arch", "sm_75", "--device-name", "NVIDIA GeForce GTX 1650")


def test_gate(info):
    assert json.loads(info("gate", "--arch", "metal", "--path", "f16-m16n8k16", "--json")) == {
        "target": "metal",
        "requested": "f16-m16n8k16",
        "selected": "cooperative",
        "class": "fma",
        "fallback": "backend-lowers-no-mma",
        "reason": "the metal back end lowers no MMA",
    }
    assert "selected:    s8-m16n8k32\n" in info("gate", "--path", "i8")


def test_targets(info):
    assert ["sm_86", "7.1", "99"] in [line.split()[:3] for line in info("targets").splitlines()]


def test_layout(info):
    rows = {
        line.split()[0]: line.split()[1:] for line in info("layout", "--operand", "a", "--lane", 5).splitlines()[5:]
    }
    assert rows["9"][3] == "5:3*"


def test_every_open_layout_can_be_drawn(info):
    for form in {(form.family, form.shape, form.operand_bits): form for form in FORMS if form.has_fragments}.values():
        assert form.family is Family.WMMA or "Accumulator" in info("layout", form.instruction)


@pytest.mark.parametrize(
    ("arguments", "wavefronts"),
    [
        ("--arrangement in-order", 8),
        ("--arrangement in-order --row-bytes 32", 2),
        ("--arrangement in-order --transport manual --transposed", 4),
        ("--arrangement padded --transport wmma", 1),
        ("--row-bytes 64", 1),
    ],
)
def test_stage(info, arguments, wavefronts):
    assert f"takes {wavefronts} wavefront" in info("stage", *arguments.split())


def test_svg(info, tmp_path):
    info("layout", "--svg", tmp_path / "layout.svg")
    assert len(ElementTree.parse(tmp_path / "layout.svg").findall(".//{*}g/{*}rect")) == 16 * (16 + 8 + 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("forms --arch sm_1", "unknown target 'sm_1'"),
        ("gate --path f17", "unknown path 'f17'"),
        ("gate --arch sm_75 --path bf16 --require-mma", "falls back to cooperative"),
        ("layout f32", "no tensor-core instruction computes f32"),
        ("layout wmma-f16", "opaque fragments"),
        ("layout wgmma-f16 --operand b", "reads B from shared memory"),
        ("layout --lane 32", "no lane 32"),
        ("stage --transport wmma", "not a swizzled stage"),
        ("stage --row-bytes 24", "a row cannot be 24 bytes"),
    ],
)
def test_errors(info, arguments, message):
    assert message in info(*arguments.split(), status=1)
