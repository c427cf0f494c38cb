import os
import subprocess
import sys
import textwrap

import pytest

pytest.importorskip("torch")

CODEC = '''
import torch
from torch import nn


class Codec(nn.Module):
    """24 MACs for each pixel on either side."""

    def __init__(self):
        super().__init__()
        self.analysis, self.synthesis = nn.Conv2d(3, 8, 4, 4), nn.ConvTranspose2d(8, 3, 4, 4)

    def compress(self, x):
        return self.analysis(x).round().tolist()

    def decompress(self, symbols):
        return self.synthesis(torch.tensor(symbols))


def code(frames):
    """Ends with a blur of 27 MACs for each pixel."""
    torch.set_num_threads(1)
    codec = Codec()
    for picture in torch.rand(frames, 1, 3, 16, 32):
        decoded = codec.decompress(codec.compress(picture))
    return nn.functional.conv2d(decoded, torch.ones(3, 1, 3, 3), padding=1, groups=3).sum().item()
'''


@pytest.fixture
def watch_script(tmp_path):
    """Runs the command on a script, which can import `toy`."""

    def run(script, *options, **variables):
        (tmp_path / "toy.py").write_text(CODEC)
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        command = [sys.executable, "-m", "nncomplexity", "watch", "--input", "32x16", "--format", "json"]
        command += [*map(str, options), "--", sys.executable, "script.py"]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=False
        )

    return run
