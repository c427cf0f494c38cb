import io

import docx
import pytest
from docx.enum.text import WD_COLOR_INDEX
from docx.shared import Inches

from nncomplexity import writers
from nncomplexity.document import Document, Number, Table
from tests.writers.samples import DOCUMENT, NAME, SHOWN_LAYERS, figure, libreoffice, long_table, run


def read(document):
    return docx.Document(io.BytesIO(writers.render(document, "docx")))


def test_tables_are_native_and_styled():
    layers = read(DOCUMENT).tables[1]
    assert [[cell.text for cell in row.cells] for row in layers.rows] == SHOWN_LAYERS
    assert layers.style.name == "Contribution Table"
    assert [cell.paragraphs[0].style.name for cell in layers.rows[1].cells[:2]] == [
        "Table Text",
        "Table Number",
    ]
    assert [row.cells[0].paragraphs[0].runs[0].bold for row in layers.rows[-2:]] == [None, True]


def test_groups_are_merged_and_only_required_gaps_are_highlighted():
    inference = read(DOCUMENT).tables[0]
    assert [row.tc_lst[0].vMerge for row in inference._tbl.tr_lst] == [
        *("restart", "continue", "continue"),
        *("restart", "continue"),
    ]
    runs = [row.cells[2].paragraphs[0].runs[0] for row in inference.rows]
    assert [run.text for run in runs if run.font.highlight_color == WD_COLOR_INDEX.YELLOW] == [
        "[MISSING: set gpu_type]"
    ]
    assert (runs[0].text, runs[2].text) == (NAME, "≥ 16.90")


def test_tables_without_titles_stay_apart():
    table = Table("", (), [["a"]])
    tags = [part.tag.rpartition("}")[2] for part in read(Document("", [table, table])).element.body]
    assert tags[-4:] == ["tbl", "p", "tbl", "sectPr"]


@pytest.mark.parametrize("size", [(3000, 400), (400, 3000)])
def test_large_figures_fit_the_page_undistorted(size):
    [picture] = read(Document("", [figure(size=size)])).inline_shapes
    assert picture.width <= Inches(6.5) and picture.height <= Inches(8.5)
    assert picture.width / picture.height == pytest.approx(size[0] / size[1], rel=1e-3)


def test_a_small_figure_keeps_its_size():
    [picture] = read(Document("", [figure(size=(300, 200))])).inline_shapes
    assert (picture.width, picture.height) == (Inches(3), Inches(2))


def test_libreoffice_repeats_the_header_and_breaks_no_number(tmp_path):
    wide = Table("Wide", [f"Column {n}" for n in range(9)], [[Number(123_456_789_012)] * 9])
    document = Document(NAME, [wide, figure(), long_table(120)])
    writers.save(tmp_path / "a.docx", None, lambda _: document)
    libreoffice(tmp_path / "a.docx", "pdf")
    text = run("pdftotext", "-layout", "a.pdf", "-", folder=tmp_path)
    pages = [page for page in text.split("\f") if "row" in page]
    assert len(pages) > 2 and all("Value" in page for page in pages)
    assert text.count("123,456,789,012") == 9
    assert NAME in text and "Table 2. Long" in text and "Figure 1. Diagram" in text
