"""Figures for each second: at a stated frame rate, and for each class of the test conditions."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil

from msgspec.structs import replace

from nncomplexity.counters.count import Count
from nncomplexity.counters.paths import count_worst_case
from nncomplexity.ctc.sequences import CLASSES, CLIPS
from nncomplexity.report.complexity import ModelReport, Report
from nncomplexity.report.figures import worst_case
from nncomplexity.report.rates import ClassRates
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.progress import track
from nncomplexity.support.sizes import Size

NEEDS_PICTURE = "Give --input, and --block for a model that reads and writes no picture."


def add_rates(report: Report, fps: float) -> None:
    macs, traffic = (report.worst.get(key) for key in ("macs_per_picture", "traffic"))
    report.fps = fps
    report.macs_per_second = macs.value * fps if macs else None
    report.traffic_bytes_per_second = traffic.value * fps if traffic else None
    if macs and not traffic:
        report.add_gaps(["The saved report holds no traffic. Count the model again."])
    elif not macs and report.complete:
        report.add_gaps([f"--fps needs the cost of one picture. {NEEDS_PICTURE}"])


def add_classes(report: Report, counts: Sequence[Count]) -> None:
    """Each model is counted again at each picture, since blocks, padding and attention do not scale."""
    clips = {
        name: max((CLIPS[each] for each in names), key=lambda clip: clip.size[0] * clip.size[1] * clip.fps)
        for name, names in CLASSES.items()
    }
    counted: dict[Size, list[ModelReport]] = {}
    problems: dict[Size, list[str]] = {}
    for size in track(list(dict.fromkeys(clip.size for clip in clips.values())), "Counting", "picture"):
        try:
            pairs = zip(counts, report.models, strict=True)
            counted[size] = [_at_picture(count, model, report, size) for count, model in pairs]
        except InputError as error:
            problems[size] = [str(error)]
            continue
        problems[size] = [
            gap for model in counted[size] for gap in model.gaps if gap not in _own_gaps(report)
        ]
        if report.complete and any(model.macs_per_picture is None for model in counted[size]):
            problems[size] = problems[size] or [NEEDS_PICTURE]
    report.per_class = [_row(name, clip.size, clip.fps, report, counted) for name, clip in clips.items()]
    if failed := [name for name, clip in clips.items() if problems[clip.size]]:
        report.add_gaps(
            [f"--per-class lacks figures for {listing(failed, 8)}. {problems[clips[failed[0]].size][0]}"]
        )


def _own_gaps(report: Report) -> set[str]:
    return {gap for model in report.models for gap in model.gaps}


def _at_picture(count: Count, model: ModelReport, report: Report, size: Size) -> ModelReport:
    """`size` is the picture that divides. The model's input keeps its proportion to that one."""
    geometry = model.geometry
    ratios = [1 / Fraction(scale) for scale in geometry.scale]
    if geometry.picture and report.picture:
        ratios = [Fraction(own, whole) for own, whole in zip(geometry.picture, report.picture, strict=True)]
    picture = Size(ceil(size[0] * ratios[0]), ceil(size[1] * ratios[1]))
    options = replace(count.options, input=picture, output_size=None)
    counted = count_worst_case(count.model, count.placement.with_options(options), options)
    return replace(counted.report(), name=model.name)


def _row(
    name: str, size: Size, fps: int, report: Report, counted: dict[Size, list[ModelReport]]
) -> ClassRates:
    if size not in counted:
        return ClassRates(name=name, picture=size, fps=fps)
    found = (
        worst_case(key, report.cases, counted[size]) for key in ("macs_per_picture", "traffic", "line_buffer")
    )
    macs, traffic, line_buffer = (each and each.cost for each in found)
    return ClassRates(
        name=name,
        picture=size,
        fps=fps,
        exact=all(model.exact for model in counted[size]),
        kmac_per_pixel=macs and macs / (1000 * size.width * size.height),
        macs_per_second=macs and macs * fps,
        traffic_bytes_per_second=traffic and traffic * fps,
        line_buffer_bytes=line_buffer,
    )
