"""One rule for each ONNX operator: its output shapes, and records of what it does."""

from nncomplexity.frontends.onnx.rules import (  # noqa: F401  (each module fills RULES)
    attention,
    convolution,
    elementwise,
    generation,
    indexing,
    matrix,
    nchwc,
    normalisation,
    pooling,
    quantised,
    resampling,
    reshaping,
)
from nncomplexity.frontends.onnx.rules.base import RULES

__all__ = ["RULES"]
