"""A Word table as XML. python-docx finds each cell anew, which takes minutes on a long table."""

from html import escape

from nncomplexity.document import Cell, Missing
from nncomplexity.writers.layout import FONT_SIZES, Grid, clean, is_highlighted

NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
PAGE_WIDTH = 450.0
"""In points: what one-inch margins leave of both A4 and Letter."""
PAGE_HEIGHT = 570.0
"""What leaves room for a heading and a caption on Letter."""
TEXT_WIDTH = 468
MOST_INDENT = 100
TWIPS = 20
PADDING = 1.0
"""In ems, for both sides of a cell."""
MOST_STRETCH = 1.35
KEPT_TOGETHER = 760.0
"""A table up to this height in points is not split. It is more than a page, as heights are estimates."""
SPLITS_FROM = 400
"""A row with more characters may run over a page's end."""

_BORDERS = "".join(
    f'<w:{side} w:val="single" w:sz="4" w:space="0" w:color="000000"/>'
    for side in ("top", "left", "bottom", "right", "insideH", "insideV")
)
STYLE = f"""<w:style {NAMESPACE} w:type="table" w:customStyle="1" w:styleId="ContributionTable">
<w:name w:val="Contribution Table"/><w:basedOn w:val="TableNormal"/>
<w:tblPr><w:tblBorders>{_BORDERS}</w:tblBorders></w:tblPr>
<w:tblStylePr w:type="firstRow"><w:tcPr><w:shd w:val="clear" w:color="auto" w:fill="E7E6E6"/></w:tcPr>
</w:tblStylePr></w:style>"""


def run(text: str, look: str = "") -> str:
    """`text` must be clean."""
    lines = escape(text, quote=False).replace("\n", '</w:t><w:br/><w:t xml:space="preserve">')
    properties = f"<w:rPr>{look}</w:rPr>" if look else ""
    return f'<w:r>{properties}<w:t xml:space="preserve">{lines}</w:t></w:r>'


def paragraph(style: str, runs: str, keep: bool = False, more: str = "") -> str:
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/>{"<w:keepNext/>" * keep}{more}</w:pPr>{runs}</w:p>'


def table_xml(grid: Grid) -> str:
    """The table and its notes."""
    table = grid.table
    fit = grid.fit(PAGE_WIDTH, PADDING, PAGE_HEIGHT)
    points = [(width + PADDING) * fit.font for width in fit.widths]
    stretch = min(PAGE_WIDTH / sum(points), MOST_STRETCH)
    widths = [round(width * stretch * TWIPS) for width in points]
    size = "" if fit.font == FONT_SIZES[0] else f'<w:sz w:val="{round(2 * fit.font)}"/>'
    bound = grid.bound_to_next(fit, KEPT_TOGETHER)

    def cell(column: int, text: str, look: str, keep: bool, properties: str = "") -> str:
        style = "TableNumber" if grid.numeric[column] else "TableText"
        # The paragraph mark has the size too, or an empty cell would make its row taller.
        mark = f"<w:rPr>{size}</w:rPr>" if size and not text else ""
        content = paragraph(style, text and run(text, look), keep, mark)
        return (
            f'<w:tc><w:tcPr><w:tcW w:w="{widths[column]}" w:type="dxa"/>{properties}</w:tcPr>{content}</w:tc>'
        )

    rows = []
    if grid.header:
        bottom = '<w:vAlign w:val="bottom"/>'
        cells = [cell(c, name, f"<w:b/>{size}", True, bottom) for c, name in enumerate(grid.header)]
        rows.append(f"<w:tr><w:trPr><w:cantSplit/><w:tblHeader/></w:trPr>{''.join(cells)}</w:tr>")
    for index, (row, texts, span) in enumerate(zip(table.rows, grid.rows, grid.spans, strict=True)):
        strong = index in table.strong_rows
        keep = index in bound if index + 1 < len(grid.rows) else bool(table.notes)
        cells = [cell(c, text, _look(row[c], strong, size), keep) for c, text in enumerate(texts)]
        if grid.merged:
            merge = {0: "<w:vMerge/>", 1: ""}.get(span, '<w:vMerge w:val="restart"/>')
            cells[0] = cell(0, texts[0] if span else "", _look(row[0], True, size), keep, merge)
        whole = "<w:trPr><w:cantSplit/></w:trPr>" if sum(map(len, texts)) < SPLITS_FROM else ""
        rows.append(f"<w:tr>{whole}{''.join(cells)}</w:tr>")

    indent = min((TEXT_WIDTH * TWIPS - sum(widths)) // 2, MOST_INDENT * TWIPS)
    under_table = f'<w:ind w:left="{indent}" w:right="{indent}"/>'
    notes = "".join(
        paragraph("TableNote", run(clean(note)), keep=number < len(table.notes), more=under_table)
        for number, note in enumerate(table.notes, 1)
    )
    margin = f'w:w="{round(0.4 * PADDING * fit.font * TWIPS)}" w:type="dxa"'
    columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl><w:tblPr><w:tblStyle w:val="ContributionTable"/><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        '<w:jc w:val="center"/><w:tblLayout w:type="fixed"/>'
        f"<w:tblCellMar><w:left {margin}/><w:right {margin}/></w:tblCellMar>"
        f'<w:tblLook w:val="{"0620" if grid.header else "0600"}" w:firstRow="{int(bool(grid.header))}"/>'
        f"</w:tblPr><w:tblGrid>{columns}</w:tblGrid>{''.join(rows)}</w:tbl>{notes}"
    )


def _look(cell: Cell, strong: bool, size: str) -> str:
    """Run properties, in the order that the schema demands."""
    italic = isinstance(cell, Missing) and not cell.required
    highlight = '<w:highlight w:val="yellow"/>' if is_highlighted(cell) else ""
    return f"{'<w:b/>' * strong}{'<w:i/>' * italic}{size}{highlight}"
