"""Cuts PTX text into tokens."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from vyre_dialect.errors import Location
from vyre_dialect.sim.faults import PtxError
from vyre_dialect.sim.reading.syntax import Number

_TOKEN = re.compile(
    r"""(?P<blank>(?:\s|//[^\n]*|/\*.*?\*/)++)
      | (?P<name>[A-Za-z_$%][\w$]*+(?:\.\w+(?:::\w+)*+)*+)
      | (?P<directive>\.[A-Za-z_]\w*)
      | (?P<number>\d+\.\d*(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+|\d\w*)
      | (?P<string>"(?:[^"\\\n]|\\.)*+")
      | (?P<mark>[-+*,;:(){}\[\]<>@!|=~])
      | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_INTEGER = re.compile(r"(?:0[xX]([0-9a-fA-F]{1,32})|0[bB]([01]{1,64})|(0[0-7]{0,22})|([1-9]\d{0,19}))U?")
_FLOAT_BITS = re.compile(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})")
_DECIMAL = re.compile(r"\d+(?=[.eE])(?:\.\d*)?(?:[eE][+-]?\d+)?")


class Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int
    start: int


class Tokens:
    """A cursor over the tokens of one file."""

    def __init__(self, text: str, filename: str) -> None:
        self.text = text
        self.filename = filename
        self._rest = self._scan()
        self.current = next(self._rest)

    def _scan(self) -> Iterator[Token]:
        line, line_start = 1, -1
        for match in _TOKEN.finditer(self.text):
            kind, text, start = match.lastgroup or "", match[0], match.start()
            if kind == "stray":
                location = Location(self.filename, line, start - line_start)
                raise PtxError(f"unexpected character {text!r}; is this PTX text?", location)
            if kind != "blank":
                yield Token(kind, text, line, start - line_start, start)
            elif "\n" in text:
                line, line_start = line + text.count("\n"), start + text.rindex("\n")
        yield Token("end", "", line, len(self.text) - line_start, len(self.text))

    @property
    def location(self) -> Location:
        return Location(self.filename, self.current.line, self.current.column)

    def advance(self) -> Token:
        token = self.current
        if token.kind == "end":
            raise PtxError("the file ends in the middle of a statement", self.location)
        self.current = next(self._rest)
        return token

    def accept(self, text: str) -> bool:
        found = self.current.text == text
        if found:
            self.advance()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.expected(f"'{text}'")

    def take(self, kind: str, what: str) -> str:
        if self.current.kind != kind:
            raise self.expected(what)
        return self.advance().text

    def expected(self, what: str) -> PtxError:
        found = f"'{self.current.text[:40]}'" if self.current.text else "the end of the file"
        return PtxError(f"expected {what}, found {found}", self.location)

    def skip_line(self, line: int) -> None:
        while self.current.line == line and self.current.kind != "end":
            self.advance()

    def number(self) -> Number:
        number = _number(self.current.text) if self.current.kind == "number" else None
        if number is None:
            raise self.expected("a number")
        self.advance()
        return number

    def integer(self) -> int:
        location, value = self.location, self.number().value
        if isinstance(value, float):
            raise PtxError(f"expected an integer, found {value}", location)
        return value


def _number(text: str) -> Number | None:
    if match := _INTEGER.fullmatch(text):
        group = match.lastindex or 0
        value = int(match[group], (16, 2, 8, 10)[group - 1])
        return Number(value) if value < 2**64 else None
    if match := _FLOAT_BITS.fullmatch(text):
        encoding = bytes.fromhex(match[1] or match[2])[::-1]
        return Number(struct.unpack("<f" if match[1] else "<d", encoding)[0], encoding)
    return Number(float(text)) if _DECIMAL.fullmatch(text) else None
