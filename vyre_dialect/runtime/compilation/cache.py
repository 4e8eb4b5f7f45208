"""A disk cache of JSON values. It is only ever a short cut: a file that cannot be read or written is a miss."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import vyre_dialect

MAX_ENTRIES = 1024
_SUFFIX = ".vyre"


def folder() -> Path | None:
    """None if VYRE_CACHE_DIR is set but empty."""
    if (chosen := os.environ.get("VYRE_CACHE_DIR")) is not None:
        return Path(chosen) if chosen else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vyre-dialect")


def key_for(*parts: object) -> str:
    """Differs when the parts differ, and after any change to this package or to xDSL."""
    return hashlib.sha256(repr((_compiler_stamp(), parts)).encode(errors="backslashreplace")).hexdigest()


@cache
def _compiler_stamp() -> list[object]:
    origins = {
        name: Path(spec.origin)
        for name in ("vyre_dialect", "vyre_dialect.passes", "xdsl")
        if (spec := find_spec(name)) and spec.origin
    }
    files = [origins.pop("xdsl"), *sorted(file for origin in origins.values() for file in origin.parent.rglob("*.py"))]
    stats = (file.stat() for file in files if file.exists())
    return [vyre_dialect.__version__, *((stat.st_mtime_ns, stat.st_size) for stat in stats)]


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).hexdigest().encode()


def load(key: str) -> Any | None:
    if (home := folder()) is None:
        return None
    path = home / f"{key}{_SUFFIX}"
    try:
        digest, _, payload = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if digest != _digest(key, payload):
        return None
    with suppress(OSError):
        os.utime(path)  # so that what is in use is the last to be dropped
    return json.loads(payload)


def store(key: str, value: object) -> None:
    """The rename is atomic, so other processes see the whole entry or none of it."""
    if (home := folder()) is None:
        return
    payload = json.dumps(value).encode()
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(suffix=_SUFFIX, prefix="draft-", dir=home)
        with os.fdopen(descriptor, "wb") as file:
            file.write(_digest(key, payload) + b"\n" + payload)
        os.replace(draft, home / f"{key}{_SUFFIX}")
        if len(entries := list(home.glob(f"*{_SUFFIX}"))) > MAX_ENTRIES:
            for entry in sorted(entries, key=os.path.getmtime)[: -MAX_ENTRIES * 3 // 4]:
                entry.unlink(missing_ok=True)
