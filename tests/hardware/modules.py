"""Modules whose exports differ much from their own graph. Each takes and gives 4 channels."""

import torch
from torch import nn
from torch.nn import functional


def conv(inputs=4, outputs=4, kernel=3, **options):
    return nn.Conv2d(inputs, outputs, kernel, **({"padding": kernel // 2} | options))


class Net(nn.Module):
    """A function of the input and of some layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


class WindowAttention(nn.Module):
    def __init__(self, shift=0, fused=False, side=4):
        super().__init__()
        self.shift, self.fused, self.side = shift, fused, side
        self.norm, self.project, self.out = nn.LayerNorm(4), nn.Linear(4, 12), nn.Linear(4, 4)

    def forward(self, x):
        side, (_, channels, height, width) = self.side, x.shape
        y = self.norm(x.permute(0, 2, 3, 1))
        y = y.roll((-self.shift, -self.shift), (1, 2)) if self.shift else y
        y = y.reshape(1, height // side, side, width // side, side, channels).transpose(2, 3)
        query, key, value = self.project(y.reshape(-1, side * side, channels)).chunk(3, -1)
        if self.fused:
            y = functional.scaled_dot_product_attention(query[:, None], key[:, None], value[:, None])[:, 0]
        elif self.shift:
            y = torch.einsum("wpq,wqc->wpc", torch.einsum("wpc,wqc->wpq", query, key).softmax(-1), value)
        else:
            y = (query @ key.transpose(1, 2) / 2).softmax(-1) @ value
        y = self.out(y).reshape(1, height // side, width // side, side, side, channels).transpose(2, 3)
        y = y.reshape(1, height, width, channels)
        y = y.roll((self.shift, self.shift), (1, 2)) if self.shift else y
        return x + y.permute(0, 3, 1, 2)


def _gated(x, wide, last):
    first, second = wide(x).chunk(2, 1)
    return x + last(first * second)


def _unet(x, down, inner, up, last):
    return last(torch.cat([x, up(inner(down(x)))], 1))


MODULES = {
    "batch norm": lambda: nn.Sequential(conv(), nn.BatchNorm2d(4), nn.Dropout(), nn.SiLU(), conv()),
    "activations": lambda: nn.Sequential(conv(), nn.GELU("tanh"), conv(), nn.Mish(), conv(), nn.Hardswish()),
    "reflection": lambda: Net(lambda x, a, b: x + b(a(x)), conv(padding_mode="reflect"), conv(kernel=5)),
    "explicit padding": lambda: Net(lambda x, a: x + a(functional.pad(x, (1, 1, 1, 1))), conv(padding=0)),
    "even kernel": lambda: conv(kernel=4, padding="same"),
    "pooling": lambda: nn.Sequential(nn.AvgPool2d(3, 1, 1), conv(), nn.MaxPool2d(2), nn.Upsample(None, 2)),
    "shuffles": lambda: Net(
        lambda x, a, b: x + b(functional.pixel_shuffle(a(functional.pixel_unshuffle(x, 2)), 2)),
        conv(16, 16),
        conv(kernel=5),
    ),
    "gate": lambda: Net(_gated, conv(4, 8), conv()),
    "glu": lambda: nn.Sequential(conv(4, 8), nn.GLU(1), conv()),
    "crop": lambda: Net(lambda x, a: x[..., 2:-2, 2:-2] + a(x), conv(kernel=5, padding=0)),
    "slice twice": lambda: Net(lambda x, a, b: x[:, :1] + b(a(x[:, :1])), conv(1, 4), conv(kernel=7)),
    "one channel": lambda: Net(lambda x, a, b: x[:, 0].unsqueeze(1) + b(a(x)), conv(), conv(kernel=7)),
    "transposed": lambda: Net(_unet, conv(stride=2), conv(), nn.ConvTranspose2d(4, 4, 4, 2, 1), conv(8)),
    "bilinear": lambda: Net(_unet, nn.MaxPool2d(2), conv(), nn.Upsample(None, 2, "bilinear"), conv(8)),
    "windows": WindowAttention,
    "shifted windows": lambda: nn.Sequential(WindowAttention(), WindowAttention(2), conv()),
    "fused attention": lambda: WindowAttention(fused=True),
    "group norm": lambda: nn.Sequential(conv(), nn.GroupNorm(2, 4), conv()),
    "squeeze": lambda: Net(lambda x, a: x * a(x.mean((2, 3), True)).sigmoid().expand_as(x), conv(kernel=1)),
    "repeated": lambda: Net(lambda x, a: a(x) + x[:, :2].repeat_interleave(2, 1), conv()),
    "tiled": lambda: Net(lambda x, a: a(x) + x[:, :1].repeat(1, 4, 1, 1), conv()),
    "circular": lambda: conv(padding_mode="circular"),
}
