"""Equal layers share their kernels, and each kernel says what it does and where it comes from."""

import re

import numpy as np
import pytest

import vyre_dialect
from support.contractions import contraction, steps
from support.devices import devices_for
from support.toolchain import assemble

SQUARE = "memref<32x32xf16>"


def layer(source, weights, target, floor="0.0", rows=SQUARE):
    """`target = max(source @ weights, floor)`, where `floor` is a number or a value."""
    return f"""
  {"" if floor[0] == "%" else f"%floor_{target} = arith.constant {floor} : f32"}
  %rows_{target} = memref.dim %{target}, %c0 : {rows}
  vyre.contract batch() m(%rows_{target}) n(%c32) k(%c32) lhs {{
  ^bb0(%i: index, %k: index):
    %a = memref.load %{source}[%i, %k] : {rows}
    vyre.yield %a : f16
  }} rhs {{
  ^bb0(%j: index, %k: index):
    %b = memref.load %{weights}[%k, %j] : {SQUARE}
    vyre.yield %b : f16
  }} result {{
  ^bb0(%i: index, %j: index, %sum: f32):
    %is_low = arith.cmpf ole, %sum, {floor if floor[0] == "%" else f"%floor_{target}"} : f32
    %most = arith.select %is_low, {floor if floor[0] == "%" else f"%floor_{target}"}, %sum : f32
    %half = arith.truncf %most : f32 to f16
    memref.store %half, %{target}[%i, %j] : {rows}
    vyre.yield
  }}"""


def model(body, rows=SQUARE, name="main"):
    return f"""func.func @{name}(%X: {rows}, %V: {SQUARE}, %W: {SQUARE}, %Y: {rows}, %Z: {rows}) {{
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  {body}
  return
}}"""


def arrays(rows=32):
    rng = np.random.default_rng(0)
    return [rng.integers(-1, 2, (count, 32)).astype(np.float16) for count in (rows, 32, 32, rows, rows)]


def entries(program):
    return re.findall(r"\.entry (\w+)", program.ptx)


@pytest.mark.parametrize(
    ("arch", "options", "kernels"),
    [("sm_80", {}, 1), ("sm_90a", {}, 1), ("sm_90a", {"split_k": 3, "tile": (64, 32, 16)}, 2)],
)
def test_equal_products_share_a_kernel(arch, options, kernels):
    program = vyre_dialect.compile(model(layer("X", "V", "Y") + layer("Y", "W", "Z")), arch, **options)
    names = [step["entry"] for step in steps(program, "launch")]
    assert (len(names), len(set(names)), len(program.schedules)) == (2 * kernels, kernels, 2)
    assert len({remark.split(":")[1] for remark in program.remarks}) == 2, "each has a remark at its own line"
    x, v, w, y, z = arrays()
    program(x, v, w, y, z, device="sim")
    np.testing.assert_array_equal(z, ((x @ v).clip(0) @ w).clip(0))


def test_each_product_keeps_its_own_sizes():
    rows = "memref<?x32xf16>"
    source = model(layer("X", "V", "Y", rows=rows) + layer("X", "W", "Z", rows=rows), rows)
    program = vyre_dialect.compile(source, "sm_90a", adapt=False)
    assert len(steps(program, "launch")) == 2 * len(entries(program))
    x, v, w, y, z = arrays(70)
    program(x, v, w, y, short := z[:5].copy(), device="sim")
    np.testing.assert_array_equal(y, (x @ v).clip(0))
    np.testing.assert_array_equal(short, (x[:5] @ w).clip(0))


def test_constants_and_repeated_buffers_tell_products_apart():
    program = vyre_dialect.compile(model(layer("X", "V", "Y") + layer("X", "V", "Z", floor="-0.0")))
    x, v, w, y, z = arrays()
    program(x, v, w, y, z, device="sim")
    assert not np.signbit(y).any() and np.signbit(z).any()
    program = vyre_dialect.compile(model(layer("X", "X", "Y") + layer("V", "W", "Z")))
    program(x, v, w, y, z, device="sim")
    np.testing.assert_array_equal([y, z], [(x @ x).clip(0), (v @ w).clip(0)])


