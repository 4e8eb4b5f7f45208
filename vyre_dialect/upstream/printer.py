"""Prints IR so that both we and upstream's mlir-opt read it back with the same meaning."""

from io import StringIO

from xdsl.dialects.builtin import Builtin
from xdsl.ir import Operation
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from vyre_dialect.upstream.supplement import amendment_of


def print_module(
    module: Operation, *, generic: bool = False, debug_info: bool = False, properties_as_attributes: bool = False
) -> str:
    stream = StringIO()
    printer = _Printer(stream, generic, properties_as_attributes, debug_info)
    printer.print_op(module)
    printer.print_metadata([Builtin])
    return stream.getvalue() + "\n"


class _Printer(Printer):
    def print_op(self, op: Operation) -> None:
        amendment = amendment_of(op.name)
        lossy = amendment.prints_generically is not None and amendment.prints_generically(op)
        if self.print_generic_format or not (lossy or amendment.print):
            super().print_op(op)
            return
        self._print_results(op)
        if isolated := op.has_trait(IsolatedFromAbove):
            self.enter_scope()
        if lossy or amendment.print is None:
            self.print_string(f'"{op.name}"')
            self.print_op_with_default_format(op)
        else:
            self.print_string(op.name)
            amendment.print(self, op)
            if self.print_debuginfo:
                self.print_string(" ")
                self.print_attribute(op.location)
        if isolated:
            self.exit_scope()
