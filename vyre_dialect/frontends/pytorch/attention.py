"""`scaled_dot_product_attention`, which PyTorch would otherwise trace as a call of one of its own kernels."""

from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from vyre_dialect.frontends.pytorch.fast_paths import PARTS
from vyre_dialect.frontends.pytorch.layouts import inverse, memory_order, torch

_ATTENTION = torch.nn.functional.scaled_dot_product_attention
_CALLERS = (_ATTENTION, torch.nn.functional.multi_head_attention_forward, *PARTS)
_EXPONENTIALS = ("softmax", "softmin", "exp", "exp_", "exp2", "exp2_")


def has_the_only_weights(graph: Any) -> bool:
    """Whether `round-probabilities` would round attention's weights, and none of the program's own f32 exponentials."""
    weights: set[Any] = set()
    for node in graph.nodes:
        are_weights = [each in weights for each in node.all_input_nodes if _dtype_of(each)]
        if _dtype_of(node) != torch.float32:
            continue
        if any(are_weights) and not all(are_weights):  # they meet other values, perhaps in a product
            return False
        if any(are_weights) or getattr(node.target, "__name__", node.target) in _EXPONENTIALS:
            weights.add(node)
    return any(node.target in _CALLERS for node in graph.nodes)


def _dtype_of(node: Any) -> Any | None:
    return getattr(node.meta.get("example_value"), "dtype", None)


@contextmanager
def spelled_out(module: Any) -> Generator[None]:
    """Within it, attention is traced as two products and a softmax, on any device."""
    for node in module.graph.find_nodes(op="call_function", target=_ATTENTION):
        # The code after it may view the result in a way that only the layout of PyTorch's kernel allows.
        node.target, node.args = _attention_laid_out, (memory_order(node.meta["example_value"]), *node.args)
    for node in module.graph.nodes:
        node.target = PARTS.get(node.target, node.target)
    module.recompile()
    kernels = import_module("torch.nn.attention")
    with kernels.sdpa_kernel(kernels.SDPBackend.MATH):
        yield


def _attention_laid_out(order: list[int], *arguments: object, **keywords: object) -> Any:
    return _ATTENTION(*arguments, **keywords).permute(order).contiguous().permute(inverse(order))
