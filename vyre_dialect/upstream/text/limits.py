"""How large an input may be. Past these limits the answer is an error, at once."""

MAX_SOURCE_CHARACTERS = 256 * 2**20
MAX_NESTING = 64
"""Of regions, and of brackets in a type or an attribute."""
MAX_INLINED_OPS = 200_000
MAX_UNROLLED_ELEMENTS = 50_000
"""In the vectors of one function. Past it they become loops, not scalars."""
