"""A running maximum over blocks, whose own maxima have another rule for NaN."""

import numpy as np
import pytest

import vyre_dialect

LOG_SUM_EXP = """
func.func @main(%X: memref<3x4x8xf32>, %seen: memref<4x8xi1>, %Y: memref<3xf32>) {
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 3 {
    %top, %total = affine.for %b = 0 to 4 iter_args(%m = %lowest, %l = %zero) -> (f32, f32) {
      %most = affine.for %j = 0 to 8 iter_args(%acc = %lowest) -> f32 {
        %is_seen = affine.load %seen[%b, %j] : memref<4x8xi1>
        %x = affine.load %X[%i, %b, %j] : memref<3x4x8xf32>
        %greater = arith.INNER %acc, %x : f32
        %next = arith.select %is_seen, %greater, %acc : f32
        affine.yield %next : f32
      }
      %new = arith.OUTER %m, %most : f32
      %part = affine.for %j = 0 to 8 iter_args(%acc = %zero) -> f32 {
        %is_seen = affine.load %seen[%b, %j] : memref<4x8xi1>
        %x = affine.load %X[%i, %b, %j] : memref<3x4x8xf32>
        %less = arith.subf %x, %new : f32
        %e = math.exp %less : f32
        %term = arith.select %is_seen, %e, %zero : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      %fall = arith.subf %m, %new : f32
      %fade = math.exp %fall : f32
      %kept = arith.mulf %l, %fade : f32
      %sum = arith.addf %kept, %part : f32
      affine.yield %new, %sum : f32, f32
    }
    %log = math.log %total : f32
    %y = arith.addf %top, %log : f32
    affine.store %y, %Y[%i] : memref<3xf32>
  }
  return
}"""


@pytest.mark.parametrize("outer", ["maximumf", "maxnumf"])
@pytest.mark.parametrize("inner", ["maximumf", "maxnumf"])
def test_a_wholly_hidden_block_leaves_the_maximum_as_it_is(inner, outer):
    x, y = np.random.default_rng(0).normal(size=(3, 4, 8)).astype(np.float32), np.zeros(3, np.float32)
    seen = np.ones((4, 8), np.bool_)
    seen[2] = False
    vyre_dialect.compile(LOG_SUM_EXP.replace("INNER", inner).replace("OUTER", outer), "sm_80")(x, seen, y, device="sim")
    np.testing.assert_allclose(y, np.log(np.exp(x[:, seen].astype(np.float64)).sum(1)), rtol=1e-5)
