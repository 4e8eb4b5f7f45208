"""A warp gives a stage back to TMA only once its loads from it are over, which the simulator cannot check."""

import re

import numpy as np
import pytest

import vyre_dialect
from support.quantised import Quantised
from support.tiles import check, tile_program

EVENTS = re.compile(
    r"(?P<load>ldmatrix|ld\.shared)|(?P<release>mbarrier\.arrive\.shared)|"
    r"(?P<end>fence\.proxy\.async|wgmma\.wait_group|tcgen05\.wait::st)"
)


def after_loads(ptx):
    """What follows the loads from stages. With tcgen05 and wgmma, the waits are for instructions that took them."""
    return set(re.findall(r"load (?!load)(\w+)", " ".join(event.lastgroup for event in EVENTS.finditer(ptx))))


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])
def test_unpacked_weights_need_no_fence(arch):
    text, arrays, expected = Quantised("bytes", (16, 128, 512)).build()
    program = vyre_dialect.compile(text, arch, swap=True, split_k=1, stages=2, tile=(128, 16, 128))
    program(*arrays, device="sim")
    np.testing.assert_array_equal(arrays[-1], expected)
    assert after_loads(program.ptx) == {"end"} and "fence.proxy" not in program.ptx


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a"])
def test_a_tile_that_is_also_summed_is_fenced(arch):
    body = """%zero = arith.constant 0.0 : f32  %depth = arith.constant 96 : index
      %zeros = vyre.tile.splat %zero : f32 -> <64x16xf32>
      %sums:2 = scf.for %k = %c0 to %depth step %c16 iter_args(%old = %zeros, %seen = %zeros)
          -> (<64x16xf32>, <64x16xf32>) {
        %a = vyre.tile.load %A[%c0, %k] : %A? -> <64x16xf16>
        %b = vyre.tile.load %B[%c0, %k] : %B? -> <16x16xf16>
        %new = vyre.tile.dot %a, transpose %b, %old : <64x16xf16>, <16x16xf16>, <64x16xf32>
        %more = vyre.tile.map %seen, %a : <64x16xf32>, <64x16xf16> -> <64x16xf32> {
        ^bb0(%s: f32, %x: f16):
          %w = arith.extf %x : f16 to f32  %sum = arith.addf %s, %w : f32  vyre.tile.yield %sum : f32 }
        scf.yield %new, %more : <64x16xf32>, <64x16xf32>
      }
      %both = vyre.tile.map %sums#0, %sums#1 : <64x16xf32>, <64x16xf32> -> <64x16xf32> {
      ^bb0(%x: f32, %y: f32): %sum = arith.addf %x, %y : f32  vyre.tile.yield %sum : f32 }
      vyre.tile.store %both, %C[%c0, %c0] : <64x16xf32>, %C?
    """
    text = tile_program({"A": "64x96xf16", "B": "16x96xf16", "C": "64x16xf32"}, body)
    a, b = (np.random.default_rng(0).integers(-2, 3, (rows, 96)).astype(np.float16) for rows in (64, 16))
    wanted = a.astype(np.float64) @ b.T + a.reshape(64, 6, 16).sum(axis=1)
    program = check(text, [a, b, np.zeros((64, 16), np.float32)], wanted, arch, interpret=False)
    assert after_loads(program.ptx) == {"end"}
    assert re.search(r"fence\.proxy\.async\S*\s+bar\.warp\.sync[^;]*;[^:]*mbarrier\.arrive", program.ptx)
