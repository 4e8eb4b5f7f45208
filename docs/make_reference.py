"""Prints reference.md from the docstrings of the ops, types, passes and targets. `make docs` runs it."""

import dataclasses
import inspect
import re

from xdsl.ir import Operation

from vyre_dialect.universe import UNIVERSE
from vyre_dialect.upstream.context import make_context
from vyre_dialect.upstream.supplement import SUPPLEMENTED_DIALECTS, amendment_of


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


def stock_gaps():
    """A row for each dialect that we supplement."""
    yield "| Dialect | Lacks | Reads only the generic form of | Reads only part of the custom form of |"
    yield "|---|---|---|---|"
    for name in sorted(SUPPLEMENTED_DIALECTS):
        dialect = make_context().get_dialect(name)
        stock = [op for op in dialect.operations if op.__module__.startswith("xdsl.dialects")]
        lacking = [op.name for op in dialect.operations if op not in stock]
        lacking += [f"#{each.name}" for each in dialect.attributes if not each.__module__.startswith("xdsl.dialects")]
        amended = [op for op in stock if amendment_of(op.name).parse]
        generic = [op.name for op in amended if all("parse" not in vars(c) for c in op.__mro__ if c is not Operation)]
        partial = [op.name for op in amended if op.name not in generic]
        columns = [[each.replace(f"{name}.", "") for each in sorted(names)] for names in (lacking, generic, partial)]
        if any(columns):
            yield f"| `{name}` | {' | '.join(', '.join(f'`{each}`' for each in column) for column in columns)} |"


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
    yield "## What stock xDSL cannot parse"
    yield "Of what `vyre-opt` reads. `#` marks an attribute or a type. See [xdsl.md](xdsl.md#under-xdsl-opt)."
    yield "\n".join(stock_gaps())


if __name__ == "__main__":
    print("\n\n".join(sections()))
