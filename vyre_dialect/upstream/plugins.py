"""The dialects, passes and targets that other packages register with xDSL, found when a name is first unknown."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from xdsl.universe import Universe

from vyre_dialect.errors import CompileError

_Definition = TypeVar("_Definition")


@cache
def installed() -> Universe:
    """All that `xdsl-opt` would know."""
    return load(Universe.get_multiverse, "the packages in the entry point group xdsl.universe")


def load(loader: Callable[[], _Definition], what: str) -> _Definition:
    try:
        return loader()
    except Exception as error:  # another package's code, which may fail in any way
        raise CompileError(f"cannot load {what}: {error!r}; mend or uninstall that package") from error
