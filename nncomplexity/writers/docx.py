"""Word: native tables, named styles and numbered captions, in the font of JVET contributions."""

import io
from collections import Counter
from datetime import datetime, timezone
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.image.image import Image
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import qn
from docx.oxml.shape import CT_Inline
from docx.shared import Inches, Pt

from nncomplexity.document import Block, Bullets, Code, Document, Figure, Heading, Paragraph, Table
from nncomplexity.writers.docx_table import (
    NAMESPACE,
    PAGE_HEIGHT,
    PAGE_WIDTH,
    STYLE,
    paragraph,
    run,
    table_xml,
)
from nncomplexity.writers.layout import INDENT, Grid, clean

LONGEST_PROPERTY = 255
LEFT, CENTRE, RIGHT = WD_ALIGN_PARAGRAPH.LEFT, WD_ALIGN_PARAGRAPH.CENTER, WD_ALIGN_PARAGRAPH.RIGHT
STYLES = {
    # Name: size, bold, space before, space after, alignment, kept with the next paragraph.
    "Normal": (11, False, 6, 0, LEFT, False),
    "Heading 1": (16, True, 0, 3, LEFT, True),
    "Heading 2": (14, True, 16, 3, LEFT, True),
    "Heading 3": (11, True, 12, 0, LEFT, True),
    "Caption": (10, True, 12, 4, CENTRE, False),
    "List Bullet": (11, False, 3, 0, LEFT, False),
    "Table Text": (10, False, 1.5, 1.5, LEFT, False),
    "Table Number": (10, False, 1.5, 1.5, RIGHT, False),
    "Table Note": (9, False, 4, 0, LEFT, False),
    "Figure": (11, False, 14, 0, CENTRE, True),
    "Code": (9, False, 2, 0, LEFT, False),
}


def write(document: Document) -> bytes:
    """Figures must have passed through `Drawings.embed`."""
    word = _blank(document.title)
    body = _Body(word)
    parts = [_text("Heading1", document.title), *map(body.block, document.blocks)]
    # One parse of the whole: lxml is slow to move a large tree between documents.
    section = word.element.body.sectPr.xml
    word.part._element = parse_xml(
        f"<w:document {NAMESPACE}><w:body>{''.join(parts)}{section}</w:body></w:document>"
    )
    content = io.BytesIO()
    word.save(content)
    return content.getvalue()


def _blank(title: str) -> Any:
    """python-docx's template with our styles, and without its author, thumbnail and Word 2010 mode."""
    word: Any = docx.Document()
    page = word.sections[0]
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Inches(1)
    properties = word.core_properties
    properties.title, properties.author, properties.comments = clean(title)[:LONGEST_PROPERTY], "", ""
    properties.created = properties.modified = datetime.now(timezone.utc)
    links = word.part.package.rels
    for key in [key for key, link in links.items() if link.reltype == RELATIONSHIP_TYPE.THUMBNAIL]:
        del links[key]
    for mode in word.settings.element.xpath(".//w:compatSetting[@w:name='compatibilityMode']"):
        mode.set(qn("w:val"), "15")
    for name, (size, bold, before, after, alignment, keep) in STYLES.items():
        if name not in word.styles:
            word.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Normal"]
        style = word.styles[name]
        style.element._remove_rPr()  # The template's theme fonts and blue would win over ours.
        style.font.name = "Courier New" if name == "Code" else "Times New Roman"
        style.font.size, style.font.bold = Pt(size), bold or None
        form = style.paragraph_format
        form.space_before, form.space_after, form.line_spacing = Pt(before), Pt(after), 1.0
        form.alignment, form.keep_with_next = alignment, keep or None
    word.styles.element.append(parse_xml(STYLE))
    return word


def _text(style: str, text: str, look: str = "") -> str:
    return paragraph(style, run(clean(text), look)) if text else ""


class _Body:
    """Turns blocks into XML, numbering the captions and storing the pictures."""

    def __init__(self, word: Any) -> None:
        self.part = word.part
        self.captions: Counter[str] = Counter()
        self.pictures = 0

    def block(self, block: Block) -> str:
        match block:
            case Table():
                return self._table(block.indented(INDENT))
            case Heading(text):
                return _text("Heading2", text)
            case Paragraph(text, warning):
                return _text("Normal", text, '<w:b/><w:highlight w:val="yellow"/>' * warning)
            case Bullets(title, items):
                return _text("Heading3", title) + "".join(_text("ListBullet", i) for i in items)
            case Code(title, lines):
                return _text("Heading3", title) + "".join(
                    paragraph("Code", run(clean(line))) for line in lines
                )
            case Figure():
                return self._picture(block) + self._caption("Figure", block.title)

    def _table(self, table: Table) -> str:
        grid = Grid(table)
        # Word joins two tables that have no paragraph between them.
        caption = self._caption("Table", table.title) or paragraph("TableText", "", keep=True)
        notes = "".join(_text("TableNote", note) for note in table.notes)
        return caption + (table_xml(grid) if grid.columns else notes)

    def _caption(self, kind: str, title: str) -> str:
        """The number is a field, which Word renumbers in the document that it is pasted into."""
        if not title:
            return ""
        self.captions[kind] += 1
        number = run(str(self.captions[kind]))
        field = f'<w:fldSimple w:instr=" SEQ {kind} \\* ARABIC ">{number}</w:fldSimple>'
        return paragraph("Caption", run(f"{kind} ") + field + run(f". {clean(title)}"), keep=kind == "Table")

    def _picture(self, figure: Figure) -> str:
        png = figure.draw("png")
        image = Image.from_blob(png)
        scale = min(1.0, Pt(PAGE_WIDTH) / image.width, Pt(PAGE_HEIGHT) / image.height)
        link, _ = self.part.get_or_add_image(io.BytesIO(png))
        self.pictures += 1
        width, height = (Pt(side.pt * scale) for side in (image.width, image.height))
        inline = CT_Inline.new_pic_inline(self.pictures, link, f"figure-{self.pictures}.png", width, height)
        inline.docPr.set("descr", clean(figure.title))
        return paragraph("Figure", f"<w:r><w:drawing>{inline.xml}</w:drawing></w:r>")
