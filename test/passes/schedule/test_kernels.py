"""The default schedules: what their machine code holds at 4096³, and their values at a size that simulates."""

import re

import numpy as np
import pytest

from support.cases import Case
from support.products import product
from support.toolchain import assemble, main_loop

N = 4096


def check_default(size, element="f16", *, arch="sm_80", tf32=False, sm_count=None, **shape):
    """Gives the program for 4096³, having run its schedule at `size`."""
    large = product(N, N, N, element, **shape).compile(arch=arch, tf32=tf32)
    (schedule,) = large.schedules
    small = product(*size, element, **shape).check_values(arch=arch, tf32=tf32, sm_count=sm_count, **schedule)
    assert small.schedules == [schedule]
    return large


@pytest.mark.parametrize("shape", [{}, {"layout": "nt", "out": "f16", "add": False}])
def test_f16_on_ampere(shape):
    program = check_default((256, 256, 320), **shape)
    loop, resources = main_loop(program.ptx)
    assert loop.others_per_mflop <= 170
    assert resources.spill_bytes == 0
    assert loop.by_opcode["BAR"] == 1
    assert loop.by_opcode["LDGSTS"] and loop.by_opcode["LDSM"]
    assert "st.global.v4" in program.ptx


@pytest.mark.parametrize(
    ("element", "arch", "layout"),
    [
        ("bf16", "sm_86", "tn"),
        ("i8", "sm_80", "nn"),
        ("f8E4M3FN", "sm_89", "nt"),
        ("f32", "sm_80", "nn"),
        ("f64", "sm_80", "nn"),
        ("f16", "sm_75", "nn"),
        ("f16", "sm_70", "nn"),
    ],
)
def test_other_defaults_do_not_spill(element, arch, layout):
    program = check_default((128, 256, 400 if "8" in element else 144), element, arch=arch, tf32=True, layout=layout)
    assert main_loop(program.ptx)[1].spill_bytes == 0


def test_strict_f32_is_mostly_fmas():
    loop, resources = main_loop(check_default((128, 128, 112), "f32").ptx)
    assert loop.by_opcode["FFMA"] >= 0.8 * loop.by_opcode.total()
    assert resources.spill_bytes == 0


@pytest.mark.parametrize("shape", [{}, {"layout": "nt", "out": "f16", "add": False}])
def test_f16_on_hopper(shape):
    program = check_default((384, 512, 320), arch="sm_90a", sm_count=2, **shape)
    loop, resources = main_loop(program.ptx)
    assert loop.others_per_mflop <= 80
    assert (resources.spill_bytes, resources.registers) == (0, 168), "setmaxnreg shares out exactly this many"
    sass = assemble(program.ptx).sass
    for instruction in ("UTMALDG", "UTMASTG", "USETMAXREG", "WARPGROUP.DEPBAR.LE gsb0, 0x1"):
        assert instruction in sass
    assert "grid (132, 1, 1)" in program.ptx
    assert "multicast" in program.ptx


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (product(200, 136, 72, "bf16", layout="tt"), {"tile": (128, 128, 64), "cluster": 2}),
        (product(320, 128, 200, out="f16"), {"tile": (64, 64, 64), "cluster": 2, "stages": 2}),
        (product(256, 96, 96, layout="tn"), {"tile": (256, 96, 32)}),
        (product(192, 48, 64, out="f16"), {"tile": (192, 48, 16), "warps": (12, 1)}),
        (product(128, 128, 384, "f8E4M3FN", "f8E5M2", layout="nt"), {"tile": (128, 128, 128)}),
        (product(64, 64, 640, "f8E4M3FN", layout="nt"), {"flush": 256}),
        (product(128, 160, 128, "u8", "i8", layout="nt", out="i8"), {}),
        (product(70, 37, 64, layout="nt"), {}),
        (product(72, 64, 64, layout="nnt"), {}),
        (product(1, 64, 128), {}),
        (product(64, 64, 100, "i8"), {"repack": True}),
        (product(67, 61, 53), {"repack": True}),
        (product(16, 64, 700, layout="tn"), {"split_k": 3}),
        (product(72, 88, 40, dynamic=True), {"tile": (64, 64, 32)}),
    ],
)
def test_hopper_schedules(case, options):
    program = case.check(arch="sm_90a", sm_count=2, **{"cluster": 1, **options})
    assert "wgmma.mma_async" in program.ptx
    assert ("multicast" in program.ptx) == ("cluster" in options)
    assembly = assemble(program.ptx)
    assert not assembly.warnings


