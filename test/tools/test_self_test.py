"""vyre-info self-test passes where all is well, and each row notices when its own feature is broken."""

import json
from dataclasses import replace

import pytest

from support import self_test_rows as special
from vyre_dialect import VyreError, capabilities
from vyre_dialect.isa.targets import TARGETS
from vyre_dialect.tools import info
from vyre_dialect.tools.self_test import runner, trials
from vyre_dialect.tools.self_test.rows import ROWS

BY_NAME = {row.name: row for row in ROWS}
HOPPER = replace(capabilities("sm_90a"), sm_count=2)


@pytest.fixture
def self_test(capfd):
    def self_test(*flags, status=0):
        assert info.main(["--traceback", "self-test", *flags]) == status
        return capfd.readouterr()

    return self_test


@pytest.fixture
def mock_hopper():
    pytest.importorskip("cuda.bindings", reason="NVIDIA's bindings are not installed")
    from support.mock_hopper import mock_hopper

    return mock_hopper


@pytest.mark.parametrize("row", [row for row in ROWS if row.trial not in trials.CARD_ONLY], ids=lambda row: row.name)
def test_a_row_passes_until_its_instruction_is_skipped(row):
    workload, program = row.build(runner.simulated_targets(row)[0])
    row.require_feature(program)
    row.trial(program, workload, "sim")
    spoiled = special.spoiled(program, row.instruction)
    row.require_feature(spoiled)
    with pytest.raises(VyreError) as failure:
        row.trial(spoiled, workload, "sim")
    assert failure.type.__name__ != "PtxError"


@pytest.mark.parametrize("row", [row for row in ROWS if row.trial in trials.CARD_ONLY], ids=lambda row: row.name)
def test_a_row_for_cards_passes_until_the_card_misbehaves(row, mock_hopper, monkeypatch):
    if not runner.simulated_targets(row):
        pytest.skip(row.why_not(HOPPER))
    target = HOPPER if not row.why_not(HOPPER) else runner.simulated_targets(row)[0]
    workload, program = row.build(target)
    row.require_feature(program)
    with mock_hopper():
        row.trial(program, workload, "cuda")
    with mock_hopper(rounding=None) as driver, pytest.raises(VyreError, match="values differ"):
        launch = driver._cuLaunchKernel
        if row.trial is not trials.rounding:  # to the default stream
            driver._cuLaunchKernel = lambda *arguments: launch(*arguments[:8], 0, *arguments[9:])
        elif "f64" in row.name:  # which has only one way to round
            load, code = driver._cuModuleLoadDataEx, special.spoiled(program, row.instruction).ptx.encode() + b"\0"
            driver._cuModuleLoadDataEx = lambda image, *options: load(code, *options)
        row.trial(program, workload, "cuda")


@pytest.mark.parametrize("name", ["mma.sync bf16", "ldmatrix", "cp.async", "wgmma s8", "clusters", "split k"])
def test_the_option_that_a_row_names_avoids_its_feature(name):
    row = BY_NAME[name]
    option, value = row.avoid.replace("-", "_").split("=")
    kept = {} if option == "path" else row.options
    avoiding = replace(row, options={**kept, option: int(value) if value.isdigit() else value})
    (outcome,) = runner.on_simulator([avoiding])
    assert outcome.status == "failed"
    assert "does not hold" in outcome.reason


def test_the_simulator_covers_every_target_and_admits_what_it_cannot_show(self_test):
    covered = {target.arch for row in ROWS for target in runner.simulated_targets(row)}
    assert covered == {arch for arch, target in TARGETS.items() if target.prints_ptx}
    assert all(runner.simulated_targets(row) for row in ROWS if row.trial is not trials.called_from_c)
    assert len(BY_NAME) == len(ROWS)
    assert self_test("--device", "sim", "--only", "graph").out.splitlines() == [
        f"skipped  {'graph capture':<36}-        the simulator has no graphs",
        "0 passed, 0 failed, 1 skipped, on the simulator",
    ]
    assert "no row's name holds 'texture'" in self_test("--only", "texture", status=1).err


def test_a_card_loses_only_the_rows_that_hang_crash_or_fault(self_test, mock_hopper, monkeypatch):
    troubles = [special.hang, special.crash, special.poison, special.succeed]
    rows = [replace(ROWS[0], name=each.__name__, trial=each, avoid="an=option") for each in troubles]
    rows.append(BY_NAME["mma.sync MXFP4"])
    receive = runner.Worker.receive

    def receive_with_little_patience_for_the_hang(worker, seconds, calls=iter(range(99))):  # noqa: B008
        return receive(worker, 0.1 if next(calls) == 1 else 600)

    monkeypatch.setattr(runner.Worker, "receive", receive_with_little_patience_for_the_hang)
    for name in ("TMA load, 64-byte swizzle", "wgmma bf16", "graph capture"):
        rows.append(replace(BY_NAME[name], trial=special.OnMockCard(BY_NAME[name].trial)))
    monkeypatch.setattr(runner, "ROWS", rows)
    with mock_hopper():
        report = json.loads(self_test("--json", status=1).out)
    assert (report["device"], report["gpu"], report["ok"]) == ("cuda", "Mock H100 (sm_90)", False)
    assert [(row["status"], row["reason"], row["avoid"]) for row in report["rows"]] == [
        ("failed", "no answer in 0 s", "an=option"),
        ("failed", "its process died: Killed", "an=option"),
        ("failed", "RuntimeError: an illegal address", "an=option"),
        ("passed", None, None),
        ("skipped", "sm_90a has no block-scaled mma.sync", None),
        *[("passed", None, None)] * 3,
    ]


@pytest.mark.gpu
def test_the_card_passes(self_test):
    self_test("--device", "cuda")
