"""Line plots: rate-distortion curves, learning curves and the like."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nncomplexity.document import Figure, ImageFormat, printable
from nncomplexity.support.errors import require_extra

INCHES = (6.0, 3.2)
MARKERS = "os^Dv<>Px"
DASHES = ("-", "--", "-.", ":")
STYLE = {
    "text.parse_math": False,  # A $ in a user's label is a dollar sign.
    "svg.hashsalt": "nncomplexity",  # Else the SVG's ids are random.
    "font.size": 9,
}
NO_DATES: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@dataclass(frozen=True)
class Series:
    """One line. NaN leaves a gap."""

    name: str
    x: Sequence[float]
    y: Sequence[float]


@dataclass(frozen=True)
class Plot:
    x_label: str
    y_label: str
    series: Sequence[Series]
    markers: bool = False
    log_y: bool = False
    """It holds only if every value is positive."""
    steps: bool = False
    """Whether each value holds until the next x."""

    def paint(self, axes: Any, with_legend: bool = True) -> None:
        from matplotlib.ticker import FuncFormatter

        axes.set(xlabel=label(self.x_label), ylabel=label(self.y_label))
        lines = [
            axes.plot(
                line.x,
                line.y,
                marker=MARKERS[index % len(MARKERS)] if self.markers or len(line.x) == 1 else "",
                markersize=6 if index else 4,
                fillstyle="none" if index else "full",  # Close curves must not hide the first.
                linewidth=1.3,
                linestyle=DASHES[index % len(DASHES)],  # Lines stay apart in black and white.
                drawstyle="steps-post" if self.steps else "default",
            )[0]
            for index, line in enumerate(self.series)
        ]
        values = [y for line in self.series for y in line.y if not math.isnan(y)]
        if self.log_y and values and min(values) > 0:
            axes.set_yscale("log")
            # The default tick labels of a log axis are mathtext.
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.yaxis.set_minor_formatter(FuncFormatter(minor_labels(max(values) / min(values))))
        axes.grid(alpha=0.3)
        if with_legend and any(line.name for line in self.series):
            legend = axes.legend(lines, [" "] * len(lines))
            for text, line in zip(legend.get_texts(), self.series, strict=True):
                text.set_text(label(line.name))  # legend() would drop a name that starts with _.


def line_plot(title: str, x_label: str, y_label: str, series: Sequence[Series], **look: bool) -> Figure:
    """`look` takes the switches of Plot."""
    return drawn(title, lambda canvas: Plot(x_label, y_label, series, **look).paint(canvas.add_subplot()))


def plot_grid(title: str, plots: Sequence[tuple[str, Plot]]) -> Figure:
    """Small plots with their names, in one figure."""
    columns = min(len(plots), 2 if len(plots) <= 4 else 3 if len(plots) <= 9 else 4)
    rows = math.ceil(len(plots) / columns)

    def paint(canvas: Any) -> None:
        import matplotlib

        with matplotlib.rc_context({"font.size": 10 - columns}):
            explained: list[str] = []
            for place, (name, plot) in enumerate(plots, 1):
                axes = canvas.add_subplot(rows, columns, place, title=label(name, 90 // columns))
                names = [line.name for line in plot.series]
                plot.paint(axes, with_legend=names != explained)
                explained = names

    return drawn(title, paint, (INCHES[0], max(2.4, rows * 5.2 / columns)))


def drawn(title: str, paint: Callable[[Any], None], inches: tuple[float, float] = INCHES) -> Figure:
    """`paint` gets a figure of matplotlib, which is imported only then. The title becomes a caption."""

    def draw(format: ImageFormat) -> bytes:
        require_extra("plots", "Drawing plots", "matplotlib")
        import matplotlib.style
        from matplotlib.figure import Figure as Canvas

        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            canvas, content = Canvas(figsize=inches, layout="constrained"), io.BytesIO()
            paint(canvas)
            canvas.savefig(content, format=format, dpi=150, metadata=NO_DATES[format])
        return content.getvalue()

    return Figure(title, draw)


def label(text: str, most: int = 70) -> str:
    """One printable line that leaves room for the axes."""
    line = printable(text)
    return line if len(line) <= most else f"{line[: most - 1]}…"


def minor_labels(span: float) -> Any:
    """Labels between the powers of ten, as many as fit an axis whose ends are `span` times apart."""
    digits = "123456789" if span < 4 else "25" if span < 300 else ""
    return lambda value, _: f"{value:g}" if f"{value:e}"[0] in digits else ""
