"""Operands as layers have them: computed, split into heads, or shared by batches. TMA loads them, or a copy of them."""

import pytest

from support.cases import Case
from support.contractions import contraction, planned, steps
from support.products import product

STORE = "store %sum, C[i, j]"
SCALED = "%a = load A[i, k]\n%g = load G[k]\n%x = arith.mulf %a, %g : f16"


def scaled(m, n, k, rows=""):
    return contraction(
        f"A:f16:{rows}{m}x{k} G:f16:{k} B:f16:{n}x{k} C:f32:{rows}{m}x{n}",
        f"m(i={'A.0' if rows else m}) n(j={n}) k(k={k})",
        SCALED,
        "%x = load B[j, k]",
        STORE,
        "C[:] = A * G @ B.T",
    )


def quantised(m, n, k, bits, rows=""):
    return contraction(
        f"A:f16:{rows}{m}x{k} B:i{bits}:{n}x{k} C:f32:{rows}{m}x{n}",
        f"m(i={'A.0' if rows else m}) n(j={n}) k(k={k})",
        "%x = load A[i, k]",
        f"%q = load B[j, k]\n%x = arith.sitofp %q : i{bits} to f16",
        STORE,
    )


def convolution(window, filters):
    return contraction(
        f"A:f16:8x64x34x34 B:f16:{filters}x64x{window}x{window} C:f32:8x32x32x{filters}",
        f"m(b=8, y=32, z=32) n(j={filters}) k(c=64, r={window}, s={window})",
        "%x = load A[b, c, y + r, z + s]",
        "%x = load B[j, c, r, s]",
        "store %sum, C[b, y, z, j]",
    )


@pytest.mark.parametrize(
    ("case", "is_copied"),
    [
        (scaled(128, 768, 768), True),
        (scaled(65536, 128, 2048), False),
        (scaled(128, 128, 128), False),
        (quantised(256, 4096, 4096, 8), False),
        (quantised(1, 4096, 4096, 4, rows="?"), False),
        (convolution(3, 64), False),
    ],
)
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_an_operand_is_copied_if_it_is_used_often(case, is_copied, arch):
    schedule = planned(case, arch)
    assert schedule["repack"] == is_copied
    assert (schedule["path"] == "wgmma") == (arch == "sm_90a" and (is_copied or "sitofp" in case.text))


def test_a_copy_pays_sooner_where_it_opens_the_way_to_wgmma():
    case = scaled(1, 4096, 4096, rows="?")
    assert [planned(case, arch)["repack"] for arch in ("sm_80", "sm_90a")] == [False, True]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_unaligned_matrices_are_copied_where_that_makes_up_for_two_launches(arch):
    assert [planned(product(size, size, k), arch)["repack"] for size, k in ((64, 65), (2048, 1001))] == [False, True]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_a_computed_operand_is_copied_in_whole_sectors(arch):
    case = scaled(70, 64, 520)
    program = case.check_values(arch=arch, split_k=1, repack=True)
    assert len(steps(program, "launch")) == 2
    assert case.compile(arch=arch, **program.schedules[0]).ptx == program.ptx
    assert "ld.global.nc.v4" in program.ptx and "ld.global.nc.u16" not in program.ptx


def test_a_copy_follows_sizes_known_at_launch():
    program = scaled(1, 256, 512, rows="?").compile(arch="sm_90a", adapt=False, repack=True)
    assert program.schedules[0]["repack"]
    for rows in (0, 3, 130):
        scaled(rows, 256, 512).check_run(lambda *arguments: program(*arguments, device="sim"))


def test_a_concatenation_keeps_wide_loads():
    rotated = """
        %half = arith.constant 32 : index
        %is_low = arith.cmpi slt, %k, %half : index
        %x = scf.if %is_low -> f16 {
          %high = load A[i, k + 32]
          %negated = arith.negf %high : f16
          scf.yield %negated : f16
        } else {
          %low = load A[i, k - 32]
          scf.yield %low : f16
        }"""
    shapes, numpy = "A:f16:40x64 B:f16:16x64 C:f32:40x16", "C[:] = np.hstack([-A[:, 32:], A[:, :32]]) @ B.T"
    case = contraction(shapes, "m(i=40) n(j=16) k(k=64)", rotated, "%x = load B[j, k]", STORE, numpy)
    for repack in (False, True):
        loads = [line for line in case.check_values(repack=repack).ptx.splitlines() if "ld.global" in line]
        assert loads and all(".v4" in line for line in loads)


@pytest.mark.parametrize(
    ("keys", "shape", "numpy", "copies"),
    [
        ("B[b, h, k, j]", "2x4x24x16", "B", 8),
        ("B[b, h floordiv 2, k, j]", "2x2x24x16", "B.repeat(2, 1)", 4),
        ("B[h floordiv 2, k, j]", "2x24x16", "B.repeat(2, 0)", 2),
        ("B[b, k, j]", "2x24x16", "B[:, None]", 2),
        ("B[k, j]", "24x16", "B", 1),
    ],
)
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_equal_batches_are_copied_once(keys, shape, numpy, copies, arch):
    program = contraction(
        f"A:f16:2x4x8x24 B:f16:{shape} C:f32:2x4x8x16",
        "batch(b=2, h=4) m(i=8) n(j=16) k(k=24)",
        "%x = load A[b, h, i, k]",
        f"%y = load {keys}\n%x = arith.negf %y : f16",
        "store %sum, C[b, h, i, j]",
        f"C[:] = A @ -{numpy}",
    ).check_values(arch=arch, repack=True)
    assert [step["shape"][0] for step in steps(program, "allocate")] == [copies]
    assert ("wgmma" in program.ptx) == (arch == "sm_90a")


