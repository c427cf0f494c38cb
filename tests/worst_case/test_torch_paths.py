"""The paths of a module, with the figures that a report shows. `a`, `b` and `c` cost 1, 10 and 100."""

import math

import pytest
import torch
from torch import nn

from nncomplexity import profile
from nncomplexity.frontends import search
from nncomplexity.frontends.opening import open_model
from nncomplexity.options import make_options
from tests.torch_frontend.conftest import Net
from tests.worst_case.modules import X, counted, ends

pytestmark = pytest.mark.filterwarnings("ignore")


def remembered(m, x):
    mode = x.sum().item()
    for _ in range(2):
        (m.b if mode > 0 else m.a)(x)
        (m.a if mode > 0 else m.c)(x)
    return x


def in_a_tensor(m, x):
    flag = x.sum() > 0
    (m.b if flag else m.a)(x)
    return (m.a if flag else m.c)(x)


def counts_its_answers(m, x):
    total = 0
    for step in range(3):
        total += bool((x + step).sum() > 0)
    return (m.c if total == 2 else m.a)(x)


def in_an_attribute(m, x):
    m.held = bool(x.sum() > 0)
    if x.exp().sum() > 3:
        m.b(x)
    y = (m.c if m.held else m.a)(x)
    m.held = None
    return y


def on_the_stack(m, x):
    return (m.c if x.sum() > 0 else m.a)((m.a if x.exp().sum() > 3 else m.b)(x)[:, :1])


def in_a_range(m, x):
    for _ in range(x.sum().long().clamp(1, 3)):
        if m.a(x).exp().sum() > 3:
            x = m.b(x)[:, :1]
        x = x + 1
    return x


def in_a_constant(m, x):
    times = torch.ones(1) * (2 if x.sum() > 0 else 1)
    if x.exp().sum() > 3:
        m.a(x)
    return (m.c if times == 2 else m.b)(x)


def in_a_shape(m, x):
    y = x.expand(3, 1) if x.sum() > 0 else x
    return (m.b if x.exp().sum() > 3 else m.a)(y)


def in_a_list(m, x):
    m.items.append(bool(x.sum() > 0))
    if x.exp().sum() > 3:
        m.b(x)
    return (m.c if m.items.pop() else m.a)(x)


def in_a_buffer(m, x):
    m.flag.fill_(1 if x.sum() > 0 else 2)
    if x.exp().sum() > 3:
        m.b(x)
    y = (m.c if m.flag == 2 else m.a)(x)
    m.flag.zero_()
    return y


def the_same_or_another(m, x):
    first = x.sum().item()
    second = first if x.exp().sum() > 3 else x.cos().sum().item()
    if first > 0:
        m.b(x)
    return (m.a if second > 0 else m.c)(x)


def after_other_work(m, x):
    m.b(m.b(x)[:, :1]) + 1 if x.sum() > 0 else m.a(x).repeat(1, 10)
    return m.a(m.c(x)[:, :1]).repeat(1, 10) if x.exp().sum() > 3 else m.b(x)


def in_one_of_two_objects(m, x):
    (m.a if x.sum() > 0 else m.b).mark = True
    if x.exp().sum() > 3:
        m.b(x)
    y = (m.c if hasattr(m.a, "mark") else m.a)(x)
    del (m.a if hasattr(m.a, "mark") else m.b).mark
    return y


def in_a_number(m, x):
    mode = x.sum().long().clamp(0, 2).item()
    first = mode > 0
    if mode > 0 and x.exp().sum() > 3:
        m.b(x)
    return (m.c if first else m.a)(x)


def refuses(m, x):
    if x.sum() > 0:
        m.c(x)
        if x.exp().sum() > 3:
            return {}[0]
    return m.a(x)


@pytest.mark.parametrize(
    ("function", "cheapest", "worst"),
    [
        (remembered, 22, 202),
        (in_a_tensor, 11, 101),
        (counts_its_answers, 1, 100),
        (in_an_attribute, 1, 110),
        (on_the_stack, 2, 110),
        (in_a_range, 1, 33),
        (in_a_constant, 10, 101),
        (in_a_shape, 1, 30),
        (in_a_list, 1, 110),
        (in_a_buffer, 1, 110),
        (the_same_or_another, 1, 110),
        (after_other_work, 11, 121),
        (in_one_of_two_objects, 1, 110),
        (in_a_number, 1, 110),
        (refuses, 1, 101),
    ],
)
def test_a_decision_depends_on_all_that_the_program_remembers(function, cheapest, worst, either_search):
    assert ends(counted(function, held=None, items=[], flag=torch.zeros(1))) == (cheapest, worst, [])


def test_repeated_answers_are_listed_once_with_their_number():
    def run(m, x):
        for step in range(3):
            (m.b if (x + step).sum() > 0 else m.a)(x)
        return (m.a, m.c)[x.sum().long().clamp(1000, 1001) - 1000](x)

    paths = counted(run).paths
    assert [(each.answer, each.times) for each in paths.worst.decisions] == [("true", 3), ("1", 1)]
    assert (paths.worst.call, paths.first_call_macs, paths.steady_call_macs) == (1, None, None)


def test_a_scope_that_one_path_lacks_is_counted_on_the_others(either_search):
    report = counted(lambda m, x: m.b(x) if x.sum() > 0 else m.c(x), scope="b")
    assert (report.macs, report.parameters) == (10, 10)