def test_a_shared_kernel_loads_its_own_scalars():
    def floored(weights, target):
        load = f"%h{target} = memref.load %{weights}[%c0, %c0] : {SQUARE}"
        return f"{load}\n%f{target} = arith.extf %h{target} : f16 to f32" + layer("X", "X", target, f"%f{target}")

    program = vyre_dialect.compile(model(floored("V", "Y") + floored("W", "Z")))
    assert len(entries(program)) == 1 and not steps(program, "load")
    x, v, w, y, z = arrays()
    v[0, 0], w[0, 0] = 2, -3
    program(x, v, w, y, z, device="sim")
    np.testing.assert_array_equal([y, z], [(x @ x).clip(2), (x @ x).clip(-3)])


def negation(source, target):
    return f"""
  affine.for %i = 0 to 32 {{
    affine.for %j = 0 to 32 {{
      %a = affine.load %{source}[%i, %j] : {SQUARE}
      %b = arith.negf %a : f16
      affine.store %b, %{target}[%i, %j] : {SQUARE}
    }}
  }}"""


def test_equal_loops_share_a_kernel():
    source = model(negation("X", "Z") + negation("W", "Y") + negation("V", "V"))
    program = vyre_dialect.compile(source, promote=False)
    assert entries(program) == ["main_elementwise_negf_line5", "main_elementwise_negf_line19"]
    x, v, w, y, z = arrays()
    program(x, negated := v.copy(), w, y, z, device="sim")
    np.testing.assert_array_equal([z, y, negated], [-x, -w, -v])


def test_kernels_are_named_after_their_work():
    case = contraction(
        "A:f16:64x1024 B:f16:64x1024 C:f32:64x64",
        "m(i=64) n(j=64) k(k=1024)",
        "%y = load A[i, k]\n%x = arith.negf %y : f16",
        "%x = load B[j, k]",
        "store %sum, C[i, j]",
    )
    kinds = ("copy_lhs", "matmul", "split_k_sum")
    assert entries(case.compile(split_k=2, repack=True)) == [f"main_{kind}_64x64x1024_line6" for kind in kinds]


@pytest.mark.parametrize("name", ['"1 a.b/é\\22*/"', '"__' + "x" * 5000 + '"'], ids=["odd", "long"])
def test_any_function_name_gives_a_legal_kernel_name(name):
    source = model(negation("X", "Y") + negation("V", "Z"), name=name).replace("f16", "f32")
    program = vyre_dialect.compile(source)
    (entry,) = entries(program)
    assert len(entry) < 120 and entry.endswith("_elementwise_negf_line5")
    assert entry in assemble(program.ptx).sass
    program = vyre_dialect.compile(source, "wgpu")
    for device in devices_for(program):
        x, v, w, y, z = (array.astype(np.float32) for array in arrays())
        program(x, v, w, y, z, device=device)
        np.testing.assert_array_equal([y, z], [-x, -v])


@pytest.mark.parametrize("options", [{"arch": "sm_80"}, {"arch": "sm_90a", "repack": True}, {"split_k": 2}])
def test_fused_work_is_charged_to_its_own_lines(options):
    case = contraction(
        "A:f16:64x128 B:f16:64x128 C:f16:64x64",
        "m(i=64) n(j=64) k(k=128)",
        "%y = load A[i, k]\n%x = arith.mulf %y, %y : f16",
        "%x = load B[j, k]",
        "%e = math.exp %sum : f32\n%h = arith.truncf %e : f32 to f16\n%t = arith.addf %h, %h : f16\nstore %t, C[i, j]",
    )
    source, charged = case.text.splitlines(), {}
    for text in case.compile(line_info=True, **options).ptx.splitlines():
        if text.strip().startswith(".loc"):
            line = source[int(text.split()[2]) - 1]
        elif found := re.search(r"mma|mul.rn.f16|ex2|cvt.rn.f16|add.rn.f16|stmatrix", text.split("(")[0]):
            charged.setdefault(found[0], set()).add(re.search(r"[a-z]+\.[a-z]+", line)[0])
    assert charged.pop("stmatrix", {"affine.store"}) == {"affine.store"}
    assert charged == {
        "mma": {"vyre.contract"},
        "mul.rn.f16": {"arith.mulf"},
        "ex2": {"math.exp"},
        "cvt.rn.f16": {"arith.truncf"},
        "add.rn.f16": {"arith.addf"},
    }
