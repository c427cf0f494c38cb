"""DDFlow's schedule: a teacher in three stages, then a student on crops. No stage sees the true flow."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nncomplexity.progress import track
from nncomplexity.training import Recorder

from . import losses
from .data import Source
from .model import DDFlow, ddflow, ddflow_small

BATCH = 4
VALIDATION_PAIRS = 16


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], DDFlow]
    patch: int
    crop: int
    rgb_steps: int
    census_steps: int
    masked_steps: int
    student_steps: int
    epoch_steps: int
    """Pairs are drawn without end, so an epoch is a fixed number of steps."""
    first_rate: float
    later_rate: float
    smoothness: float = 0.0

    def scaled(self, share: float) -> "Recipe":
        names = ("rgb_steps", "census_steps", "masked_steps", "student_steps", "epoch_steps")
        return replace(self, **{name: max(1, round(getattr(self, name) * share)) for name in names})


RECIPES = {
    "small": Recipe(ddflow_small, 64, 48, 800, 1200, 1000, 1200, 200, 1e-3, 5e-4),
    "full": Recipe(ddflow, 320, 256, 100_000, 0, 300_000, 300_000, 5000, 1e-4, 1e-4),
}

Objective = Callable[[DDFlow, Tensor, np.random.Generator], Tensor]


def teacher_objective(
    model: DDFlow, frames: Tensor, _: np.random.Generator, *, census: bool, masked: bool, smoothness: float
) -> Tensor:
    flows = model.both_ways(frames)
    visible = 1 - losses.occlusion(flows) if masked else torch.ones_like(flows[:, :1])
    return _unsupervised(frames, flows, visible, census, smoothness)


def student_objective(
    model: DDFlow,
    frames: Tensor,
    random: np.random.Generator,
    *,
    teacher: DDFlow | None,
    crop: int,
    smoothness: float,
) -> Tensor:
    """Without a teacher this is the control: the same crops and the same photometric loss."""
    y, x = (random.integers(side - crop + 1) for side in frames.shape[-2:])
    window = np.s_[..., y : y + crop, x : x + crop]
    flows = model.both_ways(frames[window])
    occluded = losses.occlusion(flows)
    loss = _unsupervised(frames[window], flows, 1 - occluded, True, smoothness)
    if teacher is None:
        return loss
    with torch.no_grad():
        labels = teacher.both_ways(frames)
    valid = losses.valid_mask(occluded, losses.occlusion(labels)[window])
    return loss + losses.distillation_loss(flows, labels[window], valid)


def _unsupervised(frames: Tensor, flows: Tensor, visible: Tensor, census: bool, smoothness: float) -> Tensor:
    loss = losses.photometric_loss(frames, flows, visible, census=census)
    return loss + smoothness * losses.smoothness_loss(frames, flows) if smoothness else loss


@dataclass(frozen=True)
class Trainer:
    recipe: Recipe
    training: Source
    validation: Source
    seed: int
    device: str = "cpu"

    def recorder(self, path: Path) -> Recorder:
        """The recorder reads the rest of the training table from the loop."""
        return Recorder(
            path,
            every=50,
            sequences=self.training.description,
            extra_data="All of it: no sequence of the common training set is used",
            validation_split=f"{self.validation.description}; none of these is trained on",
            rate_points="One model: flow estimation has no rate-distortion points",
            batch_selection=self.training.selection,
            preprocessing="RGB scaled to 0…1; no labels",
            other=f"Seed {self.seed}. An epoch is {self.recipe.epoch_steps:,} iterations",
        )

    def teacher(self, recorder: Recorder) -> DDFlow:
        recipe = self.recipe
        torch.manual_seed(self.seed)
        model = recipe.build().to(self.device)
        optimizer = torch.optim.Adam(model.parameters(), recipe.first_rate, fused=True)
        random = np.random.default_rng([self.seed, 0])
        # Masks come last: while the flow is poor, the consistency test flags a large share of all pixels.
        for name, loss, steps, census, masked in (
            ("RGB", "ψ of RGB differences", recipe.rgb_steps, False, False),
            ("Census", "ψ of the census distance", recipe.census_steps, True, False),
            ("Masked", "ψ of the census distance on visible pixels", recipe.masked_steps, True, True),
        ):
            optimizer.param_groups[0]["lr"] = recipe.later_rate if masked else recipe.first_rate
            recorder.stage(name, optimizer, loss=self._loss_text(loss))
            objective = partial(teacher_objective, census=census, masked=masked, smoothness=recipe.smoothness)
            self._train(name, model, optimizer, objective, steps, random, recorder)
        return model

    def student(self, teacher: DDFlow, recorder: Recorder, *, distil: bool = True) -> DDFlow:
        """Starts from the teacher. With and without `distil`, it sees the same pairs and crops."""
        recipe = self.recipe
        model = copy.deepcopy(teacher)
        optimizer = torch.optim.Adam(model.parameters(), recipe.later_rate, fused=True)
        name = "Student" if distil else "Control"
        loss = "ψ of the census distance on visible pixels"
        loss += " + ψ(teacher − student) on pixels that the crop occludes" if distil else ""
        preprocessing = (
            f"RGB scaled to 0…1; no labels; a random {recipe.crop}×{recipe.crop} crop of the patch"
        )
        recorder.stage(name, optimizer, loss=self._loss_text(loss), preprocessing=preprocessing)
        objective = partial(
            student_objective,
            teacher=teacher if distil else None,
            crop=recipe.crop,
            smoothness=recipe.smoothness,
        )
        random = np.random.default_rng([self.seed, 1])
        self._train(name, model, optimizer, objective, recipe.student_steps, random, recorder)
        return model

    def _loss_text(self, loss: str) -> str:
        return f"{loss} + {self.recipe.smoothness:g} × smoothness" if self.recipe.smoothness else loss

    def _frames(self, pairs: Tensor) -> Tensor:
        return pairs.transpose(0, 1).flatten(0, 1).to(self.device)

    def _train(
        self,
        name: str,
        model: DDFlow,
        optimizer: torch.optim.Optimizer,
        objective: Objective,
        steps: int,
        random: np.random.Generator,
        recorder: Recorder,
    ) -> None:
        validation = self._frames(self.validation.pairs(VALIDATION_PAIRS, np.random.default_rng(0)))
        for step in track(range(1, steps + 1), f"Seed {self.seed}, {name}", "step"):
            pairs = self.training.pairs(BATCH, random)
            loss = objective(model, self._frames(pairs), random)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            recorder.step(loss, pairs)
            if step % self.recipe.epoch_steps == 0:
                with torch.no_grad():
                    recorder.validation(objective(model, validation, np.random.default_rng(0)))
                recorder.epoch()
