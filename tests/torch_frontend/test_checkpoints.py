"""Checkpoints with several networks, or with pruning masks."""

import tarfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import prune

from nncomplexity import InputError, compress, decompress, profile

LAYER = {"in_channels": 3, "out_channels": 3, "kernel_size": 1, "bias": False}


def weight(nonzeros, value=1.0):
    return (torch.arange(9) < nonzeros).reshape(3, 3, 1, 1) * value


def counted(path, **options):
    return profile("torch.nn:Conv2d", arguments=LAYER, input="8x8", weights=path, **options)


TWO_NETWORKS = [
    {"student": {"weight": weight(3)}, "teacher": {"weight": weight(8)}},
    {"state_dict": {"student.weight": weight(3), "teacher.weight": weight(8)}},
    {"student": {"module.weight": weight(3)}, "run": {"teacher": {"state_dict": {"weight": weight(8)}}}},
    {"model.student.module.weight": weight(3), "model.teacher.module.weight": weight(8)},
]


@pytest.mark.parametrize("checkpoint", TWO_NETWORKS)
def test_no_figure_rests_on_a_guess_between_two_networks(checkpoint, tmp_path):
    torch.save(checkpoint, path := tmp_path / "run.ckpt")
    with pytest.raises(InputError, match=r"student.*teacher.*--key"):
        counted(path, sparse=True)
    with pytest.raises(InputError, match="--key"):
        compress("torch.nn:Conv2d", 1, arguments=LAYER, weights=path)
    dense = counted(path, coded_size=True)
    assert (dense.macs_per_pixel, dense.coded_size, "--key" in dense.gaps[0]) == ("9", None, True)
    assert [counted(path, sparse=True, key=key).macs_per_pixel for key in ("student", "teacher")] == [
        "3",
        "8",
    ]
    coded = compress("torch.nn:Conv2d", 1, arguments=LAYER, weights=path, key="student")
    assert decompress(coded)["weight"].sum() == 3
    with pytest.raises(InputError, match="has no state dict 'pupil'"):
        counted(path, key="pupil")


@pytest.mark.parametrize(
    ("other", "is_noted"),
    [
        ({"weight": weight(3)}, False),
        ({"weight": weight(3, 0.5)}, True),
        ({"weight": torch.ones(1, 3, 4, 4)}, False),
        ({"weight": weight(8), "tail.weight": torch.ones(2)}, False),
    ],
)
def test_no_key_is_needed_where_the_choice_changes_nothing(other, is_noted, tmp_path):
    torch.save({"params": other, "params_ema": {"weight": weight(3)}}, path := tmp_path / "run.pth")
    (model,) = counted(path, sparse=True).models
    assert (model.macs, any("those of params_ema" in note for note in model.notes)) == (64 * 3, is_noted)


def test_a_file_of_whole_networks_needs_a_key(tmp_path):
    torch.save({"g": nn.Conv2d(3, 3, 1), "d": nn.Conv2d(3, 1, 1)}, path := tmp_path / "gan.pt")
    with pytest.raises(InputError, match=r"several networks: g, d\. Choose one with --key"):
        profile(path, input="8x8", trust=True)
    assert profile(path, input="8x8", trust=True, key="d").parameters == 4


@pytest.mark.parametrize("name", ["w.pth", "w.safetensors", "w.npz"])
def test_pruning_masks_are_applied(name, tmp_path):
    layer = prune.l1_unstructured(nn.Conv2d(**LAYER), "weight", amount=6)
    state = {f"module.{key}": value for key, value in layer.state_dict().items()}
    save = {"pth": torch.save, "safetensors": save_file, "npz": lambda arrays, path: np.savez(path, **arrays)}
    save[name[2:]](state, tmp_path / name)
    report = counted(tmp_path / name, sparse=True)
    assert (report.macs_per_pixel, report.parameters) == ("3", 9)


def test_a_tar_archive_never_reaches_the_loader_without_trust(tmp_path):
    with tarfile.open(
        path := tmp_path / "old.pth", "w", format=tarfile.GNU_FORMAT, encoding="latin-1"
    ) as archive:
        archive.addfile(tarfile.TarInfo("\x80\x02}."))  # Its first bytes also read as an empty pickle.
    with pytest.raises(InputError, match="--trust"):
        counted(path)


@pytest.mark.filterwarnings("ignore")
def test_a_release_without_torchscript_says_so(tmp_path, monkeypatch):
    layer = nn.Conv2d(**LAYER)
    torch.jit.script(layer).save(tmp_path / "script.pt")
    monkeypatch.delattr(torch.jit, "load")
    monkeypatch.delattr(torch.jit, "script")
    with pytest.raises(InputError, match=r"which PyTorch \S+ cannot load"):
        profile(tmp_path / "script.pt", trust=True)
    assert "needs TorchScript" in profile(layer, input="8x8", cross_check=True).gaps[0]
