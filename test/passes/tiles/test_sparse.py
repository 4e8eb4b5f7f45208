"""2:4 sparsity: packing, the two sparse MMAs, and dots on tiles."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import vyre_dialect
from support.kernels import run, small_integers
from support.tiles import check, tile_program
from support.toolchain import assemble, tensor_instructions
from vyre_dialect.tools.self_test.sparse import SparseWarpgroupProduct

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8}


def sparse(rows, k, dtype=np.float16):
    """Zeros among the kept values leave some groups with fewer than two."""
    is_kept = np.random.default_rng(k).permuted(np.tile([1, 1, 0, 0], (rows, k // 4, 1)), axis=2)
    return (small_integers((rows, k), np.int64) * is_kept.reshape(rows, k)).astype(dtype)


def test_packing():
    values, metadata = vyre_dialect.pack_sparse(np.array([[0, 5, 0, 7, 0, 0, np.nan, 0, *[0] * 8]], np.float16))
    np.testing.assert_array_equal(values, [[5, 7, 0, np.nan, 0, 0, 0, 0]])
    assert (metadata.tolist(), metadata.dtype, values.dtype) == ([[0x8D, 0x44]], np.uint8, np.float16)


def test_packing_names_the_first_bad_group():
    matrix = np.zeros((3, 16), np.int8)
    matrix[1, 9:12], matrix[2, :4] = 1, 1
    with pytest.raises(vyre_dialect.VyreError, match=r"not 2:4 sparse: \[1, 8:12\] is \[0, 1, 1, 1\]"):
        vyre_dialect.pack_sparse(matrix)
    with pytest.raises(vyre_dialect.VyreError, match="a multiple of 8"):
        vyre_dialect.pack_sparse(matrix[:, :12])


def program(element, is_transposed):
    """The edges of all three matrices cut through tiles, so that some metadata is padding."""
    sums = "i32" if element == "i8" else "f32"
    b_shape, b_place, b_tile = ("24x200", "%c0, %k", "32x128") if is_transposed else ("200x32", "%k, %c0", "128x32")
    body = f"""
    %zero = arith.constant {"0" if element == "i8" else "0.0"} : {sums}
    %zeros = vyre.tile.splat %zero : {sums} -> <64x32x{sums}>
    %d = scf.for %k = %c0 to %c200 step %c128 iter_args(%c = %zeros) -> (<64x32x{sums}>) {{
      %kept = arith.divui %k, %c2 : index
      %byte = arith.divui %k, %c8 : index
      %a = vyre.tile.load %A[%c0, %kept] : %A? -> <64x64x{element}>
      %e = vyre.tile.load %E[%c0, %byte] : %E? -> <64x16xi8>
      %b = vyre.tile.load %B[{b_place}] : %B? -> <{b_tile}x{element}>
      %next = vyre.tile.dot %a, {"transpose" * is_transposed} %b, %c metadata(%e : <64x16xi8>)
          : <64x64x{element}>, <{b_tile}x{element}>, <64x32x{sums}>
      scf.yield %next : <64x32x{sums}>
    }}
    vyre.tile.store %d, %C[%c0, %c0] : <64x32x{sums}>, %C?"""
    buffers = {"A": f"50x100x{element}", "E": "50x25xi8", "B": f"{b_shape}x{element}", "C": f"50x24x{sums}"}
    return tile_program(buffers, body)


@pytest.mark.parametrize(
    ("element", "is_transposed", "arch"),
    [("f16", True, "sm_80"), ("bf16", False, "sm_90a"), ("i8", True, "sm_100a"), ("i8", False, "sm_89")],
)
def test_a_sparse_dot(element, is_transposed, arch):
    a, b = sparse(50, 200, DTYPES[element]), small_integers((200, 32), DTYPES[element], 1)
    stored, c = b[:, :24].T.copy() if is_transposed else b, np.zeros((50, 24), np.int32 if element == "i8" else "f4")
    arguments, wanted = [*vyre_dialect.pack_sparse(a), stored, c], a.astype("f8") @ b[:, :24].astype("f8")
    compiled = check(program(element, is_transposed), arguments, wanted, arch, interpret=arch == "sm_80")
    assert "mma.sp::ordered_metadata" in compiled.ptx and "mma.sync" not in compiled.ptx
    assert all(".SP" in each for each in tensor_instructions(compiled.ptx))


def test_a_target_without_sparse_mma():
    with pytest.raises(vyre_dialect.CompileError, match="sm_75 has no sparse MMA"):
        vyre_dialect.compile(program("f16", True), "sm_75")


@pytest.mark.parametrize(("element", "selector"), [("f16", 0), ("bf16", 1)])
def test_a_sparse_warpgroup_mma(element, selector):
    workload = SparseWarpgroupProduct(element, selector)
    compiled, arguments = (
        vyre_dialect.compile(workload.source(), "sm_90a"),
        workload.arguments(np.random.default_rng(0)),
    )
    np.testing.assert_array_equal(run(compiled, *arguments)[-1], workload.wanted(arguments))
    assembly = assemble(compiled.ptx)
    assert not assembly.warnings and "HGMMA.SP" in assembly.sass


def test_a_k_major_b_needs_both_halves_in_its_panel():
    source = SparseWarpgroupProduct("f16").source()
    with pytest.raises(vyre_dialect.CompileError, match="reads 64 bytes of each row"):
        vyre_dialect.compile(source.replace("%stage_b[%c0, %c0]", "%stage_b[%c0, %c16]"), "sm_90a")


def test_the_example():
    weights, x, bias = sparse(128, 256), small_integers((70, 256), np.float16), np.arange(128, dtype=np.float32)
    text = (Path(__file__).parents[3] / "examples" / "sparse_linear.mlir").read_text()
    arguments = [x, *vyre_dialect.pack_sparse(weights), bias, np.zeros((70, 128), np.float32)]
    check(text, arguments, x.astype("f8") @ weights.T + bias, interpret=False)
