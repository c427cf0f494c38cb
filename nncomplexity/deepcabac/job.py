"""One compression, from a source and a request to a stream and its figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nncomplexity.deepcabac.codec import encode
from nncomplexity.deepcabac.container import unpack
from nncomplexity.deepcabac.psnr import Psnr
from nncomplexity.deepcabac.samples import generated_samples, given_samples, signature_of
from nncomplexity.deepcabac.search import Metric, Search, quality_of
from nncomplexity.deepcabac.sizing import tensor_sizes
from nncomplexity.deepcabac.weights import CONTEXTS, Contents, Settings, require_positive
from nncomplexity.graph import Tensor, shape_text
from nncomplexity.graph.weights import Array, RunWith
from nncomplexity.report.coded import CodedSize, Compression, Quality
from nncomplexity.support.errors import InputError, listing, suggestion

_NUMBERS = ("step", "fine_step", "rate_weight", "fineness", "min_psnr", "peak", "tolerance", "at_least")


@dataclass(frozen=True)
class Source:
    name: str
    contents: Contents
    files: Sequence[Path] = ()
    run: RunWith | None = None
    """None if there is no model to run."""
    inputs: Sequence[Tensor] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `compress`, which describes them. Making one checks them."""

    step: float | None = None
    fine_step: float | None = None
    rate_weight: float | None = None
    trellis: bool = False
    contexts: str = "predictive"
    importance: Mapping[str, Array] | None = None
    deviations: Mapping[str, Array] | None = None
    fineness: float | None = None
    min_psnr: float | None = None
    samples: Any = None
    peak: float | None = None
    metric: Metric | None = None
    tolerance: float | None = None
    at_least: float | None = None
    parameters_only: bool = False

    @property
    def searches(self) -> bool:
        return any(goal is not None for goal in (self.min_psnr, self.tolerance, self.at_least))

    @property
    def wants_psnr(self) -> bool:
        return any(option is not None for option in (self.min_psnr, self.samples, self.peak))

    def __post_init__(self) -> None:
        for name in _NUMBERS:  # NumPy's and PyTorch's scalars cannot be stored.
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, float(value))
        object.__setattr__(self, "trellis", bool(self.trellis))
        for value, what in ((self.step, "--step"), (self.fine_step, "--fine-step"), (self.peak, "--peak")):
            require_positive(value, what)
        numbers = {"--lambda": self.rate_weight, "--fineness": self.fineness, "tolerance": self.tolerance}
        for what, value in (numbers | {"--min-psnr": self.min_psnr}).items():
            if value is not None and not 0 <= value <= 1e15:
                raise InputError(f"{what} must be a number from 0 to 1e15. It is {value}.")
        if self.at_least is not None and not math.isfinite(self.at_least):
            raise InputError(f"at_least must be a finite number. It is {self.at_least}.")
        if self.contexts not in CONTEXTS:
            raise InputError(f"'{self.contexts}' names no contexts. {suggestion(self.contexts, CONTEXTS)}")
        step, fineness, deviations = (
            given is not None for given in (self.step, self.fineness, self.deviations)
        )
        own_goals = (self.tolerance is not None) + (self.at_least is not None)
        for clash, message in (
            (
                self.searches and (step or fineness),
                "A search chooses the step. Leave out --step and --fineness.",
            ),
            (step and deviations, "With --deviations each tensor gets its own step. Leave out --step."),
            (
                fineness and not deviations,
                "--fineness is the S of DC-v1. Give --deviations too, or a --step.",
            ),
            (
                deviations and self.importance is not None,
                "Deviations set the importance. Leave out --importance.",
            ),
            (
                self.importance is not None and not (self.rate_weight or self.trellis or self.searches),
                "Rounding ignores --importance. Add --lambda, --trellis or a search.",
            ),
            (self.metric and self.wants_psnr, "Give a metric, or min_psnr, samples and peak, but not both."),
            (own_goals and not self.metric, "tolerance and at_least need a metric. For PSNR give min_psnr."),
            (own_goals > 1, "Give a tolerance or at_least, but not both."),
        ):
            if clash:
                raise InputError(message)


