"""The syntax tree of a function, from the file that it was written in."""

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType

from vyre_dialect.errors import CompileError, Location

Definition = ast.FunctionDef | ast.Lambda

_STATEMENTS = (ast.For, ast.If, ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr, ast.Pass)
_ADVICE: dict[type, str] = {
    ast.While: "write a `for` over a range, with an `if` inside",
    ast.Break: "keep a flag, and test it with an `if`",
    ast.Continue: "put the rest of the loop's body under an `if`",
    ast.FunctionDef: "define that function outside this one",
}
# These depend on what else the module holds, and a notebook compiles each statement alone.
_CALL_SET_UP = ("LOAD_METHOD", "LOAD_ATTR", "PUSH_NULL", "EXTENDED_ARG", "NOP")


def place_of(node: ast.stmt | ast.expr, filename: str) -> Location:
    before = linecache.getline(filename, node.lineno).encode()[: node.col_offset]
    return Location(filename, node.lineno, len(before.decode(errors="replace")) + 1)


def with_caret(error: CompileError) -> CompileError:
    place = error.location
    line = linecache.getline(place.file, place.line).rstrip().replace("\t", " ") if place else ""
    return CompileError(f"{error.message}\n{line}\n{'^':>{place.column}}", place) if place and line else error


def remember(function: FunctionType) -> None:
    """Reads its file now, before an editor changes it."""
    linecache.getlines(function.__code__.co_filename, function.__globals__)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    start = Location(code.co_filename, code.co_firstlineno, 1)
    text = ""
    for _ in range(2):
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        if definition := _find(code, text):
            return definition
        linecache.checkcache(code.co_filename)
    if not text:
        raise CompileError(f"the source of {code.co_name} cannot be found; define it in a file or a notebook", start)
    raise CompileError(f"the source of {code.co_name} has changed since it was imported; reload its module", start)


def _find(code: CodeType, text: str) -> Definition | None:
    """Only if it is the text that was compiled to `code`."""
    definitions, codes = _parsed(text, code.co_filename)
    spans = [(line, column) for line, _, column, end in code.co_positions() if line and column and end]
    for node in definitions:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        if first != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
            continue
        if all((node.lineno, node.col_offset) <= span < (node.end_lineno, node.end_col_offset) for span in spans):
            _require_subset(node, code.co_filename)
            steps = _steps(code)
            return node if any(each.co_firstlineno == first and _steps(each) == steps for each in codes) else None
    return None


@lru_cache(maxsize=16)
def _parsed(text: str, filename: str) -> tuple[list[Definition], list[CodeType]]:
    """The inner ones come first."""
    try:
        tree = ast.parse(text, filename)
        code = compile(tree, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return [], []
    return [node for node in ast.walk(tree) if isinstance(node, Definition)][::-1], list(_codes_in(code))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_in(constant)


def _steps(code: CodeType) -> list[object]:
    return [
        (
            None if step.opname in _CALL_SET_UP else (step.opname, step.positions),
            None if step.opcode in dis.hasjrel or isinstance(step.argval, CodeType) else repr(step.argval),
        )
        for step in dis.get_instructions(code)
        if step.opname not in _CALL_SET_UP[2:]
    ]


def _require_subset(definition: Definition, filename: str) -> None:
    for node in ast.walk(definition):
        if isinstance(node, ast.stmt) and node is not definition and not isinstance(node, _STATEMENTS):
            word = ast.unparse(node).split()[0].rstrip(":")
            advice = _ADVICE.get(type(node), "it takes `for` over a range, `if`, assignments, calls and `return`")
            raise CompileError(f"jit cannot compile `{word}`; {advice}", place_of(node, filename))
