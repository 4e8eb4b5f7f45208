"""Dense constants. A large splat holds its one value once, where xDSL would hold it for each element."""

from typing import Any, cast

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute

LONGEST_SPELLED_SPLAT = 4096
"""Up to this many elements a splat has xDSL's own form, which xDSL's folders and the lists in attributes need."""


def splat_value(attribute: Attribute | None) -> Any:
    """The value that all elements of a dense constant have, bit for bit; else None."""
    if not isinstance(attribute, DenseIntOrFPElementsAttr):
        return None
    dense = cast(Any, attribute)
    data, element = dense.data.data, dense.get_element_type()
    first = data[: element.compile_time_size]
    return element.unpack(first, 1)[0] if data and data.count(first) == len(dense) else None
