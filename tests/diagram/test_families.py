"""Diagrams of proposals with several models."""

from xml.etree import ElementTree

import pytest

from nncomplexity import profile
from nncomplexity.analyses.diagram.families import MOST_SYMBOLS, families_of
from nncomplexity.document import Figure, Table
from nncomplexity.views.diagram import diagram_blocks
from tests.border.networks import Net
from tests.diagram.networks import tangle
from tests.diagram.test_outline import outline


def residual(width, blocks, kernel=3):
    net = Net(1, 1, 8, 8)
    x = net.conv("x", (1, width))
    for _ in range(blocks):
        wide = net.conv(x, (width, 16), (kernel, kernel))
        x = net.op("Add", x, net.conv(wide, (16, width), (1, 1)))
    return net.model(net.conv(x, (width, 1)))


def report_of(**models):
    report = profile(list(models.values()))
    for model, name in zip(report.models, models, strict=True):
        model.name = name
    return report


def words(svg):
    return " ".join(ElementTree.fromstring(svg).itertext())


def test_widths_and_depths_share_a_diagram_whose_table_gives_each():
    report = report_of(a=residual(4, 3), b=residual(16, 5), c=residual(4, 3), d=residual(8, 3))
    figure, table = diagram_blocks(report.models)
    assert [list(map(str, row)) for row in (table.header, *table.rows)] == [
        ["Model", "C1", "N1"],
        ["a, c", "4", "3"],
        ["b", "16", "5"],
        ["d", "8", "3"],
    ]
    macs = 64 * (2 * 9 * 16 + 5 * (9 + 1) * 16 * 16)
    drawn = words(figure.draw("svg"))
    assert all(text in drawn for text in ("C1→16", "16→C1", "× N1", f"{macs:,} MACs", "in b"))


def test_another_kernel_is_another_family():
    outlines = {"a": outline(residual(4, 3)), "b": outline(residual(4, 3, 5)), "c": outline(residual(8, 4))}
    assert [list(family.members) for family in families_of(outlines)] == [["a", "c"], ["b"]]


@pytest.mark.parametrize(("differing", "count"), [(MOST_SYMBOLS, 1), (MOST_SYMBOLS + 1, 2)])
def test_models_that_differ_in_too_many_sizes_are_drawn_apart(differing, count):
    def chain(first):
        net, x, widths = Net(1, 1, 8, 8), "x", [1, *range(first, first + differing), 1]
        for index in range(differing + 1):
            x = net.conv(x, tuple(widths[index : index + 2]))
        return outline(net.model(x))

    assert len(families_of({"a": chain(2), "b": chain(3)})) == count


@pytest.mark.parametrize(("count", "has_overviews"), [(3, False), (12, True)])
def test_many_different_networks_become_overviews(count, has_overviews):
    report = report_of(**{f"m{seed}": tangle(5 * seed, 150) for seed in range(count)})
    figures = [block for block in diagram_blocks(report.models) if isinstance(block, Figure)]
    names = [name for figure in figures for name in figure.title.partition(": ")[2].split("; ")]
    assert sorted(name.split()[0] for name in names) == sorted(model.name for model in report.models)
    assert any("overview" in name for name in names) == has_overviews
    for model in report.models:
        assert sum(row.macs for row in (model.outline.overview or model.outline.network).rows) == model.macs


def test_a_picture_file_holds_every_model(tmp_path):
    report = report_of(first=residual(4, 3), second=residual(8, 7), third=residual(4, 3, 5))
    report.save(tmp_path / "a.svg")
    drawn = words((tmp_path / "a.svg").read_bytes())
    assert all(text in drawn for text in ("first", "second", "third", "× 7", "Conv 5×5"))


def test_without_pictures_a_table_gives_the_layers_and_their_wiring():
    (figure,) = diagram_blocks(report_of(a=residual(4, 3), b=residual(4, 3)).models)
    (table,) = figure.stand_ins
    assert isinstance(table, Table)
    assert [(row[1], row[3], row[4]) for row in table.rows[1:5]] == [
        ("Conv 3×3", "1", ""),
        ("Conv 3×3", "2", "3"),
        ("Conv 1×1", "3", "3"),
        ("Add", "2, 4", "3"),
    ]
