"""Every mma.sync form, packed by the published layout tables rather than by `isa`; and how tensor cores round."""

import csv
import json
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support.ptx_kernel import kernel, registers, run
from vyre_dialect import sim
from vyre_dialect.isa.elements import ELEMENTS
from vyre_dialect.isa.forms import Family, forms_on
from vyre_dialect.isa.targets import best_arch, capabilities
from vyre_dialect.runtime.cuda.cuda_device import CudaDevice
from vyre_dialect.runtime.cuda.gpu import current_gpu
from vyre_dialect.runtime.devices.device import Buffer, Launch, Pointer

DATA = Path(__file__).parents[1] / "data" / "isa"
LAYOUTS = json.loads((DATA / "fragment-layouts.json").read_text())
ROWS = csv.DictReader((DATA / "mma-forms.tsv").read_text().splitlines(), delimiter="\t")
OPCODES = [row["instruction"] for row in ROWS if not re.search(r"\.b1\.|m8n8k4.*f16", row["instruction"])]


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, ELEMENTS[name].dtype, ELEMENTS[name].dtype))


@dataclass
class Mma:
    """One instruction, run once by each warp of a block."""

    opcode: str

    def __post_init__(self):
        words = self.opcode.split(".")
        self.m, self.n, self.k = map(int, re.findall(r"\d+", words[3]))
        self.acc, self.a, self.b, _, self.scale = [*(word for word in words if word in ELEMENTS), None][:5]
        self.bits = 8 if "f8f6f4" in self.opcode else ELEMENTS[self.a].bits
        self.runs = int(match[1]) if (match := re.search(r"(\d)X", self.opcode)) else 2 if self.bits == 4 else 1
        shape = (self.m, self.n, self.k, self.bits)
        self.family = next(
            f for f in LAYOUTS["families"].values() if (f["m"], f["n"], f["k"], f["element_bits"]) == shape
        )

    def packed(self, role, name, matrices):
        cells = np.array(self.family[role])
        codes = np.ascontiguousarray(matrices[:, cells[..., 0], cells[..., 1]].astype(dtype_of(name))).view(np.uint8)
        if role != "C" and self.bits == 4:
            return codes[..., 0::2] & 15 | codes[..., 1::2] << 4
        return codes << LAYOUTS["containers"]["bits"].get(name, [0])[0]

    def packed_scales(self, role, scales):
        """Through the last selectors, with NaN in every byte that must not be read."""
        codes = np.full((len(scales), 32, 4), 0xFF, np.uint8)
        codes[:, LAYOUTS["block_scale"][f"{role}_lane"][-1], 4 - self.runs :] = scales.astype(
            dtype_of(self.scale)
        ).view("u1")
        return codes

    def __call__(self, a, b, c, scales=(), *, launch=None, **options):
        buffers = [self.packed("C", self.acc, c), self.packed("A", self.a, a), self.packed("B", self.b, b)]
        buffers += [self.packed_scales(role, values) for role, values in zip("ab", scales, strict=False)]
        size, prefix = (8, "%d") if self.acc == "f64" else (4, "%r")
        lines, lists, first = [], [], 0
        for i, buffer in enumerate(buffers):
            count = buffer.shape[-1] // size
            lines.append(f"mad.wide.u32 %g{i}, %t, {buffer.shape[-1]}, %g{i};")
            lines += [f"ld.global.b{8 * size} {prefix}{first + j}, [%g{i}+{size * j}];" for j in range(count)]
            lists.append(registers(first, count, prefix) if i < 3 else f"%r{first}, {{{4 - self.runs}, {2 * i - 5}}}")
            first += count
        lines.append(f"{self.opcode} {', '.join([*lists[:3], lists[0], *lists[3:]])};")
        lines += [f"st.global.b{8 * size} [%g0+{size * j}], {prefix}{j};" for j in range(buffers[0].shape[-1] // size)]
        (launch or run)("\n".join(lines), *buffers, block=32 * len(a), **options)
        cells, result = np.array(self.family["C"]), np.zeros(c.shape, dtype_of(self.acc))
        result[:, cells[..., 0], cells[..., 1]] = buffers[0].view(result.dtype)
        return result

    def random(self, draw, warps=2):
        """The operands, as float64 values that their types hold exactly."""
        shapes = ((self.a, self.m, self.k), (self.b, self.k, self.n), (self.acc, self.m, self.n))
        a, b, c = (draw(name, (warps, *shape)).astype(dtype_of(name)).astype(np.float64) for name, *shape in shapes)
        rng = np.random.default_rng(1)
        return a, b, c, [rng.choice([0.25, 1, 4], (warps, n, self.runs)) for n in (self.m, self.n) if self.scale]

    def scaled(self, a, b, scales):
        if not scales:
            return a, b
        a_scales, b_scales = (values.repeat(self.k // self.runs, axis=2) for values in scales)
        return a * a_scales, b * b_scales.swapaxes(1, 2)


@pytest.mark.parametrize("opcode", OPCODES, ids=lambda opcode: opcode.removeprefix("mma.sync.aligned."))
def test_form(opcode):
    mma, rng = Mma(opcode), np.random.default_rng(0)
    a, b, c, scales = mma.random(lambda name, shape: rng.integers(-4, 5, shape))
    np.testing.assert_array_equal(
        mma(a, b, c, scales), (np.matmul(*mma.scaled(a, b, scales)) + c).astype(dtype_of(mma.acc))
    )


@pytest.mark.parametrize(("satfinite", "expected"), [("", -(2**31) + 15), (".satfinite", 2**31 - 1)])
def test_an_integer_sum_wraps_or_saturates(satfinite, expected):
    mma = Mma(f"mma.sync.aligned.m8n8k16.row.col{satfinite}.s32.s8.s8.s32")
    assert (mma(np.ones((1, 8, 16)), np.ones((1, 16, 8)), np.full((1, 8, 8), 2**31 - 1)) == expected).all()


def test_tf32_operands_lose_their_low_bits():
    mma = Mma("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32")
    result = mma(np.full((1, 16, 4), 1 + 2**-10 + 2**-11), np.ones((1, 4, 8)), np.zeros((1, 16, 8)))
    assert (result == 4 + 2**-8).all()


def test_f64_is_a_chain_of_fused_multiply_adds():
    mma, rng = Mma("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64"), np.random.default_rng(0)
    a, b, c, _ = mma.random(lambda name, shape: rng.normal(size=shape), warps=1)
    for (i, j), got in np.ndenumerate(mma(a, b, c)[0]):
        total = c[0, i, j]
        for x, y in zip(a[0, i], b[0, :, j], strict=True):
            total = float(Fraction(x) * Fraction(y) + Fraction(total))
        assert got == total


def spread_values(seed):
    """Values of many sizes, subnormals and zeros among them, so that truncation and alignment matter."""
    rng = np.random.default_rng(seed)

    def draw(name, shape):
        largest = float(ml_dtypes.finfo(dtype_of(name)).max)
        values = rng.normal(size=shape) * 2.0 ** rng.choice([-16, -7, -3, 0, 0, 2], shape) * (rng.random(shape) < 0.9)
        values = np.clip(values, -largest, largest)
        return values.astype(np.float16) if name == "tf32" else values

    return draw


def exponent(value, name):
    return max(math.frexp(value)[1] - 1, ml_dtypes.finfo(dtype_of(name)).minexp)


def truncated(value, unit_exponent):
    unit = Fraction(2) ** unit_exponent
    return math.trunc(Fraction(value) / unit) * unit


def add_block(terms, c, acc, fraction_bits, kept_bits):
    """The published rule for one block of (value, exponent) terms, in exact arithmetic."""
    terms = [*terms, (c, exponent(c, acc))]
    top = max((power for value, power in terms if value), default=0)
    total = float(sum(truncated(value, top - fraction_bits) for value, _ in terms))
    return float(np.float16(total)) if acc == "f16" else float(truncated(total, exponent(total, acc) - kept_bits))


@pytest.mark.parametrize(
    ("target", "form", "block", "fraction_bits", "kept_bits"),
    [
        ("sm_70", "m16n8k8.row.col.f32.f16.f16.f32", 4, 23, 23),
        ("sm_75", "m16n8k8.row.col.f16.f16.f16.f16", 8, 24, None),
        ("sm_80", "m16n8k16.row.col.f32.f16.f16.f32", 8, 24, 23),
        ("sm_86", "m16n8k16.row.col.f32.bf16.bf16.f32", 8, 24, 23),
        ("sm_80", "m16n8k8.row.col.f32.tf32.tf32.f32", 4, 24, 23),
        ("sm_89", "m16n8k32.row.col.f32.e4m3.e5m2.f32", 16, 13, 13),
        ("sm_90", "m16n8k16.row.col.f32.f16.f16.f32", 16, 25, 23),
        ("sm_100", "m16n8k8.row.col.f32.tf32.tf32.f32", 8, 25, 23),
        ("sm_120", "m16n8k32.row.col.kind::f8f6f4.f32.e5m2.e2m3.f32", 32, 25, 23),
        ("sm_120", "m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e5m2.e4m3.f32.ue8m0", 32, 25, 23),
    ],
)
def test_hardware_rounding_follows_the_rules(target, form, block, fraction_bits, kept_bits):
    mma = Mma(f"mma.sync.aligned.{form}")
    a, b, c, scales = mma.random(spread_values(0), warps=1)
    result = mma(a, b, c, scales, rounding=target)[0].astype(np.float64)
    for (i, j), got in np.ndenumerate(result):
        scale = scales[0][0, i, 0] * scales[1][0, j, 0] if scales else 1
        terms = [
            (x * y * scale, exponent(x, mma.a) + exponent(y, mma.b) + int(math.log2(scale)))
            for x, y in zip(a[0, i], b[0, :, j], strict=True)
        ]
        total = c[0, i, j]
        for start in range(0, mma.k, block):
            total = add_block(terms[start : start + block], total, mma.acc, fraction_bits, kept_bits)
        assert got == total
    if mma.acc == "f32":
        assert (result != mma(a, b, c, scales)[0]).any()


def dot(form, a_row, b_column, c, target):
    mma = Mma(f"mma.sync.aligned.{form}")
    a, b = np.zeros((1, mma.m, mma.k)), np.zeros((1, mma.k, mma.n))
    a[0, 0, : len(a_row)], b[0, : len(b_column), 0] = a_row, b_column
    scales = [np.ones((1, n, mma.runs)) for n in (mma.m, mma.n) if mma.scale]
    return mma(a, b, np.full((1, mma.m, mma.n), c), scales, rounding=target)[0, 0, 0]


def test_hardware_rounding_by_hand():
    f16, fp8 = "m16n8k16.row.col.f32.f16.f16.f32", "m16n8k32.row.col.f32.e5m2.e5m2.f32"
    fp4 = "m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"
    small = [2**-12] * 4, [2**-13] * 4  # four products of 2^-25, which only 25 fraction bits keep beside a 1
    assert (dot(f16, *small, 1, "sm_80"), dot(f16, *small, 1, "sm_90")) == (1, 1 + 2**-23)
    assert dot(f16, [math.inf], [0], 1, "sm_80").view(np.uint32) == 0x7FFFFFFF
    assert dot(f16, [-1], [0], -0.0, "sm_80").view(np.uint32) == 0
    assert dot("m16n8k8.row.col.f32.bf16.bf16.f32", [2.0**100], [2.0**100], 0, "sm_80") == math.inf
    tie_and_more = [2**-12, 2**-13], [2**-12, 2**-13]  # sm_90 adds C last, rounding to nearest
    assert (dot(fp8, *tie_and_more, 1, "sm_89"), dot(fp8, *tie_and_more, 1, "sm_90")) == (1, 1 + 2**-23)
    assert dot(fp4, [6, -6], [6, 6], 2**-30 + 2**-40, "sm_120") == 2**-30  # a run that cancels still aligns C
    with pytest.raises(sim.KernelFault, match=r"how sm_100 rounds .* is not modelled"):
        dot(fp8, [1], [1], 0, "sm_100")


@pytest.mark.gpu
def test_hardware_rounding_equals_the_gpu():
    gpu = current_gpu()
    arch = best_arch(gpu.sm)

    def on_gpu(body, *arrays, block):
        version = "{}.{}".format(*max(capabilities(arch).min_ptx, form.min_ptx))
        device = CudaDevice(gpu, kernel(body, len(arrays), target=arch).replace("8.8", version, 1))
        data = [array.reshape(-1) for array in arrays]
        buffers = [Buffer("operand", device.upload(each, 0, "operand")) for each in data]
        device.launch(Launch("test", (1, 1, 1), (block, 1, 1), 0, tuple(Pointer(each, 8, True) for each in buffers)))
        data[0][:] = device.read(buffers[0].address, 0, len(data[0]))
        device.close()

    for form in forms_on(capabilities(arch)):
        is_modelled = gpu.sm < 100 or gpu.sm >= 120 or form.operand_bits != 8
        if form.family is Family.MMA and form.a.is_float and form.instruction in OPCODES and is_modelled:
            mma = Mma(form.instruction)
            operands = mma.random(spread_values(0), warps=16)
            assert mma(*operands, rounding=arch).tobytes() == mma(*operands, launch=on_gpu).tobytes(), form.instruction


@pytest.mark.parametrize("order", ["row", "col"])
@pytest.mark.parametrize(
    ("shape", "name", "acc", "types", "counts"),
    [
        ("m16n16k16", "f16", "f16", "f16.f16", (4, 8, 8)),
        ("m32n8k16", "bf16", "f32", "f32.bf16.bf16.f32", (8, 8, 2)),
        ("m8n32k16", "s8", "s32", "s32.s8.s8.s32", (8, 1, 4)),
        ("m16n16k8", "tf32", "f32", "f32.tf32.tf32.f32", (8, 4, 4)),
    ],
)
def test_wmma(shape, name, acc, types, counts, order):
    m, n, k = map(int, re.findall(r"\d+", shape))
    c, a, b = (np.random.default_rng(size).integers(-4, 5, size) for size in ((m, n), (m, k), (k, n)))
    buffers = [
        np.array(x, dtype_of(t), order="C" if order == "row" else "F") for x, t in ((c, acc), (a, name), (b, name))
    ]
    rc, ra, rb = (registers(10 * i, count) for i, count in enumerate(counts))
    body = f"""wmma.load.c.sync.aligned.{order}.{shape}.global.{acc} {rc}, [%g0];
        wmma.load.a.sync.aligned.{order}.{shape}.{name} {ra}, [%g1];
        wmma.load.b.sync.aligned.{order}.{shape}.global.{name} {rb}, [%g2], {n if order == "row" else k};
        wmma.mma.sync.aligned.{order}.{order}.{shape}.{types} {rc}, {ra}, {rb}, {rc};
        wmma.store.d.sync.aligned.{order}.{shape}.global.{acc} [%g0], {rc};"""
    np.testing.assert_array_equal(run(body, *buffers), a @ b + c)
    with pytest.raises(sim.KernelFault, match="misaligned"):
        run(body.replace("[%g1]", "[%g1+4]"), *buffers)


def test_ldmatrix_transposes_bytes_into_the_layout_of_an_a_fragment():
    matrix, cells = np.arange(256, dtype=np.uint8).reshape(16, 16), np.array(LAYOUTS["families"]["m16n8k16.8bit"]["A"])
    body = """mad.wide.u32 %d0, %t, 8, %g0; mad.lo.u32 %r2, %t, 8, %s; mad.lo.u32 %r3, %t, 16, %s;
        ld.global.u64 %d1, [%d0]; st.shared.u64 [%r2], %d1; bar.warp.sync -1;
        ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%r0, %r1}, [%r3]; st.global.v2.u32 [%d0], {%r0, %r1};"""
    np.testing.assert_array_equal(run(body, matrix.copy()).reshape(32, 8), matrix[cells[..., 1], cells[..., 0]])


def test_movmatrix_transposes_and_stmatrix_undoes_ldmatrix():
    matrix = np.arange(64, dtype=np.int16).reshape(8, 8)
    load, store = "ld.global.u32 %r0, [%own]; mad.lo.u32 %r1, %t, 16, %s;", "st.global.u32 [%own], %r0;"
    for middle in (
        "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;",
        "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r1], {%r0}; bar.warp.sync -1; ld.shared.u32 %r0, [%cell];",
        "st.shared.u32 [%cell], %r0; bar.warp.sync -1; ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r1];",
    ):
        np.testing.assert_array_equal(run(load + middle + store, matrix.copy()), matrix.T)
