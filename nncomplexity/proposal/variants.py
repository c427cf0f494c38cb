"""Rows of figures for several variants. Only the rows are kept, so a long sweep needs no more memory."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from nncomplexity.graph import ElementType
from nncomplexity.proposal.changes import unlike
from nncomplexity.proposal.culprits import plain_number
from nncomplexity.proposal.gate import judge
from nncomplexity.proposal.limits import Limit
from nncomplexity.report.comparison import REPORT_KEYS, Variant, VariantRow, Variants
from nncomplexity.report.complexity import Report
from nncomplexity.report.figures import FIGURES, figure
from nncomplexity.report.results import Results
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.sizes import Size


class Lineup:
    def __init__(self, limits: Sequence[Limit]) -> None:
        self._limits = limits
        self._rows: list[VariantRow] = []
        self._first: tuple[str, Report] | None = None
        self._pictured: tuple[str, Report] | None = None
        self._failure: InputError | None = None
        self._unlike: dict[str, list[str]] = defaultdict(list)
        self._notes: dict[str, list[str]] = defaultdict(list)
        self._anchors: dict[str, set[object]] = defaultdict(set)

    def add_failure(self, name: str, arguments: dict[str, Any], error: InputError) -> None:
        self._failure = self._failure or InputError(f"No variant could be counted. {name}: {error}")
        self._rows.append(Variant(name=name, arguments=arguments, failed=True, gaps=[str(error)]))

    def add(self, name: str, arguments: dict[str, Any], report: Report) -> None:
        self._require_alike(name, report)
        for note in dict.fromkeys(note for model in report.models for note in model.notes):
            self._notes[note].append(name)
        values = {key: figure(report, key) for key in FIGURES}
        figures: dict[str, Any] = {key: value and plain_number(value) for key, value in values.items()}
        figures |= {key: getattr(report, key) for key in REPORT_KEYS}
        row = Variant(name=name, arguments=arguments, exact=report.exact, gaps=report.gaps, **figures)
        verdicts = [judge(report, limit) for limit in self._limits]
        row.over = [verdict.metric for verdict in verdicts if verdict.status == "over"]
        unknown = [verdict.metric for verdict in verdicts if verdict.status == "unknown"]
        if row.over or (verdicts and not unknown):
            row.fits = not row.over
        elif unknown and row.complete:
            row.add_gaps([f"There is no figure for {listing(unknown)}. See `nncomplexity report` for why."])
        if report.results:
            self._add_results(row, report.results)
        self._rows.append(row)

    def _require_alike(self, name: str, report: Report) -> None:
        first_name, first = self._first = self._first or (name, report)
        if report.convention != first.convention:
            raise InputError(
                f"{first_name} follows the {first.convention} convention and {name} the {report.convention} "
                "convention, so their figures cannot be compared. Count both with one --convention."
            )
        if report.picture:
            other_name, other = self._pictured = self._pictured or (name, report)
            if report.picture != other.picture and _inputs(report) != _inputs(other):
                raise InputError(
                    f"{other_name} was counted on a {Size(*other.picture or (0, 0))} picture and {name} on "
                    f"{Size(*report.picture)}, so their figures cannot be compared. "
                    "Count both with one --input."
                )
        for setting in unlike(first, report):
            self._unlike[setting].append(name)

    def _add_results(self, row: VariantRow, results: Results) -> None:
        for name, table in results.configurations.items():
            only_class = next(iter(table.classes.values())) if len(table.classes) == 1 else None
            if mean := table.overall or only_class:
                row.bd_rate[name], row.time[name] = mean.bd_rate, mean.time
                shown = (key for key in table.columns if key in mean.bd_rate)
                row.metrics[name] = {key: table.heading(key).title for key in shown}
                row.partial += [name] if mean.partial or not table.overall else []
                curves = ((each, table.sequences[each].anchor) for each in mean.sequences)
                points = ((each, p.rate, p.values[table.main]) for each, curve in curves for p in curve)
                self._anchors[name].add(frozenset(points))

    def result(self) -> Variants:
        if self._first is None:
            assert self._failure
            raise self._failure
        (first_name, first), rows = self._first, self._rows
        for row in rows:
            row.change = _changes(rows[0], row)
        limits = {
            limit.metric: str(limit.value)
            if isinstance(limit.value, ElementType)
            else plain_number(limit.value)
            for limit in self._limits
        }
        size = [*(key for key in limits if key in FIGURES), "parameters"]
        fitting = (row for row in rows if row.fits)
        largest = max(fitting, key=lambda row: [getattr(row, key) for key in size], default=None)
        return Variants(
            convention=first.convention,
            limits=limits,
            largest_fit=largest.name if largest else None,
            unlike_results=[name for name, anchors in self._anchors.items() if len(anchors) > 1],
            notes=[
                f"From {first_name} to {listing(names, 3)}, there is another {setting}."
                for setting, names in self._unlike.items()
            ]
            + [f"{listing(names, 3)}: {note}" for note, names in self._notes.items()],
            rows=rows,
            gaps=[f"{row.name}: {gap}" for row in rows for gap in row.gaps],
        )


def _inputs(report: Report) -> set[object]:
    return {model.geometry.picture for model in report.models}


def _changes(first: Any, row: Any) -> dict[str, float | None]:
    """A change against a lower bound is not known, nor is one between samples of two chroma formats."""
    changes: dict[str, float | None] = {}
    for key in FIGURES:
        old, new = getattr(first, key), getattr(row, key)
        is_alike = (
            first.exact and row.exact and (key != "kmac_per_1000_samples" or first.chroma == row.chroma)
        )
        is_known = is_alike and old is not None and new is not None and (old or not new)
        changes[key] = float(100 * (Fraction(new) - Fraction(old)) / Fraction(old or 1)) if is_known else None
    return changes