@pytest.mark.parametrize(
    ("case", "obstacle"),
    [
        (product(64, 64, 65), "no multiple of 16 bytes"),
        (product(64, 64, 64, "i8"), "s8 without k contiguous"),
        (product(64, 64, 64, "f32"), "must be rounded to tf32"),
        (product(64, 64, 64, "f6E2M3FN"), "computed on its way in"),
        (product(64, 64, 64, "f64"), "no form for these types"),
    ],
)
def test_hopper_falls_back_with_a_remark(case, obstacle):
    program = case.check(arch="sm_90a", tf32=True)
    assert "mma.sync" in program.ptx
    assert obstacle in program.remarks[0]


def test_fp8_sums_are_moved_to_f32_at_intervals():
    """After one large product, a 13-bit sum can no longer take in small ones."""
    fp8 = product(64, 64, 1024, "f8E4M3FN", layout="nt", add=False)
    a, b, c = (np.ones_like(array) for array in fp8.arguments().values())
    a[:, 0] = b[:, 0] = 256

    def lost(**options):
        fp8.compile(arch="sm_90a", split_k=1, **options)(a, b, c, device="sim", rounding="hardware")
        return 256 * 256 + 1023 - c[0, 0]

    assert (lost(), lost(flush=0)) == (127, 1023)


@pytest.mark.parametrize(("arch", "element"), [("sm_70", "f16"), ("sm_80", "i8"), ("sm_80", "f32"), ("sm_90a", "bf16")])
def test_long_thin_products_split_k(arch, element):
    program = product(3, 48, 8208, element, layout="nt").check_values(arch=arch)
    assert program.schedules[0]["split_k"] > 1
    assert not re.search(r"\s(atom|red)\.", program.ptx)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_sizes_known_at_launch(arch):
    program = product(1, 1, 1, dynamic=True).compile(arch=arch)
    for sizes in ((130, 264, 72), (13, 29, 71), (8, 8, 0), (0, 8, 8)):
        product(*sizes).check_run(lambda *arguments: program(*arguments, device="sim"))
    for sizes, is_wide in (((3, 8, 72), True), ((3, 8, 71), False)):
        lines = program.profile(*product(*sizes).arguments().values())[1].lines
        assert any("cp.async.cg" in line.text or "cp.async.bulk.tensor" in line.text for line in lines) == is_wide


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
def test_few_rows_at_launch_get_a_kernel_of_their_own(arch):
    def kernels(rows, **options):
        """The PTX lines that multiplied."""
        case, profiles = product(rows, 256, 2048, layout="nt", dynamic="i"), []
        program = case.compile(arch=arch, sm_count=16, **options)
        case.check_run(lambda *arguments: profiles.append(program.profile(*arguments)[1]))
        assert ("small sizes get" in program.remarks[0]) == program.schedules[0]["adapt"] == (not options)
        return {line.line for line in profiles[0].lines if line.counts.tensor_flops}

    assert kernels(5).isdisjoint(kernels(1100))
    assert kernels(5, adapt=False) == kernels(1100, adapt=False)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("options", [{"split_k": 3}, {"repack": True}])
def test_temporaries_follow_sizes_known_at_launch(arch, options):
    program = product(1, 1, 1, "f32", dynamic=True).compile(arch=arch, tf32=True, tile=(64, 32, 32), **options)
    assert options.items() <= program.schedules[0].items()
    for sizes in ((70, 40, 200), (3, 4, 4), (9, 7, 5), (8, 8, 0), (0, 8, 8)):
        product(*sizes, "f32").check_run(lambda *arguments: program(*arguments, device="sim"))


