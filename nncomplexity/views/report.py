"""A report as a Document: the summary for a terminal, the part of a contribution to paste, or everything."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from nncomplexity.document import Block, Document, Heading, ImageFormat
from nncomplexity.report.complexity import ModelReport, Report
from nncomplexity.report.watched import Watched
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.views import contribution, diagram, layers, results, summary
from nncomplexity.views.crosscheck import cross_check_blocks
from nncomplexity.views.h274 import h274_block
from nncomplexity.views.hardware import class_blocks
from nncomplexity.views.probe import probe_blocks
from nncomplexity.views.training import training_blocks
from nncomplexity.views.watched import watched_blocks, watched_title
from nncomplexity.views.wording import said_once

View = Literal["summary", "contribution", "full"]
DEFAULT_VIEWS: dict[str, View] = {"text": "summary", "html": "full", "xlsx": "full", "csv": "full"}
DEPTHS = {"html": 8, "xlsx": 7}
"""Levels of modules, in formats whose rows can be folded."""
USUAL_DEPTH = 2


@dataclass(frozen=True)
class Layout:
    view: View | None = None
    """None gives the format's default, which is the contribution unless DEFAULT_VIEWS has another."""
    layers: bool = False
    depth: int | None = None
    h274: bool = False

    def __post_init__(self) -> None:
        if self.view not in (None, *get_args(View)):
            raise InputError(f"'{self.view}' is not a view. {suggestion(str(self.view), get_args(View))}")


def _view_of(format: str, layout: Layout) -> View:
    return layout.view or DEFAULT_VIEWS.get(format, "contribution")


def unseen_notes(report: Report, formats: Iterable[str], layout: Layout) -> list[str]:
    """The models' notes, if the author gets only a contribution, which leaves them out."""
    views = {_view_of(format, layout) for format in formats if format not in ("json", *get_args(ImageFormat))}
    return (
        said_once({model.name: model.notes for model in report.models}) if views == {"contribution"} else []
    )


def report_document(report: Report, format: str, layout: Layout) -> Document:
    view = _view_of(format, layout)
    if format in get_args(ImageFormat):
        blocks = diagram.all_diagrams(report.models)
    elif report.watched:
        blocks = _watched(report, report.watched, view, layout)
    elif view == "full":
        blocks = _full(report, format, layout)
    else:
        blocks = _summary(report, layout) if view == "summary" else _contribution(report, layout)
    return Document(watched_title(report) or summary.title_of(report), blocks)


def _watched(report: Report, watched: Watched, view: View, layout: Layout) -> list[Block]:
    is_full = view == "full"
    blocks = watched_blocks(report, watched, layout.depth or (USUAL_DEPTH if is_full else None))
    blocks += diagram.diagram_blocks(report.models) if view != "summary" else []
    blocks = (
        contribution.for_pasting(report, blocks)
        if view == "contribution"
        else summary.warning_blocks(report) + blocks
    )
    return blocks + _asked_for(report, Layout(layers=layout.layers or is_full, h274=layout.h274))


def _summary(report: Report, layout: Layout) -> list[Block]:
    blocks = [*summary.warning_blocks(report), *summary.summary_blocks(report), *class_blocks(report)]
    blocks += [*probe_blocks(report), *_asked_for(report, layout)]
    return blocks + (results.results_blocks(report.results, plots=False) if report.results else [])


def _contribution(report: Report, layout: Layout) -> list[Block]:
    blocks = contribution.inference_blocks(report)
    blocks += [*class_blocks(report), *probe_blocks(report), *diagram.diagram_blocks(report.models)]
    if report.training:
        blocks += training_blocks(report.training, points=False)
    if coded := report.results:
        blocks += [*results.summary_tables(coded), *results.conditions_blocks(coded, brief=True)]
        blocks += results.points_tables(coded) if coded.points else []
        blocks += results.plot_blocks(coded) if coded.plots else []
    return contribution.for_pasting(report, blocks) + _asked_for(report, layout)


def _asked_for(report: Report, layout: Layout) -> list[Block]:
    blocks = [block for model in report.models for block in _details(model, layout.depth, layout.layers)]
    return blocks + [h274_block(report)] * layout.h274


def _full(report: Report, format: str, layout: Layout) -> list[Block]:
    """What is looked for most comes first. Folded sections hold what is long."""
    coded, blocks = report.results, summary.warning_blocks(report)

    def section(title: str, content: list[Block], folded: bool = False) -> None:
        blocks.extend([Heading(title, folded), *content] if content else [])

    figures, *by_model = summary.summary_blocks(report, with_remarks=False)
    section("Summary", [figures])
    if coded:
        section("Coding results", results.summary_tables(coded))
    section("All models", by_model)
    section("By class", class_blocks(report))
    section("Inference stage", [contribution.inference_table(report, ranges=False)])
    section("How the figures were counted", [summary.remarks(report)], folded=len(report.models) > 1)
    section("Measurements", probe_blocks(report))
    if len(report.models) == 1:
        section("Network", diagram.diagram_blocks(report.models))
    if report.training:
        section("Training stage", training_blocks(report.training))
    if coded:
        section("Test conditions", results.conditions_blocks(coded, required=True))
        section("Results by sequence", results.sequence_tables(coded), folded=True)
        if coded.plots is not False:
            section("Rate-distortion plots", results.plot_blocks(coded), folded=True)
        if coded.points is not False:
            section("Rate points", results.points_tables(coded), folded=True)
    for model in report.models:
        has_modules = any(layer.module and layer.macs for layer in model.layers)
        depth = layout.depth or (DEPTHS.get(format, USUAL_DEPTH) if has_modules else None)
        own = diagram.diagram_blocks([model]) if len(report.models) > 1 else []
        own += [*_details(model, depth, with_layers=True), layers.memory_figure(model)]
        section(f"Model {model.name}", own, folded=True)
    section("H.274 fields", [h274_block(report)], folded=not layout.h274)
    return blocks


def _details(model: ModelReport, depth: int | None, with_layers: bool) -> list[Block]:
    blocks = cross_check_blocks(model.cross_check, model.name) if model.cross_check else []
    if depth:
        blocks.append(layers.modules_block(model, depth))
    return blocks + ([layers.live_table(model), layers.layers_table(model)] if with_layers else [])
