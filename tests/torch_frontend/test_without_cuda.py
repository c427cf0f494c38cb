"""Code that was written for a GPU, what it says while it runs, and the advice when it fails."""

import pickle
import warnings

import pytest
import torch
from torch import nn
from torch.cuda import Event

from nncomplexity import InputError
from nncomplexity.frontends.torch.load import load_torch
from nncomplexity.frontends.torch.without_cuda import without_cuda
from nncomplexity.options import Options


def overlapped(m, x):
    start, end = Event(enable_timing=True), torch.cuda.Event()
    start.record()
    with torch.cuda.device(x.device), torch.cuda.stream(side := torch.cuda.Stream(priority=-1)):
        side.wait_event(start)
        x.record_stream(side)
        y = m.c(x.cuda() + torch.cuda.FloatTensor([1]))
    torch.cuda.current_stream().wait_stream(side)
    torch.cuda.synchronize(device=x.device)
    assert start.elapsed_time(end) > torch.cuda.max_memory_allocated()
    return y


def parallel_as_on_a_gpu(layer):
    wrapper = nn.DataParallel(layer)
    wrapper.device_ids, wrapper.src_device_obj, wrapper.dim = [0], torch.device("cuda", 0), 0
    return wrapper


def test_events_streams_and_data_parallel_do_nothing(net, count):
    report = count(net(overlapped, c=parallel_as_on_a_gpu(nn.Conv2d(3, 2, 1))), input="8x8")
    assert (report.macs, report.notes, report.complete) == (64 * 6, [], True)


@pytest.mark.parametrize("names_gpu", [True, False])
def test_a_measured_call_is_redirected_only_if_it_needs_that(names_gpu, net):
    def run(m, x):
        modes = torch._C._len_torch_function_stack()
        return (m.c(x.to("cuda")) if names_gpu else m.c(x)), modes

    model = load_torch(net(run, c=nn.Conv2d(3, 2, 1)), None, None, Options())
    loaded = pickle.loads(model.task({"input": (1, 3, 4, 4)}, True).recipe).load("cpu")
    args, _ = loaded.arguments()
    loaded.call(*args)
    result, modes = loaded.call(*args)
    assert (result.shape, modes, len(loaded.notes())) == ((1, 2, 4, 4), names_gpu, names_gpu)


def test_a_stand_in_that_was_kept_is_the_original_afterwards(tmp_path):
    torch.save(torch.ones(1), tmp_path / "t.pt")
    with without_cuda() as use:
        load = torch.load
        assert load(tmp_path / "t.pt", map_location="cuda:3", weights_only=True).item() == 1
    assert use.ignored == {"torch.load"} and load in {torch.load}
    assert load(tmp_path / "t.pt", lambda storage, _: storage.fill_(0), weights_only=True).item() == 0


CODE = """
import warnings
import torch
from torch import nn

warnings.warn("an old name", DeprecationWarning)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        if torch.cuda.device_count() < 99:
            warnings.warn("The alignment is left out.")
        self.c = nn.Conv2d(3, 3, 1)

    def forward(self, x):
        torch.meshgrid(torch.ones(1), torch.ones(1))
        warnings.warn(f"Running at a width of {x.shape[-1]}")
        assert x.shape[-1] % 4 == 0
        return x if x.is_cuda else self.c(x)
"""


def test_warnings_and_questions_become_notes(tmp_path, count):
    (tmp_path / "net.py").write_text(CODE)
    built, ran, asked = count(f"{tmp_path}/net.py:Net", input="6x6").notes
    assert built == "The model's code warns at net.py, line 13: The alignment is left out."
    assert ran.endswith("line 18: Running at a width of 8.")
    assert "`is_cuda` gave False at net.py, line 20" in asked and "`torch.cuda.device_count()` gave" in asked


@pytest.mark.parametrize(("warned", "last"), [(6, "number 5."), (7, "gives 2 more warnings.")])
def test_many_warnings_are_cut_short(warned, last, net, count):
    def run(m, x):
        for number in [*range(warned)] * 2:
            warnings.warn(f"number {number}", stacklevel=1)
        return x

    notes = [note for note in count(net(run), torch.ones(2)).notes if "warn" in note]
    assert len(notes) == 6 and notes[-1].endswith(last)


class Failing(nn.Module):
    def __init__(self):
        super().__init__()
        self.c = nn.Conv2d(3, 3, 1)

    def driver(self, x):
        raise RuntimeError("Found no NVIDIA driver on your system.")

    def insists(self, x):
        assert x.is_cuda

    def dictionary(self, x, dpb):
        return self.c(x) + dpb["ref_frame"]

    def items(self, batch):
        return [self.c(x) for _, x in batch.items()]

    def joined(self, planes):
        return self.c(torch.cat(planes, 1))

    def number(self, x, qp: int):
        return x * qp

    def optional(self, x, qp=None, mask=None):
        return x * qp

    def unready(self, x):
        raise ValueError("Run update() first")

    def picky(self, x):
        if x.shape[-1] % 4:
            raise ValueError("No")
        return self.c(x)


@pytest.mark.parametrize(
    ("method", "advice"),
    [
        ("driver", "insists on a GPU"),
        ("insists", "insists on a GPU"),
        ("dictionary", "--shape dpb.ref_frame=.*--call-arg dpb.ref_frame="),
        ("items", "dictionary.*--shape batch.KEY="),
        ("joined", "list.*--shape planes.0="),
        ("number", "--call-arg qp="),
        ("optional", "'qp' is None unless.*--call-arg qp="),
        ("unready", r"Run update\(\) first"),
    ],
)
def test_advice_fits_the_cause(method, advice, count):
    with pytest.raises(InputError, match=advice) as caught:
        count(Failing(), method=method, input="8x8")
    assert "pad" not in str(caught.value) and "Shadow" not in str(caught.value)


def test_a_failure_that_names_no_size_may_still_be_mended_by_padding(count):
    assert count(Failing(), method="picky", input="6x6").macs == 64 * 9


@pytest.mark.parametrize(
    "command", [("check", "--max", "parameters=99"), ("diff", "net.py:Net"), ("compare",)]
)
def test_every_verdict_shows_the_models_warning(command, tmp_path, monkeypatch, cli):
    (tmp_path / "net.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    result = cli(*command, "net.py:Net", "--input", "8x8")
    assert result.exit_code == 0 and "alignment is left out" in " ".join(result.stdout.split())


def test_a_failure_comes_with_the_warning_before_it(tmp_path, count):
    (tmp_path / "net.py").write_text(CODE.replace("self.c(x)", "self.align(x)"))
    with pytest.raises(InputError, match=r"no attribute 'align'.*line 13: The alignment is left out"):
        count(f"{tmp_path}/net.py:Net", input="8x8")
