"""Every program in test/data/cases computes what its header says."""

import pytest

from support.cases import cases


@pytest.mark.parametrize("case", cases(), ids=str)
def test_a_case_holds(case):
    case.check()
