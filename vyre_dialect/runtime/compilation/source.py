"""What a user asks to compile."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from vyre_dialect.errors import CompileError
from vyre_dialect.upstream.text.limits import MAX_SOURCE_CHARACTERS


@dataclass(frozen=True)
class Source:
    content: object  # the bytes of MLIR text, or a module
    filename: str = "<source>"

    @staticmethod
    def of(given: object) -> "Source":
        if isinstance(given, os.PathLike):
            path = Path(cast("os.PathLike[str]", given))
            try:
                with path.open("rb") as file:
                    return Source(file.read(MAX_SOURCE_CHARACTERS + 1), str(path))
            except OSError as error:
                raise CompileError(f"cannot read {path}: {error.strerror}") from None
        if isinstance(given, str):
            if given.endswith(".mlir") and "\n" not in given:
                raise CompileError(f"a string is taken as MLIR text; to compile a file, pass Path({given!r})")
            return Source(given.encode(errors="surrogatepass"))
        return given if isinstance(given, Source) else Source(given)
