"""Why two curves cannot be compared: a point is missing, or they do not code the same pictures."""

import math
from collections.abc import Callable, Iterable

from nncomplexity.ctc.points import Point, qps_of
from nncomplexity.ctc.sequences import INTRA_SUBSAMPLING, QPS
from nncomplexity.support.errors import listing

FEWEST_POINTS = 4
"""Curves may differ in their number of points only if each has this many."""
FRAME_RATES = (1, 10, 15, 20, 24, 25, 30, 50, 60, 100, 120)
Layouts = dict[frozenset[float], int]
"""Each set of QPs on one side, with the most points that have it, so that a curve with less stands out."""


def layouts_of(curves: Iterable[list[Point]]) -> Layouts:
    return {qps_of(curve): len(curve) for curve in sorted(curves, key=len)}


def missing_points(anchor: list[Point], test: list[Point], usual: list[Layouts], averaged: bool) -> list[str]:
    """Published `averaged` curves are of unrelated codecs, so one's QPs say nothing about the other's."""
    holes = []
    for name, curve, other, own in (("anchor", anchor, test, usual[0]), ("test", test, anchor, usual[1])):
        holes += [f"the {name}'s {_qp_prefix(point)}{point.fault}" for point in curve if point.fault]
        qps = qps_of(curve)
        expected = [*own] if averaged else [*own, qps_of(other)]
        lacking = {qp for wider in expected if qps and qps < wider for qp in wider - qps}
        if qps and qps | qps_of(other) <= set(QPS):  # Each side may have lost another point.
            lacking |= qps_of(other) - qps
        if not curve:
            holes.append(f"the {name} has no point of it")
        elif lacking:
            holes.append(f"the {name} has no point at QP {', '.join(f'{qp:g}' for qp in sorted(lacking))}")
        elif not qps and len(curve) < (most := max(own.values())):
            holes.append(f"a point is missing: the {name} has {len(curve)}, and {most} of other sequences")
        elif len(curve) < min(len(other), FEWEST_POINTS):
            holes.append(f"a point is missing: the {name} has {len(curve)} against {len(other)}")
    return holes


def unlike_material(anchor: list[Point], test: list[Point]) -> list[str]:
    holes = []
    facts: dict[str, Callable[[Point], float | None]] = {
        "frame counts": lambda point: point.frames,
        "luma sample counts": lambda point: point.size.area if point.size else None,
        "first frames": lambda point: point.start,
        "frame rates": _logged_frame_rate,
    }
    for what, fact in facts.items():
        by_value: dict[str, list[str]] = {}
        for name, curve in (("anchor", anchor), ("test", test)):
            for point in curve:
                if (value := fact(point)) is not None:
                    by_value.setdefault(str(value), []).append(f"the {name}'s {point_label(point)}")
        if len(by_value) > 1:
            cases = "; ".join(f"{value} in {listing(labels, most=2)}" for value, labels in by_value.items())
            holes.append(f"unequal {what}: {cases}")
    return holes


def _logged_frame_rate(point: Point) -> float | None:
    """The encoder's FrameRate ÷ its subsampling. Any other value means that the rate holds further bits."""
    if not point.fps or not point.structures:
        return None
    settings = (*FRAME_RATES, *(fps / INTRA_SUBSAMPLING for fps in FRAME_RATES))
    return next((fps for fps in settings if math.isclose(fps, point.fps, rel_tol=2e-3)), None)


def point_label(point: Point) -> str:
    return point.sources[0] if point.qp is None else f"QP {point.qp:g}"


def _qp_prefix(point: Point) -> str:
    return "" if point.qp is None else f"QP {point.qp:g}: "
