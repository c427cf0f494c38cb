"""Naming a model and its weights, and rebuilding it in another process."""

import pickle
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from nncomplexity.frontends.torch.load import load_torch
from nncomplexity.options import Options
from nncomplexity.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")
CODE = """
import argparse
import torch
from torch import nn

argparse.ArgumentParser().parse_args()
print("importing")


class Filter(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.conv = nn.Conv2d(3, width, 1, bias=False).cuda()

    def forward(self, x):
        return self.conv(x)


class Codec(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up = nn.ConvTranspose2d(width, 3, 2, 2)

    def decode(self, latent):
        return self.up(latent)


def with_example():
    return Filter(), (torch.ones(1, 3, 5, 5),)


def broken():
    return 1 / 0


built, number = Filter(2), 3
"""


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "my models" / "model.py"
    path.parent.mkdir()
    path.write_text(CODE)
    return path


def test_class_factory_and_instance(file, count, capsys):
    assert count(f"{file}:Filter", input="8x8").macs == 64 * 12
    assert count(f"{file}:Filter", input="8x8", arguments={"width": 5}).macs == 64 * 15
    assert count(f"{file}:built", input="8x8").macs == 64 * 6
    assert count(f"{file}:with_example").macs == 25 * 12
    assert count(f"{file}:with_example", input="8x8").macs == 64 * 12
    assert count(f"{file}:Codec", input="8x8", arguments={"width": 5}, method="decode").macs == 16 * 60
    assert capsys.readouterr().out == ""


def test_installed_module(count):
    arguments = {"in_channels": 3, "out_channels": 3, "kernel_size": 1}
    assert count("torch.nn:Conv2d", input="8x8", arguments=arguments).macs == 64 * 9


def test_two_versions_of_a_project_do_not_mix(tmp_path, count):
    files = {
        "twin.py": "from twin_sizes import WIDTH",
        "twin_script.py": "from twin_folder.sizes import WIDTH",
        "twin_package/inner.py": "from . import WIDTH",
    }
    for width in (2, 5):
        texts = dict.fromkeys(
            ("twin_sizes.py", "twin_folder/sizes.py", "twin_package/__init__.py"), f"WIDTH = {width}"
        )
        texts |= {
            name: f"{line}\nimport torch\nnet = torch.nn.Conv2d(3, WIDTH, 1)" for name, line in files.items()
        }
        for name, text in texts.items():
            (tmp_path / str(width) / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / str(width) / name).write_text(text)
    for width in (2, 5, 2):
        for name in files:
            assert count(f"{tmp_path}/{width}/{name}:net", input="2x2").macs == 12 * width


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (":Fliter", {}, "Did you mean 'Filter'"),
        ("", {}, "Say which model.*Filter, Codec"),
        (":number", {}, "gives a int"),
        (":broken", {}, r"ZeroDivisionError.*model.py, line \d+ \(`return 1 / 0`\)"),
        (":Codec", {}, "missing a required argument: 'width'"),
        (":Codec", {"arguments": {"width": 2}}, "has no forward.*--method.*decode"),
        (":Filter", {"arguments": {"depth": 2}}, "depth.*It takes width"),
        (":Filter", {"shape": "image=1x3x8x8"}, "'image'"),
        (":Filter", {"shape": "1x5x8x8"}, r"takes 3 channels, and gets 5.*return self.conv\(x\)"),
        ("s.py:Filter", {}, "does not exist"),
    ],
)
def test_mistakes_are_named(file, count, name, options, message):
    with pytest.raises(InputError, match=message):
        count(f"{file}{name}", **options)


def half_zero():
    weight = torch.ones(4, 3, 1, 1)
    weight[:2] = 0
    return weight


