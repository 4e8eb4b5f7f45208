"""As an engineer with a dialect and a pass of their own would use us."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from xdsl.dialects import arith, func, linalg
from xdsl.dialects.builtin import MemRefType, ModuleOp, bf16, f16, f32, i8, i32
from xdsl.ir import Block, Operation, Region
from xdsl.utils.exceptions import DiagnosticException

import vyre_dialect
from support import plugins as other
from vyre_dialect.passes.pipeline import Pipeline
from vyre_dialect.tools import opt
from vyre_dialect.upstream import plugins
from vyre_dialect.upstream.supplement import SUPPLEMENTED_DIALECTS
from vyre_dialect.upstream.text.printer import print_module
from vyre_dialect.upstream.text.specs import passes_from
from vyre_dialect.upstream.verify import verify_module

EXAMPLES = Path(__file__).parents[2] / "examples"
LAYER = """
func.func @layer(%A: memref<32x32xf16> {other.role = "x"}, %B: memref<32x32xf16>, %C: memref<32x32xf32>)
    attributes {other.owner = #other.team<"vision">} {
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 32 {
      %zero = arith.constant 0.0 : f32
      %sum = affine.for %k = 0 to 32 iter_args(%partial = %zero) -> f32 {
        PROLOGUE
        %b = memref.load %B[%k, %j] : memref<32x32xf16>
        %wide_a = arith.extf %a : f16 to f32
        %wide_b = arith.extf %b : f16 to f32
        %next = math.fma %wide_a, %wide_b, %partial : f32
        affine.yield %next : f32
      }
      EPILOGUE
      memref.store %c, %C[%i, %j] : memref<32x32xf32>
    }
  }
  return
}"""
LOAD = "%x = memref.load %A[%i, %k] : memref<32x32xf16>\n"
RIDERS = {
    "attributes": (
        LOAD + '%a = "other.scale"(%x) {by = 2.0 : f16} : (f16) -> f16',
        '%p = "other.scale"(%sum) {by = 3.0 : f32} : (f32) -> f32\n'
        '%q = "other.scale"(%sum) {by = 0.5 : f32} : (f32) -> f32\n'
        "%c = arith.subf %p, %q : f32",
        lambda a, b: 5 * a @ b,
    ),
    "two_results": (
        LOAD + '%y = arith.negf %x : f16\n%low, %a = "other.sort"(%x, %y) : (f16, f16) -> (f16, f16)',
        '%p, %q = "other.sort"(%sum, %zero) : (f32, f32) -> (f32, f32)\n%c = arith.subf %p, %q : f32',
        lambda a, b: -abs(abs(a) @ b),
    ),
    "subscripts_and_types": (
        '%m = "other.mirror"(%k) : (index) -> index\n%a = memref.load %A[%i, %m] : memref<32x32xf16>',
        '%box = "other.wrap"(%sum) : (f32) -> !other.box\n%c = "other.wrap"(%box) : (!other.box) -> f32',
        lambda a, b: a[:, ::-1] @ b,
    ),
}


def layer(name):
    return LAYER.replace("PROLOGUE", RIDERS[name][0]).replace("EPILOGUE", RIDERS[name][1])


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(*target):
        other.install(tmp_path, *target)
        monkeypatch.syspath_prepend(tmp_path)
        plugins.installed.cache_clear()

    yield install
    plugins.installed.cache_clear()


def after(passes, text):
    module = vyre_dialect.parse(text)
    for each in passes_from(passes, "-p"):
        each.apply(vyre_dialect.context(), module)
        verify_module(module)
    return module


@pytest.mark.parametrize(
    ("name", "arch"),
    [
        ("attributes", "sm_80"),
        ("two_results", "sm_80"),
        ("two_results", "sm_90a"),
        ("subscripts_and_types", "sm_80"),
    ],
)
def test_pure_ops_ride_along(install, name, arch):
    install()
    program = vyre_dialect.compile(layer(name), arch, kernel_passes="other-lower")
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 32, 32)).astype(np.float16)
    _, profile = program.profile(a, b, c := np.zeros((32, 32), np.float32))
    np.testing.assert_array_equal(c, RIDERS[name][2](a.astype(float), b.astype(float)))
    assert profile.totals.tensor_flops > 0
    assert arch != "sm_80" or program.ptx.count(".entry") == 1


@pytest.mark.parametrize("arch", ["sm_80", "wgpu"])
def test_an_op_that_was_never_lowered_is_refused(install, arch):
    install()
    with pytest.raises(vyre_dialect.CompileError, match=r"<source>:\d+:\d+: error: .*other\.scale"):
        vyre_dialect.compile(layer("attributes"), arch)


def test_attributes_of_functions_survive(install):
    install()
    printed = print_module(after("vyre-pipeline{source-passes=other-lower}", layer("attributes")))
    assert 'other.owner = #other.team<"vision">' in printed
    assert '{other.role = "x"}' in printed


def test_what_a_plugin_compiled_is_not_cached(install, tmp_path, monkeypatch):
    install()
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path / "cache"))
    vyre_dialect.compile(layer("attributes"), "sm_80", source_passes="other-lower")
    assert not list(tmp_path.glob("cache/*"))
    vyre_dialect.compile(EXAMPLES / "tiny.mlir", "sm_80")
    assert list(tmp_path.glob("cache/*"))


def test_plugins_are_loaded_only_for_an_unknown_name(install):
    install("no_such_module:UNIVERSE")
    assert "mma.sync" in vyre_dialect.compile(EXAMPLES / "tiny.mlir", "sm_80", cache=False).ptx
    with pytest.raises(vyre_dialect.CompileError, match=r"cannot load .*no_such_module"):
        vyre_dialect.parse('"other.log"() : () -> ()')


def test_a_context_of_ones_own():
    context = vyre_dialect.context()
    context.load_dialect(other.UNIVERSE.all_dialects["other"]())
    module = vyre_dialect.parse('"other.log"() {a = #unknown.attribute<1>} : () -> ()', context=context.clone())
    assert isinstance(module.body.block.first_op, other.LogOp)


@pytest.mark.parametrize(("narrow", "wide", "dtypes"), [(f16, f32, "ef"), (i8, i32, "bi"), (f32, f32, "ff")], ids=str)
def test_ops_from_xdsls_builders(narrow, wide, dtypes):
    types = [MemRefType(element, [32, 32]) for element in (narrow, narrow, wide, wide)]
    a, b, c, d = (block := Block(arg_types=types)).args
    zero = arith.ConstantOp.from_int_and_width(0, i32)
    block.add_ops([zero, linalg.ops.FillOp([zero.result], [c], []), linalg.ops.MatmulOp([a, b], [c], [])])
    block.add_ops([linalg.ops.CopyOp([a], [d], []), linalg.ops.AddOp([c, d], [d], []), func.ReturnOp()])
    program = vyre_dialect.compile(ModuleOp([func.FuncOp("f", (types, []), Region(block))]), "sm_80")
    x, y = np.random.default_rng(0).integers(-99, 99, (2, 32, 32))
    program(x.astype(dtypes[0]), y.astype(dtypes[0]), *(outputs := np.ones((2, 32, 32), dtypes[1])), device="sim")
    np.testing.assert_array_equal(outputs[1], x @ y + x)
    assert ("mma.sync" in program.ptx) == (narrow != wide)


def test_parsed_ops_have_xdsls_own_classes():
    context = vyre_dialect.context()
    ours = {op.name: op for name in SUPPLEMENTED_DIALECTS for op in context.get_dialect(name).operations}
    classes = [Operation]
    for each in classes:
        classes += each.__subclasses__()
    stock = [each for each in classes if each.__module__.startswith("xdsl.") and vars(each).get("name") in ours]
    assert linalg.ops.MatmulOp in stock
    assert [each.name for each in stock if ours[each.name] is not each] == []


def test_parsed_ops_work_as_xdsls_own():
    module = vyre_dialect.parse("""
        func.func @f(%X: memref<1x2x4x4xbf16>, %W: memref<3x2x2x2xbf16>, %Y: memref<1x3x3x3xf32>) {
          linalg.conv_2d_nchw_fchw ins(%X, %W : memref<1x2x4x4xbf16>, memref<3x2x2x2xbf16>)
            outs(%Y : memref<1x3x3x3xf32>)
          return
        }""")
    module.verify()
    (convolution,) = (op for op in module.walk() if isinstance(op, linalg.ops.Conv2DNchwFchwOp))
    assert convolution.strides.get_values() == (1, 1)
    assert convolution.inputs[0].type.element_type == bf16


def test_the_diagnostics_of_their_pass_can_be_expected(install, tmp_path):
    install()
    (source := tmp_path / "in.mlir").write_text("""func.func @f() {
      // expected-note @below {{logs are slow}}
      // expected-error @below {{there is no log to write to}}
      "other.log"() : () -> ()
      return
    }""")
    assert opt.main([str(source), "-p", "other-lower", "--verify-diagnostics"]) == 0
    assert opt.main([str(source), "--verify-diagnostics"]) == 1


def test_remarks_and_errors_from_python():
    module = vyre_dialect.parse((EXAMPLES / "tiny.mlir").read_text(), "tiny.mlir")
    with vyre_dialect.collect_remarks() as remarks:
        Pipeline().apply(vyre_dialect.context(), module)
    assert remarks[0].startswith("tiny.mlir:3:3: remark: 16x8x16 product promoted")
    with pytest.raises(DiagnosticException, match="sm_1"):
        Pipeline(arch="sm_1").apply(vyre_dialect.context(), module)


def xdsl_opt(*arguments, **environment):
    command = [sys.executable, "-m", "xdsl.tools.xdsl_opt", *arguments]
    return subprocess.run(command, cwd=EXAMPLES, capture_output=True, text=True, env=os.environ | environment)


def test_remarks_and_errors_under_xdsl_opt():
    done = xdsl_opt("convolution.mlir", "-f", "vyre-mlir", "-p", "vyre-pipeline", "-t", "ptx", VYRE_REMARKS="1")
    assert "mma.sync" in done.stdout
    assert done.stderr.startswith("convolution.mlir:")
    assert " product promoted" in done.stderr
    failing = ("matmul.mlir", "-p", "vyre-pipeline{arch=sm_1}")
    done = xdsl_opt(*failing)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:7]) == (1, 1, "error: ")
    done = xdsl_opt(*failing, "--verify-diagnostics")
    assert (done.returncode, "sm_1" in done.stdout) == (0, True)
