"""What a user asks to compile."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from vyre_dialect.errors import CompileError
from vyre_dialect.upstream.text.source import read_source


@dataclass(frozen=True)
class Source:
    content: object  # MLIR text, or a module
    filename: str = "<source>"

    @staticmethod
    def of(given: object) -> "Source":
        if isinstance(given, os.PathLike):
            path = Path(cast("os.PathLike[str]", given))
            return Source(read_source(path), str(path))
        if type(given).__module__.startswith("torch_mlir."):
            from vyre_dialect.importers.torch_mlir import text_of

            given = text_of(given)
        if isinstance(given, str):
            if given.endswith(".mlir") and "\n" not in given:
                raise CompileError(f"a string is taken as MLIR text; to compile a file, pass Path({given!r})")
            return Source(given)
        return given if isinstance(given, Source) else Source(given)