def test_hopper_prefetches_what_the_epilogue_adds():
    def prefetches(add):
        case = product(128, 256, 640, add=add)
        program = case.check(arch="sm_90a", tile=(64, 128, 64), split_k=1, sm_count=2)
        lines = program.profile(*case.arguments().values())[1].lines
        return sum(line.counts.instructions for line in lines if "bulk.prefetch" in line.text)

    tiles, panels = 4, 4
    assert (prefetches(add=True), prefetches(add=False)) == (tiles * panels, 0)


@pytest.mark.parametrize("sizes", [(0, 8, 8), (8, 0, 8), (8, 8, 0), (1, 1, 1)])
def test_degenerate_sizes(sizes):
    product(*sizes, add=False).check_values()


def test_every_tile_of_an_uneven_band_is_written():
    product(112, 96, 16).check(tile=(16, 32, 16), group=3)


def test_indices_past_two_to_the_31():
    rows, k = (1 << 17) + 64, 1 << 14
    program = product(rows, 32, k, add=False).compile(tile=(64, 32, 256), warps=(4, 1), split_k=1)
    a, b, c = np.zeros((rows, k), np.float16), np.ones((k, 32), np.float16), np.zeros((rows, 32), np.float32)
    a[-64:, -1] = np.arange(64)
    program(a, b, c, device="sim", blocks=[(rows // 64 - 1, 0, 0)])
    assert np.array_equal(c[-64:, 0], np.arange(64))


@pytest.mark.parametrize(("arch", "dynamic"), [("sm_70", False), ("sm_89", True), ("sm_90a", False), ("sm_90a", True)])
def test_a_schedule_gives_itself_again(arch, dynamic):
    case = product(N, N, N, dynamic=dynamic)
    program = case.compile(arch=arch)
    assert case.compile(arch=arch, **program.schedules[0]).ptx == program.ptx


def test_padding_is_zero_after_the_work_on_an_operand():
    """1 / 0 in the padding of k would turn every sum into NaN."""
    Case.of("""
// args: A:f16:20x24 B:f16:24x16 C:f32:20x16
// numpy: C += (1 / A) @ B
// expect: mma
// setup: A[:] = 2.0 ** A
func.func @main(%A: memref<20x24xf16>, %B: memref<24x16xf16>, %C: memref<20x16xf32>) {
  %one = arith.constant 1.0 : f16
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 16 {
      affine.for %k = 0 to 24 {
        %a = affine.load %A[%i, %k] : memref<20x24xf16>
        %r = arith.divf %one, %a : f16
        %b = affine.load %B[%k, %j] : memref<24x16xf16>
        %aw = arith.extf %r : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %c = affine.load %C[%i, %j] : memref<20x16xf32>
        %d = math.fma %aw, %bw, %c : f32
        affine.store %d, %C[%i, %j] : memref<20x16xf32>
      }
    }
  }
  return
}
""").check()


@pytest.mark.parametrize(("channels", "is_async"), [(16, True), (3, False)])
def test_padded_convolution(channels, is_async):
    window = "np.pad(A, [(0, 0), (1, 1), (1, 1), (0, 0)])[:, r:r + 6, s:s + 6]"
    image, padded, weights = (
        f"tensor<{shape}xf16>" for shape in (f"2x6x6x{channels}", f"2x8x8x{channels}", f"3x3x{channels}x8")
    )
    program = Case.of(f"""
// args: A:f16:2x6x6x{channels} B:f16:3x3x{channels}x8
// numpy: result = sum({window} @ B[r, s] for r, s in np.ndindex(3, 3))
// expect: mma
// kernels: 1
func.func @main(%A: {image}, %B: {weights}) -> tensor<2x6x6x8xf32> {{
  %half = arith.constant 0.0 : f16
  %P = tensor.pad %A low[0, 1, 1, 0] high[0, 1, 1, 0] {{
  ^bb0(%n: index, %y: index, %x: index, %c: index):
    tensor.yield %half : f16
  }} : {image} to {padded}
  %zeros = arith.constant dense<0.0> : tensor<2x6x6x8xf32>
  %out = linalg.conv_2d_nhwc_hwcf ins(%P, %B : {padded}, {weights})
      outs(%zeros : tensor<2x6x6x8xf32>) -> tensor<2x6x6x8xf32>
  return %out : tensor<2x6x6x8xf32>
}}
""").check()
    assert ("ld.global" not in program.ptx) == is_async
