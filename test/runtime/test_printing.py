"""Programs that print, or keep state in globals, on every device. test/run has their text."""

import ctypes
import json
import re
import shutil
import subprocess
from itertools import product
from pathlib import Path

import pytest

import vyre_dialect
from support.devices import require_an_adapter
from support.toolchain import assemble
from vyre_dialect.isa.printf import formatted
from vyre_dialect.tools import run

PROGRAMS = Path(__file__).parents[1] / "run"
GREETING = r"""
func.func @main() {
  %one = arith.constant 1 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
      threads(%tx, %ty, %tz) in (%sx = %one, %sy = %one, %sz = %one) {
    gpu.printf "hello\n"
    gpu.terminator
  }
  return
}"""
COUNTER = """
memref.global "private" @total : memref<i32> = dense<10>
memref.global "private" @calls : memref<3xi32> = uninitialized
func.func @add(%amount: i32) {
  %total = memref.get_global @total : memref<i32>
  %old = memref.load %total[] : memref<i32>
  %new = arith.addi %old, %amount : i32
  memref.store %new, %total[] : memref<i32>
  %calls = memref.get_global @calls : memref<3xi32>
  %count = affine.load %calls[2] : memref<3xi32>
  %one = arith.constant 1 : i32
  %next = arith.addi %count, %one : i32
  affine.store %next, %calls[2] : memref<3xi32>
  return
}
func.func @read() -> (i32, i32) {
  %total = memref.get_global @total : memref<i32>
  %sum = memref.load %total[] : memref<i32>
  %calls = memref.get_global @calls : memref<3xi32>
  %count = affine.load %calls[2] : memref<3xi32>
  return %sum, %count : i32, i32
}"""


def printed(capsys, program, device="sim"):
    program(device=device)
    return capsys.readouterr().out


@pytest.mark.parametrize("name", ["memrefs", "vectors", "scalars"])
def test_the_text_is_that_of_mlirs_runner(name, capsys):
    if (opt := shutil.which("mlir-opt")) is None or not (
        runner := Path(opt).resolve().with_name("mlir-runner")
    ).exists():
        pytest.skip("upstream's mlir-opt 21 is not on PATH, with mlir-runner beside it")
    passes = (
        "--one-shot-bufferize=bufferize-function-boundaries --convert-vector-to-scf --expand-strided-metadata "
        "--lower-affine --convert-scf-to-cf --convert-vector-to-llvm --convert-to-llvm --reconcile-unrealized-casts"
    )
    lowered = subprocess.check_output([opt, PROGRAMS / f"{name}.mlir", *passes.split()])
    libraries = [max(runner.parents[1].glob(f"lib/libmlir_{each}_utils.*")) for each in ("runner", "c_runner")]
    command = [runner, "-entry-point-result=void", *(f"-shared-libs={each}" for each in libraries)]
    wanted = re.sub(r"0x\w+", "0x0", subprocess.check_output(command, input=lowered).decode())
    assert printed(capsys, vyre_dialect.compile(PROGRAMS / f"{name}.mlir", "sm_80")) == wanted


def test_formats_mean_what_they_do_in_c():
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(512)
    floats = [0.0, -0.0, 1.5, -123456.789, 1e-7, 1e30, float("inf"), -float("inf"), float("nan"), -float("nan")]
    kinds = [
        *product(["d", "u", "x", "X", "o", "hd", "hu"], [0, 8, -1, 70000], [ctypes.c_int]),
        *product(["lld", "llu", "lx"], [-(2**63), 2**40], [ctypes.c_longlong]),
        *product(["f", "e", "g", "G"], floats, [ctypes.c_double]),
    ]
    for (letter, value, kind), options in product(kinds, ["", "-9", "+", " ", "09", "#", ".3", "012.4", "#06"]):
        libc.snprintf(buffer, ctypes.c_size_t(len(buffer)), (text := f"<%{options}{letter}%%>").encode(), kind(value))
        assert formatted(text, [value]) == buffer.value.decode(), text


def test_a_kernel_that_prints(driver, capsys):
    program = vyre_dialect.compile(PROGRAMS / "kernels.mlir", "sm_80")
    assert (program.functions, program.launch["format"]) == (["main"], 2)
    on_the_simulator = printed(capsys, program)
    assert "thread 3 of 4" in on_the_simulator
    assert printed(capsys, program, "cuda") == on_the_simulator
    greeting = vyre_dialect.compile(GREETING, "sm_90a")
    assert printed(capsys, greeting) == "hello\n"
    assert not assemble(program.ptx).warnings
    assert not assemble(greeting.ptx).warnings


def test_webgpu_prints_only_from_the_host(capsys):
    with pytest.raises(vyre_dialect.CompileError, match=r"<source>:\d+:\d+: error: .*gpu\.printf"):
        vyre_dialect.compile(GREETING, "wgpu")
    require_an_adapter()
    program = vyre_dialect.compile(PROGRAMS.parents[1] / "examples" / "printing.mlir", "wgpu")
    assert printed(capsys, program, "wgpu").endswith("[[7,   10], \n [15,   22]]\n")


def test_vyre_run_keeps_its_report_apart(capsys):
    flags = [str(PROGRAMS / "scalars.mlir"), "--device", "sim", "--check"]
    assert run.main(flags) == 0
    out, err = capsys.readouterr()
    assert (out.count("\n"), "check passed" in err) == (3, True)
    assert run.main([*flags, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["printed"] == out


@pytest.mark.parametrize("device", ["sim", "cuda", "wgpu"])
def test_globals_keep_their_contents(device, request):
    if device == "wgpu":
        require_an_adapter()
    elif device == "cuda":
        request.getfixturevalue("driver")
    program, other = (vyre_dialect.compile(COUNTER, "wgpu" if device == "wgpu" else "sm_80") for _ in range(2))
    assert program["read"](device=device) == (10, 0)
    for amount in (5, 7):
        program["add"](amount, device=device)
    assert program["read"](device=device) == (22, 2)
    assert other["read"](device=device) == (10, 0)
    assert program.launch["format"] == 2
