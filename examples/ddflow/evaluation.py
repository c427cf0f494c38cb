"""End-point error against the true flow."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .data import HELD_OUT_PHOTOGRAPHS, GeneratedMotion, Truth
from .model import DDFlow

HELD_OUT_PAIRS = 512


@dataclass(frozen=True)
class Errors:
    """Mean end-point errors in pixels. None where there is no such pixel."""

    all: float | None
    leaving: float | None
    hidden: float | None


def held_out(pairs: int = HELD_OUT_PAIRS) -> Truth:
    """The same pairs for every seed and recipe."""
    return GeneratedMotion(HELD_OUT_PHOTOGRAPHS, 64).with_truth(pairs, np.random.default_rng(2019))


@torch.no_grad()
def estimate(model: DDFlow | None, truth: Truth) -> Tensor:
    """Without a model, zero flow."""
    if model is None:
        return torch.zeros_like(truth.flow)
    device = next(model.parameters()).device
    return torch.cat([model(*pairs.to(device).unbind(1)).cpu() for pairs in truth.pairs.split(16)])


def errors(flow: Tensor, truth: Truth) -> Errors:
    distance = torch.hypot(*(flow - truth.flow).unbind(1))
    masks = (truth.known, truth.leaving, truth.hidden)
    return Errors(*(float(distance[mask].mean()) if mask.any() else None for mask in masks))
