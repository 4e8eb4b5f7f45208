"""What the source calls a value. xDSL's hints lose some names: %x_1 is x there, and %0 has none."""

from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr
from xdsl.ir import BlockArgument, SSAValue


def remember_name(argument: BlockArgument, name: str) -> None:
    """Keeps it in the argument's location, which survives cloning and is printed only with debug info."""
    if argument.name_hint != name:
        argument.location = NameLoc(StringAttr(name), NoneAttr())


def source_name(value: SSAValue) -> str | None:
    if isinstance(value, BlockArgument) and isinstance(value.location, NameLoc):
        name = value.location.desc.data
        hint = SSAValue.extract_valid_name(name) if SSAValue.is_valid_name(name) else None
        if hint == value.name_hint and (hint or name.isdecimal()):  # front ends write other names there too
            return name
    return value.name_hint


def copy_name(source: BlockArgument, target: BlockArgument) -> None:
    target.name_hint, target.location = source.name_hint, source.location
