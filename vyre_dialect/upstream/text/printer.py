"""Prints IR so that both we and upstream's mlir-opt read it back with the same meaning."""

from collections.abc import Sequence
from io import StringIO
from typing import Any, cast

from xdsl.dialects.builtin import AnyFloat, Builtin, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from vyre_dialect.ir.names import source_name
from vyre_dialect.upstream.dense import splat_value
from vyre_dialect.upstream.supplement import amendment_of

_LONGEST_LIST = 100


def print_module(
    module: Operation, *, generic: bool = False, debug_info: bool = False, properties_as_attributes: bool = False
) -> str:
    stream = StringIO()
    printer = _Printer(stream, generic, properties_as_attributes, debug_info)
    printer.print_op(module)
    printer.print_metadata([Builtin])
    return stream.getvalue() + "\n"


class _Printer(Printer):
    def print_ssa_value(self, value: SSAValue) -> str:
        if isinstance(value, BlockArgument) and value.index == 0 and value not in self._ssa_values:
            self._keep_suffixes(value.block)
        return super().print_ssa_value(value)

    def _keep_suffixes(self, block: Block) -> None:
        """xDSL would number the arguments %x_1 and %x anew, and so swap the names by which `vyre-run` sets them."""
        names = {argument: source_name(argument) or "" for argument in block.args if argument.name_hint}
        if all(name == argument.name_hint for argument, name in names.items()) or len({*names.values()}) < len(names):
            return
        for argument, name in names.items():
            hint = argument.name_hint or ""
            self._ssa_values[argument] = name
            self.ssa_names[hint] = max(self.ssa_names.get(hint, 0), int(name[len(hint) + 1 :] or 0) + 1)

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, DenseIntOrFPElementsAttr):
            self._print_dense(cast(DenseIntOrFPElementsAttr, attribute))
        else:
            super().print_attribute(attribute)

    def _print_dense(self, dense: DenseIntOrFPElementsAttr) -> None:
        """xDSL takes 0.0 and -0.0 for a splat, and prints sub-byte elements in a layout of its own."""
        element = cast(Any, dense.get_element_type())
        data = dense.data.data

        def print_values(values: Sequence[Any], shape: Sequence[int]) -> None:
            if not shape:
                is_float = isinstance(dense.get_element_type(), AnyFloat)
                return self.print_float(values[0], element) if is_float else self.print_int(values[0], element)
            row = len(values) // shape[0]
            with self.in_square_brackets():
                self.print_list(range(shape[0]), lambda at: print_values(values[at * row : (at + 1) * row], shape[1:]))

        with self.delimited("dense<", "> : "):
            if (value := splat_value(dense)) is not None:
                print_values([value], ())
            elif len(dense) > _LONGEST_LIST and getattr(element, "bitwidth", 64) >= 8:
                self.print_string(f'"0x{data.hex().upper()}"')
            elif data:
                print_values(dense.get_values(), dense.get_shape())
        self.print_attribute(dense.type)

    def print_operation_type(self, op: Operation) -> None:
        """Without the location, which xDSL would put in the middle of `scf.while`."""
        self.print_function_type(op.operand_types, op.result_types)

    def print_op_with_default_format(self, op: Operation) -> None:
        super().print_op_with_default_format(op)
        self._print_location(op)

    def _print_location(self, op: Operation) -> None:
        if self.print_debuginfo:
            self.print_string(" ")
            self.print_attribute(op.location)

    def print_op(self, op: Operation) -> None:
        amendment = amendment_of(op.name)
        lossy = amendment.prints_generically is not None and amendment.prints_generically(op)
        is_generic = self.print_generic_format and not (amendment.needs_custom_form and amendment.needs_custom_form(op))
        if is_generic or not (lossy or amendment.print):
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
            self._print_location(op)
        if isolated:
            self.exit_scope()
