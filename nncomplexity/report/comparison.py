"""Several variants side by side, as plain data."""

from typing import Any, cast

from msgspec import defstruct

from nncomplexity.options import Convention
from nncomplexity.report.base import WithGaps
from nncomplexity.report.complexity import SCHEMA, Report
from nncomplexity.report.figures import FIGURES

_DETAILS = ("cases", "worst", "subtotals", "statements", "models", "training", "results", "per_class")
REPORT_KEYS = [
    key
    for key in Report.__struct_fields__
    if key not in (*WithGaps.__struct_fields__, *_DETAILS, "schema", "coded_size")
]
"""The report's top-level figures."""


class VariantRow(WithGaps, kw_only=True):
    """One variant. It also has the keys of REPORT_KEYS and of the table of figures, None where not known."""

    name: str
    arguments: dict[str, Any] = {}
    """The values that a sweep gave it."""
    failed: bool = False
    """It could not be built or counted. `gaps` says why."""
    exact: bool = False
    change: dict[str, float | None] = {}
    """Each figure against the first row, in percent."""
    fits: bool | None = None
    """None without limits, and where a limited figure is not known."""
    over: list[str] = []
    """The limits that it breaks."""
    bd_rate: dict[str, dict[str, float | None]] = {}
    """The overall means in percent, by configuration and plane."""
    metrics: dict[str, dict[str, str]] = {}
    """The title of each key of `bd_rate` that is shown, by configuration. The first is the main quality."""
    time: dict[str, dict[str, float | None]] = {}
    """EncT and DecT in percent, by configuration."""
    partial: list[str] = []
    """The configurations whose overall mean lacks sequences of the test conditions."""


_FIGURE_FIELDS: list[Any] = [(key, Any, None) for key in dict.fromkeys([*REPORT_KEYS, *FIGURES])]
Variant = cast(type[VariantRow], defstruct("Variant", _FIGURE_FIELDS, bases=(VariantRow,), kw_only=True))


class Variants(WithGaps, kw_only=True):
    schema: int = SCHEMA
    convention: Convention
    limits: dict[str, int | float | str] = {}
    largest_fit: str | None = None
    """Of the rows that fit, the one with the largest value of the first limited figure."""
    unlike_results: list[str] = []
    """The configurations in which the rows were tested against other anchors or on other sequences."""
    notes: list[str] = []
    rows: list[VariantRow]
