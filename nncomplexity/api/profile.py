"""`profile()` and `load_report()`, and the Report that they return."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from nncomplexity.api.evaluation import Extras, evaluate, report_of
from nncomplexity.api.result import Shown
from nncomplexity.document import Document
from nncomplexity.frontends.custom import rules_from
from nncomplexity.proposal.file import proposal_of
from nncomplexity.report import complexity as schema
from nncomplexity.report.coded import DEFAULT_STEP
from nncomplexity.report.measured import PROBE_OPTIONS, make_probe_options
from nncomplexity.support.errors import InputError


class Report(Shown, schema.Report, kw_only=True):
    """The figures, as attributes named like the JSON's keys. Check `complete` before quoting them."""

    def _document(self, format: str, **layout: Any) -> Document:
        from nncomplexity.views.report import Layout, report_document

        return report_document(self, format, Layout(**layout))


def profile(
    model: object,
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    probe: bool = False,
    coded_size: bool | float = False,
    cross_check: bool = False,
    per_class: bool = False,
    **options: Any,
) -> Report:
    """Count a model, as `nncomplexity report` does.

    `model` is a path, `file.py:name`, an `onnx.ModelProto`, a `torch.nn.Module`, a proposal file, or a list
    of models. `args` and `kwargs` are example arguments of a module. `options` are those of the command
    line, such as `input="3840x2160"` or `pad_to=64`. `coded_size` may be a quantisation step.

    Raises `InputError` for bad input. A count that is incomplete is returned, with `complete` false.
    """
    probing = {name: options.pop(name) for name in PROBE_OPTIONS if name in options}
    is_probed = probe or any(value is not None for value in probing.values())
    step = DEFAULT_STEP if coded_size is True else coded_size or None
    extras = Extras(make_probe_options(probing) if is_probed else None, step, cross_check, per_class)
    sources: Sequence[object] = model if isinstance(model, list | tuple) else [model]
    if not sources or ((args is not None or kwargs is not None) and len(sources) > 1):
        raise InputError("Give one model with example arguments, or a list of models without any.")
    with rules_from(options.pop("rules", ())):
        if args is None and kwargs is None:
            return Report(**asdict(report_of(sources, options, extras)))
        proposal = proposal_of(sources, options)
        (member,) = proposal.members
        member.args, member.kwargs = args, kwargs
        return Report(**asdict(evaluate(proposal, extras)))


def load_report(path: str | os.PathLike[str]) -> Report:
    """A report that was saved as JSON."""
    return Report(**asdict(schema.load_report(Path(path))))
