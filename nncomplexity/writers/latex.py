"""LaTeX with booktabs. One file both compiles alone and can be read into a paper with \\input."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from nncomplexity.document import (
    Block,
    Bullets,
    Cell,
    Code,
    Document,
    Figure,
    Heading,
    Missing,
    Number,
    Paragraph,
    Table,
)
from nncomplexity.writers.latex_text import escape
from nncomplexity.writers.layout import INDENT, LEADING, Fit, Grid, is_highlighted, one_line

PAGE_WIDTH = 440.0
"""In points. Less than the page has, since Latin Modern is wider than the font that `Grid` measures."""
WIDER = 1.09
BOLD = 1.15
COLUMN_WIDTH = 230.0
"""A wider table spans both columns of a paper."""
TALLEST_FLOAT = 580.0
PAGE_HEIGHT = 730.0
PADDING = 1.0
MOST_LINES = 25
"""LaTeX breaks a page between rows only, so a cell with more lines goes on in another row."""
MOST_FLOATS = 40
"""LaTeX stops when about 50 floats wait for a page."""

OPENING = r"""% Compile this file with pdflatex, or \input it into a paper whose preamble has:
%   \usepackage[T1]{fontenc}
%   \usepackage{array,booktabs,graphicx,longtable,xcolor}
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\nnctitle#1{}\def\nncend{}
\else
  \documentclass[a4paper]{article}
  \usepackage[T1]{fontenc}
  \usepackage{lmodern,array,booktabs,graphicx,longtable,xcolor,float}
  \usepackage[margin=2cm]{geometry}
  \renewenvironment{table*}{\begin{table}}{\end{table}}
  \floatplacement{table}{H}\floatplacement{figure}{H}
  \setlength{\parindent}{0pt}\setlength{\parskip}{4pt}\raggedbottom\sloppy
  \def\nnctitle#1{\section*{\raggedright #1}}\def\nncend{\end{document}}
  \begin{document}
\fi
"""
UNDER_TABLE = (
    r"\edef\nncwidth{\the\dimexpr\ifdim\wd0>0.6\linewidth\wd0 \else0.6\linewidth\fi\relax}"
    r"\begin{minipage}{\nncwidth}"
)
SHRUNK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def write(document: Document, pictures: Sequence[str] = ()) -> bytes:
    """`pictures` are the paths of the figures' files. Without them, there are no figures."""
    paths = iter(pictures)
    parts = [f"{OPENING}\\nnctitle{{{_line(document.title)}}}"]
    floats = 0
    for block in (document if pictures else document.without_pictures()).blocks:
        parts.append(_figure(block.title, next(paths)) if isinstance(block, Figure) else _block(block))
        if isinstance(block, Table | Figure) and (floats := floats + 1) % MOST_FLOATS == 0:
            parts.append(r"\clearpage")
    return "\n\n".join([*filter(None, parts), "\\nncend\n"]).encode("ascii")


def _line(text: str) -> str:
    return escape(one_line(text))


def _block(block: Block) -> str:
    match block:
        case Table():
            return _table(block.indented(INDENT))
        case Heading(text):
            return f"\\subsection*{{\\raggedright {_line(text)}}}"
        case Paragraph(text, warning):
            return f"\\noindent\\textcolor{{red}}{{\\textbf{{{escape(text)}}}}}" if warning else escape(text)
        case Bullets(title, items):
            entries = "".join(f"\\item {escape(item)}\n" for item in items)
            return _titled(title, f"\\begin{{itemize}}\n{entries}\\end{{itemize}}" if items else "")
        case Code(title, lines):
            code = "".join(f"\\mbox{{}}{escape(line)}\\par\n".replace("  ", "\\ \\ ") for line in lines)
            look = r"\small\ttfamily\frenchspacing\raggedright\setlength{\parskip}{0pt}"
            return _titled(title, f"{{{look}\n{code}}}")
        case _:
            return ""


def _titled(title: str, body: str) -> str:
    return f"\\subsubsection*{{\\raggedright {_line(title)}}}\n{body}" if title else body


def _caption(title: str) -> str:
    return f"\\caption{{{_line(title)}}}" if title else ""


def _figure(title: str, path: str) -> str:
    # \CurrentFilePath finds the picture when a paper reads this file from another folder.
    return rf"""\begin{{figure}}\centering
\edef\nncfile{{\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi {path}}}
\sbox0{{\includegraphics{{\nncfile}}}}\edef\nncwidth{{\the\ifdim\wd0>\linewidth\linewidth\else\wd0 \fi}}
\includegraphics[width=\nncwidth,height=0.85\textheight,keepaspectratio]{{\nncfile}}
{_caption(title)}
\end{{figure}}"""


