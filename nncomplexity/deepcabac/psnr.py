"""The PSNR of a model's output with decoded weights, against its output with the original ones."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from nncomplexity.graph.weights import Array, RunWith, Sample
from nncomplexity.report.coded import IDENTICAL_PSNR
from nncomplexity.support.errors import InputError


class Psnr:
    """The squared error is pooled over the samples, and the worst of the floating-point outputs counts."""

    def __init__(
        self, run: RunWith, original: Mapping[str, Array], samples: Sequence[Sample], peak: float | None
    ):
        self._run, self._samples = run, samples
        self._references = self._outputs(original)
        if not self._references:
            raise InputError(
                "The model has no floating-point output, so no PSNR. Give your own metric in Python."
            )
        if not all(np.isfinite(output).all() for output in self._references):
            raise InputError(
                "The original model's output holds NaN or infinity. Give real inputs with --sample."
            )
        ranges = [float(np.ptp(output)) for output in self._references]
        self.peaks = [peak or extent for extent in ranges]
        is_one_number = peak and sum(output.size for output in self._references) == 1
        if not any(ranges) and not is_one_number:
            raise InputError(
                "The original model's output is constant on these inputs. Give real ones with --sample."
            )

    def _outputs(self, tensors: Mapping[str, Array]) -> list[Array]:
        by_output = zip(*self._run(tensors, self._samples), strict=True)
        return [
            np.concatenate([part.astype(np.float64).ravel() for part in parts])
            for parts in by_output
            if "float" in parts[0].dtype.name and any(part.size for part in parts)
        ]

    def __call__(self, tensors: Mapping[str, Array]) -> float:
        outputs, worst = self._outputs(tensors), IDENTICAL_PSNR
        if [output.shape for output in outputs] != [reference.shape for reference in self._references]:
            return math.nan
        for output, reference, peak in zip(outputs, self._references, self.peaks, strict=True):
            with np.errstate(all="ignore"):
                mse = float(np.mean((output - reference) ** 2))
            if not math.isfinite(mse):
                return math.nan
            if mse:
                worst = min(worst, 20 * math.log10(peak or max(self.peaks)) - 10 * math.log10(mse))
        return worst
