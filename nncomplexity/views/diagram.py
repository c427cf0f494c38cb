"""The network diagram as a figure."""

import struct
import zlib

from nncomplexity.diagram.dot import dot_source
from nncomplexity.diagram.schema import Outline
from nncomplexity.document import Figure, ImageFormat
from nncomplexity.errors import require_extra

DPI = 240
INCHES_PER_METRE = 39.37
AFTER_PNG_HEADER = 33


def diagram_figure(name: str, outline: Outline) -> Figure:
    def draw(format: ImageFormat) -> bytes:
        source = dot_source(name, outline)
        if format == "dot":
            return source.encode()
        require_extra("plots", "Drawing the network", "pygraphviz")
        import pygraphviz

        graph = pygraphviz.AGraph(string=source)
        if format == "png":
            graph.graph_attr["dpi"] = DPI
        picture: bytes = graph.draw(format=format, prog="dot")
        return _with_resolution(picture) if format == "png" else picture

    return Figure(f"Network visualization: {name}", draw, ("svg", "png", "pdf", "dot"))


def _with_resolution(png: bytes) -> bytes:
    """Graphviz stores none, and Word takes a picture's size on the page from it."""
    dots = round(DPI * INCHES_PER_METRE)
    chunk = b"pHYs" + struct.pack(">IIB", dots, dots, 1)
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:AFTER_PNG_HEADER] + framed + png[AFTER_PNG_HEADER:]
