"""Removes each barrier, wait and fence from the default kernels in turn. The simulator must report every removal."""

import re

import numpy as np
import pytest

import vyre_dialect
from vyre_dialect import sim

SYNCHRONISATION = re.compile(r"\b(bar\.|barrier\.|mbarrier\.(arrive|try_wait)|wait_group|wait_all|commit_group|fence)")
# docs/simulator.md says why this one cannot be missed.
SURVIVORS = {"fence.mbarrier_init.release.cluster;"}


def matmul(m, n, k, element):
    a, b, c = f"memref<{m}x{k}x{element}>", f"memref<{k}x{n}x{element}>", f"memref<{m}x{n}xf32>"
    return f"""func.func @main(%A: {a}, %B: {b}, %C: {c}) {{
      linalg.matmul ins(%A, %B : {a}, {b}) outs(%C : {c})
      return
    }}"""


def without(line):
    """What stands in for a removed line: a wait for an mbarrier succeeds at once."""
    wait = re.search(r"try_wait\S* (\S+),", line)
    return f"mov.pred {wait[1]}, 1;" if wait else ""


@pytest.mark.parametrize(
    ("arch", "element", "options", "removed"),
    [
        ("sm_70", "f16", {}, SYNCHRONISATION),
        ("sm_75", "f16", {}, SYNCHRONISATION),
        ("sm_80", "f16", {}, SYNCHRONISATION),
        ("sm_80", "f32", {}, SYNCHRONISATION),
        ("sm_90a", "f16", {"sm_count": 1}, SYNCHRONISATION),
        ("sm_90a", "f16", {"sm_count": 2, "cluster": 2}, re.compile(r"barrier\.cluster|mbarrier\.arrive\.\S*cluster")),
    ],
    ids=["wmma", "turing", "ampere", "cooperative", "hopper", "cluster"],
)
def test_each_removal_is_reported(arch, element, options, removed, monkeypatch):
    schedule = vyre_dialect.compile(matmul(4096, 4096, 4096, element), arch=arch).schedules[0] | options
    # Enough steps for the ring to wrap, and enough tiles for a persistent block to come to a second.
    (m, n, k), tiles = schedule["tile"], 2 * options["sm_count"] if options else 1
    m, k = tiles * m, (schedule["stages"] + 3) * k
    program = vyre_dialect.compile(matmul(m, n, k, element), arch=arch, **schedule)
    a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype(f"float{element[1:]}") for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), np.float32)
    program(a, b, c, device="sim")
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))

    lines, survivors = program.ptx.splitlines(), []
    places = [place for place, line in enumerate(lines) if removed.search(line.split("//")[0])]
    assert len(places) >= 2
    for place in places:
        mutant = "\n".join([*lines[:place], without(lines[place]), *lines[place + 1 :]])
        monkeypatch.setattr(vyre_dialect.Program, "ptx", mutant)
        try:
            program(a, b, c, device="sim")
        except sim.KernelFault as fault:
            if isinstance(fault, sim.PtxError):
                raise
        else:
            survivors.append((place + 1, lines[place].strip()))
    assert [survivor for survivor in survivors if survivor[1] not in SURVIVORS] == []
