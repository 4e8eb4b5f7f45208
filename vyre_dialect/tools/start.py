"""Where the commands start. They own their process, and Ctrl-C may come while they are still being imported."""

import atexit
import gc
from importlib import import_module

_INTERRUPTED = 130


def _start(tool: str) -> int:
    gc.set_threshold(_threshold(tool), 50, 100)
    atexit.register(gc.freeze)
    try:
        return import_module(f"{__package__}.{tool}").main()
    except KeyboardInterrupt:
        return _INTERRUPTED


def _threshold(tool: str) -> int:
    """Imports and IR live long, so collections would only rescan them. The simulator's dead arrays must go sooner."""
    return 200_000 if tool == "opt" else 10_000


def opt() -> int:
    return _start("opt")


def run() -> int:
    return _start("run")


def info() -> int:
    return _start("info")
