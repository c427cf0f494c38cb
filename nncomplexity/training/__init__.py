"""The description of a training run, recorded as it trains or stated afterwards. It loads no torch."""

import importlib
from typing import TYPE_CHECKING, Any

from nncomplexity.report.training import Training, TrainingSpec

if TYPE_CHECKING:
    from nncomplexity.training.recorder import Recorder
    from nncomplexity.training.summary import describe_training

__all__ = ["Recorder", "Training", "TrainingSpec", "describe_training"]

_HOMES = {"Recorder": "recorder", "describe_training": "summary"}


def __getattr__(name: str) -> Any:
    """Every report imports the schema, and must not wait for the rest."""
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
