"""The shapes and types that we work out ourselves, against real runs."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from nncomplexity.frontends.torch.layouts import element_type
from nncomplexity.frontends.torch.load import load_torch
from nncomplexity.graph.model import ShapeError
from nncomplexity.options import Options

CALLS = {
    "promotion": lambda x, y: (x.long() / 2) + (y > 0) * y.sum().double(),
    "in place": lambda x, y: x.clone().add_(y),
    "masks": lambda x, y: torch.where(x > y, x, 0).masked_fill(y < 0, 1),
    "maximum": lambda x, y: torch.max(x, y.half()),
    "mean": lambda x, y: x.mean((1, -1), keepdim=True) + y.sum(0).amax(-1),
    "norm": lambda x, y: F.normalize(x, dim=2),
    "cat": lambda x, y: torch.cat([x, y], -2),
    "stack": lambda x, y: torch.stack([x, y], -1),
    "matmul": lambda x, y: x @ y,
    "linear": lambda x, y: F.linear(x, y[0, 0]),
    "attention": lambda x, y: F.scaled_dot_product_attention(x, y, y),
    "resize": lambda x, y: F.interpolate(x, scale_factor=(0.7, 1.5), mode="bilinear"),
    "resize to": lambda x, y: F.interpolate(x, y.shape[2:]),
    "adaptive": lambda x, y: F.adaptive_avg_pool2d(x, (3, None)),
    "sample": lambda x, y: F.grid_sample(x, y, align_corners=True),
    "shuffle": lambda x, y: F.pixel_shuffle(x, 2),
    "unshuffle": lambda x, y: F.pixel_unshuffle(x, 2),
    "group norm": lambda x, y: F.group_norm(x, 2, y[0, :, 0, 0]),
    "layer norm": lambda x, y: F.layer_norm(x, y.shape[2:]),
    "prelu": lambda x, y: F.prelu(x, y[0, :, 0, 0]),
    "reflect": lambda x, y: F.pad(x, (2, 0, 1, 0), "reflect").roll(1, 2),
}
SHAPES = st.tuples(st.integers(1, 2), *[st.sampled_from([1, 2, 4, 5])] * 3)


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=20)
@given(SHAPES, SHAPES, st.booleans())
def test_same_result_or_same_refusal(name, first, second, are_equal):
    class Call(nn.Module):
        def forward(self, x, y):
            return CALLS[name](x, y)

    shapes = {"x": first, "y": first if are_equal else second}
    inputs = tuple(map(torch.ones, shapes.values()))
    model = load_torch(Call(), inputs, None, Options())
    try:
        real = Call()(*inputs)
    except (RuntimeError, ValueError):
        with pytest.raises(ShapeError):
            model.lower(shapes)
    else:
        (output,) = model.lower(shapes).outputs
        assert (output.shape, output.type) == (real.shape, element_type(real.dtype))
