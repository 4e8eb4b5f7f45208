"""Tile programs written by hand, in the interpreter after each pass and as kernels."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import vyre_dialect
from support import random_tiles
from support.kernels import small_integers
from support.products import product
from support.tiles import after_each_step, check, tile_program
from support.toolchain import main_loop
from vyre_dialect.runtime.analysis.tile_interpreter import interpret_tiles

ATTENTION = (Path(__file__).parents[3] / "examples" / "attention.mlir").read_text()
ZERO = "%zero = arith.constant 0.0 : f32\n"


def combining(op, type="f32"):
    return f"{{ ^bb0(%x: {type}, %y: {type}): %z = arith.{op} %x, %y : {type}  vyre.tile.yield %z : {type} }}\n"


def attention(heads, length, depth=64):
    q, k, v = np.random.default_rng(0).normal(size=(3, heads, length, depth)).astype(np.float16)
    scores = q.astype(np.float64) @ k.astype(np.float64).swapaxes(1, 2) / 8
    weights = np.exp(scores) * np.tri(length)
    return [q, k, v, np.zeros_like(q)], weights / weights.sum(2, keepdims=True) @ v.astype(np.float64)


@pytest.mark.parametrize(
    ("arch", "instructions"),
    [("sm_80", ["cp.async.cg", "ldmatrix", "mma.sync"]), ("sm_90a", ["cp.async.bulk.tensor", "wgmma.mma_async"])],
)
def test_attention(arch, instructions):
    assert len(ATTENTION.splitlines()) <= 80 and "barrier" not in ATTENTION
    arguments, wanted = attention(2, 200)
    program = check(ATTENTION, arguments, wanted, arch, tolerance=2e-3, interpret=False)
    assert all(instruction in program.ptx for instruction in instructions)
    assert not program.remarks
    loop, resources = main_loop(program.ptx)
    assert resources.spill_bytes == 0
    assert not loop.by_opcode["STS"], "scores and weights stay in registers"
    assert program.profile(*arguments)[1].totals.bank_conflicts == 0


def resized_attention(queries, depth, threads):
    """A tile of keys is as long as a head is deep, and may now reach past the last query's."""
    sizes = {"128x64": f"{queries}x{depth}", "64x64": f"{depth}x{depth}", "128x1": f"{queries}x1", "?x64": f"?x{depth}"}
    sizes |= {f"constant {old}": f"constant {new}" for old, new in ((64, depth), (128, queries), (256, threads))}
    sizes['{edges = ["none", "none"]}'] = "padding(%lowest : f32)"
    return re.sub("|".join(map(re.escape, sizes)), lambda match: sizes[match[0]], ATTENTION)


@pytest.mark.parametrize("arch", ["sm_70", "sm_75", "sm_90a"])
def test_attention_with_heads_of_80(arch):
    check(resized_attention(64, 80, 128), *attention(1, 90, 80), arch, tolerance=2e-3, interpret=False)


def test_each_pass_keeps_attentions_values():
    check(resized_attention(16, 16, 32), *attention(1, 20, 16), tolerance=2e-3)


@pytest.mark.parametrize("arch", ["sm_80", "wgpu"])
@pytest.mark.parametrize(("rows", "cols", "axis", "threads"), [(4, 256, 1, 128), (24, 40, 0, 96), (3, 5, 1, 64)])
def test_padding_stays_out_of_a_maximum(rows, cols, axis, threads, arch):
    whole, reduced = f"<{rows}x{cols}xf32>", f"<{rows}x1xf32>" if axis else f"<1x{cols}xf32>"
    text = tile_program(
        {"X": "?x?xf32", "Y": "?x?xf32"},
        f"""%lowest = arith.constant 0xFF800000 : f32
        %xs = vyre.tile.load %X[%c0, %c0] padding(%lowest : f32) : %X? -> {whole}
        %top = vyre.tile.reduce %xs along {axis} : {whole} -> {reduced} {combining("maximumf")}
        %tops = vyre.tile.broadcast %top : {reduced} -> {whole}
        %ys = vyre.tile.map %xs, %tops : {whole}, {whole} -> {whole} {combining("subf")}
        vyre.tile.store %ys, %Y[%c0, %c0] : {whole}, %Y?""",
        threads,
    )
    x = small_integers((rows - 1, cols - 2), np.float32, low=-90) - 5
    check(text, [x, np.zeros_like(x)], x - x.max(axis, keepdims=True), arch)


