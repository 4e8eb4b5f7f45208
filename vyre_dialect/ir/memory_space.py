"""Upstream's `#gpu.address_space`, which xDSL lacks and the vyre ops need."""

from xdsl.dialects.builtin import IntegerAttr, MemRefType
from xdsl.dialects.utils import EnumAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.hints import isa
from xdsl.utils.str_enum import StrEnum


class AddressSpace(StrEnum):
    GLOBAL = "global"
    WORKGROUP = "workgroup"
    PRIVATE = "private"


@irdl_attr_definition
class AddressSpaceAttr(EnumAttribute[AddressSpace]):
    name = "gpu.address_space"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> AddressSpace:
        with parser.in_angle_brackets():
            return parser.parse_str_enum(AddressSpace)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.value}>")


# The number that NVVM gives shared memory. Stock xDSL reads this spelling, so it is the one that passes write.
SHARED = IntegerAttr(3, 64)


def is_shared(type: MemRefType) -> bool:
    space = type.memory_space
    if isinstance(space, AddressSpaceAttr):
        return space.data is AddressSpace.WORKGROUP
    return isa(space, IntegerAttr) and space.value.data == SHARED.value.data
