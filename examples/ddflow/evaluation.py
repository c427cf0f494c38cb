"""End-point error against the true flow, and the tables that compare teacher, control and student."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from nncomplexity.document import Document, Missing, Number, Table

from .data import HELD_OUT_PHOTOGRAPHS, GeneratedMotion, Truth
from .model import DDFlow

ZERO_FLOW = "zero flow"
Cell = str | Number | Missing


@dataclass(frozen=True)
class Errors:
    """Mean end-point errors in pixels. None where there is no such pixel."""

    all: float | None
    leaving: float | None
    hidden: float | None


@dataclass(frozen=True)
class Scores:
    held_out: Errors
    motorcycle: Errors


def held_out(pairs: int) -> Truth:
    """The same pairs for every seed and recipe."""
    return GeneratedMotion(HELD_OUT_PHOTOGRAPHS, 64).with_truth(pairs, np.random.default_rng(2019))


@torch.no_grad()
def estimate(model: DDFlow | None, truth: Truth) -> Tensor:
    """Without a model, zero flow."""
    if model is None:
        return torch.zeros_like(truth.flow)
    device = next(model.parameters()).device
    return torch.cat([model(*pairs.to(device).unbind(1)).cpu() for pairs in truth.pairs.split(16)])


def distances(flow: Tensor, truth: Truth) -> Tensor:
    return torch.hypot(*(flow - truth.flow).unbind(1))


def errors(flow: Tensor, truth: Truth) -> Errors:
    distance = distances(flow, truth)
    masks = (truth.known, truth.leaving, truth.hidden)
    return Errors(*(float(distance[mask].mean()) if mask.any() else None for mask in masks))


def score(networks: Mapping[str, DDFlow], generated: Truth, real: Truth) -> dict[str, Scores]:
    return {
        name: Scores(*(errors(estimate(model, truth), truth) for truth in (generated, real)))
        for name, model in {ZERO_FLOW: None, **networks}.items()
    }


def document(runs: Sequence[Mapping[str, Scores]], pairs: int) -> Document:
    """`runs` has the scores of each seed, from seed 0 on."""

    def row(name: str, seed: str, scores: Sequence[Scores]) -> list[Cell]:
        figures = [
            (s.held_out.all, s.held_out.leaving, s.held_out.hidden, s.motorcycle.all, s.motorcycle.leaving)
            for s in scores
        ]
        return [name.capitalize(), seed, *(_mean_cell(column) for column in zip(*figures, strict=True))]

    groups = {str(seed): [run] for seed, run in enumerate(runs)} | ({"Mean": runs} if len(runs) > 1 else {})
    rows = [row(ZERO_FLOW, "", [runs[0][ZERO_FLOW]])]
    for name in (name for name in runs[0] if name != ZERO_FLOW):
        rows += [row(name, seed, [run[name] for run in group]) for seed, group in groups.items()]
    end_point_errors = Table(
        "End-point error in pixels",
        ("Network", "Seed", "All", "Leaving", "Hidden", "Motorcycle", "Motorcycle, leaving"),
        rows,
        [
            f"All, Leaving and Hidden are on {pairs} generated pairs from the held-out photographs "
            f"{', '.join(HELD_OUT_PHOTOGRAPHS)}.",
            "Leaving pixels move out of the frame. Hidden ones stay in it, behind the object.",
            "The control has the student's steps and crops, and no distillation.",
        ],
        frozenset(index for index, cells in enumerate(rows) if cells[1] == "Mean"),
        grouped=True,
    )
    comparisons = (("all", ZERO_FLOW), ("leaving", "control"), ("hidden", "control"))
    changes = Table(
        "The student's error, compared",
        ("Seed", *(f"{pixels.capitalize()}, against {other}" for pixels, other in comparisons)),
        [[seed, *(_change(group, *each) for each in comparisons)] for seed, group in groups.items()],
    )
    return Document("DDFlow's flow estimates", [end_point_errors, changes])


def _mean_cell(values: Sequence[float | None]) -> Cell:
    return Missing("no such pixel") if None in values else Number(fmean(values), 2)


def _change(runs: Sequence[Mapping[str, Scores]], pixels: str, other: str) -> Cell:
    ours, theirs = ([getattr(run[name].held_out, pixels) for run in runs] for name in ("student", other))
    if None in ours:
        return Missing("no such pixel")
    return Number(100 * (sum(ours) / sum(theirs) - 1), 1, "%", signed=True)
