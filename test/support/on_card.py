"""Runs a case on the card, in a `Worker`: a kernel's fault would fail every later test of its process."""

from vyre_dialect import capabilities
from vyre_dialect.isa.targets import best_arch
from vyre_dialect.runtime.cuda.gpu import current_gpu


def check_case(worker, case):
    """For the card's own target, and for the case's where the card runs that too. Gives those that it used."""
    sm, written_for = current_gpu().sm, case.header.get("arch", "sm_80")
    arches = sorted({arch for arch in (best_arch(sm), written_for) if capabilities(arch).runs_on(sm)})
    for arch in arches:
        worker.start(_check, case, arch)
        worker.receive(seconds=120)
        if case.must_fail:  # after a trap, every call of that process raises the same error
            worker.stop()
    return arches


def _check(case, arch):
    program = case.check_values(arch=arch)
    if case.must_fail:
        case.check_error(program, "cuda")
    yield
