"""The dialects that we read: xDSL's with their supplements, and ours."""

from collections.abc import Callable
from functools import partial

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import UnregisteredAttr
from xdsl.ir import Attribute, Dialect

from vyre_dialect.universe import UNIVERSE
from vyre_dialect.upstream.supplement import SUPPLEMENTED_DIALECTS, supplement_of


class _Context(Context):
    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        """Other tools leave attributes of their own on ops; those are kept as text."""
        known = None if name.startswith("dlti.") else super().get_optional_attr(name)  # xDSL reads only part of dlti
        if known is not None or name.partition(".")[0] in UNIVERSE.all_dialects:
            return known
        return self._loaded_attrs.setdefault(name, UnregisteredAttr.with_name_and_type(name, False))


def make_context(allow_unregistered: bool = False) -> Context:
    """A context that imports each dialect when the first of its ops is read."""
    loaders = get_all_dialects() | UNIVERSE.all_dialects
    loaders |= {name: partial(_supplemented, name, loaders.get(name)) for name in SUPPLEMENTED_DIALECTS}
    context = _Context(allow_unregistered)
    for name, loader in loaders.items():
        context.register_dialect(name, loader)
    return context


def _supplemented(name: str, load_stock: Callable[[], Dialect] | None) -> Dialect:
    stock, supplement = load_stock() if load_stock else Dialect(name), supplement_of(name)
    attributes = {attribute.name: attribute for attribute in [*stock.attributes, *supplement.attributes]}
    operations = {op.name: op for op in [*supplement.operations, *stock.operations]}
    return Dialect(name, list(operations.values()), list(attributes.values()))
