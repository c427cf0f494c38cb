"""A verdict of "equal" needs the model to treat every size of picture alike."""

import pytest

from nncomplexity import profile

torch = pytest.importorskip("torch")
F = torch.nn.functional


class Filter(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.conv = step, torch.nn.Conv2d(1, 1, 3, padding=1)

    def forward(self, x):
        return self.conv(self.step(x))


def blur(x, side):
    return F.avg_pool2d(x, side, 1, side // 2)


def mean_of_cells(x, side):
    cells = x.unflatten(3, (-1, side))
    return (cells - cells.mean(4, keepdim=True)).flatten(3)


@pytest.mark.parametrize(
    ("step", "is_equal"),
    [
        (lambda x: blur(x, 5), True),
        (lambda x: blur(x, x.shape[3] // 16 | 1), False),
        (lambda x: mean_of_cells(x, 8), True),
        (lambda x: mean_of_cells(x, x.shape[3] // 8), False),
        (lambda x: x / 255, True),
        (lambda x: x / float(x.max()), False),
        (lambda x: x if x.mean() > 0.5 else -x, False),
    ],
)
def test_equal_only_when_it_is_shown(step, is_equal):
    (model,) = profile(Filter(step), input="256x128", block="32x32", extension=16).models
    assert (model.border.blocks == "equal") is is_equal