def test_an_argmax_reduces_two_tiles():
    text = tile_program(
        {"X": "6x96xf32", "Y": "6x1xi32"},
        """%xs = vyre.tile.load %X[%c0, %c0] : %X? -> <6x96xf32>
        %places = vyre.tile.gather [%c0, %c0] below [%c6, %c96] -> <6x96xi32> {
        ^bb0(%i: index, %j: index): %n = arith.index_cast %j : index to i32  vyre.tile.yield %n : i32 }
        %top, %at = vyre.tile.reduce %xs, %places along 1 : <6x96xf32>, <6x96xi32> -> <6x1xf32>, <6x1xi32> {
        ^bb0(%x: f32, %i: i32, %y: f32, %j: i32):
          %is_more = arith.cmpf ogt, %x, %y : f32  %is_tie = arith.cmpf oeq, %x, %y : f32
          %first = arith.minsi %i, %j : i32  %winner = arith.select %is_more, %i, %j : i32
          %n = arith.select %is_tie, %first, %winner : i32  %z = arith.maximumf %x, %y : f32
          vyre.tile.yield %z, %n : f32, i32 }
        vyre.tile.store %at, %Y[%c0, %c0] : <6x1xi32>, %Y?""",
    )
    x = small_integers((6, 96), np.float32, low=-30)
    check(text, [x, np.zeros((6, 1), np.int32)], x.argmax(1, keepdims=True))


def k_loop(operands, dot="%a, %b", types="<64x32xf16>, <32x32xf16>", after=""):
    """C = the sum over 96 of k, in steps of 32."""
    return f"""{ZERO}%zeros = vyre.tile.splat %zero : f32 -> <64x32xf32>
    %sums = scf.for %k = %c0 to %c96 step %c32 iter_args(%old = %zeros) -> (<64x32xf32>) {{
      {operands}
      %new = vyre.tile.dot {dot}, %old : {types}, <64x32xf32>
      scf.yield %new : <64x32xf32>
    }}
    {after or "vyre.tile.store %sums, %C[%c0, %c0] : <64x32xf32>, %C?"}"""


LOAD_A = "%a = vyre.tile.load %A[%c0, %k] : %A? -> <64x32xf16>\n"
LOAD_B = "%b = vyre.tile.load %B[%k, %c0] : %B? -> <32x32xf16>\n"
A, B = small_integers((50, 88), np.float16), small_integers((88, 24), np.float16, seed=1)
C, MATRICES = np.zeros((50, 24), np.float32), {"A": "50x88xf16", "B": "88x24xf16", "C": "50x24xf32"}


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_gathered_rows(arch):
    rows = """%a = vyre.tile.gather [%c0, %k] below [%c50, %c88] -> <64x32xf16> {
    ^bb0(%i: index, %j: index):
      %row = memref.load %R[%i] : %R?  %x = memref.load %A[%row, %j] : %A?  vyre.tile.yield %x : f16 }\n"""
    order = np.random.default_rng(0).integers(0, 50, 50)
    program = check(
        tile_program({"R": "50xindex", **MATRICES}, k_loop(rows + LOAD_B)), [order, A, B, C], A[order] @ B, arch
    )
    assert "ld.global.nc.v4" in program.ptx
    assert ("TMA cannot load" in "".join(program.remarks)) == (arch == "sm_90a")


