"""Two products that share an operand and meet in an epilogue are one contraction, on every path."""

import pytest

from support.cases import Case
from support.contractions import steps


def gated(m=40, n=48, k=96, stacked=False, transposed=False, second="X"):
    """`relu(X G' + bias) * (X U')` as a framework spells it, each step through a temporary."""
    out, place = (f"{n}x{m}", "%j, %i") if transposed else (f"{m}x{n}", "%i, %j")
    types = {"X": f"{m}x{k}xf16", "Y": f"{m}x{k}xf16", "W": f"{2 * n}x{k}xf16", "B": f"{n}xf32", "O": f"{out}xf32"}
    temporary = f"memref<{m}x{2 * n if stacked else n}xf32>"

    def product(lhs, first, width, to):
        return f"""affine.for %i = 0 to {m} {{ affine.for %j = 0 to {width} {{
          %sum = affine.for %k = 0 to {k} iter_args(%acc = %zero) -> f32 {{
            %x = affine.load %{lhs}[%i, %k] : memref<{types[lhs]}>
            %w = affine.load %W[%j + {first}, %k] : memref<{types["W"]}>
            %xw = arith.extf %x : f16 to f32
            %ww = arith.extf %w : f16 to f32
            %next = math.fma %xw, %ww, %acc : f32
            affine.yield %next : f32
          }}
          affine.store %sum, %{to}[%i, %j] : {temporary}
        }} }}"""

    return Case.of(f"""
// args: X:f16:{m}x{k} Y:f16:{m}x{k} W:f16:{2 * n}x{k} B:f32:{n} O:f32:{out}
// numpy: O[:] = (np.maximum(X @ W[:{n}].T + B, 0) * ({second} @ W[{n}:].T)){".T" * transposed}
func.func @main({", ".join(f"%{name}: memref<{type_}>" for name, type_ in types.items())}) {{
  %zero = arith.constant 0.0 : f32
  %G = memref.alloc() : {temporary}
  %U = memref.alloc() : {temporary}
  {product("X", 0, 2 * n, "G") if stacked else product("X", 0, n, "G") + product(second, n, n, "U")}
  affine.for %i = 0 to {m} {{ affine.for %j = 0 to {n} {{
    %g = affine.load %G[%i, %j] : {temporary}
    %u = affine.load {f"%G[%i, %j + {n}]" if stacked else "%U[%i, %j]"} : {temporary}
    %b = affine.load %B[%j] : memref<{types["B"]}>
    %biased = arith.addf %g, %b : f32
    %gate = arith.maximumf %biased, %zero : f32
    %o = arith.mulf %gate, %u : f32
    affine.store %o, %O[{place}] : memref<{types["O"]}>
  }} }}
  return
}}
""")


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {"arch": "sm_80"}),
        ({"stacked": True}, {"arch": "sm_90a"}),
        ({"n": 21}, {"arch": "sm_90a"}),
        ({"transposed": True}, {"arch": "sm_90a"}),
        ({"m": 1}, {"arch": "sm_75"}),
        ({}, {"arch": "sm_70"}),
        ({"k": 16}, {"arch": "sm_80", "path": "cooperative"}),
        ({}, {"arch": "sm_90a", "tile": (128, 256, 64), "warps": (8, 1)}),
    ],
)
def test_one_kernel_and_no_temporary(shape, options):
    program = gated(**shape).check_values(**options)
    assert len(steps(program, "launch")) == 1
    assert not steps(program, "allocate")


@pytest.mark.parametrize("options", [{"split_k": 2}, {"repack": True}])
def test_options_that_add_kernels(options):
    assert len(gated(k=100).check_values(arch="sm_80", **options).schedules) == 1


def test_products_without_a_common_operand_stay_apart():
    assert len(gated(second="Y").check_values(arch="sm_80").schedules) == 2


def test_the_shared_operand_is_read_once_for_both():
    ptx = gated(64, 64, 256).compile(arch="sm_80", tile=(32, 16, 32), warps=(1, 1), stages=1).ptx
    assert ptx.count("mma.sync") == 2 * 2 * 2 * 2
    assert ptx.count("ldmatrix") == 2 * (2 + 1 + 1)
