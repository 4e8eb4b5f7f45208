"""Runs the matrix products that other compilers emitted, as they are or with a part of their text replaced."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np

from vyre_dialect import sim

FOLDER = Path(__file__).parents[1] / "data" / "foreign-ptx"


def stored(values, dtype):
    array = values.astype(getattr(ml_dtypes, dtype, dtype))
    if dtype != "float4_e2m1fn":
        return array
    nibbles = array.view(np.uint8)
    return np.ascontiguousarray(nibbles[..., 0::2] | nibbles[..., 1::2] << 4)


def check_matmul(name, edit=str, values=None, **options):
    """`values` gives, by a parameter's name, what to draw its elements from."""
    path = FOLDER / "matmul" / f"{name}.ptx"
    launch, rng = json.loads(path.with_suffix(".json").read_text()), np.random.default_rng(0)
    exact, buffers, args = {"np": np}, {}, []
    for parameter in launch["params"]:
        name = parameter["name"]
        if parameter["kind"] in ("null", "scalar"):
            args.append(np.dtype(parameter.get("dtype", "uint64")).type(parameter.get("value", 0)))
            continue
        usual = parameter.get("values", [0.5, 1, 2] if name in ("sa", "sb") else range(-2, 3))
        exact[name] = rng.choice(np.array((values or {}).get(name, usual), np.float64), parameter["shape"])
        array = buffers[name] = stored(exact[name], parameter["dtype"])
        tiling = parameter.get("tensor_map")
        args.append(sim.TensorMap(array, tuple(tiling["box"]), tiling["swizzle_bytes"]) if tiling else array)
    profile = sim.run_ptx(
        edit(path.read_text()), launch["entry"], grid=launch["grid"], block=launch["block"], args=args,
        shared_bytes=launch["dynamic_shared_bytes"], **options,
    )  # fmt: skip
    exec(launch["expect"], exact)
    np.testing.assert_array_equal(buffers["c"], exact["c"].astype(buffers["c"].dtype))
    return profile
