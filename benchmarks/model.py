"""Fits the performance model on published timings, and prints its errors: `python -m benchmarks.model`."""

from dataclasses import replace

import numpy as np

from benchmarks.published import timings
from vyre_dialect.isa.rates import AMPERE, BLACKWELL, HOPPER

_GENERATIONS = {80: AMPERE, 90: HOPPER, 100: BLACKWELL}
# Each parameter, the generations that share it, and where the search starts.
_PARAMETERS = [
    ("launch_microseconds", (80, 90, 100), 2),
    ("latency_cycles", (80, 90, 100), 700),
    ("barrier_cycles", (80, 90, 100), 50),
    ("throttling", (90, 100), 0.2),
    ("overlap", (80, 90, 100), 5),
    ("memory_share", (80, 90, 100), 0.9),
    *(("tensor_share", (sm,), 0.8) for sm in _GENERATIONS),
    *(("warp_mma_share", (sm,), 0.5) for sm in (90, 100)),
    *(("l2_bytes_per_cycle", (sm,), 40) for sm in _GENERATIONS),
]
_OUTLIER = 0.1  # an error beyond this counts by its size, not by its square
_ROUNDS, _FOLDS = 12, 3


def _fits(values):
    return {
        sm: replace(
            fit, **{name: value for (name, sms, _), value in zip(_PARAMETERS, values, strict=True) if sm in sms}
        )
        for sm, fit in _GENERATIONS.items()
    }


def _fastest(row, kernels, fits):
    card = replace(row.card, fit=fits[row.card.sm])
    return min(((kernel.pipeline(card).microseconds(card), kernel) for kernel in kernels), key=lambda pair: pair[0])


def errors(rows, fits=_GENERATIONS, kernels=None):
    """The logarithm of each estimate over its timing."""
    pairs = zip(rows, kernels or [row.kernels() for row in rows], strict=True)
    return np.log([_fastest(row, each, fits)[0] / row.microseconds for row, each in pairs])


def fit(rows):
    """Damped Gauss-Newton steps on the logarithms of the parameters."""
    logs, choices = np.log([start for _, _, start in _PARAMETERS]), [row.kernels() for row in rows]
    identity = np.eye(len(logs))
    for _ in range(_ROUNDS):
        fits = _fits(np.exp(logs))
        chosen = [[_fastest(row, each, fits)[1]] for row, each in zip(rows, choices, strict=True)]
        now = errors(rows, fits, chosen)
        slopes = np.array([(errors(rows, _fits(np.exp(logs + 1e-4 * unit)), chosen) - now) / 1e-4 for unit in identity])
        weighted = slopes / np.maximum(1, abs(now) / _OUTLIER)
        logs -= np.linalg.solve(weighted @ slopes.T + 0.05 * identity, weighted @ now)
    return _fits(np.exp(logs))


def left_out_errors(rows):
    """Each row's error under a fit on the other thirds of the rows."""
    found = np.empty(len(rows))
    for fold in range(_FOLDS):
        others = [row for number, row in enumerate(rows) if number % _FOLDS != fold]
        found[fold::_FOLDS] = errors(rows[fold::_FOLDS], fit(others))
    return found


def main():
    rows = timings()
    for sm, fitted in fit(rows).items():
        print(f"sm_{sm}:", *(f"{name}={value:.3g}" for name, value in vars(fitted).items()))
    print(f"\n{'error, on rows left out of the fit':<36}{'rows':>6}{'median':>8}{'9 in 10':>9}")
    sizes = np.expm1(abs(left_out_errors(rows)))
    kinds = np.array([row.schedule.get("mma", "cuBLAS") for row in rows])
    for kind, own in {"all": sizes, **{kind: sizes[kinds == kind] for kind in dict.fromkeys(kinds)}}.items():
        print(f"{kind:<36}{len(own):>6}{np.median(own):>8.0%}{np.quantile(own, 0.9):>9.0%}")


if __name__ == "__main__":
    main()
