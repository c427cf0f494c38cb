import base64
import json

import lxml.html

from nncomplexity import writers
from nncomplexity.document import Document
from tests.writers.samples import DOCUMENT, NAME, SHOWN_LAYERS, figure, long_table, run

STEPS = """
const [inference, layers, long] = document.querySelectorAll("section"), seen = { orders: [] };
for (const column of [1, 1, 1, 0]) {
  layers.querySelectorAll("th button")[column].click();
  seen.orders.push([...layers.querySelectorAll("tbody tr")].map(row => row.cells[0].textContent).join(" "));
}
document.execCommand = () => { // A real copy needs a real click.
  const clipboardData = new DataTransfer();
  document.dispatchEvent(new ClipboardEvent("copy", { clipboardData }));
  seen.html = clipboardData.getData("text/html");
  seen.text = clipboardData.getData("text/plain");
};
inference.querySelector("button.copy").click();
const visible = () => [...long.querySelectorAll("tbody tr")].filter(row => row.offsetHeight).length;
seen.rows = [visible()];
long.querySelector("button.all").click();
seen.rows.push(visible());
document.body.textContent = JSON.stringify(seen);
"""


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


def test_chromium_sorts_copies_and_unfolds(tmp_path):
    page = writers.render(Document("", [*DOCUMENT.blocks, long_table(1001)]), "html").decode()
    # The page's own script still has to pass its policy.
    page = page.replace("script-src ", "script-src 'nonce-test' ")
    page = page.replace("</body>", f'<script nonce="test">{STEPS}</script></body>')
    (tmp_path / "a.html").write_text(page, "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}"]
    dump = run("chromium", *options, "--dump-dom", (tmp_path / "a.html").as_uri(), folder=tmp_path)
    seen = json.loads(lxml.html.fromstring(dump).body.text_content())
    assert seen["orders"] == [
        "conv9 conv2 conv10 custom Total",
        "conv10 conv2 conv9 custom Total",
        "conv10 conv9 custom conv2 Total",
        "conv2 conv9 conv10 custom Total",
    ]
    copied = lxml.html.document_fromstring(seen["html"])
    assert cells(copied)[:2] == [["Mandatory", "Model", NAME], ["GPU Type", "[MISSING: set gpu_type]"]]
    assert "The divisor is 128×128." in copied.text_content()
    assert seen["text"].splitlines()[:2] == [
        f"Mandatory\tModel\t'{NAME}",
        "\tGPU Type\t[MISSING: set gpu_type]",
    ]
    assert seen["rows"] == [500, 1001]
