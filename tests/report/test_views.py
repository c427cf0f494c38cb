"""What the contribution holds, and what it leaves to the full view."""

import csv
import io
import re

import docx
import openpyxl
import pytest
import torch

from nncomplexity import profile
from nncomplexity.cli.commands.results import command as results_command
from nncomplexity.ctc.schema import ResultsSpec
from nncomplexity.ctc.sequences import CLASSES
from nncomplexity.report.training import Curve, Line, Training
from nncomplexity.views.training import training_blocks
from tests.border.networks import Net
from tests.diagram.test_families import report_of, residual
from tests.onnx_models import FIXTURES
from tests.report.proposals import SAVINGS, with_results
from tests.writers.samples import libreoffice, run


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return profile(with_results(tmp_path_factory.mktemp("views"), ["loop_filter"]))


def rows_of(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def pages_of(report, folder):
    report.save(folder / "a.docx")
    libreoffice(folder / "a.docx", "pdf")
    return run("pdftotext", "-layout", "a.pdf", "-", folder=folder).split("\f")[:-1]


def test_word_has_two_pictures_and_the_compact_summaries(report, tmp_path):
    report.save(tmp_path / "a.docx")
    word = docx.Document(tmp_path / "a.docx")
    assert len(word.inline_shapes) == 2 and len(word.tables) == 5
    for table, counted in zip(
        word.tables[2:4], (["A1", "A2", "B", "C", "E"], ["A1", "A2", "B", "C"]), strict=True
    ):
        savings = [SAVINGS[name] for name in counted for _ in CLASSES[name]]
        expected = [
            [f"Class {name}", f"-{SAVINGS[name]}.00%"] for name in ("A1", "A2", "B", "C", "E", "D", "F")
        ]
        expected.insert(5, ["Overall", f"-{sum(savings) / len(savings):.2f}%"])
        if "E" not in counted:
            expected[4][1] = ""
        assert [row[:2] for row in rows_of(table)[1:]] == expected


def test_the_full_view_adds_sequences_points_and_layers(report):
    details = ("Tango2", "rate points", "Layers of m0", "Columns read")
    brief, full = report.render("markdown"), report.render("markdown", view="full")
    assert [(text in brief, text in full) for text in details] == [(False, True)] * len(details)
    assert all(text in report.render("csv") for text in details)


@pytest.mark.parametrize(
    ("keys", "view", "plots", "has_points"),
    [
        ("", "contribution", 0, False),
        ("plots = true\npoints = true", "contribution", 3, True),
        ("", "full", 3, True),
        ("plots = false\npoints = false", "full", 0, False),
    ],
)
def test_the_proposal_chooses_plots_and_points(tmp_path, keys, view, plots, has_points):
    report = profile(with_results(tmp_path, ["luma_filter"], keys, classes=["E"]))
    blocks = report._document("docx", view=view).blocks
    titles = [getattr(block, "title", "") for block in blocks]
    assert sum(title.startswith("Rate and distortion") for title in titles) == plots
    assert ("AI rate points" in titles) == has_points


def test_every_option_of_the_command_is_a_key_of_the_proposal():
    names = {parameter.name for parameter in results_command.params} - {"saved", "format", "outputs", "debug"}
    assert names <= set(ResultsSpec.__struct_fields__)


def test_values_may_be_typed_as_on_the_command_line(tmp_path):
    keys = 'QPs = "22,27,32,37"\nclass = "Mine=BQMall,Cactus"\noverall = "Mine"\ngpu-time = "2 s"'
    results = profile(with_results(tmp_path, ["luma_filter"], keys)).results
    table = results.configurations["RA"]
    assert table.overall.bd_rate["y"] == pytest.approx(-(SAVINGS["B"] + SAVINGS["C"]) / 2)
    assert (len(table.sequences["Cactus"].test), results.test.gpu_time) == (4, "2 s")


def test_a_partial_class_names_its_sequences(tmp_path):
    text = profile(with_results(tmp_path, ["luma_filter"], 'sequences = "BQMall"')).render("markdown")
    assert "| Class C (partial) | -4.00% |" in text and "Overall (partial)" in text
    assert "Class C has 1 of its 4 sequences: BQMall." in text


@pytest.mark.parametrize("format", ["markdown", "latex"])
def test_no_option_or_folder_reaches_the_contribution(tmp_path, format):
    proposal = with_results(tmp_path, ["super_resolution", "super_resolution"])
    (tmp_path / "test.csv").write_text((tmp_path / "test.csv").read_text().rpartition("\n")[0])
    report = profile(proposal)
    author, readers = report.render("text", view="full"), report.render(format).replace("{\\kern0pt}", "")
    assert re.search("--[a-z]", author) and tmp_path.parent.name in author
    assert not re.search("--[a-z]", readers) and tmp_path.parent.name not in readers
    assert "INCOMPLETE" in readers and "QP 42" in readers


@pytest.mark.parametrize("operator", ["GlobalAveragePool", "Mystery"])
def test_no_node_name_reaches_the_contribution(operator):
    net = Net(1, 1, 8, 8)
    model = net.model(net.op("Mul", "x", net.op(operator, net.conv("x"))))
    for node in model.graph.node:
        node.name = f"secret{node.op_type}"
    report = profile(model, block="8x8")
    assert "secret" in report.render("text")
    assert "secret" not in report.render("markdown") and operator in report.render("markdown")


def test_the_worst_path_is_named_without_its_place_in_the_code():
    class Gated(torch.nn.Conv2d):
        def forward(self, x):
            return super().forward(x) if x.mean() > 0 else x

    report = profile(Gated(1, 1, 3, padding=1), torch.zeros(1, 1, 16, 16))
    assert "test_views.py" in report.render("text")
    assert "worst path is charged: 0.009 kMAC/pixel." in report.render("markdown")


@pytest.mark.parametrize(("format", "on_standard_error"), [("markdown", True), ("text", False)])
def test_the_author_sees_a_note_once(cli, tmp_path, format, on_standard_error):
    report = profile(FIXTURES / "luma_filter.onnx", input="4K")
    report.models[0].notes.append("A stage is left out.")
    report.save(tmp_path / "a.json")
    result = cli("report", tmp_path / "a.json", "--format", format)
    assert ("A stage" in result.stderr, "A stage" in result.stdout) == (
        on_standard_error,
        not on_standard_error,
    )


@pytest.mark.parametrize(("per", "picture"), [("input", "input picture"), ("output", "largest picture")])
def test_the_divisor_of_a_total_is_named_where_pictures_differ(per, picture):
    files = [FIXTURES / f"{name}.onnx" for name in ("luma_filter", "super_resolution")]
    assert f"A total is divided by the {picture}" in profile(files, input="64x64", per=per).render("markdown")
    assert "A total is" not in profile(files[:1] * 2, input="64x64", per=per).render("markdown")


def test_an_assumption_of_several_models_is_said_once():
    path = FIXTURES / "luma_filter.onnx"
    assert profile([path] * 3, input="100x100", pad_to=64).render("markdown").count("is padded to") == 1


def test_a_family_shares_one_border_description():
    text = report_of(a=residual(4, 3), b=residual(8, 5)).render("markdown")
    assert text.count("Receptive field") == 1
    assert "(5 to 7 layers). Receptive field: 11×11 to 15×15" in text


def test_models_on_different_blocks_keep_their_own_border_descriptions(tmp_path):
    proposal = with_results(tmp_path, ["luma_filter", "luma_filter_large"])
    assert profile(proposal).render("markdown").count("Receptive field") == 1
    proposal.write_text(proposal.read_text().replace("[models.m0]", "[models.m0]\nextension = 4"))
    assert profile(proposal).render("markdown").count("Receptive field") == 2


def test_subtotals_name_the_models_that_they_leave_out(tmp_path):
    proposal = with_results(tmp_path, ["luma_filter", "loop_filter"])
    proposal.write_text(proposal.read_text().replace("[models.m0]", '[models.m0]\nplanes = "luma"'))
    note = "The luma subtotal leaves out the models that are for all planes: m1."
    assert note in profile(proposal).render("markdown")


def test_many_learning_curves_are_one_picture():
    curves = [Curve(f"run {number}", "Epoch", [Line("L1", [1, 2], [2, 1])]) for number in range(12)]
    _, figure = training_blocks(Training(curves=curves), points=False)
    drawn = figure.draw("svg").decode()
    assert all(f"<!-- {curve.name} -->" in drawn for curve in curves) and drawn.count("<!-- L1 -->") == 1


def test_a_markdown_file_links_its_pictures(report, tmp_path):
    report.save(tmp_path / "my notes.md")
    links = re.findall(r"!\[(.*)\]\((\S+)\)", (tmp_path / "my notes.md").read_text("utf-8"))
    assert [title for title, _ in links] == ["Network visualization: m0", "Learning curve"]
    assert all(b"<svg" in (tmp_path / path).read_bytes() for _, path in links)
    printed = report.render("markdown")
    assert "![" not in printed and "Network of m0" in printed and "Points of the learning curve" in printed


def test_modules_add_up_at_each_level_in_spreadsheets(tmp_path):
    report = profile(FIXTURES / "loop_filter.onnx", input="4K", block="128x128", extension=8)
    report.save(tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx")["Modules of loop_filter"]
    column = next(cell.column for row in sheet for cell in row if cell.value == "MACs")
    cells = [row[column - 1] for row in sheet if row[column - 1].data_type == "n" and row[column - 1].value]
    *seen, total = [cell.value for cell in cells if not sheet.row_dimensions[cell.row].hidden]
    assert sum(seen) == total == 276_846_336 and len(seen) + 1 < len(cells)
    rows = list(csv.reader(io.StringIO(report.render("csv"))))
    first = next(index for index, row in enumerate(rows) if row[0] == "Module")
    last = next(index for index in range(first, len(rows)) if rows[index][0] == "Total")
    macs, level = rows[first].index("MACs"), rows[first].index("Level")
    assert sum(int(row[macs]) for row in rows[first + 1 : last] if row[level] == "0") == total


def test_one_filter_takes_four_pages(report, tmp_path):
    assert len(pages_of(report, tmp_path)) <= 4


def test_twelve_models_take_seven_pages_and_no_table_is_split(tmp_path):
    files = ["loop_filter", "luma_filter", "luma_filter_large", "luma_filter_int8"] * 3
    pages = pages_of(profile(with_results(tmp_path, files)), tmp_path)
    assert len(pages) <= 7
    for title, last in (
        ("in Inference Stage", "Other information"),
        ("Table 2. Complexity of each model", "Total  "),
        ("in Training Stage", "Other information"),
        ("Random access", "Class F"),
    ):
        (page,) = [page for page in pages if title in page]
        assert last in page.partition(title)[2]
