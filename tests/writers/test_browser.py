"""The HTML page in Chromium."""

import json

import lxml.html
import pytest

from nncomplexity import profile, writers
from nncomplexity.document import Document, Heading, Number, Table
from tests.report.proposals import with_results
from tests.writers.samples import DOCUMENT, NAME, long_table, run
from tests.writers.test_html import cells

LAPTOP, HALF = 1366, 683
HELPERS = """
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const box = element => element.getBoundingClientRect();
const settled = () => new Promise(done => setTimeout(done, 200));
"""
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
return seen;
"""


def browse(page, steps, folder, width=LAPTOP, address=""):
    """What the JavaScript `steps` return."""
    script = f"""{HELPERS}addEventListener("load", async () => {{
      document.body.textContent = JSON.stringify(await (async () => {{ {steps} }})());
    }});"""
    # The page's own script still has to pass its policy.
    page = page.replace("script-src ", "script-src 'nonce-test' ")
    page = page.replace("</body>", f'<script nonce="test">{{{script}}}</script></body>')
    (folder / "a.html").write_text(page, "utf-8")
    options = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={folder}"]
    options += [f"--window-size={width},768", "--virtual-time-budget=5000", "--dump-dom"]
    dump = run("chromium", *options, (folder / "a.html").as_uri() + address, folder=folder)
    return json.loads(lxml.html.fromstring(dump).body.text_content())


def page_of(*blocks):
    return writers.render(Document("", blocks), "html").decode()


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    files = ["loop_filter", *["luma_filter", "luma_filter_large"] * 5, "luma_filter_int8"]
    return profile(with_results(tmp_path_factory.mktemp("twelve"), files, "plots = false")).render("html")


def test_tables_sort_copy_and_unfold(tmp_path):
    seen = browse(page_of(*DOCUMENT.blocks, long_table(1001)), STEPS, tmp_path)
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


def test_twelve_models_take_a_few_screens_and_the_contents_open_each(twelve, tmp_path):
    steps = """
    const overall = all("tr.strong").find(row => row.cells[0].textContent === "Overall");
    const seen = { overall: box(overall).bottom, height: document.documentElement.scrollHeight };
    const link = all("nav a").find(each => each.textContent === "Model m7"), section = all(link.hash)[0];
    seen.shown = [all("table", section)[0].checkVisibility()];
    link.click();
    await settled();
    seen.shown.push(all("table", section)[0].checkVisibility());
    seen.links = all("nav a").map(each => each.textContent);
    return { ...seen, top: box(section).top, link: box(link).top };
    """
    seen = browse(twelve, steps, tmp_path)
    assert seen["overall"] < 2 * 768 and seen["height"] < 10 * 768
    assert seen["links"][:2] == ["Summary", "Coding results"]
    assert {f"Model m{number}" for number in range(12)} <= set(seen["links"])
    assert seen["shown"] == [False, True]
    assert abs(seen["top"]) < 50 and 0 < seen["link"] < 768


def test_an_address_opens_its_section(tmp_path):
    page = page_of(*(Heading(name, folded=True) for name in "abc"))
    steps = 'return all("details").map(each => each.open);'
    assert browse(page, steps, tmp_path, address="#section-2") == [False, True, False]


def test_the_shares_in_view_add_up_however_the_tree_is_opened(twelve, tmp_path):
    steps = """
    const tree = all("table.tree")[0], seen = [];
    tree.closest("details").open = true;
    const column = all("th", tree).findIndex(head => head.textContent === "Share");
    const shown = () => all("tbody tr:not(.strong)", tree).filter(row => row.offsetHeight);
    const look = () => seen.push(shown().filter(row => !row.matches(".open")).map(
      row => [row.cells[column].textContent, getComputedStyle(row.cells[0]).paddingLeft].map(parseFloat)
    ));
    for (let level = 0; level < 2; level++) {
      look();
      shown().filter(row => row.matches(".parent:not(.open)")).forEach(row => all("button", row)[0].click());
    }
    look();
    all("tr.open", tree).filter(row => !levelOf(row)).forEach(row => all("button", row)[0].click());
    look();
    return seen;
    """
    closed, once, twice, again = browse(twelve, steps, tmp_path)
    assert len(closed) < len(once) < len(twice) and again == closed
    for rows in (closed, once, twice):
        assert sum(share for share, _ in rows) == pytest.approx(100, abs=0.005 * len(rows))
    indents = [max(indent for _, indent in rows) for rows in (closed, once, twice)]
    assert indents[0] < indents[1] < indents[2]


@pytest.mark.parametrize("rows", [45, 400])
def test_the_header_stays_in_view_and_sorting_returns_to_the_top(rows, tmp_path):
    steps = """
    scrollTo(0, 600);
    const head = all("th")[1], seen = { scrolled: scrollY, header: box(head).top };
    seen.isOnTop = head.contains(document.elementFromPoint(box(head).left + 5, 5));
    all("button", head)[0].click();
    const first = all("tbody tr")[0];
    return { ...seen, first: first.cells[0].textContent, gap: box(first).top - box(head).bottom };
    """
    seen = browse(page_of(long_table(rows)), steps, tmp_path)
    assert (seen["scrolled"], seen["isOnTop"], seen["first"]) == (600, True, f"row{rows - 1}")
    assert abs(seen["header"]) < 2 and abs(seen["gap"]) < 2


def test_no_number_is_clipped_in_half_a_laptop(twelve, tmp_path):
    steps = """
    all("details").forEach(each => (each.open = true));
    await settled();
    all("td button").forEach(each => each.click());
    const width = document.documentElement.clientWidth;
    const numbers = all(".value").filter(each => each.offsetHeight);
    const clipped = numbers.filter(td => box(td).right > width || td.scrollWidth > td.clientWidth + 1);
    return [numbers.length > 0, clipped.length, document.documentElement.scrollWidth - width];
    """
    assert browse(twelve, steps, tmp_path, HALF) == [True, 0, 0]


@pytest.mark.parametrize(("columns", "labels"), [(8, []), (30, ["N1", "N29"])])
def test_a_wide_table_shrinks_and_a_wider_one_wraps_its_rows(tmp_path, columns, labels):
    steps = """
    all("details")[0].open = true;
    await settled();
    const cells = all("td");
    const labels = [cells[1], cells.at(-1)].map(cell => cell.dataset.label).filter(Boolean);
    return [Math.max(...cells.map(cell => box(cell).right)) <= document.documentElement.clientWidth, labels];
    """
    wide = Table("Wide", [f"N{n}" for n in range(columns)], [[Number(123_456_789)] * columns])
    assert browse(page_of(Heading("Wide", folded=True), wide), steps, tmp_path, HALF) == [True, labels]


@pytest.mark.parametrize("width", [HALF, LAPTOP])
def test_a_diagram_grows_with_the_window(twelve, tmp_path, width):
    steps = """
    const image = all("img[alt^=Network]")[0];
    image.closest("details").open = true;
    const stretch = box(image).height / box(image).width / (image.naturalHeight / image.naturalWidth);
    return [box(image).width, box(image.parentNode).width, stretch];
    """
    drawn, room, stretch = browse(twelve, steps, tmp_path, width)
    assert 0.8 * room < drawn <= room + 1
    assert stretch == pytest.approx(1, rel=0.05)
