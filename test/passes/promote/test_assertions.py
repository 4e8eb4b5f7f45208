"""Assertions inside promoted nests are still checked, and keep nothing from being promoted or fused."""

import numpy as np
import pytest

import vyre_dialect

_PRODUCT = """
func.func @main(%A: memref<8x16xf16>, %B: memref<16x8xf16>, %R: memref<16xi32>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  %limit = arith.constant 1000.0 : f32
  %c4 = arith.constant 4 : index
  %rows = arith.constant 16 : i32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %r = affine.load %R[%k] : memref<16xi32>
        %is_row = arith.cmpi ult, %r, %rows : i32
        INSIDE
        %row = arith.index_cast %r : i32 to index
        %a = affine.load %A[%i, %k] : memref<8x16xf16>
        %b = memref.load %B[%row, %j] : memref<16x8xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %next = math.fma %aw, %bw, %acc : f32
        affine.yield %next : f32
      }
      %is_small = arith.cmpf olt, %sum, %limit : f32
      %is_early = arith.cmpi slt, %i, %c4 : index
      AFTER
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}"""
ON_THE_INDEX = 'cf.assert %is_row, "no such row"'
ON_THE_SUM = 'cf.assert %is_small, "too large"'


def compiled(inside="", after="", arch="sm_80"):
    return vyre_dialect.compile(_PRODUCT.replace("INSIDE", inside).replace("AFTER", after), arch)


def arguments():
    rng = np.random.default_rng(0)
    a, b = (rng.integers(1, 4, shape).astype(np.float16) for shape in ((8, 16), (16, 8)))
    return a, b, rng.permutation(16).astype(np.int32), np.zeros((8, 8), np.float32)


def check_passes(program, a, b, rows, y):
    program(a, b, rows, y, device="sim")
    np.testing.assert_array_equal(y, a.astype(np.float32) @ b[rows])


def launches(program):
    return sum(step["op"] == "launch" for step in program.launch["functions"]["main"]["steps"])


def test_an_index_is_checked_before_the_product_reads_through_it():
    program, (a, b, rows, y) = compiled(inside=f'{ON_THE_INDEX} cf.assert %is_row, "again"'), arguments()
    assert (len(program.schedules), launches(program)) == (1, 2)
    check_passes(program, a, b, rows, y)
    rows[9] = 1 << 20
    with pytest.raises(vyre_dialect.VyreError, match=r":12:9.*no such row"):
        program(a, b, rows, y, device="sim")


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_a_sum_is_checked_in_its_epilogue(arch):
    program, (a, b, rows, y) = compiled(after=ON_THE_SUM, arch=arch), arguments()
    assert (len(program.schedules), launches(program)) == (1, 1)
    check_passes(program, a, b, rows, y)
    a[7] = 500
    with pytest.raises(vyre_dialect.VyreError, match="too large"):
        program(a, b, rows, y, device="sim")


def test_a_guarded_assertion_keeps_its_guard():
    program, (a, b, rows, y) = compiled(ON_THE_INDEX, f"scf.if %is_early {{ {ON_THE_SUM} }}"), arguments()
    assert len(program.schedules) == 1
    a[4] = 500
    check_passes(program, a, b, rows, y)
    a[3] = 500
    with pytest.raises(vyre_dialect.VyreError, match="too large"):
        program(a, b, rows, y, device="sim")


@pytest.mark.parametrize("column", [0, 1])
def test_an_iteration_that_is_taken_out_of_its_loop_is_checked_too(column):
    """The first one also clears the sum. What remains is one iteration, so the two are merged again."""
    text = """func.func @main(%X: memref<300x2xf32>, %Y: memref<300xf32>) {
      %zero = arith.constant 0.0 : f32
      %c0 = arith.constant 0 : index
      affine.for %i = 0 to 300 {
        affine.for %k = 0 to 2 {
          %x = affine.load %X[%i, %k] : memref<300x2xf32>
          %is_natural = arith.cmpf oge, %x, %zero : f32
          cf.assert %is_natural, "negative"
          %is_first = arith.cmpi eq, %k, %c0 : index
          scf.if %is_first {
            memref.store %zero, %Y[%i] : memref<300xf32>
          }
          %old = affine.load %Y[%i] : memref<300xf32>
          %new = arith.addf %old, %x : f32
          affine.store %new, %Y[%i] : memref<300xf32>
        }
      }
      return
    }"""
    program, x, y = vyre_dialect.compile(text, "sm_80"), np.ones((300, 2), np.float32), np.ones(300, np.float32)
    program(x, y, device="sim")
    assert (y == 2).all()
    x[7, column] = -1
    with pytest.raises(vyre_dialect.VyreError, match="negative"):
        program(x, y, device="sim")
