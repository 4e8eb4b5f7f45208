"""Errors and remarks that point at the user's source."""

from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from vyre_dialect.errors import CompileError, Location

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


def remark(op: Operation, message: str) -> None:
    """Tells whoever is collecting remarks what was decided about `op`."""
    if (remarks := _remarks.get()) is not None:
        remarks.append(f"{location_of(op) or '<unknown>'}: remark: {message}")


@contextmanager
def collect_remarks() -> Generator[list[str]]:
    """Gathers the remarks of the passes that run inside the block, as `file:line:col: remark: text`."""
    remarks: list[str] = []
    token = _remarks.set(remarks)
    try:
        yield remarks
    finally:
        _remarks.reset(token)
