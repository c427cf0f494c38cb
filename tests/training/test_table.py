"""The `[training]` table of a finished run, its curve from a CSV file, and what the document shows."""

import io
import zipfile

import msgspec
import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from nncomplexity import writers
from nncomplexity.document import Document, Figure, Missing
from nncomplexity.support.errors import InputError
from nncomplexity.training import Recorder, Training, TrainingSpec, describe_training
from nncomplexity.views.training import training_blocks

REQUIRED = {
    "GPU Type",
    "CPU Type",
    "Framework",
    "Number of GPUs",
    "Epoch",
    "Batch size",
    "Training time",
    "Learning curve",
    "Loss function",
    "Training sequences",
    "Data outside the common training set",
    "Split of training and validation",
    "Training configuration per rate-distortion point",
}
FINISHED = """
gpu_type = "NVIDIA A100"
gpu_count = 2
cpu_type = "Xeon 6248"
framework = "PyTorch 2.1"
epochs = 90
batch_size = 64
training_time = "120 h"
loss = "L1, then L2"
sequences = ["BVI-DVC", "TVD"]
extra_data = "None"
validation_split = "20 clips of BVI-DVC"
rate_points = "One model"
learning_rate = 4e-4
curve = 'logs\\losses.csv'
"""


def cells(training):
    return {label: value for _, label, value in training_blocks(training)[0].rows}


def marked(training):
    return {
        label for label, value in cells(training).items() if isinstance(value, Missing) and value.required
    }


def curve_of(folder, text):
    (folder / "losses.csv").write_bytes(text.encode())
    (curve,) = describe_training(TrainingSpec(curve="losses.csv"), folder).curves
    return curve.x_label, {line.name: list(zip(line.x, line.y, strict=True)) for line in curve.lines}


def test_without_a_description_each_required_row_is_marked():
    assert marked(None) == REQUIRED


def test_a_finished_run_fills_every_required_row(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "losses.csv").write_text("epoch,train_loss,val_loss\n1,0.5,0.75\n2,0.25,0.5\n")
    training = describe_training(msgspec.convert(tomli.loads(FINISHED), TrainingSpec), tmp_path)
    assert not marked(training)
    assert cells(training)["Training sequences"] == "BVI-DVC, TVD"
    assert cells(training)["Learning rate"] == "0.0004"
    _, points, figure = training_blocks(training)
    assert [[cell.value for cell in row] for row in points.rows] == [[1, 0.5, 0.75], [2, 0.25, 0.5]]
    assert isinstance(figure, Figure)
    assert b"val_loss" in figure.draw("svg")
    assert msgspec.json.decode(msgspec.json.encode(training), type=Training) == training


def test_blank_text_and_a_curve_without_values_do_not_fill_a_row(tmp_path):
    (tmp_path / "losses.csv").write_text("epoch,loss\n1,nan\n2,nan\n")
    spec = TrainingSpec(loss="  ", sequences=[], curve="losses.csv")
    assert marked(describe_training(spec, tmp_path)) == REQUIRED


def test_the_proposal_wins_over_the_record_and_the_table_says_so(path, described):
    with Recorder(path, loss="L1") as recorder:
        recorder.step(1.0)
    training = described(loss="L2")
    assert cells(training)["Loss function"] == "L2"
    assert training_blocks(training)[0].notes == ["The proposal states loss itself; the record has: L1."]


def test_a_row_that_only_one_of_two_networks_fills_stays_marked(tmp_path):
    for name, stated in (("luma", {"loss": "L1"}), ("chroma", {})):
        with Recorder(tmp_path / f"{name}.jsonl", sequences="TVD", **stated) as recorder:
            recorder.step(1.0)
    training = describe_training(TrainingSpec(record=["luma.jsonl", "chroma.jsonl"]), tmp_path)
    assert "Loss function" in marked(training)
    assert "luma: L1; chroma: unknown" in str(cells(training)["Loss function"])
    assert cells(training)["Training sequences"] == "TVD"
    assert [curve.name for curve in training.curves] == ["luma", "chroma"]


