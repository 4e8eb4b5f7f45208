"""Each source dialect keeps its meaning: in the normal form, and all the way to the simulator."""

import pytest

from support.normal_form import check_normal_form, programs

ON_THE_HOST = programs("loops", "memrefs", "tensors", "vectors")


@pytest.mark.parametrize("case", ON_THE_HOST, ids=str)
def test_normal_form(case):
    check_normal_form(case)


@pytest.mark.parametrize("case", ON_THE_HOST + programs("kernels"), ids=str)
def test_compiled(case):
    case.check()
