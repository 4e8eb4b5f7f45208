"""The performance model against timings that others have published."""

import numpy as np
import pytest

from benchmarks import model
from benchmarks.published import timings
from vyre_dialect.isa.rates import AMPERE, BLACKWELL, HOPPER

ROWS = timings()


def test_the_parameters_are_those_of_the_fit():
    for fitted, shipped in zip(model.fit(ROWS).values(), (AMPERE, HOPPER, BLACKWELL), strict=True):
        assert vars(fitted) == pytest.approx(vars(shipped), rel=0.01)


def test_a_fit_predicts_rows_that_it_has_not_seen():
    sizes = np.expm1(abs(model.errors(ROWS[1::2], model.fit(ROWS[::2]))))
    assert np.median(sizes) < 0.1 and np.quantile(sizes, 0.9) < 0.3


@pytest.mark.parametrize("size", [1024, 4096])
def test_schedules_of_one_shape_are_ranked_as_they_were_timed(size):
    assert model.rank_correlation(ROWS, size) >= 0.8


@pytest.mark.parametrize("card", ["A100", "H100", "B200"])
def test_default_schedules_are_estimated_near_cublas(card):
    ratios = model.ratios_to_cublas(ROWS, card)
    assert np.mean((ratios >= 0.75) & (ratios <= 1.35)) >= 0.8
