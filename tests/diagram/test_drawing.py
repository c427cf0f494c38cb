import importlib.util
import io
import re
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from nncomplexity.analyses.diagram.dot import shares
from nncomplexity.analyses.diagram.outline import outline_of
from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options
from nncomplexity.support.errors import MissingExtraError
from nncomplexity.views.diagram import all_diagrams
from tests.border.networks import Net
from tests.diagram.networks import tangle, u_net

LOOP_FILTER = Path(__file__).parents[2] / "fixtures" / "models" / "loop_filter.onnx"
SVG = "{http://www.w3.org/2000/svg}"


def figure(model, name="net"):
    outline = outline_of(count_model(model, make_options({})))
    return all_diagrams([SimpleNamespace(name=name, outline=outline)])[0]


def node_texts(svg, panel=0):
    nodes = [g for g in svg.iter(f"{SVG}g") if g.findtext(f"{SVG}title", "").startswith(f"n{panel}_")]
    return [text.text.strip() for node in nodes for text in node.iter(f"{SVG}text")]


def printed_share(svg, panel):
    found = [re.search(r"(?<![<\d])(\d+\.\d)%$", text) for text in node_texts(svg, panel)]
    return sum(Decimal(match[1]) for match in found if match)


@given(st.lists(st.integers(0, 10**15), min_size=1, max_size=80).filter(any))
def test_shares_add_up_and_stay_within_a_tenth(macs):
    tenths = shares(macs, sum(macs))
    assert sum(tenths) == 1000
    assert all(abs(own * sum(macs) - 1000 * each) < sum(macs) for own, each in zip(tenths, macs, strict=True))


@pytest.mark.parametrize(
    "model", [lambda: LOOP_FILTER, u_net, *[lambda s=s: tangle(s, 150 * s) for s in range(1, 9)]]
)
def test_the_printed_shares_add_up_and_the_page_is_readable(model):
    svg = ElementTree.fromstring(figure(model()).draw("svg"))
    assert printed_share(svg, 0) == 100
    width, height = (float(svg.get(side).removesuffix("pt")) / 72 for side in ("width", "height"))
    assert width <= 6.26 and height <= 7.91
    scale = float(re.search(r"scale\(([\d.]+)", svg.find(f"{SVG}g").get("transform"))[1])
    assert 9 * scale > 6


def test_the_inside_of_a_block_adds_up_to_its_title():
    svg = ElementTree.fromstring(figure(u_net()).draw("svg"))
    assert f"{printed_share(svg, 1)}% in all" in "".join(svg.itertext())


def test_each_format_is_what_it_says_and_nothing_is_printed(capfd):
    drawing = figure(LOOP_FILTER)
    assert drawing.draw("pdf").startswith(b"%PDF")
    assert "× 14" in drawing.draw("dot").decode()
    png, svg = Image.open(io.BytesIO(drawing.draw("png"))), ElementTree.fromstring(drawing.draw("svg"))
    png.load()
    assert png.width / png.info["dpi"][0] * 72 == pytest.approx(float(svg.get("width")[:-2]), rel=0.02)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "name", ["=1+1 <img src=x> a_b&c", 'a"b\\N\\l\\', "&amp; &#65; ]]> [x]", "é 入力", "a\n}b"]
)
def test_names_stay_text(name):
    net = Net(1, 1, 8, 8)
    net.inputs = {name: (1, 1, 8, 8)}
    drawn = figure(net.model(net.conv(name)), name).draw("svg")
    assert name.replace("\n", " ") in node_texts(ElementTree.fromstring(drawn))


def test_dot_needs_no_extra(monkeypatch):
    drawing = figure(LOOP_FILTER)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert drawing.draw("dot").startswith(b"digraph")
    with pytest.raises(MissingExtraError, match="plots"):
        drawing.draw("svg")


def test_a_saved_report_draws_the_same_diagram(cli, tmp_path):
    cli("report", LOOP_FILTER, "-o", tmp_path / "report.json", "-o", tmp_path / "direct.dot")
    cli("report", tmp_path / "report.json", "-o", tmp_path / "saved.dot")
    assert (tmp_path / "saved.dot").read_bytes() == (tmp_path / "direct.dot").read_bytes()