@pytest.mark.parametrize(
    "save",
    [
        lambda path: torch.save({"conv.weight": half_zero()}, path),
        lambda path: torch.save({"conv.weight": half_zero()}, path, _use_new_zipfile_serialization=False),
        lambda path: torch.save({"epoch": 3, "state_dict": {"module.conv.weight": half_zero()}}, path),
        lambda path: save_file({"_orig_mod.conv.weight": half_zero()}, path),
    ],
)
def test_weights_as_people_save_them(file, count, save):
    save(path := file.with_name("weights.pth"))
    assert count(f"{file}:Filter", input="8x8", weights=path, sparse=True).macs == 64 * 6
    with pytest.raises(InputError, match=r"weights only.*model.py:ClassName --weights"):
        count(path)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"conv.weight": torch.ones(8, 3, 1, 1)}, "8×3×1×1 in the file and 4×3×1×1 in the model"),
        ({"other.weight": torch.ones(1)}, "lacks conv.weight"),
        ({"conv.weight": half_zero(), "tail.weight": torch.ones(1)}, "has no tail.weight"),
        ([1, 2], "holds no state dict"),
    ],
)
def test_weights_that_do_not_fit(file, count, state, message):
    torch.save(state, path := file.with_name("weights.pt"))
    with pytest.raises(InputError, match=message):
        count(f"{file}:Filter", input="8x8", weights=path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"<!DOCTYPE html>", "web page"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\x80\x02}q", "damaged"),
        (b"\x10\0\0\0\0\0\0\0{cut", "damaged"),
    ],
)
def test_damaged_files(tmp_path, count, content, message):
    (path := tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        count(path)


def _export(module, path):
    sizes = ({2: torch.export.Dim("height", min=2, max=4096), 3: torch.export.Dim("width", min=2, max=4096)},)
    torch.export.save(torch.export.export(module, (torch.ones(1, 3, 8, 8),), dynamic_shapes=sizes), path)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("whole.pth", torch.save),
        ("script.pt", lambda module, path: torch.jit.script(module).save(path)),
        ("program.pt2", _export),
    ],
)
def test_files_with_code_need_trust(tmp_path, count, name, save):
    save(
        nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 3, 1)).eval(),
        path := tmp_path / name,
    )
    with pytest.raises(InputError, match="--trust"):
        count(path, input="16x16")
    report = count(path, input="16x16", trust=True)
    assert (report.macs, report.parameters, report.complete) == (256 * 24, 16 + 8 + 15, True)
    if name != "script.pt" and not any("one part" in note for note in report.notes):
        assert count(path, input="16x16", trust=True, scope="2").macs == 256 * 12


def test_no_code_runs_without_trust(file, count):
    class Payload:
        def __reduce__(self):
            return (file.with_name("ran").touch, ())

    torch.save({"conv.weight": half_zero(), "note": Payload()}, path := file.with_name("weights.pt"))
    for source, options in ((path, {}), (f"{file}:Filter", {"weights": path})):
        with pytest.raises(InputError, match="--trust"):
            count(source, input="8x8", **options)
    assert not file.with_name("ran").exists()


def test_recipes_work_in_a_fresh_process(file):
    class Local(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 2, 1))
            self.script = torch.jit.script(nn.Dropout())

        def forward(self, x, gain):
            assert not self.training and not self.script.training
            return self.script(self.conv(x["picture"])) * gain

    live = load_torch(Local(), ({"picture": torch.ones(1, 3, 4, 4)},), {"gain": 2}, Options())
    file.write_text(CODE.replace(".cuda()", ""))
    named = load_torch(f"{file}:Codec", None, None, Options(arguments={"width": 5}, method="decode"))
    recipes = [live.task({"x.picture": (1, 3, 6, 8)}, True), named.task({"latent": (1, 5, 2, 3)}, True)]
    child = (
        "import pickle, sys\n"
        "for task in pickle.load(sys.stdin.buffer):\n"
        "    loaded = pickle.loads(task.recipe).load('cpu')\n"
        "    args, kwargs = loaded.arguments()\n"
        "    print(*loaded.call(*args, **kwargs).shape)"
    )
    done = subprocess.run([sys.executable, "-c", child], input=pickle.dumps(recipes), capture_output=True)
    assert done.stdout.decode().splitlines() == ["1 2 6 8", "1 3 4 6"], done.stderr.decode()
    assert live.module.training
