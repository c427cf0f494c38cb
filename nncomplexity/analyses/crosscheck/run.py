"""Runs fvcore on a PyTorch model, at a size that fits."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch

from nncomplexity.analyses.crosscheck.explain import explain
from nncomplexity.counters.formulas import terms
from nncomplexity.counters.memory import MemoryCounter
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.values import MEMORY_MARGIN, free_bytes
from nncomplexity.graph import Shape
from nncomplexity.graph.flow import Flow
from nncomplexity.graph.model import Model, ShapeError
from nncomplexity.options import Convention
from nncomplexity.report.crosscheck import CrossCheck
from nncomplexity.support.errors import require_extra

QUICK_MACS = 20e9
"""About a second on one core."""
SMALLER_SIDES = (512, 256, 128, 64)


def cross_check(model: Model, shapes: Mapping[str, Shape], convention: Convention = "nnvc") -> CrossCheck:
    """fvcore's count and ours, at `shapes` or, if a real run would be slow or too large, at smaller ones."""
    require_extra("torch", "--cross-check", "fvcore")
    chosen, flow = _size_that_fits(model, dict(shapes))
    found: dict[str, Any] = {"convention": convention, "input_shapes": chosen, "is_reduced": chosen != shapes}
    if not hasattr(torch.jit, "script"):
        return CrossCheck(
            **found, failure=f"fvcore needs TorchScript, which PyTorch {torch.__version__} lacks"
        )
    if flow is None:
        return CrossCheck(**found, failure="the model runs at no size that fits in memory")
    try:
        theirs, with_rules, skipped = _run_fvcore(model, chosen)
    except Exception as error:
        return CrossCheck(**found, failure=f"fvcore failed on this model with {failure_text(error)}")
    return CrossCheck(**found, operators=explain(flow, convention, theirs, with_rules, skipped))


def _size_that_fits(model: Model, shapes: dict[str, Shape]) -> tuple[dict[str, Shape], Flow | None]:
    best: tuple[dict[str, Shape], Flow | None] = (shapes, None)
    for candidate in (shapes, *_smaller(model, shapes)):
        with suppress(ShapeError):
            flow = Flow(model.lower(candidate))
            if MemoryCounter(flow, None).peak().bytes * MEMORY_MARGIN < free_bytes():
                best = (candidate, flow)
                records = (operation for node in flow.nodes for operation in node.operations)
                if sum(term.macs for each in records for term in terms(each, "core")) <= QUICK_MACS:
                    break
    return best


def _smaller(model: Model, shapes: dict[str, Shape]) -> Iterator[dict[str, Shape]]:
    """All image-shaped inputs in proportion, with the largest one at most so many positions a side."""
    last = {each.name for each in model.inputs if each.channels_last}
    sides = {name: (1, 2) if name in last else (-2, -1) for name, shape in shapes.items() if len(shape) > 2}
    largest = [max((shapes[name][axes[i]] for name, axes in sides.items()), default=0) for i in (0, 1)]
    for side in (side for side in SMALLER_SIDES if side < max(largest)):
        smaller = {name: list(shape) for name, shape in shapes.items()}
        for name, axes in sides.items():
            for axis, whole in zip(axes, largest, strict=True):
                smaller[name][axis] = -(-shapes[name][axis] * min(side, whole) // whole)
        yield {name: tuple(shape) for name, shape in smaller.items()}


def _run_fvcore(model: Model, shapes: Mapping[str, Shape]) -> tuple[dict[str, int], set[str], set[str]]:
    with model.traceable(shapes) as (module, inputs):
        from fvcore.nn import FlopCountAnalysis
        from fvcore.nn.flop_count import _DEFAULT_SUPPORTED_OPS

        analysis = FlopCountAnalysis(module, inputs)
        analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).tracer_warnings("none")
        counts = {name: round(macs) for name, macs in analysis.by_operator().items()}
        with_rules = {"conv", *(name.removeprefix("aten::") for name in _DEFAULT_SUPPORTED_OPS)}
        return counts, with_rules, set(analysis.unsupported_ops())
