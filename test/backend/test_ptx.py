"""Names and paths stay text in PTX, and a module asks for the lowest version that serves."""

import re

import numpy as np
import pytest

from support.kernels import launched, lowered, run
from support.toolchain import assemble
from vyre_dialect.errors import VyreError

STORE = "memref.store %t, %out[%t] : memref<32xindex>"
NAMES = ["add", "$shared", "9 lives", "größe", "größé", "a\\0A}; ret; // \\22", "", "_"]


def test_any_symbol_names_a_kernel_of_its_own():
    program = lowered("".join(launched("%out: memref<32xindex>", STORE, name=f'"{name}"') for name in NAMES))
    assert program.ptx.isascii()
    assert len(assemble(program.ptx).resources) == len(NAMES)
    for function in program.functions:
        assert run(program, np.zeros(32, np.int64), function=function)[0].tolist() == list(range(32))


def test_a_fault_cites_a_path_of_any_characters():
    store = 'memref.store %t, %out[%c32] : memref<32xindex> loc("C:\\\\größe \\22x\\22\\0A.mlir":7:3)'
    program = lowered(launched("%out: memref<32xindex>", store), line_info=True)
    assemble(program.ptx)
    with pytest.raises(VyreError, match=re.escape('C:\\größe "x"\n.mlir:7:3')):
        program(np.zeros(32, np.int64), device="sim")


@pytest.mark.parametrize(
    ("arch", "body", "version"),
    [
        ("sm_75", "gpu.barrier", "6.3"),
        (
            "sm_75",
            "%s = vyre.stage : memref<8x8xf16, 3>\n%r = vyre.ldmatrix %s[%c0, %c0] : memref<8x8xf16, 3> -> i32",
            "6.5",
        ),
        ("sm_90", "gpu.barrier", "7.8"),
        ("sm_90", "vyre.proxy_fence", "8.0"),
    ],
)
def test_the_version_follows_the_instructions(arch, body, version):
    ptx = lowered(launched("", body), arch).ptx
    assert f".version {version}\n" in ptx
    assemble(ptx)
