"""A disk cache of JSON values. It is only ever a short cut: a file that cannot be read or written is a miss."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import vyre_dialect

MAX_ENTRIES = 1024
MAX_BYTES = 4 << 30
_DIGEST_BYTES = 32  # before an entry's JSON
_SLICE = 1 << 20  # characters that are encoded at a time: a source or an entry may hold a model's weights
_DRAFT, _DRAFT_SECONDS = "draft-", 3600  # an older one was left by a process that was killed
_SUFFIX = ".vyre"


def folder() -> Path | None:
    """None if VYRE_CACHE_DIR is set but empty."""
    if (chosen := os.environ.get("VYRE_CACHE_DIR")) is not None:
        return Path(chosen) if chosen else None
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vyre-dialect")


def key_for(*parts: object) -> str:
    """Differs when the parts differ, and after any change to this package or to xDSL."""
    texts = [part for part in parts if isinstance(part, str)]
    outline = repr((_compiler_stamp(), [(len(part),) if isinstance(part, str) else [part] for part in parts]))
    return _digest(outline, *texts).hex()


def _encoded(texts: Iterable[str]) -> Iterator[bytes]:
    for text in texts:
        for start in range(0, len(text), _SLICE):
            yield text[start : start + _SLICE].encode(errors="surrogatepass")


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


def _digest(*texts: str) -> bytes:
    digest = hashlib.sha256()
    for piece in _encoded(texts):
        digest.update(piece)
    return digest.digest()


def load(key: str) -> Any | None:
    if (home := folder()) is None:
        return None
    path = home / f"{key}{_SUFFIX}"
    try:
        with path.open("rb") as file:
            digest, payload = file.read(_DIGEST_BYTES), file.read().decode("ascii", "replace")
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
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft, digest = home / f"{_DRAFT}{os.urandom(8).hex()}{_SUFFIX}", hashlib.sha256(key.encode())
        try:
            with draft.open("xb") as file:
                file.seek(_DIGEST_BYTES)
                for piece in _encoded(json.JSONEncoder().iterencode(value)):
                    digest.update(piece)
                    file.write(piece)
                file.seek(0)
                file.write(digest.digest())
            os.replace(draft, home / f"{key}{_SUFFIX}")
        finally:
            draft.unlink(missing_ok=True)
        _drop_old_entries(home)


def _drop_old_entries(home: Path) -> None:
    entries = sorted(((path.stat(), path) for path in home.glob(f"*{_SUFFIX}")), key=lambda each: -each[0].st_mtime)
    most, size = MAX_ENTRIES if len(entries) <= MAX_ENTRIES else MAX_ENTRIES * 3 // 4, 0
    for count, (status, path) in enumerate(entries, start=1):
        is_abandoned = path.name.startswith(_DRAFT) and time.time() - status.st_mtime > _DRAFT_SECONDS
        if is_abandoned or count > most or size + status.st_size > MAX_BYTES:
            path.unlink(missing_ok=True)
        else:
            size += status.st_size
