"""The bytes of a dense constant, read in bulk: a model's weights are too many for a token each."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import AnyFloat, i1
from xdsl.ir import Attribute

HEX_STRING = re.compile(r'"0x([0-9A-Fa-f]*+)"')
NUMBER_LIST = re.compile(r"\[[-+.,0-9A-Fa-flrstux\[\]\s]*+(?=>)", re.ASCII)

_CHUNK = 1 << 16  # characters
_NO_BRACKETS = str.maketrans("[]", "  ")
_ONLY_STRUCTURE = {code: None for code in range(128) if chr(code) not in "[],"}
_FLOAT = re.compile(r"\s*-?[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?\s*")
_BOOLEANS = {"true": 1, "false": 0}
_BITS = [i1.pack([-(byte >> bit & 1) for bit in range(8)]) for byte in range(256)]


def from_hex(digits: str, element_type: Attribute, count: int) -> bytes:
    data = bytes.fromhex(digits)
    if element_type != i1 or len(data) != (count + 7) // 8:
        return data
    return b"".join(b"".join(map(_BITS.__getitem__, data[at : at + _CHUNK])) for at in range(0, len(data), _CHUNK))[
        :count
    ]


def from_list(literal: re.Match[str], element_type: Any, shape: Sequence[int]) -> bytes | None:
    """None unless `literal` is a plain list of that shape and type. The parser then says what is wrong, and where."""
    parts: list[bytes] = []
    structure: list[str] = []
    for chunk in _chunks(literal):
        structure.append(chunk.translate(_ONLY_STRUCTURE))
        words = chunk.translate(_NO_BRACKETS).removesuffix(",").split(",")
        try:
            packed = {word: _pack(word, element_type) for word in set(words)}
        except (ValueError, OverflowError):
            return None
        parts.append(b"".join(map(packed.__getitem__, words)))
    wanted, length = "", literal.end() - literal.start()
    for size in reversed(shape):
        if size * (len(wanted) + 1) > length:
            return None
        wanted = f"[{f'{wanted},' * (size - 1)}{wanted}]"
    return b"".join(parts) if "".join(structure) == wanted else None


def _chunks(literal: re.Match[str]) -> Iterator[str]:
    """Each but the last ends in a comma."""
    text, (start, end) = literal.string, literal.span()
    while start < end:
        stop = text.find(",", start + _CHUNK, end) + 1 or end
        yield text[start:stop]
        start = stop


def _pack(word: str, element_type: Any) -> bytes:
    if isinstance(element_type, AnyFloat):
        if _FLOAT.fullmatch(word):
            return element_type.pack((float(word),))
        if not word.lstrip().startswith("0x"):
            raise ValueError(word)
        return int(word, 16).to_bytes(element_type.compile_time_size, "little")
    value = _BOOLEANS.get(word.strip()) if element_type == i1 else None
    value = int(word, 16 if "x" in word else 10) if value is None else value
    return pack_number(value, element_type)


def pack_number(value: object, element_type: Any) -> bytes:
    normalize = getattr(element_type, "get_normalized_value", None)
    return element_type.pack((normalize(value) if normalize else value,))
