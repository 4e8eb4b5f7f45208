"""Kernels as a person would write them with the warp-level and the warpgroup ops."""

import numpy as np
import pytest

from support.kernels import launched, lowered, run, small_integers
from support.toolchain import assemble

A, B, ACC = "!vyre.fragment<a, 16x16xf16>", "!vyre.fragment<b, 16x8xf16>", "!vyre.fragment<acc, 16x8xf32>"
PAIR = "vector<2xf16>"


def swizzled(shape: str) -> str:
    return f"memref<{shape}, #vyre.arrangement<swizzled>, 3>"


def checked(text: str, arch: str):
    program = lowered(text, arch)
    assert not assemble(program.ptx).warnings
    return program


def test_a_masked_epilogue_with_a_scale_for_each_row():
    cells = "".join(
        f"""
        %row{n} = vyre.row_index %t, %c{n} : {ACC}
        %col{n} = vyre.col_index %t, %c{n} : {ACC}
        %is_kept{n} = arith.cmpi ule, %col{n}, %row{n} : index
        scf.if %is_kept{n} {{
          %scale = memref.load %scales[%row{n}] : memref<16xf32>
          %scaled = arith.mulf %d#{n}, %scale : f32
          memref.store %scaled, %C[%row{n}, %col{n}] : memref<16x8xf32>
        }}"""
        for n in range(4)
    )
    body = f"""
    %zero = arith.constant 0.0 : f32
    %zeros = vyre.fill %zero : f32 -> {ACC}
    %sum = scf.for %k = %c0 to %c48 step %c16 iter_args(%acc = %zeros) -> {ACC} {{
      %a = vyre.load %A[%k, %c0] transposed : memref<48x17xf16> -> {A}
      %b = vyre.load %B[%k, %c0] : memref<?x?xf16> -> {B}
      %next = vyre.mma %a, %b, %acc : {A}, {B}, {ACC}
      scf.yield %next : {ACC}
    }}
    %d:4 = vyre.unpack %sum : {ACC} -> f32, f32, f32, f32
    {cells}"""
    signature = "%A: memref<48x17xf16>, %B: memref<?x?xf16>, %scales: memref<16xf32>, %C: memref<16x8xf32>"
    a, b, scales = small_integers((48, 17), np.float16), small_integers((48, 9), np.float16, 1), np.float32(range(16))
    c = run(checked(launched(signature, body), "sm_80"), a, b, scales, np.zeros((16, 8), np.float32))[3]
    np.testing.assert_array_equal(c, np.tril(a.T[:16] @ b[:, :8] * scales[:, None]))


@pytest.mark.parametrize("arrangement", ["in_order", "padded", "swizzled"])
def test_ldmatrix_and_stmatrix_follow_the_arrangement(arrangement):
    stage = f"memref<16x32xf16, #vyre.arrangement<{arrangement}>, 3>"
    body = f"""
    %stage = vyre.stage : {stage}
    %row = arith.remui %t, %c16 : index
    %half = arith.divui %t, %c16 : index
    %col = arith.muli %half, %c8 : index
    %right = arith.addi %col, %c16 : index
    %a = vyre.load %A[%c0, %c0] : memref<16x16xf16> -> {A}
    %r:4 = vyre.unpack %a : {A} -> {PAIR}, {PAIR}, {PAIR}, {PAIR}
    vyre.stmatrix %r#0, %r#1, %r#2, %r#3 to %stage[%row, %right] : {PAIR}, {PAIR}, {PAIR}, {PAIR} -> {stage}
    vyre.warp_barrier
    %s:2 = vyre.ldmatrix %stage[%row, %c24] transposed : {stage} -> {PAIR}, {PAIR}
    %b = vyre.pack %s#0, %s#1 : {PAIR}, {PAIR} -> {B}
    %c = vyre.load %C[%c0, %c0] transposed : memref<8x16xf32> -> {ACC}
    %d = vyre.mma %a, %b, %c : {A}, {B}, {ACC}
    vyre.store %d, %C[%c0, %c0] transposed : {ACC}, memref<8x16xf32>"""
    program = checked(launched("%A: memref<16x16xf16>, %C: memref<8x16xf32>", body), "sm_90")
    a, c = small_integers((16, 16), np.float16), small_integers((8, 16), np.float32, 1)
    np.testing.assert_array_equal(run(program, a, c)[1], c + (a @ a[:, 8:]).T)


