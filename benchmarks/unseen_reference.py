"""The MACs of a real call of a network from `unseen_networks.toml`, with none of nncomplexity's code."""

import ast
import importlib
import re
import shlex
import sys
from itertools import pairwise
from math import prod
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.breadth import independent_macs


class OnCpu(TorchFunctionMode):
    """Runs code that was written for a GPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def moved(value):
            return "cpu" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value

        if function is torch.Tensor.cuda:
            return args[0]
        return function(*map(moved, args), **{name: moved(value) for name, value in (kwargs or {}).items()})


class Overlooked(TorchDispatchMode):
    """What FlopCounterMode misses: deformable convolutions, and three of a complex product's four MACs."""

    macs = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if name == "deform_conv2d":
            self.macs += result.numel() * prod(args[1].shape[1:])
        elif name in ("mm", "addmm", "bmm") and result.is_complex():
            self.macs += 3 * result.numel() * args[-1].shape[-2]
        return result


class Caller(torch.nn.Module):
    def __init__(self, net: torch.nn.Module, call: str, size: str):
        super().__init__()
        self.net, self.call, self.size = net, call, size

    def forward(self):
        width, height = map(int, self.size.split("x"))
        return eval(self.call, {"net": self.net, "t": torch.rand, "W": width, "H": height})


def constructor_arguments(options: str) -> dict[str, object]:
    def value(text: str) -> object:
        is_text = re.fullmatch(r"[a-z]\w*|\d+(_\d+)+", text)
        return text if is_text else ast.literal_eval(text)

    pairs = (word.split("=", 1) for option, word in pairwise(shlex.split(options)) if option == "--arg")
    return {name: value(text) for name, text in pairs}


def real_macs(model: str, options: str, call: str, size: str) -> int:
    """The costlier of a first and a second call. It imports from the current folder, so give it a process."""
    file, name = model.split(":")
    sys.path.insert(0, str(Path.cwd()))
    with OnCpu():
        module = importlib.import_module(file.removesuffix(".py").replace("/", "."))
        caller = Caller(getattr(module, name)(**constructor_arguments(options)), call, size)
        counts = []
        for _ in range(2):
            with Overlooked() as overlooked:
                counts.append(independent_macs(caller, ()) + overlooked.macs)
    return max(counts)
