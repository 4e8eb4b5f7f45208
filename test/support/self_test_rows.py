"""Rows for the self-test's own tests. They stand here because a spawned process must be able to import them."""

import os
import re
import signal
import time
from dataclasses import dataclass

from vyre_dialect import Program
from vyre_dialect.tools.self_test.trials import Trial


def spoiled(program: Program, instruction: str) -> Program:
    """Branches around each such instruction, which stays in the text."""

    def skip(match):
        return f"bra SKIP{match.start()}; {match[0]}\nSKIP{match.start()}:"

    code, count = re.subn(rf"^\s*(@\S+ )?[\w.]*?{instruction}[^;]*;", skip, program.ptx, flags=re.M)
    assert count
    return Program(program._compiled | {"code": code})


@dataclass(frozen=True)
class OnMockCard:
    trial: Trial

    def __call__(self, *arguments):
        from support.mock_hopper import mock_hopper

        with mock_hopper():
            self.trial(*arguments)


def hang(*arguments):
    time.sleep(600)


def crash(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)


def poison(*arguments):
    """As a sticky CUDA error does."""
    os.environ["POISONED"] = "yes"
    raise RuntimeError("an illegal address")


def succeed(*arguments):
    assert "POISONED" not in os.environ
    print("noise, which must stay out of the JSON")
