"""Records a training run from inside the loop."""

import atexit
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

import msgspec

from nncomplexity.report.training import Description
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.training import observe
from nncomplexity.training.journal import Journal
from nncomplexity.training.record import End, Epoch, Stage, Steps, Validation


class Recorder:
    """Writes what the training table needs to `path`, as training goes.

        with Recorder("training.jsonl", optimizer, scheduler, loss="L1", sequences="BVI-DVC") as recorder:
            for epoch in range(epochs):
                for batch in loader:
                    ...
                    recorder.step(loss, batch)
                recorder.validation(validation_loss)
                recorder.epoch()

    `optimizer` and `scheduler` may be lists, or text. `stated` takes a proposal's `[training]` fields.
    The loss is fetched from its device, and a line written, once in `every` steps. A run that starts from
    a checkpoint says how many steps (`resume_step`) or epochs (`resume_epoch`) that holds, over all stages.
    In a distributed run, make the same calls everywhere: only rank 0 records.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        optimizer: Any = None,
        scheduler: Any = None,
        *,
        every: int = 100,
        resume_step: int | None = None,
        resume_epoch: int | None = None,
        **stated: Any,
    ) -> None:
        if every < 1:
            raise InputError(f"every is {every}. Give the number of steps between two lines of the record.")
        resumed = [position for position in (resume_step, resume_epoch) if position is not None]
        if len(resumed) > 1 or any(position < 0 for position in resumed):
            raise InputError("Give either resume_step or resume_epoch: how many the checkpoint holds.")
        self.path = Path(path).absolute()
        self._every = every
        self._resume_step, self._resume_epoch = resume_step, resume_epoch
        self._recording: bool | None = None  # Decided late: the process group may not exist yet.
        self._closed = False
        self._stated: dict[str, str] = {}
        self._optimizers: list[Any] = []
        self._schedulers: list[Any] = []
        self._hooks: list[Any] = []
        self._count = self._since_update = 0
        self._spacings: Counter[int] = Counter()
        self._loss_sum: Any = None
        self._shapes: Counter[tuple[int, ...] | None] = Counter()
        self._rates: list[list[list[Any]]] = []
        self.stage("", optimizer, scheduler, **stated)

    def stage(self, name: str, optimizer: Any = None, scheduler: Any = None, **stated: Any) -> None:
        """Begin a stage. What is not given carries over, but a new optimiser ends the old scheduler."""
        if isinstance(optimizer, str):
            optimizer, stated = None, {**stated, "optimizer": optimizer}
        checked = _checked(stated)
        optimizers = _as_list(optimizer)
        if not all(hasattr(_unwrapped(each), "register_step_post_hook") for each in optimizers):
            raise InputError("optimizer must be a PyTorch optimiser, a list of them, or text.")
        self.flush()
        self._name, self._stated, self._announced = name, self._stated | checked, False
        if optimizers and optimizers != self._optimizers:
            self._optimizers, self._schedulers = optimizers, []
        self._schedulers = _as_list(scheduler) or self._schedulers
        if self._recording is not False:
            self._watch_optimizers()
        self._written_at = self._active_at = time.perf_counter()

    def step(self, loss: Any, batch: Any = None) -> None:
        """Call once for each batch, with its loss (best as a tensor: `item()` waits for the GPU)."""
        if not self._ready(loss):
            return
        if hasattr(loss, "detach"):
            loss = loss.detach().float()  # Half precision would soon stop adding up.
            loss = loss.mean() if loss.ndim else loss
        else:
            loss = float(loss)
        # The sum is a new tensor even at first: the loop or a CUDA graph may overwrite its own.
        self._loss_sum = loss + (self._loss_sum if self._count else 0)
        self._count += 1
        self._since_update += 1
        self._shapes[observe.batch_shape(batch)] += 1
        self._active_at = time.perf_counter()
        if self._count >= self._every:
            self.flush()

    def validation(self, loss: Any) -> None:
        """Log the loss over the validation set at this point of training."""
        if self._ready(loss):
            self.flush()
            value = _finite(float(loss.detach().float().mean() if hasattr(loss, "detach") else loss))
            self._active_at = time.perf_counter()
            self._journal.append(Validation(value, seconds=self._lap()))

    def epoch(self) -> None:
        """Call at the end of each epoch, before its checkpoint is saved."""
        if self._ready(None):
            self.flush()
            self._active_at = time.perf_counter()
            self._journal.append(Epoch(seconds=self._lap()))

    def flush(self) -> None:
        """Write the steps so far. Call it before saving a checkpoint in the middle of an epoch."""
        if not self._count:
            return
        asked_at = time.perf_counter()
        mean = float(self._loss_sum) / self._count
        self._active_at += time.perf_counter() - asked_at  # The device was still at work on these steps.
        steps = Steps(
            self._count,
            _finite(mean),
            rates=[list(map(_first_highest_last, zip(*used, strict=False))) for used in self._rates],
            spacings=dict(self._spacings),
            batches=[(list(shape), count) for shape, count in self._shapes.items() if shape],
            seconds=self._lap(),
        )
        self._count, self._loss_sum = 0, None
        self._shapes.clear()
        self._spacings.clear()
        for used in self._rates:
            used.clear()
        self._journal.append(steps)

    def close(self, error: str = "") -> None:
        """Finish the record. Leaving a `with` block, or the interpreter, does so too."""
        atexit.unregister(self._close_at_exit)
        was_recording = self._recording and not self._closed
        self._closed = True
        self._unwatch_optimizers()
        if was_recording:
            try:
                self.flush()
                self._journal.append(End(error), last=True)
            except RuntimeError:
                if (
                    not error
                ):  # Otherwise the device has failed. The record stays open, and that error stands.
                    raise
            finally:
                self._journal.close()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self.close("" if kind is None or kind is SystemExit else kind.__name__)

    def _close_at_exit(self) -> None:
        interactive = hasattr(sys, "ps1")  # A prompt outlives its errors.
        uncaught = None if interactive else getattr(sys, "last_type", None)
        self.close(uncaught.__name__ if uncaught else "")

    def _ready(self, loss: Any) -> bool:
        """Whether to record. A stage is described at first use, after checkpoints are loaded."""
        if self._closed:
            raise InputError(f"The recorder of {self.path} is closed. Keep the loop inside its 'with' block.")
        if self._recording is None:
            rank, self._processes = observe.rank_and_processes()
            if rank == 0:
                self._journal = Journal(self.path, self._resume_step, self._resume_epoch)
                atexit.register(self._close_at_exit)
            else:
                self._unwatch_optimizers()
            self._recording = rank == 0
        if self._recording and not self._announced:
            observed = observe.platform(self._optimizers, loss, self._processes)
            if self._optimizers:
                observed["optimizer"] = " and ".join(map(observe.optimizer_text, self._optimizers))
            schedule = " and ".join(map(observe.scheduler_text, self._schedulers))
            self._journal.append(Stage(self._name, self._stated, observed, schedule, self._processes))
            self._announced = True
        return self._recording

    def _watch_optimizers(self) -> None:
        """A hook sees the rate that each update used, whenever the loop steps its scheduler."""
        self._unwatch_optimizers()
        self._rates = [[] for _ in self._optimizers]
        for optimizer, used in zip(self._optimizers, self._rates, strict=True):

            def note_rates(optimizer: Any, *_: object, used: list[list[Any]] = used) -> None:
                used.append([_snapshot(group.get("lr")) for group in optimizer.param_groups])
                if used is self._rates[0]:
                    self._spacings[self._since_update] += 1
                    self._since_update = 0

            self._hooks.append(_unwrapped(optimizer).register_step_post_hook(note_rates))

    def _unwatch_optimizers(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def _lap(self) -> float:
        seconds, self._written_at = self._active_at - self._written_at, self._active_at
        return round(seconds, 6)


def _checked(stated: Mapping[str, Any]) -> dict[str, str]:
    for name in stated:
        if name not in Description.__struct_fields__:
            raise InputError(
                f"'{name}' is not a training field. {suggestion(name, Description.__struct_fields__)}"
            )
    try:
        return msgspec.convert(stated, Description).stated()
    except msgspec.ValidationError as error:
        raise InputError(f"A training field is not valid: {error}. Describe it in text.") from error


def _as_list(things: Any) -> list[Any]:
    return [] if things is None else list(things) if isinstance(things, list | tuple) else [things]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _unwrapped(optimizer: Any) -> Any:
    """Lightning's and Accelerate's wrappers step the optimiser that they hold."""
    return getattr(optimizer, "optimizer", optimizer)


def _snapshot(rate: Any) -> Any:
    """A scheduler changes a rate that is a tensor in place. Copying it does not wait for its device."""
    return rate.detach().clone() if hasattr(rate, "detach") else rate


def _first_highest_last(rates: tuple[Any, ...]) -> tuple[float, float, float] | None:
    if any(rate is None for rate in rates):  # Some optimisers choose their own.
        return None
    if all(hasattr(rate, "detach") for rate in rates):
        import torch

        rates = torch.stack(rates).flatten().tolist()  # type: ignore[assignment]
    return float(rates[0]), float(max(rates)), float(rates[-1])
