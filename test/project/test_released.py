"""What the release 965daee stored still opens. It printed the files in test/data/released; they never change."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from support.cases import Case
from vyre_dialect.tools import opt

FOLDER = Path(__file__).parents[1] / "data" / "released"
HEADER = {"args": "A:f16:64x64 B:f16:64x64 C:f32:64x64 D:f32:64", "numpy": "C += A @ B; D[:] = abs(D)", "expect": "mma"}
ARCHS = ("sm_80", "sm_90a")


def stored(arch):
    """Each pass, and the IR after it."""
    pieces = (FOLDER / f"passes_{arch}.mlir").read_text(encoding="utf-8").split("// -----\n")
    return [(re.match(r"// after: (.*)", piece)[1], piece) for piece in pieces]


@pytest.mark.parametrize("done", range(7))
@pytest.mark.parametrize("arch", ARCHS)
def test_stored_ir_goes_on_through_the_other_passes(arch, done, tmp_path, capsys):
    levels = stored(arch)
    (source := tmp_path / "stored.mlir").write_text(levels[done][1], encoding="utf-8")
    rest = ",".join(name for name, _ in levels[done + 1 :])
    assert not opt.main([str(source), *(["-p", rest] if rest else []), "-t", "ptx"])
    assert ("wgmma.mma_async" if arch == "sm_90a" else "mma.sync") in capsys.readouterr().out


@pytest.mark.parametrize("done", range(6))
@pytest.mark.parametrize("arch", ARCHS)
def test_stored_ir_gives_right_values(arch, done):
    Case("stored", stored(arch)[done][1], HEADER).check(arch=arch)


@pytest.mark.parametrize("arch", ARCHS)
def test_a_stored_schedule_is_chosen_again(arch):
    schedule = json.loads((FOLDER / "schedules.json").read_text(encoding="utf-8"))[arch]
    program = Case("source", (FOLDER / "source.mlir").read_text(encoding="utf-8"), HEADER).check(arch=arch, **schedule)
    assert all(np.array_equal(program.schedules[0][name], value) for name, value in schedule.items())
    assert program.launch["format"] == 1
