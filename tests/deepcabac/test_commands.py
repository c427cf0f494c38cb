"""`compress` and `decompress` on weight files, as users type them."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import nncomplexity

SADL = sorted((Path(__file__).parents[2] / "fixtures" / "sadl").glob("*.sadl"))
WEIGHT = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tensors = {"a.weight": WEIGHT, "a.bias": WEIGHT[0].astype(ml_dtypes.bfloat16), "ids": np.arange(5)}
    save_file(tensors, "w.safetensors", {"format": "pt"})
    nncomplexity.compress("w.safetensors", 0.1).save("w.dcb")


@pytest.mark.parametrize("step", ["0.125", "2^-3", "2**-3", "2^(−3)", "1/8", "125e-3"])
def test_each_way_to_write_a_step(step, cli):
    assert (
        json.loads(cli("compress", "w.safetensors", "--step", step, "--format", "json").stdout)["step"]
        == 0.125
    )


def test_names_types_and_metadata_come_back(cli):
    assert cli("decompress", "w.dcb", "-o", "OUT.SafeTensors").exit_code == 0
    headers = []
    for name in ("w.safetensors", "OUT.SafeTensors"):
        with safetensors.safe_open(name, "numpy") as file:
            slices = {key: file.get_slice(key) for key in list(file.keys())}
            headers.append((file.metadata(), {k: (s.get_dtype(), s.get_shape()) for k, s in slices.items()}))
    assert headers[0] == headers[1]


def test_the_parts_of_the_table_add_up_to_the_file(cli):
    text = cli("compress", "w.safetensors", "--step", 0.1, "-o", "again.bin").stdout
    parts = [
        int(line.split()[-1].replace(",", "")) for line in text.splitlines() if line.startswith("of which")
    ]
    assert len(parts) == 3
    assert sum(parts) == Path("again.bin").stat().st_size
    assert all(words in text for words in ("a.weight", "Entropy", "zstd", "not an ISO/IEC 15938-17"))


def test_importance_and_deviations_come_from_files(cli):
    np.savez("guide.npz", **{"a.weight": np.abs(WEIGHT) + 0.1})
    guide = {"a.weight": np.abs(WEIGHT) + 0.1}
    for words, options in (
        (("--step", 0.5, "--importance", "guide.npz"), {"step": 0.5, "importance": guide}),
        (("--fineness", 9, "--deviations", "guide.npz"), {"fineness": 9, "deviations": guide}),
    ):
        cli(
            "compress",
            "w.safetensors",
            *words,
            "--lambda",
            0.2,
            "--trellis",
            "--contexts",
            "published",
            "-o",
            "x",
        )
        same = nncomplexity.compress(
            "w.safetensors", rate_weight=0.2, trellis=True, contexts="published", **options
        )
        assert Path("x").read_bytes() == same.content


@pytest.mark.parametrize("path", SADL, ids=lambda path: path.name)
def test_the_parameters_of_a_sadl_model(path, cli):
    figures = json.loads(cli("compress", path, "--step", 2**-8, "-o", "s.dcb", "--format", "json").stdout)
    cli("decompress", "s.dcb", "-o", "s.safetensors")
    arrays = load_file("s.safetensors").values()
    assert (
        sum(array.size for array in arrays)
        == nncomplexity.profile(path, input="64x64").to_dict()["parameters"]
    )
    if all(array.dtype.kind == "i" for array in arrays):
        assert (figures["mse"], figures["step"]) == (0, None)
        assert all(array.tobytes() in path.read_bytes() for array in arrays if array.ndim == 1)
    else:
        assert 0 < figures["mse"] < 2**-16 / 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compress w.safetensors", "give a step"),
        ("compress w.safetensors --step 0,1", "is not a step"),
        ("compress w.safetensors --step -1", "must be a positive number"),
        ("compress w.safetensors --step 1/0", "is not a step"),
        ("compress absent.safetensors --step 1", "Cannot read absent.safetensors"),
        ("compress cut.safetensors --step 1", "is cut off"),
        ("compress cut.npz --step 1", "is not a file of weights"),
        ("compress w.dcb --step 1", "w.dcb"),
        ("compress w.safetensors --step 1 -o w.safetensors", "is not a .safetensors file"),
        ("compress w.safetensors --step 1 -o plot.svg", "Only a search has a plot"),
        ("compress w.safetensors --step 1 --sparse", "no bearing"),
        ("compress w.safetensors --step 1 --scope a", "weights alone"),
        ("decompress cut.dcb -o out.safetensors", "cut.dcb is damaged: it is cut off"),
        ("decompress w.safetensors -o out.safetensors", "does not hold coded weights"),
        ("decompress w.dcb -o out.npz", "ends in .safetensors or .onnx"),
        ("decompress w.dcb -o out.onnx", "no ONNX graph"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(words, message, cli):
    for whole, cut in (("w.safetensors", "cut.safetensors"), ("w.dcb", "cut.dcb"), ("w.dcb", "cut.npz")):
        Path(cut).write_bytes(Path(whole).read_bytes()[:-9])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = cli(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
