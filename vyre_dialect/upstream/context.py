"""The dialects that we read: xDSL's with their supplements, ours, and those of other installed packages."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import UnregisteredAttr
from xdsl.ir import Attribute, Dialect, Operation, TypeAttribute

from vyre_dialect.universe import UNIVERSE
from vyre_dialect.upstream import plugins
from vyre_dialect.upstream.supplement import SUPPLEMENTED_DIALECTS, supplement_of


class VyreContext(Context):
    uses_plugins = False

    def clone(self) -> "VyreContext":
        twin = copy(self)
        vars(twin).update(vars(super().clone()))
        return twin

    def _discover(self, dialect: str) -> None:
        if dialect not in self._registered_dialects and (loader := plugins.installed().all_dialects.get(dialect)):
            self.register_dialect(dialect, partial(plugins.load, loader, f"the dialect {dialect}"))
            self.uses_plugins = True

    def _discover_owner(self, name: str) -> None:
        if "." in name:
            self._discover(name.partition(".")[0])

    def load_registered_dialect(self, name: str) -> None:
        self._discover(name)
        super().load_registered_dialect(name)

    def get_optional_dialect(self, name: str) -> Dialect | None:
        self._discover(name)
        return super().get_optional_dialect(name)

    def get_optional_op(self, name: str, *, dialect_stack: Sequence[str] = ()) -> type[Operation] | None:
        self._discover_owner(name)
        return super().get_optional_op(name, dialect_stack=dialect_stack)

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        self._discover_owner(name)
        return super().get_optional_type(name)

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        """Other tools leave attributes of their own on ops; those are kept as text."""
        self._discover_owner(name)
        known = None if name.startswith("dlti.") else super().get_optional_attr(name)  # xDSL reads only part of dlti
        if known is not None or name.partition(".")[0] in UNIVERSE.all_dialects:
            return known
        return self._loaded_attrs.setdefault(name, UnregisteredAttr.with_name_and_type(name, False))


def make_context(allow_unregistered: bool = False, *, beside: Context | None = None) -> VyreContext:
    """A context that imports each dialect when the first of its ops is read. It also has those that `beside` has."""
    loaders = {name: partial(beside.get_dialect, name) for name in beside.registered_dialect_names} if beside else {}
    loaders = loaders | get_all_dialects() | UNIVERSE.all_dialects
    loaders |= {name: partial(_supplemented, name, loaders.get(name)) for name in SUPPLEMENTED_DIALECTS}
    context = VyreContext(allow_unregistered)
    for name, loader in loaders.items():
        context.register_dialect(name, loader)
    return context


def _supplemented(name: str, load_stock: Callable[[], Dialect] | None) -> Dialect:
    stock, supplement = load_stock() if load_stock else Dialect(name), supplement_of(name)
    attributes = {attribute.name: attribute for attribute in [*stock.attributes, *supplement.attributes]}
    operations = {op.name: op for op in [*supplement.operations, *stock.operations]}
    return Dialect(name, list(operations.values()), list(attributes.values()))
