"""Counting ONNX models beside onnx-tool, and the commands that build on the count."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import nncomplexity
from benchmarks.harness import NNCOMPLEXITY, Row, installed, peak_megabytes, run, seconds, show

LOOP_FILTER = Path(__file__).parent.parent / "fixtures" / "models" / "loop_filter.onnx"
ON_BLOCKS = ("--input", "4K", "--block", "128x128", "--extension", "8")
PEER = "import sys, onnx_tool; m = onnx_tool.Model(sys.argv[1]); m.graph.shape_infer(None); m.graph.profile()"
PEER_FINISHES = 6_000


def residual_network(path: Path, nodes: int, side: int | str = 64) -> Path:
    """Blocks of Conv, PRelu, Conv and Add, with seeded widths and kernels so that few are alike."""
    random = np.random.default_rng(nodes)
    steps, stored, current = [], [], "x"
    for block in range(nodes // 4):
        width, kernel = int(random.integers(2, 33)), int(random.choice([1, 3]))
        shapes = {"up": (width, 3, kernel, kernel), "slope": (width, 1, 1), "down": (3, width, 1, 1)}
        stored += [
            numpy_helper.from_array(np.ones(s, np.float32), f"{name}{block}") for name, s in shapes.items()
        ]
        window = {"pads": [kernel // 2] * 4, "kernel_shape": [kernel] * 2}
        steps += [
            helper.make_node("Conv", [current, f"up{block}"], [f"a{block}"], f"/b.{block}/up/Conv", **window),
            helper.make_node("PRelu", [f"a{block}", f"slope{block}"], [f"b{block}"], f"/b.{block}/act/PRelu"),
            helper.make_node("Conv", [f"b{block}", f"down{block}"], [f"c{block}"], f"/b.{block}/down/Conv"),
            helper.make_node("Add", [f"c{block}", current], [current := f"d{block}"], f"/b.{block}/Add"),
        ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, side, side])]
        for name in ("x", current)
    ]
    graph = helper.make_graph(steps, "residual", *ends, stored)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def gigabyte_model(folder: Path) -> Path:
    """64 FC layers of 2048×2048 floats. The weights file has holes, so it takes no disk."""
    size, layers = 2048 * 2048 * 4, 64
    with (folder / "weights.bin").open("wb") as file:
        file.truncate(size * layers)
    stored = []
    for layer in range(layers):
        tensor = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[2048, 2048], raw_data=b"")
        onnx.external_data_helper.set_external_data(tensor, "weights.bin", layer * size, size)
        tensor.ClearField("raw_data")
        stored.append(tensor)
    steps = [helper.make_node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(layers)]
    ends = [[helper.make_tensor_value_info(f"t{i}", TensorProto.FLOAT, [1, 2048])] for i in (0, layers)]
    (folder / "large.onnx").write_bytes(
        helper.make_model(helper.make_graph(steps, "fc", *ends, stored)).SerializeToString()
    )
    return folder / "large.onnx"


def peer_analysis(path: Path) -> None:
    import onnx_tool

    model = onnx_tool.Model(str(path))
    model.graph.shape_infer(None)
    model.graph.profile()


def beside_peer(name: str, path: Path, nodes: int) -> list[Row]:
    ours = seconds(lambda: nncomplexity.profile(path), 5 if nodes < 50_000 else 1)
    per_node = f"{ours:.3f} s, {ours / nodes * 1e6:.0f} µs a node"
    if nodes > PEER_FINISHES or not installed("onnx_tool"):
        return [Row(f"`profile()`, {name}", per_node, "not run")]
    peer = seconds(lambda: peer_analysis(path), 5)
    goal = ("2× as fast", peer >= 2 * ours) if nodes >= 2000 else ("", None)
    pairs = [
        (
            seconds(lambda: run(*NNCOMPLEXITY, "report", path), 1),
            seconds(lambda: run(sys.executable, "-c", PEER, path), 1),
        )
        for _ in range(7)
    ]
    process, peer_process = np.median(pairs, axis=0)
    return [
        Row(f"`profile()`, {name}", per_node, f"{peer:.3f} s", *goal),
        Row(
            f"`report`, {name}",
            f"{process:.2f} s",
            f"{peer_process:.2f} s",
            "at most 10% slower",
            bool(process <= 1.1 * peer_process),
        ),
    ]


def counting_rows(folder: Path) -> list[Row]:
    nncomplexity.profile(LOOP_FILTER)
    rows = beside_peer("LOP3", LOOP_FILTER, len(onnx.load(LOOP_FILTER).graph.node))
    for nodes in (2_000, 6_000, 20_000, 200_000):
        rows += beside_peer(f"{nodes:,} nodes", residual_network(folder / f"{nodes}.onnx", nodes), nodes)
    path = residual_network(folder / "open.onnx", 2_000, "side")
    small, large = (
        seconds(lambda size=size: nncomplexity.profile(path, input=size), 7) for size in ("64x64", "8K")
    )
    rows.append(
        Row(
            "2,000 nodes at 64×64 and at 8K",
            f"{small:.3f} s, {large:.3f} s",
            "",
            "the same",
            large < 1.25 * small,
        )
    )
    peak = peak_megabytes(*NNCOMPLEXITY, "report", gigabyte_model(folder))
    return [
        *rows,
        Row("Peak memory, 1 GB of external weights", f"{peak:.0f} MB", "", "under 150 MB", peak < 150),
    ]


def command_rows(folder: Path) -> list[Row]:
    def proposal(models: int) -> Path:
        for index in range(models):
            shutil.copy(LOOP_FILTER, folder / f"m{index}.onnx")
        tables = "".join(f'[models.m{index}]\npath = "m{index}.onnx"\n' for index in range(models))
        (folder / "p.toml").write_text(
            f'input = "4K"\nblock = "128x128"\nextension = 8\n{tables}[budget]\nparameters = "1G"'
        )
        return folder / "p.toml"

    def timed(*arguments: object) -> float:
        return seconds(lambda: run(*NNCOMPLEXITY, *arguments))

    one, fifty, many = (timed("check", proposal(models)) for models in (1, 50, 500))
    endings = ("txt", "json", "md", "tex", "csv", "html", "docx", "xlsx", "svg", "png", "pdf", "dot")
    every = timed("report", LOOP_FILTER, *ON_BLOCKS, *(f"-o{folder / f'all.{ending}'}" for ending in endings))
    init = seconds(lambda: run(*NNCOMPLEXITY, "init", LOOP_FILTER, *ON_BLOCKS, "-o", folder / "new.toml"), 1)
    large = folder / "20000.onnx"
    return [
        Row("`--help`", f"{timed('--help'):.2f} s"),
        Row(
            "`check`, 1 and 50 LOP3 models",
            f"{one:.2f} s, {fifty:.2f} s",
            "",
            "under 3× one",
            fifty < 3 * one,
        ),
        Row("`check`, 500 LOP3 models", f"{many:.2f} s"),
        Row("`report`, LOP3 in all 12 formats at once", f"{every:.2f} s", "", "under 3 s", every < 3),
        Row("`report`, a saved LOP3 report", f"{timed('report', folder / 'all.json'):.2f} s"),
        Row(
            "`init`, LOP3",
            f"{init:.2f} s",
        ),
        Row("`diff`, 6,000 against 20,000 nodes", f"{timed('diff', folder / '6000.onnx', large):.2f} s"),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        show("ONNX, beside onnx-tool", counting_rows(Path(name)))
        show("Proposals and formats", command_rows(Path(name)))


if __name__ == "__main__":
    main()
