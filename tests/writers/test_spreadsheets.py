import csv
import io
import math

import numpy as np
import openpyxl
import pytest

from nncomplexity import writers
from nncomplexity.document import Document, Number, Table
from nncomplexity.support.errors import InputError
from tests.writers.samples import DOCUMENT, LAYERS, NAME, SHOWN_LAYERS, figure, libreoffice


def workbook(document):
    return openpyxl.load_workbook(io.BytesIO(writers.render(document, "xlsx")))


def csv_rows(document):
    """Quoted fields are read as text, and the others as numbers."""
    text = writers.render(document, "csv").decode()
    return list(csv.reader(io.StringIO(text, newline=""), quoting=csv.QUOTE_NONNUMERIC))


def column(*cells):
    return Document("", [Table("", (), [[cell] for cell in cells])])


def test_xlsx_keeps_numbers_unrounded_and_text_as_text():
    sheet = workbook(DOCUMENT).worksheets[0]
    cells = {row[1].value: row[2] for row in sheet.iter_rows()}
    assert (cells["kMAC/pixel"].value, cells["Mem.T"].value) == (16.8973, 3.25)
    assert (cells["Model"].value, cells["Model"].data_type, cells["Model"].quotePrefix) == (NAME, "s", True)
    assert cells["GPU Type"].fill.fgColor.rgb == "FFFFFF00"
    top = cells["Model"].row
    assert f"A{top}:A{top + 2}" in map(str, sheet.merged_cells.ranges)
    assert "Incomplete." in [cell.value for cell in sheet["A"]]


def test_xlsx_filter_leaves_the_total_out():
    sheet = workbook(DOCUMENT)["Layers"]
    rows = sheet[sheet.auto_filter.ref]
    assert (rows[0][0].value, rows[-1][0].value) == ("Layer", "conv2")


def test_xlsx_writes_as_text_what_excel_cannot_hold_as_a_number():
    sheet = workbook(column(Number(10**17 + 1), Number(math.inf), Number(math.nan))).active
    assert [cell.value for cell in sheet["A"]][-3:] == ["100,000,000,000,000,001", "inf", "nan"]


@pytest.mark.parametrize("text", ["<r><t>x</t></r>", "{=1+1}", "https://example.org", "007", "@a"])
def test_xlsx_interprets_no_text(text):
    cell = workbook(column(text)).active["A"][-1]
    assert (cell.value, cell.data_type, cell.hyperlink) == (text, "s", None)


def test_xlsx_refuses_to_cut_a_text():
    with pytest.raises(InputError, match="32,767 characters"):
        workbook(column("x" * 40_000))


def test_sheet_names_are_legal_distinct_and_telling():
    stages = [f"Network Information in {stage} Stage" for stage in ("Inference", "Training")]
    titles = [*stages, "'a/b[c]'", "A B C", "History", "", "x" * 50, "x" * 50]
    book = workbook(Document("", [*(Table(title, (), [["a"]]) for title in titles), figure()]))
    assert len({name.lower() for name in book.sheetnames}) == len(titles) + 1
    assert "Inference" in book.sheetnames[0] and "Training" in book.sheetnames[1]
    assert len(book["Figures"]._images) == 1


def test_libreoffice_shows_what_the_other_formats_show(tmp_path):
    more = [
        (NAME, Number(-2.5, 1, "MB", lower_bound=True), Number(3, 0, "h; 0")),
        ("zero", Number(0.0, 2, "%", signed=True), Number(-1234.5, 1)),
    ]
    table = Table("", LAYERS.header, [*LAYERS.rows, *more])
    writers.save(tmp_path / "a.xlsx", None, lambda _: Document("", [table]))
    libreoffice(tmp_path / "a.xlsx", "csv:Text - txt - csv (StarCalc):44,34,76")
    rows = list(csv.reader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    assert [row[:3] for row in rows if any(row)] == [
        *SHOWN_LAYERS,
        [NAME, "≥ -2.5 MB", "3 h; 0"],
        ["zero", "+0.00%", "-1,234.5"],
    ]


def test_csv_is_rectangular_and_unrounded_with_units_apart():
    rows = csv_rows(DOCUMENT)
    assert {len(row) for row in rows} == {4}
    for row in (
        ["Mandatory", "Model", f"'{NAME}", ""],
        ["Mandatory", "kMAC/pixel", "≥ 16.8973", ""],
        ["Optional", "Mem.T", 3.25, "MB"],
        ["The divisor is 128×128.", "", "", ""],
        ["Layer", "MACs", "Change (%)", ""],
        ["conv10", 900, -1.256, ""],
    ):
        assert row in rows


@pytest.mark.parametrize("text", ["=A1", "+A1", "-A1", "@A1", "\t=A1", "\r=A1", "  =A1"])
def test_csv_starts_no_formula(text):
    assert csv_rows(column(text))[0][0].startswith("'")


def test_csv_takes_numpy_numbers():
    assert csv_rows(column(Number(np.float64(0.1)), Number(np.int64(7)))) == [[0.1], [7]]
