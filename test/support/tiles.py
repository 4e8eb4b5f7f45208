"""Hand-written tile programs: wraps their bodies, and runs them after each pass and as kernels."""

import re
from io import StringIO

import numpy as np

import vyre_dialect
from support.devices import devices_for
from support.kernels import launched
from vyre_dialect.passes.schedule.plan import Plan
from vyre_dialect.runtime.analysis.tile_interpreter import interpret_tiles
from vyre_dialect.universe import UNIVERSE

STEPS = ("vyre-tile-contractions", "vyre-assign-layouts", "vyre-pipeline-tiles")


def tile_program(buffers, body, threads=128, blocks=1, schedule=""):
    """`buffers` has shapes such as `64x?xf16`. In `body`, `<64x32xf16>` is a tile and `%A?` a buffer's type."""
    types = {name: f"memref<{shape}>" for name, shape in buffers.items()}
    body = re.sub(r"%(\w+)\?", lambda match: types[match[1]], re.sub(r"(?<![\w.])<(?=\d)", "!vyre.tile<", body))
    signature = ", ".join(f"%{name}: {type_}" for name, type_ in types.items())
    attributes = f"{{vyre.schedule = #vyre.schedule<{schedule}>}}" if schedule else ""
    return launched(signature, body, threads, blocks, attributes=attributes)


def after_each_step(text, **options):
    """The program as each tile pass but the last leaves it, printed and read back."""
    module = vyre_dialect.parse(text)
    for name in ("vyre-normalize", "vyre-promote-fma", "vyre-plan", *STEPS):
        step = Plan(**options) if name == "vyre-plan" else UNIVERSE.all_passes[name]()()
        step.apply(vyre_dialect.context(), module)
        if name in STEPS:
            print(module, file=(printed := StringIO()))
            module = vyre_dialect.parse(printed.getvalue())
            module.verify()
            yield name, module


def check(text, arguments, wanted, arch="sm_80", tolerance=0, interpret=True):
    """The last argument must become `wanted`: in the interpreter after each pass, and on every device."""

    def compare(where, run):
        copies = [np.copy(argument) for argument in arguments]
        run(*copies)
        np.testing.assert_allclose(copies[-1].astype(np.float64), wanted, tolerance, tolerance, err_msg=where)

    for name, module in after_each_step(text, arch=arch) if interpret else ():
        compare(f"after {name}", lambda *copies, module=module: interpret_tiles(module, *copies))
    program = vyre_dialect.compile(text, arch)
    for device in devices_for(program):
        compare(device, lambda *copies, device=device: program(*copies, device=device))
    return program
