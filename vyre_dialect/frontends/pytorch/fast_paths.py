"""The kernels that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` call in inference, as their parts."""

from typing import Any

from vyre_dialect.frontends.pytorch.layouts import torch

_PADDING_MASK = 1
_functional = torch.nn.functional


def _multi_head_attention(
    query: Any, key: Any, value: Any, _width: int, heads: int,
    in_weight: Any, in_bias: Any, out_weight: Any, out_bias: Any,
    mask: Any = None, need_weights: bool = True, average_weights: bool = True, mask_type: int | None = None,
) -> tuple[Any, Any]:  # fmt: skip
    """A mask hides what is not zero in it."""
    projections = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (_functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in projections)
    is_seen = None if mask is None else (mask[:, None, None] if mask_type == _PADDING_MASK else mask) == 0
    if need_weights:
        scores = q * q.shape[-1] ** -0.5 @ k.mT
        weights = (scores if is_seen is None else scores.where(is_seen, -torch.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_weights else weights
    else:
        mixed, weights = _functional.scaled_dot_product_attention(q, k, v, is_seen), None
    return _functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (uses_gelu, norms_first, epsilon), norms, layers = rest[:4], rest[4:7], rest[7:11], rest[11:15]
    mask, mask_type = (*rest[15:], None, None)[:2]
    activation = _functional.gelu if uses_gelu else _functional.relu

    def attend(x: Any) -> Any:
        arguments: list[Any] = [x, x, x, width, heads, *projections, mask, False, False, mask_type]
        return _multi_head_attention(*arguments)[0]

    def feed_forward(x: Any) -> Any:
        return _functional.linear(activation(_functional.linear(x, *layers[:2])), *layers[2:])

    for block, norm in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norms_first:
            x = x + block(_functional.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = _functional.layer_norm(x + block(x), (width,), *norm, epsilon)
    return x


PARTS: dict[Any, Any] = {
    torch._native_multi_head_attention: _multi_head_attention,
    torch._transformer_encoder_layer_fwd: _encoder_layer,
}
