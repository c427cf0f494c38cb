"""The results of coding, as plain data."""

from collections.abc import Sequence

import msgspec

SCHEMA = 1
IDENTICAL_PSNR = 999.99
"""In dB, for an output that coding has not changed."""
DEFAULT_STEP = 2.0**-8
"""For `report --coded-size`."""


class CodedSize(msgspec.Struct, frozen=True):
    """The size of a stream that holds a model's parameters and nothing else."""

    bytes: int
    bits_per_parameter: float | None
    ratio: float | None
    """Original bytes ÷ coded bytes. Both figures are None for a model without parameters."""
    step: float | None
    """None if nothing was quantised, as in an integer model: the size is then that of lossless coding."""
    parameters: int
    original_bytes: int

    @classmethod
    def of(cls, coded: int, step: float | None, parameters: int, original: int) -> "CodedSize":
        bits, ratio = (8 * coded / parameters, original / coded) if parameters else (None, None)
        return cls(coded, bits, ratio, step, parameters, original)

    @classmethod
    def total(cls, sizes: Sequence["CodedSize"]) -> "CodedSize":
        """For several models, which were coded with the same step."""
        return cls.of(
            sum(size.bytes for size in sizes),
            next((size.step for size in sizes if size.step), None),
            sum(size.parameters for size in sizes),
            sum(size.original_bytes for size in sizes),
        )

    @property
    def quantisation(self) -> str:
        """The words that must stand beside the size."""
        return f"step {step_text(self.step)}" if self.step else "lossless"


def step_text(step: float) -> str:
    numerator, denominator = step.as_integer_ratio()
    return f"2^-{denominator.bit_length() - 1}" if numerator == 1 < denominator else f"{step:.4g}"


class TensorSize(msgspec.Struct, frozen=True):
    name: str
    shape: tuple[int, ...]
    type: str
    parameter: bool
    step: float | None
    """None if the tensor comes back exactly."""
    elements: int
    original_bytes: int
    coded_bytes: int
    entropy_bytes: float | None
    """The first-order entropy of the coded integers. None if the tensor was kept as it is."""
    zstd_bytes: int | None
    mse: float


class Trial(msgspec.Struct, frozen=True):
    """One stream that a search encoded, decoded and judged."""

    step: float | None
    fineness: float | None
    rate_weight: float
    coded_bytes: int
    quality: float | None
    """None if it was not a finite number."""
    holds: bool


class Quality(msgspec.Struct):
    metric: str
    method: str
    """How it was measured, as a sentence."""
    value: float | None
    original: float | None
    """The metric of the original weights. None for PSNR, which is measured against them."""
    at_least: float | None
    trials: list[Trial]


class Compression(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    name: str
    coded_bytes: int
    """The whole file."""
    mse: float
    """Over all parameters, between the original and what the decoder gives."""
    parameters: int
    original_bytes: int
    bits_per_parameter: float | None
    ratio: float | None
    graph_bytes: int
    step: float | None
    fineness: float | None
    """S of DC-v1, where each tensor has its own step."""
    rate_weight: float
    trellis: bool
    contexts: str
    quality: Quality | None
    tensors: list[TensorSize]
    notes: list[str]
