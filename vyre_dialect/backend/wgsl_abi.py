"""How a WGSL kernel is called. The printer and the device both follow this.

Binding 0 is a uniform of 4-byte words: `GRID_FIELDS`, then each parameter that is no pointer, as an i32 or an f32.
The buffers follow from binding 1, in order.
"""

import re

# A grid that one dispatch cannot cover takes several, each of which is told where it starts.
GRID_FIELDS = tuple(f"{name}_{axis}" for name in ("first_block", "grid") for axis in "xyz")
INDEX_LIMIT = 1 << 31  # an index is an i32


def entry_name(symbol: str) -> str:
    """Different symbols get different names, none of them a word of WGSL."""
    return "run_" + re.sub(r"[^A-Za-z0-9_]|U", lambda match: f"U{ord(match[0]):x}_", symbol)
