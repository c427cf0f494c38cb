"""The network diagram as a figure."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nncomplexity.analyses.diagram.dot import dot_source
from nncomplexity.document import Figure, ImageFormat
from nncomplexity.report.diagram import Outline
from nncomplexity.support.errors import require_extra

DPI = 240
STANDARD_ERROR = 2


def diagram_figure(name: str, outline: Outline) -> Figure:
    def draw(format: ImageFormat) -> bytes:
        source = dot_source(name, outline)
        if format == "dot":
            return source.encode()
        require_extra("plots", "Drawing the network", "pygraphviz", "PIL")
        import pygraphviz

        graph = pygraphviz.AGraph(string=source)
        if format == "png":
            graph.graph_attr["dpi"] = DPI
        with _without_library_messages():
            picture: bytes = graph.draw(format=format, prog="dot")
        return _with_resolution(picture) if format == "png" else picture

    return Figure(f"Network visualization: {name}", draw, ("svg", "png", "pdf", "dot"))


@contextmanager
def _without_library_messages() -> Iterator[None]:
    """The wheel's fontconfig complains about any newer system's settings. Real failures are exceptions."""
    with ExitStack() as stack:
        with suppress(OSError):  # A program without a console has no standard error.
            saved = os.dup(STANDARD_ERROR)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, STANDARD_ERROR)
            os.dup2(stack.enter_context(Path(os.devnull).open("wb")).fileno(), STANDARD_ERROR)
        yield


def _with_resolution(png: bytes) -> bytes:
    """Graphviz stores none, and Word takes a picture's size on the page from it."""
    from PIL import Image

    content = io.BytesIO()
    Image.open(io.BytesIO(png)).save(content, "png", dpi=(DPI, DPI))
    return content.getvalue()
