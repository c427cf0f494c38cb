"""The description of a training run, recorded as it trains or stated afterwards. It loads no torch."""

from nncomplexity.report.training import Training, TrainingSpec
from nncomplexity.training.recorder import Recorder
from nncomplexity.training.summary import describe_training

__all__ = ["Recorder", "Training", "TrainingSpec", "describe_training"]
