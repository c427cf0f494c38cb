import random

import pytest

from nncomplexity.support import csv_files
from nncomplexity.support.csv_files import read_table
from nncomplexity.support.errors import InputError
from nncomplexity.views.plots import Series, line_plot


@pytest.fixture
def read(tmp_path):
    def sheet(text, known=()):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_table(tmp_path / "table.csv", known)

    return sheet


@pytest.mark.parametrize("known", [(), ("step", "train_loss")])
@pytest.mark.parametrize(
    "text",
    [
        "step,train loss\n1000,0.5\n2000,0.25\n",
        "\ufeffStep;Train Loss\r\n1000;0,5\r\n\r\n2000;0,25",
        "sep=;\nRun 7, lr 0.1;\n;\nstep;train_loss;\n1 000;5e-1;\n2 000;0,25;\n",
        'STEP,TRAIN-LOSS\n"1,000",0.5\n"2,000",.25\n',
        "# step\ttrain_loss\n1000\t0.5\n# resumed\n2000\t0.25\n",
        "# step train_loss\n1000 0.5\n2000 0.25\n",
        "# step train_loss\n1 1000 0.5\n2 2000 0.25\n",
        "step  train_loss\n----  ----------\n1000  0.5\n2000  0.25\n",
        "| step | train loss |\n|---|---|\n| 1000 | 0.5 |\n| 2000 | 0.25 |\n",
        "step,train_loss\r1000,0.5\rstep,train_loss\r2000,0.25\r",
    ],
)
def test_forms_of_one_table(read, text, known):
    sheet = read(text, known)
    assert sheet.numbers(sheet.column("step")) == [1000, 2000]
    assert sheet.numbers(sheet.column("loss", "train_loss")) == [0.5, 0.25]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.234,5;1\n2.000;2", [1234.5, 2000]),
        ("a;b\n1,234;1\n2,000;2", [1.234, 2]),
        ("a\tb\n1,234\t0,5\n-\t2", [1.234, None]),
        ("a,b\n1.234,1\ninf,2", [1.234, float("inf")]),
    ],
)
def test_the_other_cells_tell_the_decimal_mark(read, text, expected):
    assert read(text).numbers(0) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a\tb\n1,234\t1\n2,000\t2", "line 2.*decimal mark or a thousands separator"),
        ("a;b\n1.234;0,5\n2.000;2", "decimal mark or a thousands separator"),
        ("a;b\n1.5;1\n2.5;1\n2,5;2", "line 4.*not a number"),
        ("a,b\n1,5,2,5\n", "4 cells.*decimal commas"),
        ("a b c\n1 2 3\n1   3\n", "line 3 has 2 cells.*commas or tabs"),
        ("a,a\n1,2\n", "2 columns named"),
        ("a,b\n", "no table"),
        ("", "no table"),
        ("a,b\n1,2\0", "not a text table"),
    ],
)
def test_what_cannot_be_read_safely(read, text, words):
    with pytest.raises(InputError, match=words):
        sheet = read(text, "ab")
        sheet.numbers(sheet.column("a"))


@pytest.mark.parametrize("ys", [[1, 20, 400], [0, 1, 2]], ids=["logarithmic", "linear after all"])
def test_a_plot_is_repeatable_and_keeps_users_text(ys):
    series = [Series("_a $\\bad{$", [1, 2, 3], ys), Series("b", [5], [1])]
    figure = line_plot("Title", "x $^$", "y", series, log_y=True, steps=True)
    svg = figure.draw("svg")
    assert svg == figure.draw("svg") and figure.draw("pdf") == figure.draw("pdf")
    assert b"_a $\\bad{$" in svg and b"mathdefault" not in svg


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_way_to_numbers_agrees_with_the_careful_one(read, monkeypatch, seed):
    def outcome(text):
        try:
            return repr(read(text, "ab").numbers(0))
        except InputError as error:
            return str(error)

    chance = random.Random(seed)
    cells = [
        "1",
        "",
        "1.5",
        "1,5",
        "1.234",
        "1,234",
        "-.5e3",
        "nan",
        "inf",
        "1e999",
        "1_0",
        "٣",
        "1 000",
        "-",
    ]
    texts = ["a\tb\n" + "".join(f"{cell}\t1\n" for cell in chance.choices(cells, k=2)) for _ in range(10)]
    quick = list(map(outcome, texts))
    monkeypatch.setattr(csv_files, "_plain_numbers", lambda _: None)
    assert quick == list(map(outcome, texts))
