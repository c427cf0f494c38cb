import base64

import lxml.html

from nncomplexity import writers
from nncomplexity.document import Document
from tests.writers.samples import DOCUMENT, NAME, SHOWN_LAYERS, figure


def cells(table):
    return [[cell.text_content() for cell in row] for row in table.iter("tr")]


def test_the_page_holds_the_tables_and_needs_no_other_file():
    page = lxml.html.fromstring(writers.render(Document(NAME, [*DOCUMENT.blocks, figure()]), "html"))
    assert cells(page.xpath("//table")[1]) == SHOWN_LAYERS
    assert page.xpath("//th[@rowspan=3]/text()") == ["Mandatory"]
    assert page.xpath("//td[@class='missing']/text()") == ["[MISSING: set gpu_type]"]
    [source] = page.xpath("//@src | //@href")
    assert source == "data:image/svg+xml;base64," + base64.b64encode(figure().draw("svg")).decode()


def test_a_fragment_has_no_script_and_styles_only_itself():
    fragment = lxml.html.fragment_fromstring(writers.html.fragment(DOCUMENT))
    assert cells(fragment.xpath("//table")[1]) == SHOWN_LAYERS
    assert not fragment.xpath("//script")
    rules = fragment.findtext("style").split("}")[:-1]
    selectors = [selector.strip() for rule in rules for selector in rule.partition("{")[0].split(",")]
    assert selectors and all(selector.startswith(".nncomplexity") for selector in selectors)