BOTH = {"train_loss": [(1, 0.5), (2, 0.25)], "val_loss": [(1, 0.75), (2, 0.5)]}


@pytest.mark.parametrize(
    ("text", "x_label", "lines"),
    [
        ("epoch,lr,train_loss,val_loss\n1,0.1,0.5,0.75\n2,0.1,0.25,0.5\n", "Epoch", BOTH),
        ("\ufeffMy run\r\n\r\nEPOCH;train_loss;val_loss\r\n2;0,25;0,5\r\n1;0,5;0,75\r\n", "Epoch", BOTH),
        ("Wall time,Step,Value\n1.7e9,10,2\n1.8e9,20,1\n", "Iteration", {"Value": [(10, 2), (20, 1)]}),
        (
            "epoch,step,train_loss,val_loss\n0,1,0.5,\n0,1,,0.75\n0,2,0.25,\n0,2,,0.5\n",
            "Iteration",
            BOTH,
        ),
        ("epoch,step,loss\n1,1,4\n1,2,2\n2,1,2\n2,2,1\n", "Epoch", {"loss": [(1, 3), (2, 1.5)]}),
        (
            "epoch,split,loss\n1,train,2\n1,val,3\n2,train,1\n",
            "Epoch",
            {"loss (train)": [(1, 2), (2, 1)], "loss (val)": [(1, 3)]},
        ),
        ("iter,qp,loss\n5,22,2\n5,37,3\n", "Iteration", {"loss (qp 22)": [(5, 2)], "loss (qp 37)": [(5, 3)]}),
        ("epoch,loss,loss_scale\n1,2,65536\n2,nan,1\n", "Epoch", {"loss": [(1, 2), (2, None)]}),
        (
            "Step,run - loss,run - loss__MIN,run - loss__MAX\n1,2,2,2\n",
            "Iteration",
            {"run - loss": [(1, 2)]},
        ),
    ],
)
def test_curves_as_loggers_and_spreadsheets_save_them(tmp_path, text, x_label, lines):
    assert curve_of(tmp_path, text) == (x_label, lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loss,val_loss\n1,2\n", "needs a column named epoch"),
        ("epoch,lr\n1,0.1\n", "one with the loss"),
        ("epoch,loss\n1,3\n2,2\n1,1\n", "line 4.*goes back"),
        ("epoch,loss\n1,3\n2,2.o\n3,1\n", "line 3.*not a number"),
        ("epoch,loss\n1,3\n,2\n", "line 3.*not a position"),
    ],
)
def test_unclear_curves_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        curve_of(tmp_path, text)


@given(st.integers(1, 2000))
def test_a_long_curve_keeps_its_ends_and_its_course(tmp_path_factory, count):
    text = "step,loss\n" + "".join(f"{step},{step}\n" for step in range(1, count + 1))
    points = curve_of(tmp_path_factory.mktemp("curve"), text)[1]["loss"]
    assert min(count, 200) <= len(points) <= 400
    assert (points[0], points[-1]) == ((1, 1), (count, count))
    # The mean of a run of whole numbers lies halfway between its ends.
    assert all(y == (points[i][0] + 1 + x) / 2 for i, (x, y) in enumerate(points[1:]))


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "csv", "html", "docx", "xlsx"])
def test_every_format_has_the_table_the_marks_and_the_curve(tmp_path, format):
    (tmp_path / "losses.csv").write_text("epoch,loss\n1,0.8125\n2,0.4375\n")
    training = describe_training(TrainingSpec(loss="Charbonnier", curve="losses.csv"), tmp_path)
    content = writers.render(Document("Proposal", training_blocks(training)), format)
    if format in ("docx", "xlsx"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            assert any("/media/" in name for name in archive.namelist())
            content = b"".join(map(archive.read, archive.namelist()))
    for expected in (b"Network Information in Training Stage", b"Charbonnier", b"MISSING", b"0.4375"):
        assert expected in content