def _table(table: Table) -> str:
    grid = Grid(table, BOLD)
    notes = "".join(f"{escape(note)}\\par\n" for note in table.notes)
    notes = notes and f"\\smallskip{{\\footnotesize\\raggedright\\setlength{{\\parskip}}{{0pt}}\n{notes}}}"
    if not grid.columns:
        return _titled(table.title, notes)
    fit = grid.fit(PAGE_WIDTH, PADDING, TALLEST_FLOAT)
    font = (
        f"\\fontsize{{{fit.font:g}}}{{{fit.font * LEADING:g}}}\\selectfont\\frenchspacing"
        f"\\setlength{{\\tabcolsep}}{{{PADDING / 2:g}em}}"
    )
    total = sum(fit.widths) + PADDING * grid.columns
    if grid.is_taller(fit, TALLEST_FLOAT):
        return _long_table(grid, fit, font, total * fit.font / PAGE_WIDTH, notes)
    wraps = fit.wraps or any("\n" in text for row in [grid.header, *grid.rows] for text in row)
    columns = _columns(grid, [f"{width * WIDER:.2f}em" if wraps else "" for width in fit.widths])
    kind = "table*" if total * fit.font > COLUMN_WIDTH else "table"
    lines = [
        f"\\begin{{{kind}}}\\centering",
        _caption(table.title) + "\\smallskip",
        f"\\sbox0{{{font}{SHRUNK}",
        f"\\begin{{tabular}}{{{columns}}}",
        _head(grid, wraps),
        *_rows(grid, fit, wraps, "\\midrule"),
        "\\bottomrule",
        "\\end{tabular}}}\\usebox0\\par",
        notes and f"{UNDER_TABLE}\n{notes}\\end{{minipage}}",
        f"\\end{{{kind}}}",
    ]
    return "\n".join(filter(None, lines))


def _long_table(grid: Grid, fit: Fit, font: str, share: float, notes: str) -> str:
    """Fixed widths, so that one run of pdflatex aligns all pages."""
    total = sum(fit.widths) + PADDING * grid.columns
    shares = [min(share, 0.999) * (width + PADDING) / total for width in fit.widths]
    columns = _columns(grid, [f"\\dimexpr{part:.4f}\\linewidth-2\\tabcolsep" for part in shares])
    caption, head = _caption(grid.table.title), _head(grid, True)
    lines = [
        # longtable refuses two columns.
        r"\csname if@twocolumn\endcsname\onecolumn\def\nncresume{\twocolumn}\else\def\nncresume{}\fi",
        f"{{{font}\\setlength{{\\LTcapwidth}}{{\\linewidth}}\\setlength{{\\LTpost}}{{0pt}}",
        f"\\begin{{longtable}}{{{columns}}}",
        # Without a header, only this hidden row gives the rules their width in the first run.
        "" if grid.header else f"{' & '.join('~' for _ in grid.numeric)}\\kill",
        caption and f"{caption}\\\\",
        f"{head}\n\\endfirsthead\n{head}\n\\endhead\n\\bottomrule\n\\endfoot",
        *_rows(grid, fit, True, "\\addlinespace"),  # A rule would double the one at a page's end.
        "\\end{longtable}" + ("" if caption else "\\addtocounter{table}{-1}") + "}",
        notes,
        "\\nncresume",
    ]
    return "\n".join(filter(None, lines))


def _columns(grid: Grid, widths: list[str]) -> str:
    return "".join(
        f">{{\\ragged{'left' if numeric else 'right'}\\arraybackslash}}p{{{width}}}"
        if width
        else "lr"[numeric]
        for numeric, width in zip(grid.numeric, widths, strict=True)
    )


def _head(grid: Grid, wraps: bool) -> str:
    names = " & ".join(escape(name, wraps) for name in grid.header)
    return f"\\toprule\n{names} \\\\\n\\midrule" if grid.header else "\\toprule"


def _rows(grid: Grid, fit: Fit, wraps: bool, separator: str) -> Iterator[str]:
    bound = grid.bound_to_next(fit, PAGE_HEIGHT)
    for index, (row, texts, span) in enumerate(zip(grid.table.rows, grid.rows, grid.spans, strict=True)):
        strong = index in grid.table.strong_rows
        starts_part = span > 0 if grid.merged else strong and index == len(grid.rows) - 1
        if index and starts_part:
            yield separator
        shown = [texts[0] if span else "", *texts[1:]]
        for parts in zip_longest(*map(_pieces, shown, fit.widths), fillvalue=""):
            cells = (_cell(cell, part, strong, wraps) for cell, part in zip(row, parts, strict=True))
            yield " & ".join(cells) + (" \\\\*" if index in bound and max(map(len, texts)) < 100 else " \\\\")


def _pieces(text: str, width: float) -> list[str]:
    """`text` in parts of at most about MOST_LINES lines."""
    characters = max(2, int(1.6 * width))
    if len(text) <= characters * 4 and "\n" not in text:
        return [text]
    lines = re.findall(
        rf"(?s)[^\n]{{0,{characters}}}\n|.{{1,{characters}}}(?: |\Z)|.{{1,{characters}}}", text
    )
    return ["".join(lines[at : at + MOST_LINES]).strip() for at in range(0, len(lines), MOST_LINES)]


def _cell(cell: Cell, text: str, strong: bool, wraps: bool) -> str:
    if not text:
        return ""
    if isinstance(cell, Number):
        source = escape(re.sub("^(≥ )?-", "\\1−", text).replace(" ", "\xa0"), breakable=False)
    else:
        source = escape(text, wraps)
    if is_highlighted(cell):
        return f"\\leavevmode\\textcolor{{red}}{{{source}}}"
    if isinstance(cell, Missing):
        source = f"\\textit{{{source}}}"
    return f"\\textbf{{\\boldmath {source}}}" if strong else source
