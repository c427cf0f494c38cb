"""Line plots: rate-distortion curves, learning curves and the like."""

import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nncomplexity.document import Figure, ImageFormat, printable
from nncomplexity.support.errors import require_extra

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


def line_plot(
    title: str,
    x_label: str,
    y_label: str,
    series: Sequence[Series],
    *,
    markers: bool = False,
    log_y: bool = False,
    steps: bool = False,
) -> Figure:
    """A figure that imports matplotlib only when it is drawn. Writers show the title as its caption.

    With `steps`, each value holds until the next x. `log_y` holds only if every value is positive.
    """

    def draw(format: ImageFormat) -> bytes:
        require_extra("plots", "Drawing plots", "matplotlib")
        import matplotlib.style
        from matplotlib.figure import Figure as Canvas
        from matplotlib.ticker import FuncFormatter

        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            canvas = Canvas(figsize=(6.0, 3.6), layout="constrained")
            axes = canvas.add_subplot(xlabel=_label(x_label), ylabel=_label(y_label))
            lines = [
                axes.plot(
                    line.x,
                    line.y,
                    marker=MARKERS[index % len(MARKERS)] if markers or len(line.x) == 1 else "",
                    markersize=6 if index else 4,
                    fillstyle="none" if index else "full",  # Close curves must not hide the first.
                    linewidth=1.3,
                    linestyle=DASHES[index % len(DASHES)],  # Lines stay apart in black and white.
                    drawstyle="steps-post" if steps else "default",
                )[0]
                for index, line in enumerate(series)
            ]
            values = [y for line in series for y in line.y if not math.isnan(y)]
            if log_y and values and min(values) > 0:
                axes.set_yscale("log")
                # The default tick labels of a log axis are mathtext.
                axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
                axes.yaxis.set_minor_formatter(FuncFormatter(_minor_labels(max(values) / min(values))))
            axes.grid(alpha=0.3)
            if any(line.name for line in series):
                legend = axes.legend(lines, [" "] * len(lines))
                for text, line in zip(legend.get_texts(), series, strict=True):
                    text.set_text(_label(line.name))  # legend() would drop a name that starts with _.
            content = io.BytesIO()
            canvas.savefig(content, format=format, dpi=150, metadata=NO_DATES[format])
        return content.getvalue()

    return Figure(title, draw)


def _label(text: str, most: int = 70) -> str:
    """One printable line that leaves room for the axes."""
    line = printable(text)
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _minor_labels(span: float) -> Any:
    """Labels between the powers of ten, as many as fit an axis whose ends are `span` times apart."""
    digits = "123456789" if span < 4 else "25" if span < 300 else ""
    return lambda value, _: f"{value:g}" if f"{value:e}"[0] in digits else ""
