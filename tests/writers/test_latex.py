import random
import re

from nncomplexity import writers
from nncomplexity.document import Document, Number, Paragraph, Table
from nncomplexity.writers.latex_text import SYMBOLS
from tests.writers.samples import DOCUMENT, NAME, everywhere, figure, long_table, run


def compiled(folder, name):
    run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", f"{name}.tex", folder=folder)
    assert "Missing character" not in (folder / f"{name}.log").read_text("latin-1")
    return run("pdftotext", "-layout", f"{name}.pdf", "-", folder=folder)


def typeset(folder, *blocks):
    writers.save(folder / "a.tex", None, lambda _: Document("Title", blocks))
    return compiled(folder, "a")


def test_the_file_compiles_alone_and_shows_the_text_as_typed(tmp_path):
    typed = r"""\input{x} 50% #1 $a$ ~^ "q" 'r' `s` --t ,, [u] *"""
    text = typeset(tmp_path, *DOCUMENT.blocks, Paragraph(typed), figure())
    for shown in (NAME, typed, "[MISSING: set gpu_type]", "≥ 16.90", "−1.26%", "276,846,336", "Diagram"):
        assert shown in text
    assert text.count("Mandatory") == 1
    assert r"\toprule" in (tmp_path / "a.tex").read_text()


def test_any_text_compiles_in_any_place(tmp_path):
    chance = random.Random(1)
    alphabet = [*SYMBOLS, *map(chr, range(0x250)), *"\n\n\r  中😀\u0301\ud800⁻₂ﬁệ"]
    texts = ["".join(chance.choices(alphabet, k=25)) for _ in range(25)]
    texts += ["[x]", "*", "\n\nx\n\n", "", " ", "".join(SYMBOLS), "中é"]
    every = Paragraph(" ".join(map(chr, range(0x2300))))
    text = typeset(tmp_path, every, *(block for text in texts for block in everywhere(text).blocks))
    assert "[U+4E2D]é" in text


def test_long_and_wide_tables_lose_nothing(tmp_path):
    essay = Table("Essay", (), [["Other", "word " * 3000], ["Path", "q" * 6000]])
    wide = Table("Wide", [f"C{n}" for n in range(12)], [[Number(123_456_789)] * 12] * 90)
    text = typeset(tmp_path, long_table(200), essay, wide)
    assert re.findall(r"row(\d+)", text) == [str(n) for n in range(200)]
    pages = [page for page in text.split("\f") if "row" in page]
    assert len(pages) > 2 and all("Value" in page for page in pages)
    assert (text.count("word"), text.count("q"), text.count("123,456,789")) == (3000, 6000, 12 * 90)


def test_a_two_column_paper_can_input_it_from_another_folder(tmp_path):
    figures = [figure(f"Curve {n}") for n in range(70)]
    document = Document("Title", [*DOCUMENT.blocks, long_table(100), *figures])
    written = writers.save(tmp_path / "parts" / "my table.tex", None, lambda _: document)
    packages = [
        line[1:] for line in written[0].read_text().splitlines() if line.startswith(r"%   \usepackage")
    ]
    paper = [r"\documentclass[twocolumn]{article}", *packages, r"\usepackage{lmodern}\begin{document}Before."]
    (tmp_path / "paper.tex").write_text("\n".join([*paper, r"\input{parts/my table}After.\end{document}"]))
    text = compiled(tmp_path, "paper")
    assert all(word in text for word in ("Before.", "276,846,336", "row99", "Curve 69", "After."))
    assert len(written) == 71 and "Title" not in text


def test_similar_names_do_not_share_figures(tmp_path):
    document = Document("", [figure()])
    pictures = [writers.save(tmp_path / name, None, lambda _: document)[1] for name in ("a b.tex", "a-b.tex")]
    assert pictures[0] != pictures[1]


def test_standard_output_refers_to_no_file():
    assert b"includegraphics" not in writers.render(Document("", [figure()]), "latex")
