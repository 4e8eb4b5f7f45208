from pathlib import Path

import numpy as np
import pytest

import vyre_dialect
from benchmarks.programs import Matmul
from support.cases import case, tensor_ops
from vyre_dialect import CompileError, LaunchError
from vyre_dialect.upstream.text.parser import parse_module
from vyre_dialect.upstream.text.printer import print_module

SEVERAL = """
func.func @twice(%x: tensor<?xf32>) -> (tensor<?xf32>, index) {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y, %size : tensor<?xf32>, index
}
func.func @weigh(%x: tensor<3xf32>) -> tensor<3xf32> {
  %weights = arith.constant dense<[1.0, 10.0, 100.0]> : tensor<3xf32>
  %y = arith.mulf %x, %weights : tensor<3xf32>
  return %y : tensor<3xf32>
}
func.func @total(%x: memref<3xf32>) -> f32 {
  %zero = arith.constant 0.0 : f32
  %sum = affine.for %i = 0 to 3 iter_args(%acc = %zero) -> (f32) {
    %v = affine.load %x[%i] : memref<3xf32>
    %next = arith.addf %acc, %v : f32
    affine.yield %next : f32
  }
  return %sum : f32
}"""


def test_functions_are_called_by_name():
    program, x = vyre_dialect.compile(SEVERAL), np.array([1, 2, 3], np.float32)
    assert program.functions == ["twice", "weigh", "total"]
    doubled, size = program["twice"](x)
    assert (doubled.tolist(), size) == ([2, 4, 6], 3)
    assert program["twice"](x[:0])[0].shape == (0,)
    assert program["weigh"](x).tolist() == [1, 20, 300]
    assert program(x, function="total") == np.float32(6)
    with pytest.raises(LaunchError, match="several functions; choose one of twice, weigh, total"):
        program(x)
    with pytest.raises(LaunchError, match="no function 'thrice'"):
        program["thrice"]


STEPPED = """
func.func @halve_until(%x: memref<64xf32>, %limit: f32, %rounds: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %half = arith.constant 0.5 : f32
  %halvings = scf.for %round = %c0 to %rounds step %c1 iter_args(%count = %c0) -> (index) {
    %first = memref.load %x[%c0] : memref<64xf32>
    %is_large = arith.cmpf ogt, %first, %limit : f32
    %next = scf.if %is_large -> (index) {
      affine.for %i = 0 to 64 {
        %v = affine.load %x[%i] : memref<64xf32>
        %w = arith.mulf %v, %half : f32
        affine.store %w, %x[%i] : memref<64xf32>
      }
      %more = arith.addi %count, %c1 : index
      scf.yield %more : index
    } else {
      scf.yield %count : index
    }
    scf.yield %next : index
  }
  %power = scf.while (%p = %c1) : (index) -> index {
    %is_short = arith.cmpi ult, %p, %halvings : index
    scf.condition(%is_short) %p : index
  } do {
  ^bb0(%p: index):
    %twice = arith.addi %p, %p : index
    scf.yield %twice : index
  }
  return %power : index
}"""


def test_host_code_loops_and_branches_on_what_kernels_wrote():
    x = np.arange(64, 0, -1, dtype=np.float32)
    assert vyre_dialect.compile(STEPPED)(x, 10.0, 5) == 4  # three halvings, rounded up to a power of two
    np.testing.assert_array_equal(x, np.arange(64, 0, -1) / 8)


def test_a_module_is_compiled_and_left_as_it_was():
    loops = case("loops_ragged")
    module = parse_module(loops.text)
    before = print_module(module)
    program = vyre_dialect.compile(module, "sm_80")
    assert print_module(module) == before
    assert tensor_ops(program.ptx) == {"mma.sync"}
    loops.check_run(program)


def test_remarks_cite_the_file(tmp_path):
    path = tmp_path / "product.mlir"
    path.write_text("\ufeff" + Matmul(32, 32, 32).mlir(), encoding="utf-8")
    assert any(remark.startswith(f"{path}:8:3: remark: ") for remark in vyre_dialect.compile(path).remarks)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
def test_a_schedule_gives_the_same_program_again(arch):
    source = Matmul(512, 384, 256).mlir()
    first = vyre_dialect.compile(source, arch)
    (schedule,) = first.schedules
    assert vyre_dialect.compile(source, arch, **schedule).ptx == first.ptx
    assert vyre_dialect.compile(source, arch, tile=[64, 64, 64]).schedules[0]["tile"] == (64, 64, 64)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SEVERAL, {"arch": "sm_99"}, "unknown target 'sm_99'"),
        (SEVERAL, {"tiles": 3}, "no option 'tiles'; choose from arch, "),
        (SEVERAL, {"stages": "many"}, "stages takes a value of type int"),
        (SEVERAL, {"tile": {64}}, "an option is a bool, an integer"),
        ("func.func @f(", {}, "<source>:1:14: error: "),
        ("matmul.mlir", {}, r"pass Path\('matmul.mlir'\)"),
        (Path("no/such.mlir"), {}, "cannot read no/such.mlir"),
        (42, {}, "cannot compile a value of type int"),
    ],
)
def test_what_cannot_be_compiled(source, options, message):
    with pytest.raises(CompileError, match=message):
        vyre_dialect.compile(source, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"device": "wgpu"}, "cannot run a program compiled for sm_80; compile with arch='wgpu'"),
        ({"device": "cuda", "step_limit": 5}, "only the simulator takes step_limit"),
        ({"device": "sim", "steps": 5}, "unknown option 'steps'"),
        ({"stream": "mine"}, "no CUDA stream"),
    ],
)
def test_what_cannot_be_asked_of_a_call(options, message):
    with pytest.raises(LaunchError, match=message):
        vyre_dialect.compile(SEVERAL, "sm_80")["weigh"](np.ones(3, np.float32), **options)


def test_every_public_name_resolves():
    assert all(getattr(vyre_dialect, name) for name in vyre_dialect.__all__)
    assert not hasattr(vyre_dialect, "no_such_name")
