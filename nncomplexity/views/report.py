"""A report as a Document: the summary for a terminal, or the complexity section of a contribution."""

from dataclasses import dataclass
from typing import Literal, get_args

from nncomplexity.document import Block, Bullets, Cell, Document, ImageFormat, Missing
from nncomplexity.report.complexity import Report
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.views import layers, summary
from nncomplexity.views.contribution import inference_table
from nncomplexity.views.crosscheck import cross_check_blocks
from nncomplexity.views.diagram import diagram_figure
from nncomplexity.views.h274 import h274_block
from nncomplexity.views.probe import probe_blocks
from nncomplexity.views.results import results_blocks
from nncomplexity.views.training import training_blocks

View = Literal["summary", "contribution"]
BROWSED = ("html", "xlsx")
"""Formats with room for every layer."""
PICTURES = get_args(ImageFormat)
WITHOUT_PICTURES = ("text", "markdown", "csv")


@dataclass(frozen=True)
class Layout:
    view: View | None = None
    """None gives the summary as text, and the contribution in every other format."""
    layers: bool = False
    depth: int | None = None
    h274: bool = False

    def __post_init__(self) -> None:
        if self.view not in (None, *get_args(View)):
            raise InputError(f"'{self.view}' is no view. {suggestion(str(self.view), get_args(View))}")


def report_document(report: Report, format: str, layout: Layout) -> Document:
    view = layout.view or ("summary" if format == "text" else "contribution")
    is_summary = view == "summary" and format not in PICTURES
    blocks = summary.warning_blocks(report)
    blocks += summary.summary_blocks(report) if is_summary else _contribution(report, format)
    blocks += probe_blocks(report)
    is_browsed = format in BROWSED and not is_summary
    for model in report.models:
        if model.cross_check:
            blocks += cross_check_blocks(model.cross_check, model.name)
        if layout.depth or (is_browsed and any(layer.module for layer in model.layers)):
            blocks.append(layers.modules_block(model, layout.depth or 2))
        if is_browsed and format == "html":
            blocks.append(layers.memory_figure(model))
        if layout.layers or is_browsed:
            blocks += [layers.live_table(model), layers.layers_table(model)]
    if layout.h274 or is_browsed:
        blocks.append(h274_block(report))
    if report.training and not is_summary:
        blocks += training_blocks(report.training)
    if report.results:
        blocks += results_blocks(report.results, contribution=not is_summary)
    return Document(summary.title_of(report), blocks)


def _contribution(report: Report, format: str) -> list[Block]:
    visualisation: Cell = "See the figure below" if len(report.models) == 1 else "See the figures below"
    if format in WITHOUT_PICTURES:
        visualisation = Missing("write the diagram with -o diagram.png", required=True)
    blocks: list[Block] = [inference_table(report, visualisation)]
    has_several = len(report.models) > 1
    if has_several:
        blocks.append(summary.models_table(report))
    assumed = [
        f"{model.name}: {text}" if has_several else text
        for model in report.models
        for text in summary.assumptions(model, with_chroma=False)
    ]
    if assumed:
        blocks.append(Bullets("Assumptions", assumed))
    return blocks + [diagram_figure(model.name, model.outline) for model in report.models if model.outline]
