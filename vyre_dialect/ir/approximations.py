"""What the PTX and WGSL functions share: polynomials for f32, with the constant coefficient first, and digits of pi."""

import math
from collections.abc import Callable
from functools import cache


def _fitted(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The polynomial that meets `function` at the Chebyshev nodes of `low..high`."""
    nodes = [low + (high - low) * math.sin(math.pi * (n + 0.5) / (2 * degree + 2)) ** 2 for n in range(degree + 1)]
    differences = [function(node) for node in nodes]
    for order in range(1, degree + 1):
        for n in reversed(range(order, degree + 1)):
            differences[n] = (differences[n] - differences[n - 1]) / (nodes[n] - nodes[n - order])
    coefficients: list[float] = []
    for node, difference in zip(reversed(nodes), reversed(differences), strict=True):
        pairs = zip([difference, *coefficients], [*coefficients, 0], strict=True)
        coefficients = [lower - node * same for lower, same in pairs]
    return coefficients


# Below the edge, tanh(x) = x + x^3 * tail(x^2).
TANH_EDGE = 0.625
TANH_TAIL = _fitted(lambda z: (math.tanh(z**0.5) / z**0.5 - 1) / z, 0, TANH_EDGE**2, 4)

# Below 1, erf(x) = x + x * tail(x^2). From there to the end, where it rounds to 1, it is 1 - 2^log2_erfc(x - 1).
ERF_END = 4.0
ERF_TAIL = _fitted(lambda z: math.erf(z**0.5) / z**0.5 - 1, 0, 1, 6)
LOG2_ERFC = _fitted(lambda t: math.log2(math.erfc(t + 1)), 0, ERF_END - 1, 8)

# log2(erfc(x)) = x * tail(x). Minimax fits over 0..4.6 of erfc's error, as a share of the less of erf and erfc + 2^-14.
# The first is within 2^-13 and falls for ever. The second is within 2^-17, and must be held at the end of the fit.
ROUGH_LOG2_ERFC = (-1.62772451, -0.921290053, -0.143032224, 0.0258682702, -0.00216080433)
FAST_LOG2_ERFC = (-1.62791729, -0.918079495, -0.150301594, 0.0318737411, -0.00425188134, 0.000260353586)
FAST_ERFC_END = 4.6

# Up to the end, where it vanishes, erfc(x) = exp(-x^2) * ratio(t) / (1 + 2x), with t = (x - 2) / (x + 2).
ERFC_END = 10.25


def _erfc_ratio(t: float) -> float:
    x = 2 * (1 + t) / (1 - t)
    return math.erfc(x) * math.exp(x * x) * (1 + 2 * x)


ERFC_RATIO = _fitted(_erfc_ratio, -1, (ERFC_END - 2) / (ERFC_END + 2), 10)

PI_BITS = 1400  # enough to reduce the largest f64


@cache
def scaled_pi() -> int:
    """Pi times two to the `PI_BITS`, by Machin's formula."""

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** k * ((1 << PI_BITS) // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(PI_BITS // 4))

    return 16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239)
