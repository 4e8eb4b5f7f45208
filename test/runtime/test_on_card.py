"""How the tests marked `gpu` run a case, shown on a mock card."""

from dataclasses import replace

import pytest

from support import mock_cuda
from support.cases import case
from support.mock_worker import MockWorker
from support.on_card import check_case
from vyre_dialect.tools.worker import WorkerLost


def test_a_case_that_must_fail_traps_on_the_card_for_each_target_and_spares_the_next():
    failing = case("numerics_assertion_fails")
    header = {"args": failing.header["args"], "setup": "I[:] = 0, 3, 7, 5, 1, 2", "numpy": "Y[:] = T[I.astype(int)]"}
    with mock_cuda.installed(sm=90), MockWorker() as worker:
        assert check_case(worker, failing) == ["sm_80", "sm_90a"]
        assert worker.launches == [1, 1]
        check_case(worker, replace(failing, header=header))
        assert worker.launches == [1, 1, 1, 1]
        with pytest.raises(WorkerLost):
            check_case(worker, replace(failing, header=header | {"expect": "error"}))
