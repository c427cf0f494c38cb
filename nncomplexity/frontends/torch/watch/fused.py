"""Functions that a replay spells out: PyTorch's fused transformer kernels, which the tracer never meets."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    *weights_and_settings: Any,
) -> tuple[Tensor, Tensor | None]:
    weight, bias, out_weight, out_bias, _, needs_weights, averages = weights_and_settings[:7]
    query, key, value = (each.transpose(0, 1) for each in (query, key, value))
    output, attention = functional.multi_head_attention_forward(
        *(query, key, value, width, heads, weight, bias, None, None, False, 0.0, out_weight, out_bias),
        training=False,
        need_weights=needs_weights,
        average_attn_weights=averages,
    )
    return output.transpose(0, 1), attention


def _encoder_layer(source: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    attention, (uses_gelu, norms_first, _), norms, linears = rest[:4], rest[4:7], rest[7:11], rest[11:15]

    def attend(tokens: Tensor) -> Tensor:
        return _attention(tokens, tokens, tokens, width, heads, *attention, None, False, False)[0]

    def feed_forward(tokens: Tensor) -> Tensor:
        hidden = functional.linear(tokens, *linears[:2])
        return functional.linear(functional.gelu(hidden) if uses_gelu else hidden.relu(), *linears[2:])

    for block, norm in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norms_first:
            source = source + block(functional.layer_norm(source, (width,), *norm))
        else:
            source = functional.layer_norm(source + block(source), (width,), *norm)
    return source


SPELT_OUT: dict[str, Callable[..., Any]] = {
    "_native_multi_head_attention": _attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "__deepcopy__": lambda tensor, memo: tensor.clone(),
}
