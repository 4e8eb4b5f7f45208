"""Each type reaches its best instruction, or the cooperative path with a reason."""

import numpy as np
import pytest

from support.cases import tensor_ops
from support.products import block_scaled, product
from support.toolchain import tensor_instructions
from vyre_dialect import CompileError

E4M3, E5M2, E3M2, E2M3, E2M1 = "f8E4M3FN", "f8E5M2", "f6E3M2FN", "f6E2M3FN", "f4E2M1FN"


@pytest.mark.parametrize("layout", ["nn", "tt"])
@pytest.mark.parametrize(
    ("a", "b", "arch", "instruction"),
    [
        ("f16", "f16", "sm_70", "wmma.mma.sync"),
        ("f16", "f16", "sm_75", "m16n8k8.row.col.f32.f16"),
        ("bf16", "bf16", "sm_86", "m16n8k16.row.col.f32.bf16"),
        ("f32", "f32", "sm_80", "m16n8k8.row.col.f32.tf32"),
        ("f64", "f64", "sm_80", "m8n8k4.row.col.f64"),
        ("f64", "f64", "sm_90", "m16n8k16.row.col.f64"),
        ("i8", "u8", "sm_75", "m8n8k16.row.col.s32.s8.u8"),
        ("u8", "i8", "sm_80", "m16n8k32.row.col.s32.u8.s8"),
        ("i4", "u4", "sm_80", "m16n8k64.row.col.s32.s4.u4"),
        ("i4", "i8", "sm_80", "m16n8k32.row.col.s32.s8.s8"),
        (E5M2, E4M3, "sm_89", "m16n8k32.row.col.f32.e5m2.e4m3"),
        (E2M1, E3M2, "sm_120a", "kind::f8f6f4.f32.e2m1.e3m2"),
        (E2M3, E2M1, "sm_121f", "kind::f8f6f4.f32.e2m3.e2m1"),
        ("f16", E4M3, "sm_80", "m16n8k16.row.col.f32.f16"),
        # The target lacks their own instruction.
        (E4M3, E5M2, "sm_80", "m16n8k16.row.col.f32.f16"),
        (E2M1, E3M2, "sm_70", "wmma.mma.sync"),
        # Emulated there, so the operands are widened for a native form.
        ("i4", "i4", "sm_90", "m16n8k32.row.col.s32.s8.s8"),
        (E4M3, E4M3, "sm_100", "m16n8k16.row.col.f32.f16"),
    ],
)
def test_instruction(a, b, arch, instruction, layout):
    program = product(48, 80, 144, a, b, layout=layout).check(arch=arch, tf32=True)
    assert instruction in program.ptx
    assert tensor_instructions(program.ptx)


@pytest.mark.parametrize(("a", "arch"), [("i8", "sm_80"), ("i4", "sm_80"), ("f64", "sm_80"), (E2M1, "sm_120a")])
@pytest.mark.parametrize("layout", ["nt", "tnt"])
def test_odd_sizes(a, arch, layout):
    product(19, 23, 37, a, layout=layout).check(arch=arch)


@pytest.mark.parametrize(
    ("case", "options", "reason"),
    [
        (product(70, 50, 37, "f32"), {}, "f32 must stay f32"),
        (product(72, 136, 40, "f32", layout="tt"), {"tile": (64, 128, 16), "warps": (2, 2)}, "f32 must stay f32"),
        (product(72, 136, 40, "f32", layout="tn"), {"tile": (64, 64, 8), "stages": 1}, "f32 must stay f32"),
        (product(33, 20, 24, "f32", layout="nt", dynamic=True), {}, "f32 must stay f32"),
        (product(32, 32, 32), {"path": "cooperative"}, "was asked for"),
        (product(32, 32, 32), {"arch": "sm_75", "device_name": "GeForce GTX 1650"}, "no tensor cores"),
        (product(32, 32, 32, "bf16"), {"arch": "sm_75"}, "requires sm_80+, target is sm_75"),
        (product(32, 32, 32, "f64"), {"arch": "sm_75"}, "requires sm_80+, target is sm_75"),
        (product(32, 32, 32, "f16", "bf16"), {}, "no tensor-core instruction computes f16 times bf16"),
        (product(32, 24, 20, "i16", sum="i64"), {}, "no tensor-core instruction"),
    ],
)
def test_cooperative_path(case, options, reason):
    program = case.check_values(**options)
    assert not tensor_ops(program.ptx)
    assert "ld.shared" in program.ptx
    assert reason in program.remarks[0]
    with pytest.raises(CompileError, match="require-mma is set") as error:
        case.compile(require_mma=True, **options)
    assert reason in str(error.value)


