"""Proves that some polynomials cannot all be non-negative at once, by Fourier-Motzkin elimination."""

from collections.abc import Iterable

from vyre_dialect.passes.symbolic.poly import Monomial, Poly

_MOST_INEQUALITIES = 200  # at any step; past this, nothing is proven


def contradict(naturals: Iterable[Poly]) -> bool:
    """Each product of atoms counts as an unknown of its own, which can only hide a contradiction."""
    system = set(map(_tightened, naturals))
    unknowns = {monomial for poly in system for monomial in poly.terms if monomial}
    system.update(poly - poly.low for poly in (Poly({monomial: 1}) for monomial in unknowns))
    while not any(poly.high < 0 for poly in system):
        if not unknowns or len(system) > _MOST_INEQUALITIES:
            return False
        unknown = min(unknowns, key=lambda each: (_pairs(system, each), [atom.serial for atom in each]))
        unknowns.remove(unknown)
        below, above = _bounds_of(system, unknown)
        system = {poly for poly in system if unknown not in poly.terms}
        system.update(
            _tightened(low * -high.terms[unknown] + high * low.terms[unknown]) for low in below for high in above
        )
    return True


def _bounds_of(system: set[Poly], unknown: Monomial) -> tuple[list[Poly], list[Poly]]:
    """Those that bound `unknown` from below, and from above."""
    return [p for p in system if p.terms.get(unknown, 0) > 0], [p for p in system if p.terms.get(unknown, 0) < 0]


def _pairs(system: set[Poly], unknown: Monomial) -> int:
    below, above = _bounds_of(system, unknown)
    return len(below) * len(above)


def _tightened(poly: Poly) -> Poly:
    """`2 * x - 1` is natural only where `x - 1` is."""
    unit = (poly - poly.offset).divisor
    return Poly({monomial: factor // unit for monomial, factor in poly.terms.items()}) if unit > 1 else poly
