"""Finds what a symbol names. xDSL searches the module afresh for each use."""

from itertools import count

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation
from xdsl.traits import SymbolTable


class Symbols:
    def __init__(self) -> None:
        self._tables: dict[Operation, dict[Attribute | None, Operation]] = {}

    def table(self, module: Operation) -> dict[Attribute | None, Operation]:
        if module not in self._tables:
            ops = (op for region in module.regions for block in region.blocks for op in block.ops)
            self._tables[module] = {op.get_attr_or_prop("sym_name"): op for op in ops}
        return self._tables[module]

    def lookup(self, user: Operation, reference: SymbolRefAttr) -> Operation | None:
        found = user.parent_op()
        while found is not None and not found.has_trait(SymbolTable):
            found = found.parent_op()
        for name in (reference.root_reference, *reference.nested_references):
            found = found and self.table(found).get(name)
        return found

    def add(self, module: Operation, stem: str, op: Operation) -> StringAttr:
        """Gives `op` a name that `module` does not have yet."""
        table = self.table(module)
        name = next(name for number in count(len(table)) if (name := StringAttr(f"{stem}{number}")) not in table)
        op.properties["sym_name"], table[name] = name, op
        return name
