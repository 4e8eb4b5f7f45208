"""The errors that we raise on purpose."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A place in a source file; lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class VyreError(Exception):
    """A fault in the user's input or set-up. The message gives the cause and the fix."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: error: {self.message}" if self.location else self.message


class CompileError(VyreError):
    """The program or the options cannot be compiled."""


class LaunchError(VyreError):
    """The arguments or the device do not suit the compiled program."""
