"""DDFlow's schedule: a teacher in three stages, then a student on crops. No stage sees the true flow."""

import copy
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from nncomplexity import InputError, Recorder

from . import losses
from .data import Source
from .files import write_atomically
from .model import DDFlow, ddflow, ddflow_small

BATCH = 4
VALIDATION_PAIRS = 16
MASKED_LOSS = "ψ of the census distance on visible pixels"
ALL_OCCLUDED = "every pixel counts as occluded, so nothing is learned. Start anew with more --epoch-steps."
NETWORKS = {"small": ddflow_small, "full": ddflow}
CHECKPOINT_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    network: str
    patch: int
    crop: int
    rgb_epochs: int
    census_epochs: int
    masked_epochs: int
    student_epochs: int
    epoch_steps: int
    """Pairs are drawn without end, so an epoch is a fixed number of steps."""
    first_rate: float
    later_rate: float
    smoothness: float = 0.0


RECIPES = {
    "small": Recipe("small", 64, 48, 4, 6, 5, 6, 200, 1e-3, 5e-4),
    "full": Recipe("full", 320, 256, 20, 0, 60, 60, 5000, 1e-4, 1e-4),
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
class Stage:
    name: str
    epochs: int
    rate: float
    objective: Objective
    loss: str
    preprocessing: str = "RGB scaled to 0…1; no labels"


@dataclass(frozen=True)
class Trainer:
    """Keeps records and a checkpoint of each network in `folder`, and goes on from those that it finds."""

    recipe: Recipe
    training: Source
    validation: Source
    seed: int
    folder: Path
    device: str = "cpu"

    def run(self) -> dict[str, DDFlow]:
        torch.manual_seed(self.seed)
        teacher = NETWORKS[self.recipe.network]().to(self.device)
        with self._recorder("training.jsonl", "teacher", "student") as recorder:
            self._train("teacher", teacher, self._teacher_stages(), recorder)
            student = copy.deepcopy(teacher)
            self._train("student", student, [self._student_stage(teacher)], recorder)
        # The control is no part of how the student was made, so it has a record of its own.
        with self._recorder("control.jsonl", "control") as recorder:
            control = copy.deepcopy(teacher)
            self._train("control", control, [self._student_stage(None)], recorder)
        return {"teacher": teacher, "control": control, "student": student}

    def _teacher_stages(self) -> list[Stage]:
        """Masks come last: while the flow is poor, the consistency test flags a large share of all pixels."""
        recipe = self.recipe
        objective = partial(teacher_objective, smoothness=recipe.smoothness)
        rgb, census = (partial(objective, census=census, masked=False) for census in (False, True))
        masked = partial(objective, census=True, masked=True)
        return [
            Stage("RGB", recipe.rgb_epochs, recipe.first_rate, rgb, "ψ of RGB differences"),
            Stage("Census", recipe.census_epochs, recipe.first_rate, census, "ψ of the census distance"),
            Stage("Masked", recipe.masked_epochs, recipe.later_rate, masked, MASKED_LOSS),
        ]

    def _student_stage(self, teacher: DDFlow | None) -> Stage:
        recipe = self.recipe
        return Stage(
            "Student" if teacher else "Control",
            recipe.student_epochs,
            recipe.later_rate,
            partial(student_objective, teacher=teacher, crop=recipe.crop, smoothness=recipe.smoothness),
            MASKED_LOSS + (" + ψ(teacher − student) on pixels that the crop occludes" if teacher else ""),
            f"{Stage.preprocessing}; a random {recipe.crop}×{recipe.crop} crop of the patch",
        )

    def _recorder(self, file: str, *networks: str) -> Recorder:
        """The recorder reads the rest of the training table from the loop."""
        return Recorder(
            self.folder / file,
            every=50,
            resume_epoch=sum(saved["epochs"] for saved in map(self._checkpoint, networks) if saved),
            sequences=self.training.description,
            extra_data=self.training.extra_data,
            validation_split=f"{self.validation.description}; none of these is trained on",
            rate_points="One model: flow estimation has no rate-distortion points",
            batch_selection=self.training.selection,
            other=f"ψ(x) = (|x| + 0.01)^0.4. An epoch is a fixed number of random batches. Seed {self.seed}",
        )

    def _train(self, network: str, model: DDFlow, stages: Sequence[Stage], recorder: Recorder) -> None:
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        finished = 0
        if saved := self._checkpoint(network):
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            finished = saved["epochs"]
        validation = self._frames(self.validation.pairs(VALIDATION_PAIRS, np.random.default_rng(0)))
        schedule = [stage for stage in stages for _ in range(stage.epochs)]
        smoothness = f" + {self.recipe.smoothness:g} × smoothness" if self.recipe.smoothness else ""
        for epoch in range(finished, len(schedule)):
            stage = schedule[epoch]
            begins = epoch == 0 or stage is not schedule[epoch - 1]
            if begins:
                # Each loss has gradients of its own scale. On the old moments, the full network diverges.
                optimizer.state.clear()
            if begins or epoch == finished:
                optimizer.param_groups[0]["lr"] = stage.rate
                loss = stage.loss + smoothness
                recorder.stage(stage.name, optimizer, loss=loss, preprocessing=stage.preprocessing)
            # A resumed run draws what an unbroken one does, and the control what the student does.
            random = np.random.default_rng([self.seed, network == "teacher", epoch])
            progress = f"Seed {self.seed}, {network}, epoch {epoch + 1} of {len(schedule)}"
            for _ in trange(self.recipe.epoch_steps, desc=progress, delay=2, mininterval=2, leave=False):
                pairs = self.training.pairs(BATCH, random)
                value = stage.objective(model, self._frames(pairs), random)
                optimizer.zero_grad()
                value.backward()
                optimizer.step()
                recorder.step(value, pairs)
            with torch.no_grad():
                value = stage.objective(model, validation, np.random.default_rng(0))
            if value == 0:
                warnings.warn(f"Seed {self.seed}, {stage.name}: {ALL_OCCLUDED}", stacklevel=1)
            recorder.validation(value)
            recorder.epoch()
            self._save(network, epochs=epoch + 1, model=model.state_dict(), optimizer=optimizer.state_dict())

    def _frames(self, pairs: Tensor) -> Tensor:
        return pairs.transpose(0, 1).flatten(0, 1).to(self.device)

    @property
    def _settings(self) -> dict[str, object]:
        return asdict(self.recipe) | {"data": self.training.description, "seed": self.seed}

    def _save(self, network: str, **state: object) -> None:
        content = io.BytesIO()
        torch.save({"version": CHECKPOINT_VERSION, "settings": self._settings, **state}, content)
        write_atomically(self.folder / f"{network}.pt", content.getvalue())

    def _checkpoint(self, network: str) -> dict | None:
        path = self.folder / f"{network}.pt"
        if not path.exists():
            return None
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
            version, settings = saved["version"], saved["settings"]
        except Exception as error:  # torch.load has no error type of its own.
            raise InputError(f"{path} is no checkpoint of this example. Choose another --out.") from error
        if version > CHECKPOINT_VERSION:
            raise InputError(f"{path} is a checkpoint of version {version}. Use a newer checkout.")
        for name, value in self._settings.items():
            if settings.get(name) != value:
                raise InputError(
                    f"{path} is from a run whose {name} is {settings.get(name)!r}, not {value!r}. "
                    "Repeat that run's options to continue it, or choose another --out."
                )
        return saved


def train_on_one_thread(trainer: Trainer) -> None:
    """Fit for a worker process: the networks are handed back as checkpoints."""
    torch.set_num_threads(1)
    trainer.run()


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # By device, and by how PyTorch was built.
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"PyTorch cannot use the device '{device}' ({cause}). Try --device cpu.") from error
