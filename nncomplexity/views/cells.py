"""Figures as cells, and sentences that several tables share."""

from collections import Counter
from fractions import Fraction
from math import floor, log10

from nncomplexity.document import Cell, Missing, Number
from nncomplexity.graph import shape_text
from nncomplexity.report.coded import CodedSize
from nncomplexity.report.complexity import SAMPLES_PER_PIXEL, ModelReport, Report, Subtotal
from nncomplexity.report.figures import FIGURES
from nncomplexity.support.sizes import Size

MOST_SHAPES = 6
CONVENTIONS = {
    "nnvc": "convolutions, matrix products, elementwise products and interpolation",
    "core": "convolutions and matrix products",
    "fvcore": "convolutions, matrix products, and fvcore's charges for normalisation and resampling",
}


def decimal(value: float, decimals: int, exact: bool = True, unit: str = "") -> Number:
    """With more places where `decimals` would show fewer than three digits."""
    needed = 2 - floor(log10(abs(value))) if value else 0
    return Number(value, min(max(decimals, needed), 12), unit, lower_bound=not exact)


def figure(key: str, value: float | Fraction, exact: bool = True) -> Number:
    """A figure of the table, in its usual unit."""
    unit = FIGURES[key].unit
    if not unit.decimals:
        return Number(int(value), lower_bound=not exact) if value == int(value) else Number(float(value), 1)
    return decimal(float(value) / unit.shown_per, unit.decimals, exact, unit.shown_as)


def _kmac(value: float | None, decimals: int, exact: bool, required: bool) -> Cell:
    if value is None:
        return Missing("say what a call covers: input, pack or block" if required else "n/a", required)
    return decimal(value, decimals, exact)


def kmac_pair(
    cost: ModelReport | Subtotal | Report, exact: bool, required: bool = False
) -> tuple[Cell, Cell]:
    """kMAC per 1000 samples, and kMAC/pixel."""
    return _kmac(cost.kmac_per_1000_samples, 1, exact, required), _kmac(
        cost.kmac_per_pixel, 3, exact, required
    )


def megabytes(size: int, exact: bool = True, unit: str = "MB") -> Number:
    return decimal(size / 1e6, 2, exact, unit)


def count(value: int, exact: bool = True) -> Number:
    return Number(value, lower_bound=not exact)


def share(part: int, whole: int) -> Cell:
    return Number(100 * part / whole, 2, "%") if whole else ""


def short(value: int) -> str:
    """Three digits and a prefix: `276M`."""
    for power, prefix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if value >= 10**power:
            return f"{decimal(value / 10**power, 0)}{prefix}"
    return str(value)


def precision(report: Report) -> str:
    declared = [model.precision_declared for model in report.models]
    if not any(declared):
        return report.precision
    return f"{report.precision}, {'declared' if all(declared) else 'partly declared'}"


def parameter_bytes(report: Report) -> int:
    return sum(model.parameter_bytes for model in report.models)


def convention_text(report: Report) -> str:
    text = f"MACs follow the {report.convention} convention: {CONVENTIONS[report.convention]}."
    if sparse := [model.name for model in report.models if model.sparse]:
        where = f" in {', '.join(sparse)}" if len(report.models) > 1 else ""
        text += f" Zero weights are not charged{where}."
    return text


def division_text(model: ModelReport) -> str:
    """The sum behind both kMAC figures, so that a reader can repeat it."""
    geometry, per_pixel = model.geometry, model.exact_macs_per_pixel
    if geometry.covered is None or per_pixel is None:
        return ""
    factors = [f"{Size(*geometry.covered)} pixels"]
    if geometry.batch > 1:
        factors.append(f"batch {geometry.batch}")
    if geometry.frames > 1:
        factors.append(f"{geometry.frames} frames")
    divisor = f"({' × '.join(factors)})" if len(factors) > 1 else factors[0]
    area = f" × {geometry.share} of the proposal's picture" if Fraction(geometry.share) != 1 else ""
    samples = SAMPLES_PER_PIXEL[geometry.chroma]
    pixel, sample = (decimal(float(value), 1, model.exact) for value in (per_pixel, per_pixel / samples))
    return (
        f"{count(model.macs, model.exact)} MACs ÷ {divisor}{area} = {pixel} per pixel; "
        f"÷ {float(samples):g} ({':'.join(geometry.chroma)}) = {sample} per sample."
    )


def call_text(model: ModelReport) -> str:
    """What one call reads and covers."""
    geometry = model.geometry
    counts = Counter(map(shape_text, geometry.input_shapes.values()))
    shapes = [f"{shape} ({times} times)" if times > 1 else shape for shape, times in counts.items()]
    if len(shapes) > MOST_SHAPES:
        shapes[MOST_SHAPES:] = ["…"]
    text = f"One call reads {', '.join(shapes) or 'no input'}"
    if geometry.block:
        text += f" for a {Size(*geometry.block)} block"
    if geometry.extension:
        text += f" with an extension of {geometry.extension}"
    if geometry.block and geometry.picture:
        text += f"; {Size(*geometry.picture)} takes {geometry.blocks_per_picture:,} blocks"
    return f"{text}."


def coded_text(size: CodedSize) -> str:
    rate = f", {size.bits_per_parameter:.2f} bits per parameter, ratio {size.ratio:.1f}" if size.ratio else ""
    return f"{size.bytes:,} bytes{rate}, {size.quantisation}"
