"""Programs in many spellings, and the check that their normal form computes what their header says."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
from xdsl.dialects.builtin import ModuleOp

from support.cases import Case
from support.interpreter import interpret
from vyre_dialect.passes.normalize.normalize import Normalize
from vyre_dialect.upstream.context import make_context
from vyre_dialect.upstream.text.parser import parse_module
from vyre_dialect.upstream.verify import verify_module

DATA = Path(__file__).parents[1] / "data"

needs_mlir_opt = pytest.mark.skipif(shutil.which("mlir-opt") is None, reason="upstream's mlir-opt 21 is not on PATH")


def mlir_opt(text: str, *flags: str) -> str:
    done = subprocess.run(["mlir-opt", *flags], input=text, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def programs(*files: str) -> list[Case]:
    """The cases in files of test/data/normalize, which hold several each."""
    texts = [(DATA / "normalize" / f"{file}.mlir").read_text(encoding="utf-8") for file in files]
    cases = [Case.of(piece) for text in texts for piece in text.split("// -----")]
    return [Case(case.header["name"], case.text, {"expect": "either", **case.header}) for case in cases]


def normalized(text: str) -> ModuleOp:
    module = parse_module(text)
    Normalize().apply(make_context(), module)
    verify_module(module)
    return module


def check_normal_form(case: Case) -> ModuleOp:
    module = normalized(case.text)
    module.verify()  # stock xDSL must accept it too
    case.check_run(partial(interpret, module))
    return module
