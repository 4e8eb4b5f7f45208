"""Keeps Python's collector from rescanning the IR, and all that PyTorch has loaded, many times in one compilation."""

import gc
import threading
from collections.abc import Generator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 200_000
_is_raised = threading.Lock()  # held by the one thread that will put the threshold back


@contextmanager
def fewer_collections() -> Generator[None]:
    if not 0 < gc.get_threshold()[0] < _ALLOCATIONS_PER_COLLECTION or not _is_raised.acquire(blocking=False):
        yield
        return
    youngest, *older = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        gc.set_threshold(youngest, *older)
        _is_raised.release()
