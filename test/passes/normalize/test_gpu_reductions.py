"""gpu.all_reduce and gpu.subgroup_reduce give numpy's values, in blocks of any shape."""

from math import prod

import numpy as np
import pytest

import vyre_dialect
from vyre_dialect.runtime.calls.scalars import scalar_type

KINDS = [
    ("add", "f32", np.add), ("add", "f16", np.add), ("mul", "i64", np.multiply), ("minsi", "i8", np.minimum),
    ("maxsi", "i32", np.maximum), ("xor", "i16", np.bitwise_xor), ("minimumf", "f64", np.minimum),
]  # fmt: skip
BLOCKS = [(1, 1, 1), (13, 1, 1), (64, 1, 1), (7, 3, 5), (32, 8, 4)]


def run(reduction, element, block, is_static=True):
    """Reduces each of two rows in turn, in a loop. Gives the rows and what each thread got."""
    rows = f"memref<2x?x?x?x{element}>"
    width = f"arith.constant {block[0]} : index" if is_static else f"memref.dim %in, %three : {rows}"
    source = f"""func.func @f(%in: {rows}, %out: {rows}) {{
      %one = arith.constant 1 : index
      %three = arith.constant 3 : index
      %width = {width}
      %height = arith.constant {block[1]} : index
      %depth = arith.constant {block[2]} : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
          threads(%x, %y, %z) in (%sx = %width, %sy = %height, %sz = %depth) {{
        affine.for %row = 0 to 2 {{
          %value = memref.load %in[%row, %z, %y, %x] : {rows}
          %total = {reduction} : ({element}) -> {element}
          memref.store %total, %out[%row, %z, %y, %x] : {rows}
        }}
        gpu.terminator
      }}
      return
    }}"""
    values = np.random.default_rng(0).choice([-7, -3, -1, 1, 3, 5], (2, *block[::-1]))
    values = values.astype(scalar_type(element).dtype)
    totals = np.zeros_like(values)
    vyre_dialect.compile(source, "sm_80")(values, totals, device="sim")
    return values.reshape(2, -1), totals.reshape(2, -1)


def by_group(function, values, groups):
    return np.stack([function.reduce(values[:, groups == group], axis=1) for group in groups], axis=1)


@pytest.mark.parametrize(("kind", "element", "function"), KINDS)
def test_kinds_and_types(kind, element, function):
    values, totals = run(f"gpu.all_reduce {kind} %value uniform {{}}", element, (45, 1, 1))
    assert (totals == function.reduce(values, axis=1, keepdims=True)).all()
    values, totals = run(f"gpu.subgroup_reduce {kind} %value", element, (45, 1, 1))
    assert (totals == by_group(function, values, np.arange(45) // 32)).all()


@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize("block", BLOCKS)
def test_a_body_in_any_block(block, is_static):
    body = "{ ^bb0(%a: i32, %b: i32): %sum = arith.addi %a, %b : i32  gpu.yield %sum : i32 }"
    values, totals = run(f"gpu.all_reduce %value {body}", "i32", block, is_static)
    assert (totals == values.sum(axis=1, keepdims=True)).all()


@pytest.mark.parametrize(("size", "stride"), [(32, 1), (4, 1), (4, 2), (1, 1)])
@pytest.mark.parametrize(("block", "is_static"), [((64, 1, 1), True), ((7, 3, 5), True), ((43, 1, 1), False)])
def test_clusters(block, is_static, size, stride):
    reduction = f"gpu.subgroup_reduce add %value uniform cluster(size = {size}, stride = {stride})"
    values, totals = run(reduction, "i32", block, is_static)
    threads = np.arange(prod(block))
    assert (totals == by_group(np.add, values, threads // (size * stride) * stride + threads % stride)).all()