@pytest.mark.parametrize(
    ("element", "arch"), [*((each, "sm_80") for each in (E4M3, E5M2, E3M2, E2M3, E2M1)), (E4M3, "sm_90")]
)
def test_every_narrow_float_is_widened_exactly(element, arch):
    """Each row holds one code, at each place of a word in turn, and zeros."""
    case = product(256, 8, 32, element, layout="nt", add=False)
    a, b, c = case.arguments().values()
    program, rows = case.compile(arch=arch), np.arange(256)
    for start in range(8):
        a[:], b[:] = 0, 1
        a.view(np.uint8)[rows, (rows + start) % 32] = rows % 2 ** int(element[1])
        program(a, b, c, device="sim")
        np.testing.assert_array_equal(c[:, 0], a.astype(np.float32).sum(1))
    assert "f32.f16.f16" in program.ptx and "cvt.rn.f16.f32" not in program.ptx and "f16x2.f32" not in program.ptx


def test_narrow_and_wide_sums():
    product(32, 32, 16, "f16", sum="f16").check()
    product(32, 32, 64, "i8", sum="i16").check()
    product(32, 32, 64, "u8", sum="i64").check()
    assert "f64.f64" in product(32, 32, 16, "f32", sum="f64").check().ptx
    assert not tensor_ops(product(32, 32, 40000, "u8", sum="i64").compile().ptx), "an s32 could overflow"


@pytest.mark.parametrize(
    ("case", "options", "spelling"),
    [
        (block_scaled(48, 40, 384, E4M3, E5M2, "f8E8M0FNU", 32), {}, "mxf8f6f4.block_scale.scale_vec::1X"),
        (block_scaled(35, 48, 200, E2M3, E4M3, "f8E8M0FNU", 64, "kn"), {}, "mxf8f6f4.block_scale.scale_vec::1X"),
        (block_scaled(32, 32, 96, E4M3, E2M1, "f8E8M0FNU", 32), {"fill": "none"}, "f32.e4m3.e2m1.f32.ue8m0"),
        (block_scaled(48, 40, 512, E2M1, E2M1, "f8E8M0FNU", 32), {}, "mxf4.block_scale.scale_vec::2X"),
        (block_scaled(48, 40, 512, E2M1, E2M1, E4M3, 16), {}, "scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3"),
        (block_scaled(20, 24, 80, E2M1, E2M1, E4M3, 16, "kn"), {}, "scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3"),
    ],
)
def test_block_scales(case, options, spelling):
    program = case.check(**options)
    assert spelling in program.ptx
    assert any(".SF" in mnemonic for mnemonic in tensor_instructions(program.ptx))


def test_block_scales_that_no_instruction_takes_stay_exact():
    too_short = block_scaled(16, 16, 64, E4M3, E4M3, "f8E8M0FNU", 8).check_values()
    too_old = block_scaled(16, 16, 64, E4M3, E4M3, "f8E8M0FNU", 32).check_values(arch="sm_120")
    assert not tensor_ops(too_short.ptx + too_old.ptx)
    assert "requires sm_120a or sm_120f" in too_old.remarks[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"repack": True},
        {"repack": True, "arch": "sm_90a"},
        {"fill": "none"},
        {"fill": "registers"},
        {"path": "cooperative"},
        {"arch": "sm_75"},
    ],
)
def test_tf32_rounds_to_nearest(options):
    program = product(32, 32, 8, "f32", add=False).compile(**{"arch": "sm_80", **options}, tf32=True)
    a, b, c = (
        np.full((32, 8), 1 + 0.75 / 1024, np.float32),
        np.eye(8, 32, dtype=np.float32),
        np.zeros((32, 32), np.float32),
    )
    a[1] = np.uint32(0x7FFFFFFF).view(np.float32)  # adding half a unit to its bits would turn this NaN into zero
    program(a, b, c, device="sim")
    assert (c[0, :8] == 1 + 1 / 1024).all()
    assert np.isnan(c[1]).all()


def test_a_fill_through_registers_rounds_each_cell_once_and_alike():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(45, 40)).astype(np.float32), rng.normal(size=(40, 70)).astype(np.float32)
    a[:5, 3] = np.array([0x7F800001, 0xFFFFFFFF, 0xFF800000, 0x7F7FFFFF, 0x3F801000], np.uint32).view(np.float32)
    a[5] *= np.float32(2.0**-130)
    results, roundings = {}, {}
    for fill in ("async", "registers"):
        options = {"tile": (64, 64, 16), "warps": (4, 4), "fill": fill, "repack": False}
        program = product(45, 70, 40, "f32", add=False).compile(arch="sm_80", tf32=True, **options)
        program(a, b, results.setdefault(fill, np.zeros((45, 70), np.float32)), device="sim")
        roundings[fill] = program.ptx.count("cvt.rna.tf32")
    np.testing.assert_array_equal(results["registers"], results["async"])
    assert np.isnan(results["registers"][:2]).all() and np.isinf(results["registers"][2:4]).all()
    assert 0 < roundings["registers"] < roundings["async"]
