"""Reading and counting SADL files. No Python peer reads them, so onnx-tool counts each ONNX twin."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import nncomplexity
from benchmarks.harness import NNCOMPLEXITY, Row, installed, peak_megabytes, run, seconds, show
from tests.sadl.networks import hop, intra_predictor, loop_filter

HOP_SECONDS = 0.3
SPEED_UP = 2
BLOCKS = {"block": "128x128", "extension": 8}
SKIPPED = "skipped: onnx-tool is not installed"
PEER = "import onnx_tool; g = onnx_tool.Model({!r}).graph; g.shape_infer(None); g.profile()"


def count_with_peer(path: Path) -> None:
    import onnx_tool

    graph = onnx_tool.Model(str(path)).graph
    graph.shape_infer(None)
    graph.profile()


def milliseconds(time: float) -> str:
    return f"{1000 * time:.1f} ms"


def in_python(what: str, twin: Path, path: Path, options: dict[str, Any]) -> Row:
    ours = seconds(lambda: nncomplexity.profile(path, **options), 5)
    peer = seconds(lambda: count_with_peer(twin), 5) if installed("onnx_tool") else None
    row = Row(what, milliseconds(ours), f"onnx-tool {milliseconds(peer)}" if peer else SKIPPED)
    if path.stem == "hop":
        return replace(row, goal=f"under {HOP_SECONDS} s", holds=ours < HOP_SECONDS)
    if path.stem == "deep" and peer:  # Only here does the work outweigh the imports.
        return replace(row, goal=f"{SPEED_UP}× the peer", holds=ours * SPEED_UP <= peer)
    return row


def on_the_command_line(what: str, twin: Path, path: Path) -> Row:
    def measured(*command: object) -> str:
        return f"{seconds(lambda: run(*command)):.2f} s, {peak_megabytes(*command):.0f} MB"

    ours = measured(*NNCOMPLEXITY, "report", path, *(f"--{name}={value}" for name, value in BLOCKS.items()))
    if not installed("onnx_tool"):
        return Row(what, ours, SKIPPED)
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
            rows.append(in_python(f"{what}: `profile`, after imports", twin, path, options))
            if stem in ("hop", "deep"):
                rows.append(on_the_command_line(f"{what}: `report`", twin, path))
    show("SADL files", rows)


if __name__ == "__main__":
    main()
