"""Prints reference.md from the docstrings of the ops, types, passes and targets. `make docs` runs it."""

import dataclasses
import inspect
import re

from vyre_dialect.universe import UNIVERSE


def entry(definition):
    if not definition.__doc__ or definition.__doc__.startswith(f"{definition.__name__}("):
        raise SystemExit(f"{definition.name} has no docstring")
    return f"### `{definition.name}`\n\n{inspect.cleandoc(definition.__doc__)}"


def spelled(field):
    type_ = re.sub(r"<class '(\w+)'>| \| None", r"\1", str(field.type)).replace("tuple[int, ...]", "list of int")
    default = "" if field.default in (None, dataclasses.MISSING) else f", default {str(field.default).lower()}"
    return f"`{field.name.replace('_', '-')}` ({type_}{default})"


def configurable(definition):
    options = ", ".join(spelled(field) for field in dataclasses.fields(definition) if field.init)
    return entry(definition) + (f"\n\nOptions: {options}." if options else "")


def sections():
    yield "# Reference\n\nGenerated from the definitions by `make docs`; edit their docstrings, not this page."
    for title, loaders in (
        ("Passes", UNIVERSE.all_passes),
        ("Targets (`-t`)", UNIVERSE.all_targets),
        ("Front ends (`xdsl-opt -f`)", UNIVERSE.all_frontends),
    ):
        yield f"## {title}"
        yield from (configurable(load()) for load in loaders.values())
    for name, load in UNIVERSE.all_dialects.items():
        dialect = load()
        if attributes := list(dialect.attributes):
            yield f"## Types and attributes of `{name}`"
            yield from (entry(attribute) for attribute in attributes)
        yield f"## Ops of `{name}`"
        yield from (entry(op) for op in dialect.operations)


if __name__ == "__main__":
    print("\n\n".join(sections()))
