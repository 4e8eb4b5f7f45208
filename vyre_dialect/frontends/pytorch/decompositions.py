"""Which of PyTorch's own decompositions run before torch-mlir sees a graph."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from vyre_dialect.frontends.pytorch.layouts import torch


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Those of torch-mlir's export. Random ops stay whole, so that they draw the numbers that eager mode draws."""
    table = import_module("torch_mlir.extras.fx_decomp_util").get_decomposition_table()
    return {op: rule for op, rule in table.items() if torch.Tag.nondeterministic_seeded not in op.tags}
