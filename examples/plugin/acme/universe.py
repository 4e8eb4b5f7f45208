"""What xDSL's tools, and vyre's, find through the entry point. Each part is imported when it is first used."""

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe


def _dialect() -> Dialect:
    from acme.dialect import Acme

    return Acme


def _lowering() -> type[ModulePass]:
    from acme.lowering import LowerAcme

    return LowerAcme


UNIVERSE = Universe(all_dialects={"acme": _dialect}, all_passes={"acme-lower": _lowering})