def compress(source: Source, request: Request) -> tuple[bytes, Compression]:
    if request.metric:  # It may load decoded weights into the very module whose memory these share.
        copies = [replace(weight, values=weight.values.copy()) for weight in source.contents.weights]
        source = replace(source, contents=replace(source.contents, weights=copies))
    contents = _contents(source, request)
    settings = Settings(
        request.step,
        None if request.deviations is None else request.fineness or 0.0,
        request.fine_step,
        request.rate_weight or 0.0,
        request.trellis,
        request.contexts,
    )
    is_lossy = any(weight.is_quantised for weight in contents.weights)
    if is_lossy and request.step is None and request.deviations is None and not request.searches:
        raise InputError(
            "Say how finely to quantise: give a step, such as --step 2^-8, or search with --min-psnr 50."
        )
    metric, quality = _judge(source, request)
    if metric and quality and quality.at_least is not None and is_lossy:
        search = Search(contents, metric, quality.at_least)
        content, settings = search.run(settings, vary_rate_weight=request.rate_weight is None)
        quality.value, quality.trials = search.trials[settings].quality, list(search.trials.values())
    else:
        content = encode(contents, settings)
        if metric and quality:
            quality.value = quality_of(content, metric)
    applied = settings if is_lossy else Settings(contexts=settings.contexts)
    return content, _summary(source, contents, content, applied, quality)


def _contents(source: Source, request: Request) -> Contents:
    contents = source.contents
    if not contents.weights and not source.run:
        raise InputError(f"{source.name} holds no tensors. Give a model or a file with weights.")
    if request.parameters_only:
        contents = contents.only_parameters()
    if request.importance is not None:
        return contents.with_importance(request.importance)
    return contents if request.deviations is None else contents.with_deviations(request.deviations)


def _judge(source: Source, request: Request) -> tuple[Metric | None, Quality | None]:
    """The metric, and what is known of the quality before any stream is made."""
    originals = {weight.name: weight.values for weight in source.contents.weights}
    originals |= {alias: originals[name] for alias, name in source.contents.aliases.items()}
    if own := request.metric:

        def metric(decoded: dict[str, Array]) -> float:
            left_out = {name: array.copy() for name, array in originals.items() if name not in decoded}
            return float(own(decoded | left_out))

        original = metric({})
        if not math.isfinite(original):
            raise InputError(
                f"The metric is {original} for the original weights. It must be a finite number."
            )
        at_least = request.at_least if request.tolerance is None else original - request.tolerance
        if at_least is not None and at_least > original:
            raise InputError(
                f"The original weights reach only {original:.6g}. Ask for at most that, not {at_least:g}."
            )
        name = getattr(own, "__name__", "metric").strip("<>").replace("lambda", "metric")
        return metric, Quality(name, "The user's own metric; higher is better.", None, original, at_least, [])
    if not request.wants_psnr:
        return None, None
    if source.run is None:
        raise InputError(
            f"{source.name} cannot be run, so it has no PSNR. Give it as an ONNX or PyTorch model, "
            "give a --step, or search with your own metric in Python."
        )
    signature = signature_of(source.inputs)
    if request.samples is None:
        samples, kind = generated_samples(signature), "generated (values in 0 … 1; real data may differ)"
    else:
        samples, kind = given_samples(request.samples, signature), "given"
    psnr = Psnr(source.run, originals, samples, request.peak)
    shapes = listing(shape_text(array.shape) for array in samples[0].values()) or "no input"
    peaks = listing(f"{peak:.4g}" for peak in psnr.peaks) + (
        "" if request.peak else ", the original output's range"
    )
    method = (
        f"The output against the original model's{', for the worst output' * (len(psnr.peaks) > 1)}. "
        f"Samples: {len(samples)} of {shapes}, {kind}. Peak: {peaks}."
    )
    return (lambda decoded: psnr(originals | decoded)), Quality(
        "PSNR (dB)", method, None, None, request.min_psnr, []
    )


def _summary(
    source: Source, contents: Contents, content: bytes, settings: Settings, quality: Quality | None
) -> Compression:
    tensors = tensor_sizes(unpack(content, source.name), contents.weights)
    parameters = sum(tensor.elements for tensor in tensors if tensor.parameter)
    size = CodedSize.of(len(content), settings.step, parameters, sum(t.original_bytes for t in tensors))
    notes = list(source.notes)
    pairs = zip(contents.weights, tensors, strict=True)
    if too_wide := [weight.name for weight, tensor in pairs if weight.is_quantised and tensor.step is None]:
        notes.append(f"Kept exactly, because they reach 2^30 steps or more: {listing(too_wide)}.")
    return Compression(
        name=source.name,
        coded_bytes=len(content),
        mse=sum(tensor.mse * tensor.elements for tensor in tensors) / max(parameters, 1),
        parameters=parameters,
        original_bytes=size.original_bytes,
        bits_per_parameter=size.bits_per_parameter,
        ratio=size.ratio,
        graph_bytes=len(contents.packed_graph),
        step=settings.step,
        fineness=settings.fineness,
        rate_weight=settings.rate_weight,
        trellis=settings.trellis,
        contexts=settings.contexts,
        quality=quality,
        tensors=tensors,
        notes=notes,
    )