@pytest.mark.parametrize("arch", ["sm_70", "sm_80", "sm_90a"])
def test_a_prologue_works_on_fragments(arch):
    """Bytes are staged as they lie, and widened on their way from the stage into the MMA."""
    widened = """%bytes = vyre.tile.load %A[%c0, %k] : %A? -> <64x32xi8>
    %a = vyre.tile.map %bytes : <64x32xi8> -> <64x32xf16> {
    ^bb0(%x: i8): %y = arith.sitofp %x : i8 to f16  vyre.tile.yield %y : f16 }\n"""
    a = small_integers((50, 96), np.int8)
    text = tile_program({**MATRICES, "A": "50x96xi8"}, k_loop(widened + LOAD_B))
    program = check(text, [a, B, C], a[:, :88] @ B, arch)
    assert ("ld.global" in program.ptx) == (arch == "sm_70")
    assert bool(re.search(r"wgmma.mma_async\S+ \{[^}]*\}, \{", program.ptx)) == (arch == "sm_90a"), "a in registers"


@pytest.mark.parametrize(("arch", "schedule"), [("sm_80", "warps = [2, 2]"), ("sm_90a", "")])
def test_sums_become_the_right_operand_of_another_dot(arch, schedule):
    """They change threads on the way, through memory that the ring has left."""
    again = """%half = vyre.tile.map %sums : <64x32xf32> -> <64x32xf16> {
    ^bb0(%x: f32): %y = arith.truncf %x : f32 to f16  vyre.tile.yield %y : f16 }
    %left = vyre.tile.load %A[%c0, %c0] : %A? -> <64x64xf16>
    %more = vyre.tile.dot %left, %half, %sums : <64x64xf16>, <64x32xf16>, <64x32xf32>
    vyre.tile.store %more, %C[%c0, %c0] : <64x32xf32>, %C?"""
    first = A.astype(np.float64) @ B
    text = tile_program(MATRICES, k_loop(LOAD_A + LOAD_B, after=again), schedule=schedule)
    check(text, [A, B, C], first + A[:, :50] @ first, arch)
    assert ("memref.dealloc" in str(list(after_each_step(text, arch=arch))[-1][1])) == (arch == "sm_80")


def test_a_barrier_keeps_a_loops_loads_in_place():
    """Each iteration multiplies by what the one before it has stored."""
    body = f"""{ZERO}%zeros = vyre.tile.splat %zero : f32 -> <32x32xf32>
    %a = vyre.tile.load %A[%c0, %c0] : %A? -> <32x32xf32>
    scf.for %n = %c0 to %c3 step %c1 {{
      %old = vyre.tile.load %C[%c0, %c0] : %C? -> <32x32xf32>
      %new = vyre.tile.dot %a, %old, %zeros : <32x32xf32>, <32x32xf32>, <32x32xf32>
      vyre.tile.store %new, %C[%c0, %c0] : <32x32xf32>, %C?
      gpu.barrier
    }}"""
    a, c = (small_integers((32, 32), np.float32, seed) for seed in (0, 1))
    check(tile_program({"A": "32x32xf32", "C": "32x32xf32"}, body), [a, c], a @ a @ a @ c)


def test_a_tile_kernel_works_between_other_code():
    """It reads a view of a temporary that a loop has filled, and a later loop reads what it stores."""
    text = tile_program(
        {"X": "16x32xf32", "Y": "8x32xf32"},
        f"""%xs = vyre.tile.load %lower[%c0, %c0] : !lower -> <8x32xf32>
        %ys = vyre.tile.map %xs, %xs : <8x32xf32>, <8x32xf32> -> <8x32xf32> {combining("mulf")}
        vyre.tile.store %ys, %squares[%c0, %c0] : <8x32xf32>, %Y?""",
    )
    before = """%twice = memref.alloc() : memref<16x32xf32>  %squares = memref.alloc() : memref<8x32xf32>
    linalg.add ins(%X, %X : memref<16x32xf32>, memref<16x32xf32>) outs(%twice : memref<16x32xf32>)
    %lower = memref.subview %twice[8, 0] [8, 32] [1, 1] : memref<16x32xf32> to !lower
    gpu.launch"""
    after = "linalg.add ins(%squares, %Y : memref<8x32xf32>, memref<8x32xf32>) outs(%Y : memref<8x32xf32>)\nreturn"
    text = text.replace("gpu.launch", before).replace("return", after)
    x, y = small_integers((16, 32), np.float32), small_integers((8, 32), np.float32, seed=1)
    check(f"!lower = memref<8x32xf32, strided<[32, 1], offset: 256>>{text}", [x, y], y + 4 * x[8:] ** 2)


