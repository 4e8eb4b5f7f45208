"""Runs the self-test's rows on a card or on the simulator, and prints what became of each."""

import json
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from vyre_dialect.errors import VyreError
from vyre_dialect.isa.targets import TARGETS, Capabilities, best_arch, capabilities
from vyre_dialect.runtime.cuda.gpu import current_gpu, why_no_gpu
from vyre_dialect.tools.self_test.rows import ROWS, Row
from vyre_dialect.tools.self_test.trials import CARD_ONLY, rounding
from vyre_dialect.tools.worker import Worker, WorkerLost, describe_error

SECONDS_TO_COMPILE, SECONDS_TO_RUN = 60, 15


@dataclass(frozen=True)
class Outcome:
    name: str
    target: str | None
    status: Literal["passed", "failed", "skipped"]
    reason: str | None = None
    avoid: str | None = None
    seconds: float = 0

    def __str__(self) -> str:
        status = self.status.upper() if self.status == "failed" else self.status
        line = f"{status:<9}{self.name:<36}{self.target or '-':<9}"
        if self.status == "skipped":
            return f"{line}{self.reason}"
        details = [f"{self.reason}"] * (self.reason is not None) + [f"to avoid it: {self.avoid}"] * bool(self.avoid)
        return "\n".join([f"{line}{self.seconds:.1f} s", *(textwrap.indent(each, " " * 9) for each in details)])


def main(device: str, only: str, as_json: bool) -> int:
    if not (rows := [row for row in ROWS if only.lower() in row.name.lower()]):
        raise VyreError(f"no row's name holds {only!r}; the rows are: {'; '.join(row.name for row in ROWS)}")
    if device == "auto":
        device = "sim" if why_no_gpu() else "cuda"
    gpu = current_gpu() if device == "cuda" else None
    card = gpu and replace(capabilities(best_arch(gpu.sm), gpu.name), sm_count=gpu.sm_count)
    outcomes: list[Outcome] = []
    for outcome in on_card(rows, card) if card else on_simulator(rows):
        outcomes.append(outcome)
        if not as_json:
            print(outcome, flush=True)
    counts = Counter(outcome.status for outcome in outcomes)
    if as_json:
        facts = {"device": device, "gpu": gpu and str(gpu), "ok": not counts["failed"]}
        print(json.dumps(facts | {"rows": [asdict(outcome) for outcome in outcomes]}, indent=2))
    else:
        totals = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
        print(f"{totals}, on {gpu or 'the simulator'}")
    return 1 if counts["failed"] else 0


def on_simulator(rows: Iterable[Row]) -> Iterator[Outcome]:
    """It finds hangs and faults by itself, so the rows run in this process."""
    for row in rows:
        if row.trial in CARD_ONLY:
            yield Outcome(row.name, None, "skipped", CARD_ONLY[row.trial])
            continue
        for target in simulated_targets(row):
            start, problem = time.monotonic(), None
            try:
                list(attempt(row, target, "sim"))
            except Exception as error:
                problem = describe_error(error)
            yield _outcome(row, target, problem, start)


def simulated_targets(row: Row) -> Sequence[Capabilities]:
    """Each has one SM, so that a small problem fills it."""
    able = [replace(target, sm_count=1) for target in TARGETS.values() if target.prints_ptx and not row.why_not(target)]
    return able if row.on_every_target else able[:1]


def on_card(rows: Iterable[Row], target: Capabilities) -> Iterator[Outcome]:
    """Rows share a process until one fails, since starting CUDA takes longer than a row does."""
    with Worker() as worker:
        for row in rows:
            if reason := row.why_not(target):
                yield Outcome(row.name, target.arch, "skipped", reason)
                continue
            start, problem = time.monotonic(), None
            try:
                worker.start(attempt, row, target, "cuda")
                worker.receive(SECONDS_TO_COMPILE)
                worker.receive(SECONDS_TO_RUN)
            except WorkerLost as error:
                problem = str(error)
            yield _outcome(row, target, problem, start)


def attempt(row: Row, target: Capabilities, device: str) -> Iterator[None]:
    """Yields once the program is compiled, and once it has passed."""
    workload, program = row.build(target)
    row.require_feature(program)
    yield
    row.trial(program, workload, device)
    yield


def _outcome(row: Row, target: Capabilities, problem: str | None, start: float) -> Outcome:
    seconds = round(time.monotonic() - start, 2)
    if problem is None:
        return Outcome(row.name, target.arch, "passed", seconds=seconds)
    # Where only the rounding differs, the kernel is right and the model is at fault.
    avoid = "do not rely on the simulator's `rounding` for this card" if row.trial is rounding else row.avoid
    return Outcome(row.name, target.arch, "failed", problem, avoid, seconds)