HEADS = {
    "merged along k": (
        "A:f16:2x70x64 B:f16:24x128 C:f32:70x24",
        "m(i=70) n(j=24) k(h=2, d=64)",
        ("A[h, i, d]", "B[j, h * 64 + d]", "C[i, j]"),
        "C[:] = np.hstack(A) @ B.T",
    ),
    "merged along m and k": (
        "A:f16:3x2x64x64 B:f16:24x128 C:f32:192x24",
        "m(i=192) n(j=24) k(k=128)",
        ("A[i floordiv 64, k floordiv 64, i mod 64, k mod 64]", "B[j, k]", "C[i, j]"),
        "C[:] = A.swapaxes(1, 2).reshape(192, 128) @ B.T",
    ),
    "split along m and n": (
        "A:f16:3x48x40 B:f16:96x40 C:f32:3x3x48x32",
        "m(b=3, i=48) n(h=3, d=32) k(k=40)",
        ("A[b, i, k]", "B[h * 32 + d, k]", "C[b, h, i, d]"),
        "C[:] = (A @ B.T).reshape(3, 48, 3, 32).swapaxes(1, 2)",
    ),
    "of weights without k contiguous": (
        "A:f16:20x40 B:f16:3x40x64 C:f32:20x3x64",
        "m(i=20) n(h=3, d=64) k(k=40)",
        ("A[i, k]", "B[h, k, d]", "C[i, h, d]"),
        "C[:] = (A @ B).swapaxes(0, 1)",
    ),
    "grouped, in one batch axis": (
        "A:f16:2x30x4x32 B:f16:4x24x32 C:f32:8x30x24",
        "batch(b=8) m(i=30) n(j=24) k(k=32)",
        ("A[b floordiv 4, i, b mod 4, k]", "B[b floordiv 2, j, k]", "C[b, i, j]"),
        "C[:] = A.swapaxes(1, 2).reshape(8, 30, 32) @ B.repeat(2, 0).swapaxes(1, 2)",
    ),
    "with axes of one cell": (
        "A:f16:1x30x32 B:f16:24x32 C:f32:1x30x24",
        "batch(b=1) m(o=1, i=30) n(j=24) k(u=1, k=32)",
        ("A[o, i, k]", "B[j, k]", "C[b, i, j]"),
        "C[:] = A @ B.T",
    ),
}


def plain(buffers, axes, cells, numpy):
    return contraction(
        buffers, axes, f"%x = load {cells[0]}", f"%x = load {cells[1]}", f"store %sum, {cells[2]}", numpy
    )


@pytest.mark.parametrize("heads", HEADS)
def test_tma_addresses_heads_where_they_lie(heads):
    case = plain(*HEADS[heads])
    program = case.check_values(arch="sm_90a", sm_count=2, swap=False)
    assert (len(steps(program, "launch")), len(steps(program, "tensor_map"))) == (1, 3)
    assert case.compile(arch="sm_90a", sm_count=2, **program.schedules[0]).ptx == program.ptx


def test_a_tile_that_would_span_two_heads_gets_no_tma():
    program = plain(*HEADS["merged along m and k"]).check_values(arch="sm_90a", tile=(128, 32, 64))
    assert "no wgmma: the m by k operand lies in runs that are no multiple of a tile" in program.remarks[0]


def test_gathered_rows_are_copied_for_wgmma():
    case = Case.of("""
// args: E:f16:300x512 R:i32:64 W:f16:512x512 C:f32:64x512
// numpy: C += E[R.astype(int)] @ W.T
// setup: R[:] = np.arange(64) * 37 % 300
// expect: wgmma
// arch: sm_90a
// options: repack=true
func.func @main(%E: memref<300x512xf16>, %R: memref<64xi32>, %W: memref<512x512xf16>, %C: memref<64x512xf32>) {
  affine.for %i = 0 to 64 { affine.for %j = 0 to 512 { affine.for %k = 0 to 512 {
    %r = affine.load %R[%i] : memref<64xi32>
    %row = arith.index_cast %r : i32 to index
    %a = memref.load %E[%row, %k] : memref<300x512xf16>
    %b = affine.load %W[%j, %k] : memref<512x512xf16>
    %c = affine.load %C[%i, %j] : memref<64x512xf32>
    %x = arith.extf %a : f16 to f32
    %y = arith.extf %b : f16 to f32
    %d = math.fma %x, %y, %c : f32
    affine.store %d, %C[%i, %j] : memref<64x512xf32>
  } } }
  return
}""")
    assert case.check().schedules[0]["repack"]
