"""The functions of MLIR's runner library that a program may declare and call."""

import re

from xdsl.dialects import func
from xdsl.ir import Operation

SCALAR_FORMATS = {
    "printF16": "%g", "printBF16": "%g", "printF32": "%g", "printF64": "%g", "printI64": "%lld", "printU64": "%llu",
    "printOpen": "( ", "printClose": " )", "printComma": ", ", "printNewline": "\n",
}  # fmt: skip
ELEMENT_FORMATS = {
    "F16": "%g", "BF16": "%g", "F32": "%g", "F64": "%g", "I16": "%d", "I32": "%d", "I64": "%lld", "Ind": "%llu",
    "I8": "%c",  # C++ streams take an int8_t for a character
}  # fmt: skip
ARRAY_PRINTER = re.compile(rf"printMemref(?P<shape>Shape)?(?P<rank>\dd)?(?P<element>{'|'.join(ELEMENT_FORMATS)})")


def calls_runner(op: Operation) -> bool:
    """Given that the callee has no body."""
    if not isinstance(op, func.CallOp) or op.results:
        return False
    name = op.callee.string_value()
    if name in SCALAR_FORMATS:
        return len(op.arguments) == SCALAR_FORMATS[name].count("%")
    return len(op.arguments) == 1 and ARRAY_PRINTER.fullmatch(name) is not None
