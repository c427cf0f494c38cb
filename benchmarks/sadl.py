"""Reading and counting SADL files. No Python peer reads them, so onnx-tool counts each ONNX twin."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nncomplexity
from benchmarks.harness import NNCOMPLEXITY, Row, installed, peak_megabytes, run, seconds, show
from tests.sadl.networks import hop, intra_predictor, loop_filter

HOP_SECONDS = 0.3
SPEED_UP = 2
BLOCKS = {"block": "128x128", "extension": 8}
PEER = "import onnx_tool; g = onnx_tool.Model({!r}).graph; g.shape_infer(None); g.profile()"


def count_with_peer(path: Path) -> None:
    import onnx_tool

    graph = onnx_tool.Model(str(path)).graph
    graph.shape_infer(None)
    graph.profile()


def milliseconds(time: float) -> str:
    return f"{1000 * time:.1f} ms"


def in_python(what: str, twin: Path, path: Path, options: dict[str, Any], is_large: bool) -> Iterator[Row]:
    ours = seconds(lambda: nncomplexity.profile(path, **options), 5)
    if path.stem == "hop":
        yield Row(what, milliseconds(ours), "", f"under {HOP_SECONDS} s", ours < HOP_SECONDS)
    if not installed("onnx_tool"):
        yield Row(what, milliseconds(ours), "skipped: onnx-tool is not installed")
        return
    peer = seconds(lambda: count_with_peer(twin), 5)
    goal = (f"{SPEED_UP}× the peer", ours * SPEED_UP <= peer) if is_large else ()
    yield Row(what, milliseconds(ours), f"onnx-tool {milliseconds(peer)}", *goal)


def on_the_command_line(what: str, twin: Path, path: Path) -> Row:
    def measured(*command: object) -> str:
        return f"{seconds(lambda: run(*command)):.2f} s, {peak_megabytes(*command):.0f} MB"

    ours = measured(*NNCOMPLEXITY, "report", path, *(f"--{name}={value}" for name, value in BLOCKS.items()))
    if not installed("onnx_tool"):
        return Row(what, ours, "skipped: onnx-tool is not installed")
    return Row(what, ours, f"onnx-tool {measured(sys.executable, '-c', PEER.format(str(twin)))}")


def main() -> None:
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        for what, stem, net, options in [
            ("Sparse intra predictor", "intra", intra_predictor(), {"block": "4x4", "sparse": True}),
            ("Small filter", "filter", loop_filter(), BLOCKS),
            ("HOP, 174 convolutions", "hop", hop(), BLOCKS),
            # Ten times as deep would pass SADL's limit of 8,192 layers.
            ("HOP with 9 times the blocks", "deep", hop(blocks=225), BLOCKS),
        ]:
            twin, path = net.save(Path(folder) / stem)
            is_large = stem in ("hop", "deep")
            rows += in_python(f"{what}: `profile`, after imports", twin, path, options, is_large)
            if is_large:
                rows.append(on_the_command_line(f"{what}: `report`", twin, path))
    show("SADL files", rows)


if __name__ == "__main__":
    main()
