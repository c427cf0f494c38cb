"""Random programs with decisions and state, against real runs that force every path from every state."""

import itertools
import random

import pytest
import torch
from torch import nn

from nncomplexity import profile
from nncomplexity.frontends import search

LEVELS = (-1.0, 0.5, 2.0)
"""One in each range that the conditions on an element of `c` tell apart."""
CONTROLS = 3
PICTURE = torch.zeros(1, 2, 2, 2)


def condition(chance):
    value, test = f"c[{chance.randrange(CONTROLS)}]", f"{chance.choice(['<=', '>'])} {chance.choice('01')}"
    return chance.choice(
        [
            f"{value} {test}",
            f"{value}.item() {test}",
            f"float({value}) {test}",
            f"not {value} {test}",
            f"self.calls % {chance.choice('23')} == 0",
            f"self.calls > {chance.choice('24')}",
            "self.held is None",
            "self.flag",
            "trips == 2",
        ]
    )


def statement(chance, depth):
    layer = f"x = self.layers[{chance.randrange(5)}](x)"
    simple = [
        layer,
        layer,
        f"x = self.layers[int({condition(chance)}) + 2 * int({condition(chance)})](x)",
        "self.held = x",
        f"x = x if self.held is None else x + self.layers[{chance.randrange(5)}](self.held)",
        f"self.flag = bool({condition(chance)})",
        f"trips = 2 if {condition(chance)} else 1",
    ]
    if not depth or chance.random() < 0.3:
        return [chance.choice(simple)]
    body, other = block(chance, depth - 1), block(chance, depth - 1)
    test = condition(chance)
    return chance.choice(
        [
            [f"if {test}:", *body],
            [f"if {test}:", *body, "else:", *other],
            [f"if {test}:", *body, "    return x"],
            ["for _ in range(trips):", *body, f"    if {test}:", "        break"],
            [f"for _ in range(1 if {test} else 2):", *body],
            ["try:", f"    assert {test}", *body, "except AssertionError:", *other],
        ]
    )


def block(chance, depth, most=2):
    return [f"    {line}" for _ in range(chance.randint(1, most)) for line in statement(chance, depth)]


def program(seed):
    chance = random.Random(seed)
    lines = ["def forward(self, x, c):", "    self.calls += 1", "    trips = 1", *block(chance, 2, 3)]
    source, names = "\n".join([*lines, "    return x"]), {"__name__": "program"}
    exec(source, names)
    model = type("Program", (nn.Module,), {"forward": names["forward"]})()
    model.layers = nn.ModuleList(
        nn.Sequential(nn.Conv2d(2, width, 1), nn.Conv2d(width, 2, 1))
        for width in chance.sample(range(1, 40), 5)
    )
    model.calls, model.held, model.flag = 0, None, False
    return model, source


def costliest_real_call(model):
    """Twelve calls pass every threshold and period."""
    spent, worst, states = [], 0, {(0, False, False)}
    for index, layer in enumerate(list(model.layers)):
        macs = PICTURE[0, 0].numel() * sum(part.weight.numel() for part in layer)
        layer.forward = lambda x, macs=macs: spent.append(macs) or x
        assert model.layers[index] is layer
    controls = [torch.tensor(each) for each in itertools.product(LEVELS, repeat=CONTROLS)]
    for _ in range(12):
        later = set()
        for (calls, is_holding, flag), control in itertools.product(states, controls):
            vars(model).update(calls=calls, held=PICTURE if is_holding else None, flag=flag)
            spent.clear()
            model(PICTURE, control)
            worst = max(worst, sum(spent))
            later.add((model.calls, model.held is not None, model.flag))
        states = later
    return worst


def verdicts(seeds):
    for seed in seeds:
        model, source = program(seed)
        (report,) = profile(model, (PICTURE, torch.zeros(CONTROLS)), convention="core").models
        worst = costliest_real_call(model)
        assert report.macs == worst if report.exact else report.macs <= worst, source
        yield report.exact


@pytest.mark.parametrize(
    ("few_paths", "least_complete"), [(search.FEW_PATHS, 16), (0, 13)], ids=["all", "joined"]
)
def test_the_figure_is_the_maximum_over_real_runs(monkeypatch, few_paths, least_complete):
    monkeypatch.setattr(search, "FEW_PATHS", few_paths)
    assert sum(verdicts([*range(14), 33, 34])) >= least_complete
