"""Writes the tools' output files, whole or not at all."""

import errno
import os
import stat
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from vyre_dialect.errors import VyreError


@contextmanager
def replacing(path: Path) -> Generator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. Until then an old one stays as it is."""
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if old and (not stat.S_ISREG(old.st_mode) or _is_stdout(old)):  # a pipe or a device cannot be replaced
            with path.open("ab") as file:
                yield file
            return
        if old and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        target = Path(os.path.realpath(path))  # a link stays a link
        partial = target.with_name(f".vyre-{os.urandom(8).hex()}.partial")
        try:
            with partial.open("xb") as file:
                if old:
                    os.chmod(partial, stat.S_IMODE(old.st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            with suppress(FileNotFoundError):
                partial.unlink()
    except OSError as error:
        raise VyreError(f"cannot write {path}: {error.strerror or error}") from None


def _is_stdout(status: os.stat_result) -> bool:
    """As /dev/stdout is when it was redirected to a file, which the shell still holds open."""
    return sys.__stdout__ is not None and os.path.samestat(status, os.fstat(sys.__stdout__.fileno()))


def write_file(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode("utf-8", "surrogateescape"))  # a file's name need not be UTF-8


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise VyreError(f"cannot make the folder {path}: {error.strerror}") from None
