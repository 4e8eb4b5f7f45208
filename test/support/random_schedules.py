"""Random sizes, types, targets and schedule options: each is refused by name or gives the right values."""

import random

from support.products import product
from vyre_dialect import CompileError

TYPES = [
    ("f16",),
    ("f16",),
    ("bf16",),
    ("f32",),
    ("f64",),
    ("i8", "u8"),
    ("i4", "u4"),
    ("f8E4M3FN", "f8E5M2"),
    ("f4E2M1FN", "f6E2M3FN"),
    ("f16", "i8"),
]
OPTIONS = {
    "warps": [1, 4, 8, (1, 2), (2, 2), (4, 1), (3, 1)],
    "stages": [1, 2, 3, 5],
    "line": [1, 2, 4, 8, 16],
    "arrangement": ["in-order", "padded", "swizzled"],
    "transport": ["manual", "ldmatrix", "wmma"],
    "fill": ["async", "registers", "none"],
    "group": [1, 2, 3],
    "split_k": [2, 3, 7],
    "cluster": [2],
    "flush": [0, 64, 256],
    "repack": [True],
    "adapt": [True],
    "swap": [True, False],
    "ping_pong": [True],
    "path": ["mma", "cooperative"],
}


def check(seed):
    """Whether the schedule was accepted."""
    rng = random.Random(seed)
    unit = rng.choice([1, 2, 4, 8, 16, 16, 16])
    m, n, k = (unit * rng.randint(1, 150 // unit) for _ in range(3))
    kinds = rng.choice(TYPES)
    a, b = rng.choice(kinds), rng.choice(kinds)
    is_float = "f16" in (a, b) or a[0] in "fb"
    case = product(
        m,
        n,
        k,
        a,
        b,
        sum="f32" if is_float and a != "f64" else None,
        out=rng.choice([None, None, "f16" if is_float else "i8"]),
        layout=rng.choice(["nt", "nt", "nn", "tn", "tt"]) + rng.choice("nnnt"),
        dynamic=rng.choice(["ijk", "i", "j", "ik"]) if rng.random() < 0.25 else "",
        add=rng.random() < 0.5,
    )
    options = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.15}
    if rng.random() < 0.7:
        options["tile"] = (
            rng.choice([16, 32, 48, 64, 64, 128]),
            rng.choice([8, 16, 24, 32, 48, 64, 96]),
            rng.choice([16, 32, 48, 64, 128]),
        )
    arch = rng.choice(["sm_70", "sm_75", "sm_80", "sm_89", "sm_90a", "sm_90a", "sm_90a", "sm_120a"])
    options |= {"arch": arch, "tf32": rng.random() < 0.6, "sm_count": rng.choice([1, 3, 100])}
    print(case.header["args"], options)
    try:
        case.check_values(**options)
    except CompileError as error:
        assert any(fix in error.message for fix in ("; use ", "; drop ", "cannot be shared evenly", "; make ")), error
        return False
    return True
