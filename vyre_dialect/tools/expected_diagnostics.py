"""Checks errors and remarks against the source's `expected-error {{text}}` comments, by mlir-opt's rules."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from vyre_dialect.errors import CompileError, Location, VyreError

_SEVERITY = "(?P<severity>error|remark|warning|note)"
_START = re.compile(rf"expected-{_SEVERITY}(?P<is_regex>-re)?(?=\s*(?:@|\{{))")
_REST = re.compile(r"\s*(?:@\s*(?P<place>[+-]\d{1,9}|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}\s*$")
_REMARK = re.compile(rf"(?:<unknown>|(?P<file>.*?):(?P<line>\d+):(?P<column>\d+)): {_SEVERITY}: (?P<text>.*)", re.S)
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(//.*)')
_CLASSES = {"alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "digit": "0-9", "lower": "a-z", "upper": "A-Z", "space": r"\s"}


@dataclass
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    written_at: Location
    is_met: bool = False


class ExpectedDiagnostics:
    """False if the source has no such comments."""

    def __init__(self, text: str, filename: str, allows_others: bool = False) -> None:
        self._filename, self._allows_others = filename, allows_others
        self._all: list[_Expectation] = []
        self._by_line = defaultdict[int | None, list[_Expectation]](list)
        self._unexpected: list[CompileError] = []
        self._read(text)

    def __bool__(self) -> bool:
        return bool(self._all)

    @property
    def has_remarks(self) -> bool:
        return any(each.severity == "remark" for each in self._all)

    def _read(self, text: str) -> None:
        above, waiting = 0, list[_Expectation]()  # `above` and `below` skip the lines that hold expectations
        for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
            if (found := _parse(line, self._filename, number)) is None:
                above = number
                if waiting:
                    self._by_line[number] += waiting
                    waiting.clear()
                continue
            expectation, place = found
            self._all.append(expectation)
            if place == "below":
                waiting.append(expectation)
            else:
                target = above if place == "above" else None if place == "unknown" else number + int(place)
                self._by_line[target].append(expectation)

    def see_error(self, error: VyreError) -> None:
        self._see("error", error.message, error.location, must_be_expected=True)

    def see_remark(self, remark: str, must_be_expected: bool) -> None:
        """Warnings and notes always must."""
        parts = _REMARK.fullmatch(remark)
        assert parts is not None
        place = Location(parts["file"], int(parts["line"]), int(parts["column"])) if parts["line"] else None
        self._see(parts["severity"], parts["text"], place, must_be_expected or parts["severity"] != "remark")

    def _see(self, severity: str, message: str, place: Location | None, must_be_expected: bool) -> None:
        is_elsewhere = place is not None and place.file != self._filename
        candidates = [] if is_elsewhere else self._by_line.get(place.line if place else None, [])
        matches = [each for each in candidates if each.severity == severity and each.pattern.search(message)]
        if matches:
            next((each for each in matches if not each.is_met), matches[0]).is_met = True
        elif must_be_expected and not self._allows_others:
            self._unexpected.append(CompileError(f"unexpected {severity}: {message}", place))

    def failures(self) -> Iterator[CompileError]:
        yield from self._unexpected
        for each in self._all:
            if not each.is_met:
                yield CompileError(f'expected {each.severity} "{each.text}" was not produced', each.written_at)


def _parse(line: str, filename: str, number: int) -> tuple[_Expectation, str] | None:
    """The expectation on this line, and where it points."""
    if "expected-" not in line:
        return None
    comment = next((match for match in _STRING_OR_COMMENT.finditer(line) if match[1]), None)
    if comment is None or (start := _START.search(line, comment.start())) is None:
        return None
    place = Location(filename, number, start.start() + 1)
    if (rest := _REST.match(line, start.end())) is None:  # mlir-opt would pass over it, and so check nothing
        raise CompileError(
            f"write {start[0]} [@+N, @-N, @above, @below or @unknown] {{{{text}}}}, last on its line", place
        )
    pattern = _regex(rest["text"], place) if start["is_regex"] else re.compile(re.escape(rest["text"]))
    return _Expectation(start["severity"], rest["text"], pattern, place), rest["place"] or "0"


def _regex(text: str, place: Location) -> re.Pattern[str]:
    """`text` is literal, but for what stands in `{{` and `}}`."""
    pieces = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    if any("{{" in literal for literal in pieces[::2]):
        raise CompileError("a regular expression starts with {{ and has no }} to end it", place)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (
        "(?:" + re.sub(r"\[:(\w+):\]", lambda name: _CLASSES.get(name[1], name[0]), each) + ")" for each in pieces[1::2]
    )
    try:
        return re.compile("".join(pieces), re.DOTALL)
    except re.error as error:
        raise CompileError(f"invalid regular expression: {error.msg}", place) from None
