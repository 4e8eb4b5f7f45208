"""Each source dialect keeps its meaning: in the normal form, and all the way to the simulator."""

import pytest

from support.normal_form import check_normal_form, normalized, programs

ON_THE_HOST = programs("loops", "memrefs", "tensors", "vectors")


@pytest.mark.parametrize("case", ON_THE_HOST, ids=str)
def test_normal_form(case):
    check_normal_form(case)


@pytest.mark.parametrize("case", ON_THE_HOST + programs("kernels", "warps"), ids=str)
def test_compiled(case):
    case.check()


def test_spelled_out_divisions_become_divisions_again():
    (case,) = (case for case in ON_THE_HOST if case.name == "divisions_spelled_in_selects")
    assert not any(op.name == "arith.cmpi" for op in normalized(case.text).walk())


def test_work_between_two_products_follows_the_first():
    (case,) = (case for case in ON_THE_HOST if case.name == "cast_between_two_products")
    assert ["promoted to wgmma" in remark for remark in case.check(arch="sm_90a").remarks].count(True) == 2
