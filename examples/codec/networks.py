"""A very small learned video codec with random weights. It only shows how such a codec is counted."""

import zlib

import numpy as np
import torch
from torch import nn

WIDTH = 32


class Codec(nn.Module):
    """Codes a frame as its difference from a prediction. The first frame has none."""

    def __init__(self):
        super().__init__()
        self.predict = nn.Sequential(
            nn.Conv2d(3, WIDTH, 3, padding=1), nn.ReLU(), nn.Conv2d(WIDTH, 3, 3, padding=1)
        )
        self.analysis = nn.Conv2d(3, WIDTH, 8, stride=8)
        self.synthesis = nn.ConvTranspose2d(WIDTH, 3, 8, stride=8)

    def prediction(self, dpb):
        return 0 if dpb["reference"] is None else self.predict(dpb["reference"])

    def forward(self, x, dpb, step):
        predicted = self.prediction(dpb)
        return predicted + self.synthesis((self.analysis(x - predicted) / step).round() * step)

    def compress(self, x, dpb, step):
        symbols = (self.analysis(x - self.prediction(dpb)) / step).round().to(torch.int16)
        return zlib.compress(symbols.numpy().tobytes()), symbols.shape

    def decompress(self, stream, shape, dpb, step):
        symbols = np.frombuffer(zlib.decompress(stream), np.int16).reshape(shape)
        return self.prediction(dpb) + self.synthesis(torch.tensor(symbols).float() * step)
