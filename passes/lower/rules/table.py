"""Finds an op's rule. Each family of rules is imported only when those before it lack the op."""

from functools import cache
from importlib import import_module

from vyre_dialect.passes.lower.emission.lowering import Rule

_FAMILIES = (
    *("scalars.arithmetic", "rules.control", "rules.memory", "rules.vectors", "rules.fragments", "rules.threads"),
    *("rules.assertions", "rules.warpgroups", "rules.atomics", "rules.printing", "rules.tensor_memory"),
)


@cache
def rule_for(name: str, approximate: bool) -> Rule | None:
    families = ("scalars.approximate", *_FAMILIES) if approximate else _FAMILIES
    tables = (import_module(f"vyre_dialect.passes.lower.{family}").RULES for family in families)
    return next((table[name] for table in tables if name in table), None)
