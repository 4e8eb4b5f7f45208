"""Hand-written tile programs on tcgen05: what stays in tensor memory, who issues each dot, and what falls back."""

from pathlib import Path

import numpy as np
import pytest

import vyre_dialect
from support import random_tiles
from support.kernels import small_integers
from support.tiles import check, tile_program
from support.toolchain import assemble

ATTENTION = Path(__file__).parents[3] / "examples" / "attention.mlir"


def product(rows, start, loop="%c0 to %c96", threads=128, schedule=""):
    """C = A B for 2 tiles in turn, from the sums that `start` makes."""
    sums = f"<{rows}x48xf32>"
    body = f"""
    %zero = arith.constant 0.0 : f32
    scf.for %col = %c0 to %c96 step %c48 {{
      %start = {start} -> {sums}
      %d = scf.for %k = {loop} step %c32 iter_args(%c = %start) -> ({sums}) {{
        %a = vyre.tile.load %A[%c0, %k] : %A? -> <{rows}x32xf16>
        %b = vyre.tile.load %B[%k, %col] : %B? -> <32x48xf16>
        %next = vyre.tile.dot %a, %b, %c : <{rows}x32xf16>, <32x48xf16>, {sums}
        scf.yield %next : {sums}
      }}
      vyre.tile.store %d, %C[%c0, %col] : {sums}, %C?
    }}"""
    a, b = small_integers((rows, 96), np.float16), small_integers((96, 96), np.float16, 1)
    text = tile_program({"A": f"{rows}x96xf16", "B": "96x96xf16", "C": f"{rows}x96xf32"}, body, threads, 1, schedule)
    return text, [a, b, small_integers((rows, 96), np.float32, 2)]


ZEROS, OLD = "vyre.tile.splat %zero : f32", "vyre.tile.load %C[%c0, %col] : %C?"


@pytest.mark.parametrize(("rows", "threads"), [(64, 128), (128, 128), (128, 256), (256, 256), (256, 512)])
def test_sums_that_start_as_zero_are_never_stored(rows, threads):
    text, (a, b, c) = product(rows, ZEROS, threads=threads)
    program = check(text, [a, b, c], a @ b, "sm_100a", interpret=rows == 64)
    assert "tcgen05.ld" in program.ptx and "tcgen05.st" not in program.ptx


def test_other_sums_are_stored_once_before_their_loop():
    text, (a, b, c) = product(64, OLD)
    program = check(text, [a, b, c], a @ b + c, "sm_100a")
    assert "tcgen05.st" in program.ptx and program.ptx.count("tcgen05.wait::ld") == 1


def test_a_loop_that_may_not_run_leaves_zeros():
    text, (a, b, c) = product(64, ZEROS, loop="%col to %c48")
    check(text, [a, b, c], np.hstack([a[:, :64] @ b[:64, :48], 0 * c[:, 48:]]), "sm_100a")


def test_attention_has_an_issuer_for_each_product():
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 300, 64)).astype(np.float16)
    weights = np.tril(np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) / 8))
    wanted = weights @ v / weights.sum(axis=2, keepdims=True)
    program = check(ATTENTION.read_text(), [q, k, v, 0 * q], wanted, "sm_100a", tolerance=2e-3, interpret=False)
    assert program.ptx.count("elect.sync") == 2 and "tcgen05.st.sync.aligned.16x128b" in program.ptx
    assembly = assemble(program.ptx)
    assert not assembly.warnings and not any(each.spill_bytes for each in assembly.resources.values())


def test_what_does_not_suit_runs_on_warps_with_a_remark():
    text, (a, b, c) = product(192, ZEROS)
    program = check(text, [a, b, c], a @ b, "sm_100a", interpret=False)
    assert "mma.sync" in program.ptx and "no tcgen05: it has no form" in str(program.remarks)
    with pytest.raises(vyre_dialect.CompileError, match="tcgen05 has no form"):
        vyre_dialect.compile(product(192, ZEROS, schedule='path = "tcgen05"')[0], "sm_100a")


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed):
    assert random_tiles.check(seed, "sm_100a")
