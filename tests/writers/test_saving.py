import csv
import io
import json
import subprocess
import sys
from collections import Counter

import docx
import lxml.html
import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nncomplexity import writers
from nncomplexity.cli.output import Output
from nncomplexity.document import Bullets, Code, Document, Figure, Number, Table
from nncomplexity.support.errors import InputError, MissingExtraError
from nncomplexity.writers.layout import Grid
from tests.writers.samples import DOCUMENT, LAYERS, NAME, everywhere, figure

TABLE_FORMATS = [format for format in writers.FORMATS if format != "json"]


def texts(document, format):
    """Each piece of text, as another library reads it back."""
    content = writers.render(document, format)
    if format == "docx":
        paragraphs = docx.Document(io.BytesIO(content)).element.xpath("//w:p")
        return ["".join(paragraph.xpath(".//w:t/text()")) for paragraph in paragraphs]
    if format == "xlsx":
        book = openpyxl.load_workbook(io.BytesIO(content))
        return [cell.value for sheet in book for row in sheet for cell in row if cell.data_type == "s"]
    if format == "csv":
        return [field for row in csv.reader(io.StringIO(content.decode())) for field in row]
    page = lxml.html.fromstring(content)
    return [part.text_content() for part in page.xpath("//h1|//h2|//h3|//p|//th|//td|//li|//code")]


def undrawable(title):
    def draw(format):
        raise MissingExtraError("Install the plots extra.")

    return Figure(title, draw)


@pytest.mark.parametrize("format", ["docx", "xlsx", "csv", "html"])
@settings(max_examples=10)
@given(text=st.text("<>&\"'=+-@;,/\\{}w:é中😀", min_size=3))
@example(text=NAME)
def test_text_stays_text_in_every_place(format, text):
    assert sum(text in piece for piece in texts(everywhere(text), format)) == 11


@pytest.mark.parametrize("format", ["docx", "xlsx", "csv", "html"])
def test_characters_that_files_cannot_hold_are_replaced(format):
    assert "a b c\ufffd" in texts(everywhere("a\x00b\x1bc\udcff"), format)


@pytest.mark.parametrize("format", TABLE_FORMATS)
def test_empty_blocks_are_no_fault(format):
    blocks = [Table("", (), []), Table("", ["A"], [], sortable=True), Bullets("", []), Code("", []), LAYERS]
    assert len(writers.render(Document("", blocks), format)) > len(writers.render(Document("", []), format))


def test_a_line_break_stays_inside_its_cell():
    document = Document("", [Table("", ["A", "B"], [["x", "one\ntwo"]])])
    assert b"| x | one<br>two |" in writers.render(document, "markdown")
    assert writers.render(document, "text").decode().splitlines()[-2:] == ["x    one", "     two"]


@given(st.lists(st.text("aW i", max_size=200) | st.integers(0, 10**15).map(Number), min_size=1, max_size=15))
def test_columns_fit_the_page(row):
    fit = Grid(Table("", (), [row])).fit(450, 1)
    assert (sum(fit.widths) + len(row)) * fit.font <= 450.001


def test_the_ending_chooses_the_format(tmp_path):
    writers.save(str(tmp_path / "a.JSON"), {"macs": 3}, lambda _: DOCUMENT)
    writers.save(tmp_path / "a.csv", None, lambda _: DOCUMENT)
    assert json.loads((tmp_path / "a.JSON").read_text()) == {"macs": 3}
    assert (tmp_path / "a.csv").read_bytes().startswith(b'\xef\xbb\xbf"Complexity"')
    with pytest.raises(InputError, match=r"\.docx"):
        writers.save(tmp_path / "a.doc", None, lambda _: DOCUMENT)


def test_a_picture_file_gets_the_first_figure_with_its_format(tmp_path):
    def document_for(format):
        plot, diagram = Figure("A", lambda _: b"plot"), Figure("B", lambda _: format.encode(), ("svg", "dot"))
        return Document("", [plot, diagram])

    Output(None, [tmp_path / "a.svg", tmp_path / "a.dot"]).write(None, document_for)
    assert [(tmp_path / name).read_bytes() for name in ("a.svg", "a.dot")] == [b"plot", b"dot"]
    with pytest.raises(InputError, match=r"no figure to write as \.dot\. Use \.svg, \.png, \.pdf"):
        writers.render(Document("", [figure()]), "dot")


def test_one_run_draws_each_figure_once(tmp_path):
    calls = Counter()

    def counted(width):
        def draw(format):
            calls[width, format] += 1
            return figure(size=(width, 10)).draw(format)

        return Figure("The same title", draw)

    outputs = [
        tmp_path / f"a.{ending}" for ending in ("docx", "xlsx", "png", "html", "svg", "tex", "pdf", "md")
    ]
    Output(None, outputs).write(None, lambda _: Document("", [counted(10), counted(20)]))
    assert calls == {(width, format): 1 for width in (10, 20) for format in ("png", "svg", "pdf")}


def test_without_plots_tables_are_written_with_one_message(tmp_path, capsys):
    document = Document("", [undrawable("Diagram"), undrawable("Curve"), LAYERS])
    outputs = [tmp_path / f"a.{ending}" for ending in ("docx", "xlsx", "html", "tex")]
    Output(None, outputs).write(None, lambda _: document)
    assert capsys.readouterr().err.count("Install the plots extra.") == 1
    assert sorted(tmp_path.iterdir()) == sorted(outputs)
    shown = texts(document, "docx")
    assert "276,846,336" in shown
    assert '[MISSING: figure "Diagram", "Curve". Install the plots extra.]' in shown


def test_a_picture_that_cannot_be_drawn_fails_after_the_tables(tmp_path, capsys):
    output = Output(None, [tmp_path / "a.svg", tmp_path / "a.docx"])
    with pytest.raises(MissingExtraError):
        output.write(None, lambda _: Document("", [undrawable("Diagram"), LAYERS]))
    assert [path.name for path in tmp_path.iterdir()] == ["a.docx"]
    assert "Install" not in capsys.readouterr().err  # The error itself says it.


def test_libraries_are_imported_only_when_used():
    script = (
        "import sys; from nncomplexity import writers, document; import nncomplexity.cli.output;"
        "[writers.render(document.Document('', []), f) for f in ('csv', 'html', 'latex')];"
        "print({'docx', 'xlsxwriter', 'matplotlib', 'tabulate'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("format", ["text", "markdown"])
@pytest.mark.parametrize(
    "name", ["::error::x", "a\n  ::error::x", "a " * 50 + "::error::x", "a ##vso[task.x]"]
)
def test_no_name_is_a_command_to_a_ci_system(format, name):
    lines = writers.render(everywhere(name), format).decode().splitlines()
    assert not any(line.lstrip().startswith("::") or "##vso[" in line for line in lines)


@pytest.mark.parametrize(("rows", "font"), [(20, 10), (45, 8), (90, 10)])
def test_a_table_gets_a_smaller_font_only_if_it_then_fits_the_page(rows, font):
    assert Grid(Table("", (), [["x"]] * rows)).fit(450, 1, height=570).font == font
