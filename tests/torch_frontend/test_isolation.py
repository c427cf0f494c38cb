"""One model affects neither the next one nor the caller, and finds its own project's modules."""

import logging
import os
import sys
import threading
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import nn

from nncomplexity import InputError, profile

CONV = "import torch\ndef net(): return torch.nn.Conv2d(3, WIDTH, 1, bias=False)\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")


def width_of(model, **options):
    return profile(str(model), input="8x8", **options).parameters // 3


def process_state():
    return {
        "folder": Path.cwd(),
        "path": list(sys.path),
        "finders": [each for each in sys.meta_path if "nncomplexity" in type(each).__module__],
        "argv": list(sys.argv),
        "streams": (sys.stdout, sys.stderr),
        "environment": {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "HOME")},
        "modules": {
            name: sys.modules.get(name) for name in ("rude", "rude_helper", "absent_library", "click")
        },
        "logging": (list(logging.root.handlers), logging.root.level),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "torch": (torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_num_threads()),
        "device": torch.ones(1).device,
        "cudnn": torch.backends.cudnn.benchmark,
        "layers": (nn.Conv2d, nn.Conv2d.forward, torch.load, torch.cuda.synchronize, nn.DataParallel.forward),
    }


RUDE = """
import io, logging, os, sys, types, warnings
import torch
import rude_helper
from torch import nn

os.chdir(os.path.dirname(__file__))
os.environ["CUDA_VISIBLE_DEVICES"] = "7"
os.environ.pop("HOME", None)
sys.path.insert(0, "/nowhere")
sys.argv.append("--fast")
sys.stdout = sys.stderr = io.StringIO()
sys.modules["absent_library"] = sys.modules["click"] = types.ModuleType("stub")
logging.root.addHandler(logging.NullHandler())
logging.root.setLevel(1)
warnings.simplefilter("ignore")
torch.set_default_tensor_type("torch.cuda.DoubleTensor")
torch.set_default_device("cuda")
torch.set_grad_enabled(False)
torch.set_num_threads(torch.get_num_threads() + 1)
torch.backends.cudnn.benchmark = True
once = nn.Conv2d.forward
nn.Conv2d.forward = lambda self, x: once(self, once(self, x))


class Net(nn.Module):
    def __init__(self, fails=False):
        super().__init__()
        assert not fails
        self.conv = nn.Conv2d(3, 3, 1, bias=False)

    def forward(self, x):
        import absent_library, rude_helper as again
        assert again is rude_helper and os.path.exists("rude.py") and torch.ones(1).dtype == torch.float64
        os.chdir("..")
        return self.conv(x)
"""


def test_a_rude_model_keeps_its_changes_to_itself(tmp_path, monkeypatch):
    write(tmp_path, {"a/rude.py": RUDE, "a/rude_helper.py": "", "b/plain.py": f"WIDTH = 3\n{CONV}"})
    torch.save({"conv.weight": torch.ones(3, 3, 1, 1)}, tmp_path / "w.pt")
    monkeypatch.chdir(tmp_path)
    before = process_state()
    rude, plain = profile(["a/rude.py:Net", "b/plain.py:net"], input="8x8").models
    assert (rude.macs, rude.precision, plain.macs, plain.precision) == (2 * 576, "64 (F)", 576, "32 (F)")
    assert profile("a/rude.py:Net", input="8x8", weights="w.pt").macs_per_pixel == "18"
    with pytest.raises(InputError, match="AssertionError"):
        profile("a/rude.py:Net", input="8x8", arguments={"fails": True})
    assert process_state() == before
    assert not list(tmp_path.rglob("__pycache__"))


