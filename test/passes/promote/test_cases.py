"""The programs in test/data/promote. Besides the usual header, each gives its `contracts`, and perhaps a `remark`."""

import pytest

from support.cases import FOLDER, Case
from support.promotion import promote, summary

_TEXTS = [path.read_text(encoding="utf-8") for path in sorted((FOLDER.parent / "promote").glob("*.mlir"))]
_CASES = [Case.of(piece) for text in _TEXTS for piece in text.split("// -----")]


@pytest.fixture(params=_CASES, ids=lambda case: case.header["name"])
def case(request) -> Case:
    return Case(request.param.header["name"], request.param.text, {"expect": "either", **request.param.header})


def test_contracts_and_remarks(case):
    options = {option.removesuffix("=true"): True for option in case.header.get("options", "").split()}
    module, remarks = promote(case.text, **options)
    assert summary(module) == case.header["contracts"]
    refusals = [remark for remark in remarks if "fused into" not in remark]
    if wanted := case.header.get("remark"):
        assert wanted in refusals[0]
        assert len({refusal.split(": remark")[0] for refusal in refusals}) == len(refusals)
    else:
        assert not refusals


def test_values(case):
    case.check()


def test_values_unpromoted(case):
    assert not case.check_values(promote=False).schedules
