"""PyTorch modules, state dicts and checkpoints."""

import argparse
import copy
import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from nncomplexity import InputError, compress, decompress, profile


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.head, self.norm = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.body, self.twin, self.tail = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 3, 1)
        self.twin.weight = self.body.weight
        self.norm.running_var.uniform_(0.5, 2)
        self.register_buffer("mean", torch.rand(1, 3, 1, 1), persistent=False)

    def forward(self, x):
        return {"picture": self.tail(self.twin(self.body(self.norm(self.head(x - self.mean)).relu())))}


def loaded(module, compressed, tmp_path):
    decompress(compressed, tmp_path / "out.safetensors")
    restored = copy.deepcopy(module)
    restored.load_state_dict(load_file(tmp_path / "out.safetensors"))
    return restored.eval()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("as_state_dict", [False, True])
def test_what_is_decoded_loads_strictly(dtype, as_state_dict, tmp_path):
    module = Network().to(dtype)
    compressed = compress(module.state_dict() if as_state_dict else module, 1 / 16)
    restored = loaded(module, compressed, tmp_path)
    assert compressed.summary.parameters == sum(parameter.numel() for parameter in module.parameters())
    assert torch.equal(restored.norm.running_var, module.norm.running_var)
    assert (restored.twin.weight - module.body.weight).abs().max() <= 1 / 32
    assert torch.equal(restored.twin.weight * 16, (restored.twin.weight * 16).round())
    assert 0 < (restored.head.bias - module.head.bias).abs().max() <= 1 / 2048


def test_the_search_keeps_the_psnr_and_leaves_the_module_alone(tmp_path):
    module, picture = Network().train(), torch.rand(1, 3, 16, 16)
    before = copy.deepcopy(module)
    compressed = compress(module, min_psnr=40, samples=picture)
    assert module.training
    assert all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))
    with torch.no_grad():
        ours, theirs = (
            each(picture)["picture"] for each in (loaded(module, compressed, tmp_path), before.eval())
        )
    psnr = 10 * np.log10(float((theirs.max() - theirs.min()) ** 2 / ((ours - theirs) ** 2).mean()))
    assert 40 <= psnr == pytest.approx(compressed.summary.quality.value, abs=1e-3)


def test_a_scope_is_coded_alone():
    compressed = compress(Network(), 0.01, scope="tail", peak=1, input="16x16")
    assert list(decompress(compressed)) == ["tail.weight", "tail.bias"]
    report = profile(Network(), input="16x16", scope="tail", coded_size=0.01).to_dict()
    assert report["coded_size"]["bytes"] == len(compressed.content)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("as_state_dict", [False, True])
def test_quantised_weights_are_coded_as_their_integers(as_state_dict):
    module = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(16, 8)))
    source, options = (module.state_dict(), {}) if as_state_dict else (module, {"args": (torch.rand(1, 16),)})
    compressed = compress(source, 0.5, **options)
    (integers,) = (array for array in decompress(compressed).values() if array.dtype == np.int8)
    assert np.array_equal(integers, module[0].weight().int_repr())
    assert compressed.summary.parameters == 16 * 8 + 8


def test_a_checkpoint_gives_its_model_and_not_its_optimiser(tmp_path):
    module = Network()
    optimiser = torch.optim.Adam(module.parameters())
    module(torch.rand(2, 3, 4, 4))["picture"].sum().backward()
    optimiser.step()
    checkpoint = {
        "epoch": 3,
        "loss": torch.tensor(0.1),
        "net": module.state_dict(),
        "adam": optimiser.state_dict(),
    }
    torch.save(checkpoint, tmp_path / "run.pth")
    assert compress(tmp_path / "run.pth", 0.01).content == compress(module.state_dict(), 0.01).content


def test_several_state_dicts_need_a_key(tmp_path):
    torch.save(
        {"params": {"w": torch.zeros(2, 2)}, "params_ema": {"w": torch.ones(2, 2)}}, tmp_path / "sr.pth"
    )
    with pytest.raises(InputError, match=r"params, params_ema\. Choose one with --key"):
        compress(tmp_path / "sr.pth", 1)
    assert decompress(compress(tmp_path / "sr.pth", 1, key="params_ema"))["w"].all()


@pytest.mark.parametrize("whole", [False, True])
def test_a_file_that_can_hold_code_needs_trust(whole, cli, tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 3, 3))
    torch.save(
        module if whole else {"args": argparse.Namespace(), "model": module.state_dict()}, tmp_path / "m.pt"
    )
    refused = cli("compress", tmp_path / "m.pt", "--step", 0.01)
    assert (refused.exit_code, "--trust" in refused.stderr) == (2, True)
    trusted = cli("compress", tmp_path / "m.pt", "--step", 0.01, "--trust", "--format", "json")
    assert json.loads(trusted.stdout)["parameters"] == 3 * 3 * 9 + 3


def test_a_class_with_its_weights(cli, tmp_path):
    module = nn.Conv2d(1, 2, 3)
    torch.save(module.state_dict(), tmp_path / "weights.pt")
    keywords = ("--arg", "in_channels=1", "--arg", "out_channels=2", "--arg", "kernel_size=3")
    files = ("--weights", tmp_path / "weights.pt", "-o", tmp_path / "w.dcb")
    assert cli("compress", "torch.nn:Conv2d", *keywords, *files, "--step", "1/128").exit_code == 0
    assert np.array_equal(
        decompress(tmp_path / "w.dcb")["weight"] * 128, (module.weight.detach() * 128).round()
    )


def test_weights_that_the_code_made_are_pointed_out():
    (note,) = compress("torch.nn:PReLU", 0.01, shape="1x1x8x8").summary.notes
    assert "--weights" in note