LAYOUTS = {
    "relative": {"net.py": "from .sizes import WIDTH", "sizes.py": "{}"},
    "two levels": {"src/models/net.py": "from ..utils.sizes import WIDTH", "src/utils/sizes.py": "{}"},
    "through a neighbour": {
        "src/models/net.py": "from . import (\n    layers,\n)\nWIDTH = layers.WIDTH",
        "src/models/layers.py": "from ..sizes import WIDTH",
        "src/sizes.py": "{}",
    },
    "above a package": {
        "src/models/net.py": "from ..sizes import WIDTH",
        "src/models/__init__.py": "",
        "src/sizes.py": "{}",
    },
    "in a function": {
        "m/net.py": "def f():\n  from .sizes import WIDTH\n  return WIDTH\nWIDTH = f()",
        "m/sizes.py": "{}",
    },
    "in a package's own file": {
        "src/models/net.py": "from . import WIDTH",
        "src/models/__init__.py": "from ..sizes import WIDTH",
        "src/sizes.py": "{}",
    },
    "after a byte order mark": {"m/net.py": "\ufefffrom .sizes import WIDTH\r", "m/sizes.py": "{}"},
    "odd folder names": {"Codec 1.0/code/net.py": "from ..sizes import WIDTH", "Codec 1.0/sizes.py": "{}"},
    "a standard module's name": {"code/net.py": "from .sizes import WIDTH", "code/sizes.py": "{}"},
    "a neighbour named like the folder": {
        "models/net.py": "from .models import WIDTH",
        "models/models.py": "{}",
    },
    "from the repository's top": {"models/net.py": "from utils.sizes import WIDTH", "utils/sizes.py": "{}"},
    "its own path": {
        "m/net.py": "import sys\nsys.path.append(__file__[:-8] + 'lib')\nfrom sizes import WIDTH",
        "lib/sizes.py": "{}",
    },
    "an installed package's name": {"m/net.py": "from pytest import WIDTH", "pytest/__init__.py": "{}"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_checkout_gets_its_own_modules(layout, tmp_path, monkeypatch):
    files = LAYOUTS[layout]
    main = next(iter(files))
    for width in (2, 5):
        texts = {name: text.replace("{}", f"WIDTH = {width}") for name, text in files.items()}
        write(tmp_path / f"v{width}", texts | {main: f"{texts[main]}\n{CONV}"})
    monkeypatch.chdir(tmp_path / "v5")
    assert [width_of(f"../v{width}/{main}:net") for width in (2, 5, 2)] == [2, 5, 2]
    assert sys.modules["pytest"] is pytest


@pytest.mark.parametrize(
    ("model", "marker", "is_found"),
    [("a/b/c/net.py", None, True), ("a/b/c/d/net.py", None, False), ("a/b/net.py", "a/setup.py", False)],
)
def test_the_search_for_modules_ends_at_the_top_of_the_repository(model, marker, is_found, tmp_path):
    write(
        tmp_path,
        {model: f"from far_sizes import WIDTH\n{CONV}", "far_sizes.py": "WIDTH = 2", marker or "x": ""},
    )
    if is_found:
        assert width_of(f"{tmp_path / model}:net") == 2
    else:
        with pytest.raises(InputError, match="Install far_sizes, or run the command from the folder"):
            width_of(f"{tmp_path / model}:net")


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_folder_that_anyone_can_write_to_is_not_searched(tmp_path):
    write(
        tmp_path, {"public/a/net.py": f"from planted import WIDTH\n{CONV}", "public/planted.py": "WIDTH = 2"}
    )
    (tmp_path / "public").chmod(0o777)
    with pytest.raises(InputError, match="No module named 'planted'"):
        width_of(f"{tmp_path}/public/a/net.py:net")


def test_an_edit_counts_at_once_and_the_callers_namesake_stays(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sizes", mine := types.ModuleType("sizes"))
    mine.WIDTH = 9
    for width in (2, 5):
        write(tmp_path, {"m/net.py": f"from sizes import WIDTH\n{CONV}", "sizes.py": f"WIDTH = {width}"})
        os.utime(tmp_path / "sizes.py", (1, 1))
        assert width_of(f"{tmp_path}/m/net.py:net") == width
    assert sys.modules["sizes"] is mine


def test_globals_and_arguments_are_fresh_for_each_model(tmp_path):
    code = "import torch, seen\ndef net(widths):\n  seen.ALL.append(widths.pop())\n"
    write(
        tmp_path,
        {"net.py": f"{code}  return torch.nn.Conv2d(3, sum(seen.ALL), 1, bias=False)", "seen.py": "ALL = []"},
    )
    arguments = {"widths": [1, 4]}
    report = profile([f"{tmp_path}/net.py:net"] * 2, input="8x8", arguments=arguments)
    assert ([model.parameters for model in report.models], arguments) == ([12, 12], {"widths": [1, 4]})


def test_a_librarys_registry_takes_the_model_again(tmp_path, monkeypatch):
    class Registry:
        def __init__(self):
            self.known = {"theirs": nn.ReLU}

        def register(self, kind):
            assert kind.__name__ not in self.known, "already registered"
            self.known[kind.__name__] = kind

    monkeypatch.setitem(sys.modules, "toolbox", toolbox := types.ModuleType("toolbox"))
    toolbox.ARCHS = Registry()
    code = (
        "import torch\nfrom toolbox import ARCHS\nclass Net(torch.nn.Conv2d):\n"
        "  def forward(self, x):\n    assert ARCHS.known['Net'] is Net\n    return super().forward(x)\n"
        "ARCHS.register(Net)\nnet = Net(3, 2, 1, bias=False)"
    )
    write(tmp_path, {"net.py": code})
    assert [width_of(f"{tmp_path}/net.py:net") for _ in range(2)] == [2, 2]
    assert toolbox.ARCHS.known == {"theirs": nn.ReLU}


def test_threads_get_their_own_figures_and_leave_the_process_alone(tmp_path):
    for width in range(1, 5):
        slow = "import time\ntime.sleep(0.01)\nfrom sizes import WIDTH"
        write(tmp_path / str(width), {"net.py": f"{slow}\n{CONV}", "sizes.py": f"WIDTH = {width}"})
    live = nn.Sequential(nn.Conv2d(3, 7, 1, bias=False), nn.Dropout())
    models = [live, *(f"{tmp_path}/{width}/net.py:net" for width in range(1, 5))] * 3
    profile(live, input="8x8")
    before = process_state()
    with ThreadPoolExecutor(5) as pool:
        counts = list(pool.map(lambda model: profile(model, input="8x8").parameters, models))
    assert counts == [21, 3, 6, 9, 12] * 3
    assert process_state() == before and live.training


def test_the_callers_other_threads_still_print_to_standard_output(net, capsys):
    inside, printed = threading.Event(), threading.Event()

    def run(module, x):
        print("the model's")
        inside.set()
        assert printed.wait(60)
        return x

    def other():
        inside.wait(60)
        print("the caller's")
        printed.set()

    (thread := threading.Thread(target=other)).start()
    profile(net(run), torch.ones(2))
    thread.join()
    shown = capsys.readouterr()
    assert (shown.out, "the model's" in shown.err) == ("the caller's\n", True)


OPERATORS = """
import torch
library = torch.library.Library("isolated", "DEF")
library.define("widen(Tensor x) -> Tensor")
library.impl("widen", lambda x: x.repeat(1, WIDTH, 1, 1), "CompositeImplicitAutograd")
torch.library.define("isolated_too::unused", "(Tensor x) -> Tensor")

class Net(torch.nn.Module):
    def forward(self, x):
        y = torch.ops.isolated.widen(x)[:, :WIDTH * 3]
        return (y * y)[:, :3]
"""


def test_each_checkout_defines_its_own_operators(tmp_path):
    for width in (2, 5):
        write(tmp_path / str(width), {"net.py": f"WIDTH = {width}\n{OPERATORS}"})
    report = profile([f"{tmp_path}/{width}/net.py:Net" for width in (2, 5, 2)], shape="1x3x8x8")
    assert [model.macs for model in report.models] == [192 * 2, 192 * 5, 192 * 2]
