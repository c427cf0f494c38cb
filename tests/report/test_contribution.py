"""The contribution's table in every format, and the H.274 fields."""

import csv
import io
import json

import docx
import openpyxl
import pytest
from msgspec.structs import replace

from nncomplexity import InputError, profile
from nncomplexity.views.h274 import complexity_fields
from tests.onnx_models import FIXTURES

NAME = "=1+1 <img src=x> a_b&c"
LOOP_FILTER = {"input": "4K", "block": "128x128", "extension": 8, "precision": "16 (I)"}
REQUIRED = (
    "GPU Type",
    "CPU Type",
    "Framework",
    "Network Visualization",
    "Param. Number (Each)",
    "Param. Number (All)",
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contribution")
    (folder / "p.toml").write_text(
        f"""input = "4K"
            title = "A filter"
            cpu_type = "Some CPU"
            other_information = {json.dumps(NAME)}
            [models.{json.dumps(NAME)}]
            path = "{(FIXTURES / "loop_filter.onnx").as_posix()}"
            block = "128x128"
            extension = 8
            [training]
            epochs = 12"""
    )
    profile(folder / "p.toml").save(
        *(folder / f"c.{ending}" for ending in ("docx", "xlsx", "csv", "html", "tex", "md"))
    )
    return folder


def test_word_has_every_row_and_marks_what_is_missing(written):
    document = docx.Document(written / "c.docx")
    rows = {row.cells[1].text: row.cells[2].text for row in document.tables[0].rows}
    assert set(REQUIRED) <= set(rows)
    assert (rows["CPU Type"], rows["Other information"], rows["Param. Number (All)"]) == (
        "Some CPU",
        NAME,
        "205,108",
    )
    assert rows["GPU Type"].startswith("[MISSING")
    assert rows["Multiply Accumulate (kMAC/pixel), block basis"] == "16.897"
    # On whole frames, 128×128 samples are read in place of 144×144.
    assert rows["Multiply Accumulate (kMAC/pixel), frame basis"] == f"{276_846_336 / 144**2 / 1000:.3f}"
    assert rows["Patch size (W×H×T)"].startswith("144×144×1")
    assert "zero" in rows["Border handling"].lower()
    assert len(document.inline_shapes) == 1
    assert any(row.cells[1].text == "Epoch" and row.cells[2].text == "12" for row in document.tables[1].rows)


def test_spreadsheets_hold_unrounded_numbers_and_no_formula(written):
    cells = [cell for sheet in openpyxl.load_workbook(written / "c.xlsx") for row in sheet for cell in row]
    assert any(cell.value == pytest.approx(276_846_336 / 128**2 / 1000, rel=1e-14) for cell in cells)
    assert all(cell.data_type != "f" for cell in cells)
    fields = [
        field for row in csv.reader(io.StringIO((written / "c.csv").read_text("utf-8-sig"))) for field in row
    ]
    assert str(276_846_336 / 128**2 / 1000) in fields
    assert NAME not in fields


@pytest.mark.parametrize("ending", ["html", "tex", "md"])
def test_markup_formats_carry_the_figures_and_no_markup_of_the_user(written, ending):
    text = (written / f"c.{ending}").read_text("utf-8")
    assert "16.897" in text
    assert " <img src=x>" not in text
    assert "a_b&c" not in text


def test_h274_fields_of_lop3():
    report = profile(FIXTURES / "loop_filter.onnx", **LOOP_FILTER)
    assert list(complexity_fields(report.models[0]).values()) == [1, 0, 1, 7, 17, 411]
    assert "SEINNPFCNumKmacOperationsIdc0: 17" in report.render(h274=True)


@pytest.mark.parametrize("parameters", [0, 4095, 4096, 8191, 8192, 10**7])
def test_h274_takes_the_least_code_that_bounds_the_parameters(parameters):
    model = replace(profile(FIXTURES / "luma_filter.onnx", input="8x8").models[0], parameters=parameters)
    least = next(idc for idc in range(1, 53) if parameters <= (2048 << idc) - 1)
    assert complexity_fields(model)["NumParametersIdc"] == least


def test_h274_is_withheld_with_the_per_pixel_figure():
    assert "SEINNPFC" not in profile(FIXTURES / "chroma_filter.onnx", input="4K").render(h274=True)


def test_an_unknown_view_is_refused():
    with pytest.raises(InputError, match="Did you mean 'summary'"):
        profile(FIXTURES / "luma_filter.onnx", input="4K").render("markdown", view="sumary")
