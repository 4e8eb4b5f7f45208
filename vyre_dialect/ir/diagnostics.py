"""Errors and remarks that point at the user's source."""

import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import walk_tb
from typing import Literal

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException

from vyre_dialect.errors import CompileError, Location

# So that xDSL's tools take it for one of their own. Not where it is defined: running a cached program needs no xDSL.
CompileError.__bases__ += (DiagnosticException,)

_remarks: ContextVar[list[str] | None] = ContextVar("remarks", default=None)


def location_of(op: Operation) -> Location | None:
    """Where `op`, or else the nearest op around it, was written."""
    current: Operation | None = op
    while current is not None:
        if isinstance(place := current.location, FileLineColLoc):
            return Location(place.filename.data, place.line.data, place.column.data)
        current = current.parent_op()
    return None


def error_at(op: Operation, message: str) -> CompileError:
    return CompileError(message, location_of(op))


@contextmanager
def locating_errors() -> Generator[None]:
    """Turns the diagnostics of other people's passes into errors like ours."""
    try:
        yield
    except CompileError:
        raise
    except DiagnosticException as error:
        # xDSL names the op only in a printout of the whole module. The call of `emit_error` still has the op itself.
        frames = (frame for frame, _ in walk_tb(error.__traceback__) if frame.f_code is Operation.emit_error.__code__)
        ops = [frame.f_locals["self"] for frame in frames]
        raise CompileError(str(error), location_of(ops[-1]) if ops else None) from None


def remark(op: Operation, message: str, severity: Literal["remark", "warning", "note"] = "remark") -> None:
    """Tells whoever is collecting remarks what was decided about `op`; with VYRE_REMARKS=1 and nobody, stderr."""
    text = f"{location_of(op) or '<unknown>'}: {severity}: {message}"
    if (remarks := _remarks.get()) is not None:
        remarks.append(text)
    elif os.environ.get("VYRE_REMARKS") == "1":
        print(text, file=sys.stderr)


@contextmanager
def collect_remarks() -> Generator[list[str]]:
    """Gathers the remarks of the passes that run inside the block, as `file:line:col: remark: text`."""
    remarks: list[str] = []
    token = _remarks.set(remarks)
    try:
        yield remarks
    finally:
        _remarks.reset(token)
