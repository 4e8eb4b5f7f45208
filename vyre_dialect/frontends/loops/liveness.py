"""Which variables a loop or a branch must hand on."""

import ast
from collections.abc import Sequence


def names_in(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use)}


def handed_on(body: Sequence[ast.stmt]) -> dict[ast.stmt, list[str]]:
    """For each `for` and `if`, the variables that it sets and that a later statement or iteration may read."""
    found: dict[ast.stmt, list[str]] = {}

    def live_before(statements: Sequence[ast.stmt], live: set[str]) -> set[str]:
        for statement in reversed(statements):
            if isinstance(statement, ast.For):
                live = live | (live_before(statement.body, set()) - names_in(statement.target, ast.Store))
                found[statement] = sorted(names_in(statement, ast.Store) & live)
                live_before(statement.body, live)
                live = live | names_in(statement.iter, ast.Load)
            elif isinstance(statement, ast.If):
                found[statement] = sorted(names_in(statement, ast.Store) & live)
                live = live_before(statement.body, live) | live_before(statement.orelse, live)
                live = live | names_in(statement.test, ast.Load)
            elif isinstance(statement, ast.Assign):
                live = (live - names_in(statement, ast.Store)) | names_in(statement, ast.Load)
            else:
                read = names_in(statement, ast.Store) if isinstance(statement, ast.AugAssign) else set[str]()
                live = live | read | names_in(statement, ast.Load)
        return live

    live_before(body, set())
    return found
