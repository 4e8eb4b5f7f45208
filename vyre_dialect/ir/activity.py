"""Which pass is running, for a command line that shows it."""

from collections.abc import Callable
from contextvars import ContextVar

pass_listener: ContextVar[Callable[[str], None]] = ContextVar("pass_listener", default=lambda _: None)