def test_wmma_reads_a_padded_stage_in_either_order():
    stage = "memref<16x16xf16, #vyre.arrangement<padded>, 3>"
    a, b = "!vyre.fragment<a, 16x16xf16, wmma_transposed>", "!vyre.fragment<b, 16x16xf16, wmma>"
    acc = "!vyre.fragment<acc, 16x16xf32, wmma>"
    body = f"""
    %stage = vyre.stage : {stage}
    %row = arith.remui %t, %c16 : index
    %line = vector.load %A[%row, %c0] : memref<16x16xf16>, vector<16xf16>
    vector.store %line, %stage[%row, %c0] : {stage}, vector<16xf16>
    gpu.barrier
    %a = vyre.load %stage[%c0, %c0] transposed : {stage} -> {a}
    %b = vyre.load %stage[%c0, %c0] : {stage} -> {b}
    %one = arith.constant 1.0 : f32
    %ones = vyre.fill %one : f32 -> {acc}
    %d = vyre.mma %a, %b, %ones : {a}, {b}, {acc}
    vyre.store %d, %C[%c0, %c0] : {acc}, memref<16x16xf32>"""
    program, x = (
        checked(launched("%A: memref<16x16xf16>, %C: memref<16x16xf32>", body), "sm_70"),
        small_integers((16, 16), np.float16),
    )
    np.testing.assert_array_equal(run(program, x, np.zeros((16, 16), np.float32))[1], x.T @ x + 1)


def test_tf32_is_rounded_on_loading():
    a, b = "!vyre.fragment<a, 16x8xtf32>", "!vyre.fragment<b, 8x8xtf32>"
    body = f"""
    %a = vyre.load %A[%c0, %c0] : memref<16x8xf32> -> {a}
    %x = arith.constant 1.0009 : f32
    %b = vyre.fill %x : f32 -> {b}
    %zero = arith.constant 0.0 : f32
    %c = vyre.fill %zero : f32 -> {ACC}
    %d = vyre.mma %a, %b, %c : {a}, {b}, {ACC}
    vyre.store %d, %A[%c0, %c0] : {ACC}, memref<16x8xf32>"""
    (got,) = run(checked(launched("%A: memref<16x8xf32>", body), "sm_80"), np.full((16, 8), 1.0009, np.float32))
    assert set(got.flat) == {8 * (1 + 2**-10) ** 2}


def staged(name: str, rows: int, cols: int) -> str:
    """Copies the matrix %NAME into the swizzled stage %stage_NAME."""
    stage = swizzled(f"{rows}x{cols}xf16")
    return f"""
    %stage_{name} = vyre.stage : {stage}
    scf.for %row = %t to %c{rows} step %c128 {{
      %line = vector.load %{name}[%row, %c0] : memref<{rows}x{cols}xf16>, vector<{cols}xf16>
      vector.store %line, %stage_{name}[%row, %c0] : {stage}, vector<{cols}xf16>
    }}"""


@pytest.mark.parametrize(("n", "k"), [(16, 16), (48, 32), (32, 64), (128, 128)])
@pytest.mark.parametrize(("a_from", "b_from"), [("registers", "mn"), ("registers", "k"), ("k", "mn"), ("mn", "k")])
def test_wgmma_takes_every_source_and_swizzle(a_from, b_from, n, k):
    shapes = {"A": (k, 64) if a_from == "mn" else (64, k), "B": (k, n) if b_from == "mn" else (n, k)}
    acc, types, operands = f"!vyre.fragment<acc, 64x{n}xf32>", {}, ""
    for name, source, matrix in (("A", a_from, "a, 64x16xf16"), ("B", b_from, f"b, 16x{n}xf16")):
        shape = "{}x{}xf16".format(*shapes[name])
        if source == "registers":
            types[name] = f"!vyre.fragment<{matrix}>"
            operands += f"%a = vyre.load %A[%c0, %k] : memref<{shape}> -> {types[name]}\n"
        else:
            types[name] = f"!vyre.descriptor<{matrix}{', mn_major' * (source == 'mn')}>"
            place = "%k, %c0" if source == "mn" else "%c0, %k"
            operands += (
                f"%{name.lower()} = vyre.descriptor %stage_{name}[{place}] : {swizzled(shape)} -> {types[name]}\n"
            )
    body = f"""
    {staged("A", *shapes["A"])} {staged("B", *shapes["B"])}
    vyre.proxy_fence
    gpu.barrier
    %junk = arith.constant 99.0 : f32
    %start = vyre.fill %junk : f32 -> {acc}
    %sum = scf.for %k = %c0 to %c{k} step %c16 iter_args(%acc = %start) -> {acc} {{
      {operands}
      %is_later = arith.cmpi ne, %k, %c0 : index
      %ready = vyre.warpgroup_fence %acc : {acc}
      %next = vyre.warpgroup_mma %a, %b, %ready accumulate %is_later : {types["A"]}, {types["B"]}, {acc}
      vyre.warpgroup_commit
      {"vyre.warpgroup_wait 0" if a_from == "registers" else ""}
      scf.yield %next : {acc}
    }}
    %done = vyre.warpgroup_wait 0, %sum : {acc}
    vyre.store %done, %C[%c0, %c0] : {acc}, memref<64x{n}xf32>"""
    signature = "%A: memref<{}x{}xf16>, %B: memref<{}x{}xf16>, %C: memref<64x{}xf32>".format(
        *shapes["A"], *shapes["B"], n
    )
    a, b = small_integers(shapes["A"], np.float16), small_integers(shapes["B"], np.float16, 1)
    c = run(checked(launched(signature, body, threads=128), "sm_90a"), a, b, np.zeros((64, n), np.float32))[2]
    np.testing.assert_array_equal(c, (a.T if a_from == "mn" else a) @ (b if b_from == "mn" else b.T))