def test_a_branch_passes_tiles_on():
    body = f"""%xs = vyre.tile.load %X[%block, %c0, %c0] : %X? -> <8x24xf16>
    %is_first = arith.cmpi eq, %block, %c0 : index
    %ys = scf.if %is_first -> <8x24xf16> {{
      %twice = vyre.tile.map %xs, %xs : <8x24xf16>, <8x24xf16> -> <8x24xf16> {combining("addf", "f16")}
      scf.yield %twice : <8x24xf16>
    }} else {{
      scf.yield %xs : <8x24xf16>
    }}
    vyre.tile.store %ys, %Y[%block, %c0, %c1] : <8x24xf16>, %Y?"""
    x = small_integers((2, 8, 24), np.float16)
    wanted = np.pad(x * np.array([2, 1])[:, None, None], [(0, 0), (0, 0), (1, 0)])[..., :24]
    check(tile_program({"X": "2x8x24xf16", "Y": "2x8x24xf16"}, body, 32, blocks=2), [x, np.zeros_like(x)], wanted)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (product(20, 24, 56), {"tile": (16, 16, 16), "stages": 3}),
        (product(16, 16, 48, "u8", "i8", dynamic=True), {"tile": (16, 16, 32), "split_k": 2, "fill": "registers"}),
        (product(9, 16, 20, "f32"), {"tile": (16, 16, 8), "tf32": True, "repack": True}),
        (product(16, 8, 64, "f4E2M1FN", layout="nt"), {"arch": "sm_120a", "tile": (16, 8, 32), "stages": 1}),
        (product(70, 16, 56), {"arch": "sm_90a", "tile": (64, 16, 16), "stages": 2, "sm_count": 1}),
        (product(70, 16, 48), {"arch": "sm_90a", "tile": (64, 16, 16), "stages": 2, "cluster": 2, "flush": 32}),
        (product(9, 40, 48), {"arch": "sm_90a", "tile": (64, 16, 16), "stages": 2, "split_k": 2, "swap": True}),
        (product(70, 32, 32), {"arch": "sm_90a", "tile": (64, 16, 16), "sm_count": 1, "ping_pong": True}),
    ],
)
def test_each_pass_keeps_a_products_values(case, options):
    for _, module in after_each_step(case.text, **options):
        case.check_run(partial(interpret_tiles, module))


def test_random_programs():
    assert sum(map(random_tiles.check, range(6))) >= 4


def test_the_interpreter_tells_a_wrong_slot_and_a_false_promise():
    case = product(16, 16, 64)
    *_, (_, module) = after_each_step(case.text, tile=(16, 16, 16), stages=2)
    first_slot = re.search(r"vyre.tile.view %\w+(\[%\w+\])", str(module))[1]
    broken = re.sub(r"(?<=vyre.tile.view )(%\w+)\[%\w+\]", rf"\1{first_slot}", str(module))
    with pytest.raises(AssertionError, match="wrong values"):
        case.check_run(partial(interpret_tiles, vyre_dialect.parse(broken)))
    text = tile_program(MATRICES, k_loop(LOAD_A + LOAD_B.replace(" :", ' {edges = ["none", "none"]} :')))
    with pytest.raises(vyre_dialect.CompileError, match="its `edges` deny that"):
        interpret_tiles(vyre_dialect.parse(text), A, B, C.copy())
