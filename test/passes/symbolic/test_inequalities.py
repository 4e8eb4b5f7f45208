import random
from itertools import product

from vyre_dialect.passes.symbolic.inequalities import contradict
from vyre_dialect.passes.symbolic.poly import Poly, Symbol


def test_only_systems_without_a_solution_contradict():
    rng, symbols, proven = random.Random(0), [Symbol(name, -1, 3) for name in "xyz"], 0
    for _ in range(300):
        rows = [[rng.randint(-3, 3) for _ in range(4)] for _ in range(4)]
        system = [
            sum((Poly.of(symbol) * factor for symbol, factor in zip(symbols, row[1:], strict=True)), Poly.of(row[0]))
            for row in rows
        ]
        if contradict(system):
            proven += 1
            for x, y, z in product(range(-1, 4), repeat=3):
                assert any(c + a * x + b * y + d * z < 0 for c, a, b, d in rows)
    assert proven > 50