def test_accumulators_in_flight_pass_through_a_branch_and_a_shared_start():
    acc, stage = "!vyre.fragment<acc, 64x64xf32>", swizzled("64x16xf16")
    types = f"!vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x64xf16>, {acc}"
    body = f"""
    {staged("A", 64, 16)}
    vyre.proxy_fence
    gpu.barrier
    %a = vyre.descriptor %stage_A[%c0, %c0] : {stage} -> !vyre.descriptor<a, 64x16xf16>
    %b = vyre.descriptor %stage_A[%c0, %c0] : {stage} -> !vyre.descriptor<b, 16x64xf16>
    %c = vyre.load %C[%c0, %c0] : memref<128x64xf32> -> {acc}
    %ready = vyre.warpgroup_fence %c : {acc}
    %first = vyre.warpgroup_mma %a, %b, %ready : {types}
    %second = vyre.warpgroup_mma %a, %b, %ready : {types}
    %third = scf.if %twice -> {acc} {{
      %again = vyre.warpgroup_mma %a, %b, %second : {types}
      scf.yield %again : {acc}
    }} else {{
      scf.yield %second : {acc}
    }}
    vyre.warpgroup_commit
    %done:2 = vyre.warpgroup_wait 0, %first, %third : {acc}, {acc}
    vyre.store %done#0, %C[%c0, %c0] : {acc}, memref<128x64xf32>
    vyre.store %done#1, %C[%c64, %c0] : {acc}, memref<128x64xf32>"""
    program = lowered(
        launched("%A: memref<64x16xf16>, %C: memref<128x64xf32>, %twice: i1", body, threads=128), "sm_90a"
    )
    assemble(program.ptx)
    a, c = small_integers((64, 16), np.float16), small_integers((128, 64), np.float32, 1)
    for twice in (False, True):
        expected = np.concatenate([c[:64] + a @ a.T, c[:64] + (1 + twice) * a @ a.T])
        np.testing.assert_array_equal(run(program, a, c, twice)[1], expected)


def test_a_cluster_shares_boxes_by_multicast():
    """Each block loads half of the rows for both, and stores all that it got."""
    stage, box = swizzled("16x64xf16"), "!vyre.tensor_map<memref<8x64xf16, #vyre.arrangement<swizzled>>>"
    body = f"""
    %stage = vyre.stage : {stage}
    %full = vyre.stage : memref<2xi64, 3>
    %rank = vyre.cluster_rank
    %is_first = arith.cmpi eq, %t, %c0 : index
    scf.if %is_first {{
      vyre.mbarrier_init %full[%c1] count 2 : memref<2xi64, 3>
      vyre.mbarrier_init_fence
    }}
    vyre.cluster_barrier
    scf.if %is_first {{
      %row = arith.muli %rank, %c8 : index
      %other = arith.xori %rank, %c1 : index
      vyre.mbarrier_arrive %full[%c1] expect %c2048 : memref<2xi64, 3>
      vyre.mbarrier_arrive %full[%c1] block %other : memref<2xi64, 3>
      vyre.tma_load %from[%row, %cm8] to %stage[%row, %c0] barrier %full[%c1] multicast %c3
          : {box}, {stage}, memref<2xi64, 3>
      vyre.mbarrier_wait %full[%c1] parity %c0 : memref<2xi64, 3>
      scf.for %i = %c0 to %c16 step %c8 {{
        %top = arith.muli %rank, %c16 : index
        %place = arith.addi %top, %i : index
        vyre.tma_store %stage[%i, %c0] to %to[%place, %c0] : {stage}, {box}
      }}
      vyre.tma_commit
      vyre.tma_wait 0 read
    }}
    vyre.named_barrier %c1 threads 32
    vyre.cluster_barrier"""
    text = launched(
        "%x: memref<16x64xf16>, %y: memref<32x64xf16>",
        body,
        blocks=2,
        attributes="{vyre.cluster = array<i64: 2, 1, 1>}",
    )
    maps = f"""
    %from = vyre.tensor_map %x : memref<16x64xf16> -> {box}
    %to = vyre.tensor_map %y : memref<32x64xf16> -> {box}
    """
    x = np.arange(16 * 64, dtype=np.float16).reshape(16, 64)
    y = run(checked(text.replace("gpu.launch", f"{maps}gpu.launch"), "sm_90a"), x, np.ones((32, 64), np.float16))[1]
    np.testing.assert_array_equal(y, np.tile(np.pad(x[:, :56], ((0, 0), (8, 0))), (2, 1)))
