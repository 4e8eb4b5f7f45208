"""Parts of tiles in hand-written programs: slices, and the one cell of a reduced tile."""

import numpy as np
import pytest

from support.tiles import check, tile_program

SUM = "{ ^bb0(%x: f32, %y: f32): %s = arith.addf %x, %y : f32  vyre.tile.yield %s : f32 }"


@pytest.mark.parametrize(("rows", "cols", "moves"), [(64, 8, False), (8, 4, True)])
def test_slice_of_sums(rows, cols, moves):
    row = 64 - rows
    body = f"""
      %zero = arith.constant 0.0 : f32
      %a = vyre.tile.load %A[%c0, %c0] : %A? -> <64x16xf16>
      %zeros = vyre.tile.splat %zero : f32 -> <64x64xf32>
      %sums = vyre.tile.dot %a, transpose %a, %zeros : <64x16xf16>, <64x16xf16>, <64x64xf32>
      %part = vyre.tile.slice %sums[{row}, 24] : <64x64xf32> -> <{rows}x{cols}xf32>
      vyre.tile.store %part, %C[%c0, %c0] : <{rows}x{cols}xf32>, %C?
    """
    a = np.random.default_rng(0).integers(-3, 4, (64, 16)).astype(np.float16)
    text = tile_program({"A": "64x16xf16", "C": f"{rows}x{cols}xf32"}, body, schedule="warps = [4, 1]")
    program = check(text, [a, np.zeros((rows, cols), np.float32)], (a @ a.T)[row:, 24 : 24 + cols])
    assert ("st.shared" in program.ptx) == moves


@pytest.mark.parametrize("sign", [1, -1])
def test_branch_on_a_total(sign):
    body = f"""
      %zero = arith.constant 0.0 : f32
      %a = vyre.tile.load %A[%c0, %c0] : %A? -> <16x32xf32>
      %column = vyre.tile.reduce %a along 1 : <16x32xf32> -> <16x1xf32> {SUM}
      %cell = vyre.tile.reduce %column along 0 : <16x1xf32> -> <1x1xf32> {SUM}
      %total = vyre.tile.extract %cell : <1x1xf32> -> f32
      %is_positive = arith.cmpf ogt, %total, %zero : f32
      scf.if %is_positive {{ vyre.tile.store %a, %C[%c0, %c0] : <16x32xf32>, %C? }}
    """
    a = np.full((16, 32), -sign, np.float32)
    a[13, 7] = 600 * sign
    check(tile_program({"A": "16x32xf32", "C": "16x32xf32"}, body), [a, np.zeros_like(a)], a * (sign > 0))
