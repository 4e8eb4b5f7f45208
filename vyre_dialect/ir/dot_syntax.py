"""The syntax of the tiles that go with a dot's operands."""

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariadicOperandVariable,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer


@irdl_custom_directive
class ScalesOrMetadata(CustomDirective):
    """`scales(...)`, `metadata(...)` or nothing. Both fill one list of operands, since passes treat them alike."""

    tiles: VariadicOperandVariable
    types: TypeDirective
    sparse: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.tiles.set(state, [])
        self.types.set(state, [])
        if keyword := parser.parse_optional_keyword_in({"scales", "metadata"}):
            with parser.in_parens():
                self.tiles.parse(parser, state)
                parser.parse_punctuation(":")
                self.types.parse(parser, state)
        if keyword == "metadata":
            self.sparse.set(state, UnitAttr())

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if tiles := self.tiles.get(op):
            printer.print_string(" metadata" if self.sparse.get(op) else " scales")
            with printer.in_parens():
                printer.print_list(tiles, printer.print_ssa_value)
                printer.print_string(" : ")
                printer.print_list(tiles.types, printer.print_attribute)
