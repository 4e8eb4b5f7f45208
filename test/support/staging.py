"""Every way to stage operands, against numpy. As a script it runs all combinations; the tests run a pairwise cover."""

import random
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from itertools import product as all_of
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.products import product

CHOICES = {
    "arrangement": ["in-order", "padded", "swizzled"],
    "transport": ["manual", "ldmatrix", "wmma"],
    "fill": [("async", 1), ("async", 3), ("registers", 1), ("registers", 2), ("none", 0)],
    "line": [2, 4, 8, 16],
    "depth": [16, 32, 64],
    "layout": ["nn", "nt", "tn", "tt"],
    "element": ["f16", "bf16"],
}


def everything():
    combos = (dict(zip(CHOICES, values, strict=True)) for values in all_of(*CHOICES.values()))
    return [combo for combo in combos if (combo["arrangement"], combo["transport"]) != ("swizzled", "wmma")]


def pairwise():
    """A few combinations in which every two choices meet."""
    pool = [(combo, set(combinations(combo.items(), 2))) for combo in everything()]
    random.Random(0).shuffle(pool)
    missing, chosen = set().union(*(pairs for _, pairs in pool)), []
    while missing:
        combo, pairs = max(pool, key=lambda entry: len(entry[1] & missing))
        chosen.append(combo)
        missing -= pairs
    return chosen


def check(combo):
    """Two ragged tiles each way, of two by two warps with several fragments each, and a ring that wraps."""
    fill, stages = combo["fill"]
    options = {name: combo[name] for name in ("arrangement", "transport", "line")}
    case = product(80, 96, 4 * combo["depth"] + 16, combo["element"], layout=combo["layout"])
    program = case.check(tile=(64, 64, combo["depth"]), warps=(2, 2), fill=fill, stages=stages, **options)
    falls_back = combo["transport"] == "ldmatrix" and (fill == "none" or combo["line"] > 8)
    transport = "manual" if falls_back else combo["transport"]
    (schedule,) = program.schedules
    assert schedule == {**schedule, **options, "transport": transport, "fill": fill, "stages": stages}
    assert ("falls back to manual loads" in program.remarks[0]) == falls_back
    assert ("ldmatrix." in program.ptx) == (transport == "ldmatrix")
    assert ("wmma.load" in program.ptx) == (transport == "wmma")
    assert ("cp.async" in program.ptx) == (fill == "async")


def _problem(combo):
    try:
        check(combo)
    except Exception as error:
        return f"{combo}: {type(error).__name__}: {error}"


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        problems = [problem for problem in pool.map(_problem, everything(), chunksize=20) if problem]
    print(*problems, f"{len(everything()) - len(problems)} passed, {len(problems)} failed", sep="\n")
    sys.exit(bool(problems))
