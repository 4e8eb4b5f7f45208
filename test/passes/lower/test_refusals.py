"""Which control flow counts as uniform, and the refusals that need a particular target or launch."""

import pytest

from support.kernels import launched, lowered
from vyre_dialect.errors import CompileError

PRELUDE = """
%warp = arith.divui %t, %c32 : index
%lane = arith.remui %t, %c32 : index
%leader = arith.andi %t, %cm32 : index
%shared = memref.load %x[%block] : memref<?xindex>
%own = memref.load %x[%t] : memref<?xindex>
%start = arith.muli %block, %c256 : index
%global = arith.addi %start, %t : index
%counted = memref.atomic_rmw addi %word, %words[] : (i32, memref<i32>) -> i32
%ticket = arith.index_cast %counted : i32 to index
%grown = scf.for %i = %c0 to %shared step %c1 iter_args(%sum = %c0) -> index {
  %more = arith.addi %sum, %lane : index
  scf.yield %more : index
}
%left = scf.for %i = %c0 to %lane step %c1 iter_args(%last = %c0) -> index {
  scf.yield %i : index
}
"""


def under(comparison: str) -> str:
    return f"%p = arith.cmpi {comparison} : index\nscf.if %p {{ OP }}"


# The widest group, of 1, 32 or 128 lanes, that takes one path through each.
PATHS = {
    under("eq, %block, %c3"): 128,
    under("ult, %t, %c128"): 128,
    under("sle, %t, %c127"): 128,
    under("sgt, %c384, %global"): 128,
    under("slt, %shared, %c5"): 128,
    under("ult, %t, %c96"): 32,
    under("eq, %warp, %c1"): 32,
    under("eq, %leader, %c64"): 32,
    under("ult, %warp, %shared"): 32,
    under("sle, %t, %c128"): 1,
    under("ult, %global, %shared"): 1,
    under("ne, %lane, %c0"): 1,
    under("ult, %own, %c5"): 1,
    under("ult, %ticket, %c5"): 1,
    under("ult, %grown, %c5"): 1,
    under("ult, %left, %c5"): 1,
    "scf.for %i = %t to %c1024 step %c256 { OP }": 128,
    "scf.for %i = %warp to %shared step %c8 { OP }": 32,
    "scf.for %i = %t to %c1000 step %c256 { OP }": 1,
    "scf.while : () -> () { OP\n%p = arith.cmpi ult, %own, %c5 : index\nscf.condition(%p) } do { scf.yield }": 1,
}


@pytest.mark.parametrize(("op", "lanes"), [("vyre.warp_barrier", 32), ("vyre.warpgroup_commit", 128)])
@pytest.mark.parametrize("path", PATHS)
def test_groups_must_take_one_path(path, op, lanes):
    signature = "%x: memref<?xindex>, %words: memref<i32>, %word: i32"
    text = launched(signature, PRELUDE + path.replace("OP", op), threads=256, blocks=4)
    if PATHS[path] >= lanes:
        assert lowered(text, "sm_90a").ptx
    else:
        with pytest.raises(CompileError, match=f"{op} needs all {lanes} lanes"):
            lowered(text, "sm_90a")


@pytest.mark.parametrize(("width", "is_uniform"), [(32, True), (16, False)])
def test_rows_of_a_block_are_uniform_when_they_are_whole_warps(width, is_uniform):
    body = under("ult, %ty, %c1").replace("OP", "vyre.warp_barrier")
    text = launched("", body, threads=width, blocks=4).replace("%sy = %c1", "%sy = %c4")
    if is_uniform:
        assert "bar.warp.sync" in lowered(text).ptx
    else:
        with pytest.raises(CompileError, match="needs all 32 lanes"):
            lowered(text)


SWIZZLED = "memref<128x64xf16, #vyre.arrangement<swizzled>, 3>"
LAUNCH = """gpu.launch blocks(%b0, %b1, %b2) in (%g0 = %c1, %g1 = %c1, %g2 = %c1)
                       threads(%t0, %t1, %t2) in (%s0 = %c1, %s1 = %c1, %s2 = %c1) { gpu.terminator }"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (launched("", "vyre.warpgroup_commit", threads=96), "needs whole warpgroups, and the block has 96 threads"),
        (launched("%n: index", "vyre.warp_barrier").replace("%sx = %c32", "%sx = %n"), "an unknown number of threads"),
        (launched("", LAUNCH), "a kernel cannot launch another"),
        (
            launched(
                "",
                f"%s = vyre.stage : {SWIZZLED}\n"
                f"%a = vyre.descriptor %s[%c4, %c0] : {SWIZZLED} -> !vyre.descriptor<a, 64x16xf16>",
            ),
            "make the row a multiple of 8 and the column of 16",
        ),
        (
            launched(
                "%x: memref<16x20xf16>",
                "%a = vyre.load %x[%c0, %c0] : memref<16x20xf16> -> !vyre.fragment<a, 16x16xf16, wmma>",
            ),
            "a multiple of 16 bytes apart",
        ),
        (
            launched(
                ", ".join(f"%x{n}: memref<f32>" for n in range(513)),
                "\n".join(f"%y{n} = memref.load %x{n}[] : memref<f32>" for n in range(513)),
            ),
            "parameters may take 4096 bytes",
        ),
    ],
    ids=["warpgroups", "unknown-block", "nested", "descriptor", "wmma-stride", "parameters"],
)
def test_refusals_are_located(text, message):
    with pytest.raises(CompileError, match=rf"kernel.mlir:\d+:\d+: error: .*{message}"):
        lowered(text, "sm_90a")


def test_wgpu_runs_no_ptx():
    with pytest.raises(CompileError, match="-t vyre-wgsl"):
        lowered(launched("", ""), "wgpu")
