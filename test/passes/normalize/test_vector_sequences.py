"""Scatters, compressing stores, expanding loads and scans, as loops on the host and as scalars in a kernel."""

import numpy as np
import pytest

import vyre_dialect

MEMORY, VECTOR, MASK = "memref<?xi32>", "vector<8xi32>", "vector<8xi1>"
START = np.array([5, -2, 7, 0, -9, 3, 3, 1, 20, 21, 22, 23], np.int32)
IS_SET = START[:8] > 0


@pytest.fixture(params=["host", "kernel"])
def run(request):
    """The body has %v, the first 8 values of %A, and %mask, where those are positive. Gives %A afterwards."""

    def run(body):
        body = f"""%v = vector.load %A[%c0] : {MEMORY}, {VECTOR}
          %zeros = arith.constant dense<0> : {VECTOR}
          %mask = arith.cmpi sgt, %v, %zeros : {VECTOR}
          {body}"""
        if request.param == "kernel":
            body = f"""gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
              threads(%x, %y, %z) in (%sx = %c1, %sy = %c1, %sz = %c1) {{ {body}
              gpu.terminator }}"""
        source = f"""func.func @f(%A: {MEMORY}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c8 = arith.constant 8 : index
          {body}
          return
        }}"""
        values = START.copy()
        vyre_dialect.compile(source, "sm_80")(values, device="sim")
        return values.tolist()

    return run


def test_a_scatter_into_the_memory_that_it_read(run):
    got = run(f"""%values = arith.constant dense<[10, 11, 12, 13, 14, 15, 16, 17]> : {VECTOR}
      vector.scatter %A[%c1][%v], %mask, %values : {MEMORY}, {VECTOR}, {MASK}, {VECTOR}""")
    assert got == [5, -2, 17, 0, 16, 3, 10, 1, 12, 21, 22, 23]


def test_a_compressing_store_over_its_source(run):
    got = run(f"vector.compressstore %A[%c1], %mask, %v : {MEMORY}, {MASK}, {VECTOR}")
    assert got == [5, *START[:8][IS_SET], *START[6:]]


def test_an_expanding_load(run):
    got = run(f"""%e = vector.expandload %A[%c1], %mask, %v : {MEMORY}, {MASK}, {VECTOR} into {VECTOR}
      vector.store %e, %A[%c0] : {MEMORY}, {VECTOR}""")
    expected = START.copy()
    expected[:8][IS_SET] = START[1:6]
    assert got == expected.tolist()


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize(("axis", "kind", "function"), [(0, "add", np.add), (1, "maxsi", np.maximum)])
def test_scans(run, axis, kind, function, inclusive):
    count = (4, 2)[axis]
    matrix, rest = "vector<2x4xi32>", f"vector<{count}xi32>"
    got = run(f"""%m = vector.shape_cast %v : {VECTOR} to {matrix}
      %initial = arith.constant dense<6> : {rest}
      %s:2 = vector.scan <{kind}>, %m, %initial {{inclusive = {str(inclusive).lower()}, reduction_dim = {axis}}}
        : {matrix}, {rest}
      %flat = vector.shape_cast %s#0 : {matrix} to {VECTOR}
      vector.store %flat, %A[%c0] : {MEMORY}, {VECTOR}
      vector.store %s#1, %A[%c8] : {MEMORY}, {rest}""")
    terms = START[:8].reshape(2, 4)
    totals = function.accumulate(terms if inclusive else np.delete(np.insert(terms, 0, 6, axis), -1, axis), axis)
    assert got == [*totals.flat, *totals.take(-1, axis), *START[8 + count :]]
