"""Random numbers that are drawn in Python."""

import random

import numpy as np
import pytest
import torch
from torch import nn

from nncomplexity import profile

SMALL, LARGE = 64, 9 * 64


class Draws(nn.Module):
    def __init__(self, call):
        super().__init__()
        self.small, self.large, self.call = nn.Conv2d(1, 1, 1), nn.Conv2d(1, 1, 3, padding=1), call

    def forward(self, x):
        return self.call(self, x)


def crop(m, x):
    top = random.randint(0, 4)
    return m.small(x[:, :, top : top + 4])


@pytest.mark.parametrize(
    ("call", "macs"),
    [
        (lambda m, x: m.large(x) if random.random() < 1e-6 else m.small(x), LARGE),
        (lambda m, x: m.large(x) if random.random() >= 1 else m.small(x), SMALL),
        (lambda m, x: m.large(x) if np.random.rand() < 1e-6 else m.small(x), LARGE),
        (lambda m, x: m.large(x) if random.uniform(2, 3) < 1 else m.small(x), SMALL),
        (lambda m, x: random.choice([m.small] * 9 + [m.large])(x), LARGE),
        (lambda m, x: [m.small(x) for _ in range(random.randint(1, 5))][-1], 5 * SMALL),
        (lambda m, x: [m.small(x) for _ in range(np.random.randint(1, 5))][-1], 4 * SMALL),
        (lambda m, x: m.small(x + random.uniform(-0.5, 0.5)), SMALL),
        (lambda m, x: m.small(x + torch.tensor(np.random.rand(8, 8)).float()), SMALL),
        (crop, SMALL // 2),
    ],
)
def test_a_draw_may_give_any_of_its_values(call, macs):
    before = random.random, np.random.rand
    (model,) = profile(Draws(call), torch.zeros(1, 1, 8, 8), convention="core").models
    assert (model.macs, model.exact) == (macs, True)
    assert (random.random, np.random.rand) == before