def test_layers_of_other_paths_are_listed_without_work(either_search):
    report = counted(lambda m, x: m.b(x) if x.sum() > 0 else m.c(x), convention="fvcore")
    rows = {
        each.module: (each.macs, each.calls, each.parameters, each.traffic_bytes) for each in report.layers
    }
    assert (rows["b"], rows["c"]) == ((0, 0, 10, 0), (100, 1, 100, 404))
    assert (report.activations, report.idle_modules, report.unused_parameters) == (100, ["a"], 1)


def test_a_joined_search_finds_the_path_with_most_traffic_and_withholds_line_buffers(monkeypatch):
    def run(m, x, *qps):
        for qp in qps:
            x = x + x.flip(1) if qp > 0 else m.conv(x)
        return x

    monkeypatch.setattr(search, "FEW_PATHS", 1)
    example = (torch.zeros(1, 3, 8, 8), *torch.zeros(4))
    (report,) = profile(Net(run, conv=nn.Conv2d(3, 3, 1)), example, convention="core").models
    assert (report.macs, report.traffic_bytes) == (4 * 9 * 64, 4 * 3 * 768)
    assert report.line_buffer_bytes is None and "too many paths" in report.line_buffer_remark


def test_a_joined_worst_path_that_contradicts_itself_is_a_gap(monkeypatch):
    monkeypatch.setattr(search, "FEW_PATHS", 1)

    def run(m, x):
        (m.b if x.sum() > 0 else m.a)(x)
        (m.b if x.exp().sum() > 3 else m.a)(x)
        return (m.a if x.sum() > 0 else m.b)(x)

    assert "contradict" in counted(run).gaps[0]


@pytest.mark.parametrize(
    ("function", "most"),
    [
        (lambda m, x: [m.gated(x + step) for step in range(12)], 40),
        (lambda m, x: [m.gated(x + step, 2) for step in range(12)], 60),
    ],
)
def test_decisions_inside_modules_are_joined_though_their_results_pile_up(function, most):
    def gated(m, x, times=1):
        for step in range(times):
            (m.b if (x * step + x).sum() > 0 else m.a)(x)
        return x

    runs = []
    note = runs.append
    inner = Net(gated, a=nn.Linear(1, 1), b=nn.Linear(1, 10))
    report = counted(lambda m, x: note(1) or function(m, x), gated=inner)
    assert report.exact and report.macs == 10 * report.paths.cheapest.macs and len(runs) < most


@pytest.mark.parametrize(
    ("function", "reads"),
    [
        (lambda m, x: x * 2, False),
        (lambda m, x: x * torch.ones(1).item(), False),
        (lambda m, x: x * x.sum().item(), True),
        (lambda m, x: x.clamp(max=x.sum().item()), True),
        (lambda m, x: x * torch.tensor([x.sum().item()]), True),
        (lambda m, x: x if x.sum() > 0 else -x, True),
        (lambda m, x: x[x > 0], True),
        (lambda m, x: x[(n := int(x.sum())) : n + 1], True),
        (lambda m, x: (x, -x)[x.sum().long().clamp(0, 1).item()], True),
        (lambda m, x: print(x.sum().item()) or x + 1, False),
    ],
)
def test_a_graph_tells_whether_python_has_read_values_for_it(function, reads):
    model = open_model(Net(function), make_options({}), (X,))
    assert model.lower({model.inputs[0].name: (1, 1)}).reads_values is reads


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x, qp: m.conv(x) if x.sum().item() > 0 else x,
        lambda m, x, qp: m.conv(x) if math.log(x.sum().item()) + qp.item() > 0 else x,
        lambda m, x, qp: m.conv(x) if x.flatten().tolist()[0] > 0 else x,
        lambda m, x, qp: m.conv(x)[x > 0],
    ],
)
def test_a_decision_knows_that_it_has_read_the_picture(function):
    example = (torch.zeros(1, 3, 8, 8), torch.zeros(()))
    (report,) = profile(Net(function, conv=nn.Conv2d(3, 3, 1)), example).models
    assert report.line_buffer_bytes is None and "test_torch_paths.py, line" in report.line_buffer_remark


def test_an_operator_without_shapes_runs_on_real_values_of_the_size_asked_for():
    module = Net(lambda m, x: m.a(x.to_sparse().to_dense()), a=nn.Linear(1, 10))
    assert profile(module, (X,), shape="7x1", convention="core").models[0].macs == 70


def test_a_joined_search_adds_up_the_work_between_two_decisions(either_search):
    def run(m, x):
        for step in range(12 if either_search == "joined" else 3):
            if bool((x + step).sum() > 0) == (step % 3 == 0):
                for _ in range(12):
                    m.b(x)
            else:
                m.c(x)
        return x

    steps = 12 if either_search == "joined" else 3
    assert ends(counted(run)) == (100 * steps, 120 * steps, [])


def test_modules_that_run_on_any_path_are_not_idle():
    def run(m, x):
        return m.up(x) if x.sum() > 0 else m.down(x)

    assert counted(run, up=nn.ReLU(), down=nn.Tanh()).idle_modules == ["a", "b", "c"]


@pytest.mark.parametrize("sign", [1, -1])
def test_line_buffers_take_their_own_worst_path(sign):
    def run(m, x, qp):
        return m.deep(x) if sign * qp > 0 else m.wide(x)

    module = Net(run, deep=nn.Conv2d(3, 3, (5, 1)), wide=nn.Conv2d(3, 3, (2, 7)))
    (report,) = profile(module, (torch.zeros(1, 3, 32, 16), torch.zeros(()))).models
    assert report.line_buffer_bytes == 4 * 3 * 16 * 4
