"""Combined YUV-PSNR. Programs weigh the planes differently, so both sides must be shown to agree."""

import re

from nncomplexity.ctc.points import Experiment, Point
from nncomplexity.report.results import PLANES, MeasureHeading
from nncomplexity.support.errors import InputError

YUV = "psnr_yuv"
Weights = tuple[float, ...]
USUAL_WEIGHTS = ((6.0, 1.0, 1.0), (4.0, 1.0, 1.0))
"""JVET's and DCVC's, and CompressAI's."""
SAME_DB = 0.011
"""Tables round to two decimals at worst."""


def combine_planes(sides: dict[str, Experiment], stated: str | None) -> None:
    """With the `stated` weights, or those that a table's own columns show. Otherwise nothing is computed."""
    weights = _parsed(stated) if stated else next(filter(None, map(_shown_weights, sides.values())), None)
    if weights is None:
        return
    title = f"YUV-PSNR ({':'.join(f'{weight:g}' for weight in weights)})"
    points = {name: [p for p in side.points() if _has_planes(p)] for name, side in sides.items()}
    for name, side in sides.items():
        if any(not _agrees(point, weights) for point in points[name]):
            side.notes.append(f"{title} is computed from the PSNR of Y, U and V.")
            for point in points[name]:
                point.values[YUV] = _combined(point, weights)
        if stated and not any(YUV in point.values for point in side.points()):
            raise InputError(f"--yuv-weights needs the PSNR of Y, U and V, and the {name} lacks it.")
        if stated or all(points.values()):
            side.headings[YUV] = MeasureHeading(title, "dB")


def _parsed(text: str) -> Weights:
    parts = re.split(r"[:,]", text.replace(" ", ""))
    if len(parts) != 3 or not all(re.fullmatch(r"\d{1,9}(\.\d+)?", p) for p in parts) or not float(parts[0]):
        raise InputError(f"--yuv-weights '{text}' is not three weights. Write it like 6:1:1.")
    return tuple(map(float, parts))


def _shown_weights(side: Experiment) -> Weights | None:
    points = [point for point in side.points() if _has_planes(point) and YUV in point.values]
    return next((w for w in USUAL_WEIGHTS if points and all(_agrees(point, w) for point in points)), None)


def _has_planes(point: Point) -> bool:
    return all(plane in point.values for plane in PLANES)


def _agrees(point: Point, weights: Weights) -> bool:
    return abs(point.values.get(YUV, 0) - _combined(point, weights)) <= SAME_DB


def _combined(point: Point, weights: Weights) -> float:
    return sum(w * point.values[plane] for w, plane in zip(weights, PLANES, strict=True)) / sum(weights)
