import pytest
from torch import nn

from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options


class Net(nn.Module):
    """Named parts, and a function of the module and its inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


@pytest.fixture
def net():
    return Net


@pytest.fixture
def count():
    """The report of one model, under `core` unless the test says otherwise."""

    def run(model, *args, kwargs=None, **options):
        options = make_options({"convention": "core", **options})
        return count_model(model, options, args or None, kwargs).report()

    return run
