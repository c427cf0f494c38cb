"""From a proposal to its report: each model is counted and, if asked, measured and coded."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import msgspec

from nncomplexity.analyses.border import describe_border
from nncomplexity.analyses.diagram.outline import outline_of
from nncomplexity.analyses.rates import add_classes, add_rates
from nncomplexity.api.counting import count_model, without_collection
from nncomplexity.counters.count import Count
from nncomplexity.counters.paths import count_worst_case
from nncomplexity.counters.readings import report_with_readings
from nncomplexity.document import printable
from nncomplexity.frontends.sources import python_file
from nncomplexity.geometry.placement import on_whole_pictures
from nncomplexity.options import make_options
from nncomplexity.proposal.file import Member, Proposal, load_proposal, proposal_of
from nncomplexity.proposal.limits import Limit
from nncomplexity.proposal.sharing import distinct_parameters
from nncomplexity.proposal.worst import combine
from nncomplexity.report.coded import DEFAULT_STEP, CodedSize
from nncomplexity.report.complexity import ModelReport, Report, load_report
from nncomplexity.report.measured import ProbeOptions
from nncomplexity.support.errors import InputError, MissingExtraError, listing
from nncomplexity.support.files import refuse_overwriting
from nncomplexity.support.progress import track


@dataclass(frozen=True)
class Extras:
    """Work beyond counting."""

    probe: ProbeOptions | None = None
    coding_step: float | None = None
    cross_check: bool = False
    per_class: bool = False
    figures_only: bool = False
    """Leave out what no budget can limit: diagram, border, frame basis, training and results."""
    with_results: bool = False
    """Read the coding results all the same."""
    protect: Sequence[Path] = ()
    """Outputs, which must be none of the files that are read."""


def extras_for(limits: Iterable[Limit], extras: Extras) -> Extras:
    """A limit on a measured figure is what asks for the measurement."""
    keys, probe = {limit.metric for limit in limits}, extras.probe
    devices = {key.partition("_")[0] for key in keys if key.endswith("_ms")}
    if devices and not (probe and probe.device):
        device = "all" if len(devices) > 1 else devices.pop()
        probe = msgspec.structs.replace(probe or ProbeOptions(), device=device)
    return replace(extras, probe=probe, coding_step=DEFAULT_STEP if "coded_size" in keys else None)


def open_sources(sources: Sequence[object], given: Mapping[str, Any]) -> Proposal | Report:
    """Models, one proposal file, or one saved report."""
    endings = [Path(source).suffix.lower() if isinstance(source, str | Path) else "" for source in sources]
    if ".toml" not in endings and ".json" not in endings:
        return proposal_of(sources, given)
    if len(sources) > 1:
        raise InputError("A proposal or a saved report cannot be joined with other files. Give it alone.")
    path = Path(str(sources[0]))
    return load_proposal(path, given) if endings == [".toml"] else load_report(path)


def report_of(sources: Sequence[object], given: Mapping[str, Any], extras: Extras) -> Report:
    opened = open_sources(sources, given)
    if isinstance(opened, Proposal):
        return evaluate(opened, extras)
    refuse_overwriting(extras.protect, [Path(str(sources[0]))])
    refuse_options(sources[0], {**given, "fps": None}, extras)
    if fps := make_options(given).fps:
        add_rates(opened, fps)
    return opened


def refuse_options(saved: object, given: Mapping[str, Any], extras: Extras) -> None:
    asked = {
        **given,
        "probe": extras.probe,
        "coded_size": extras.coding_step,
        "cross_check": extras.cross_check,
        "per_class": extras.per_class,
    }
    if names := [f"--{name.replace('_', '-')}" for name, value in asked.items() if value and name != "trust"]:
        raise InputError(f"{saved} is a saved report, which {listing(names)} cannot change. Give the model.")


@without_collection()
def evaluate(proposal: Proposal, extras: Extras) -> Report:
    refuse_overwriting(extras.protect, _named_files(proposal))
    counts, models = [], []
    for member in track(proposal.members, "Counting", "model"):
        try:
            count = count_model(member.source, member.options, member.args, member.kwargs, member.planes)
            models.append(_described(count, member, extras))
        except InputError as error:
            if not proposal.path or isinstance(error, MissingExtraError):
                raise
            raise InputError(f"{proposal.path}: [models.{member.name}] {error}") from error
        refuse_overwriting(extras.protect, count.model.files)
        counts.append(count)
    if extras.cross_check and not any(count.model.is_traceable for count in counts):
        raise InputError("--cross-check runs fvcore, which takes only PyTorch models. Leave it out.")
    combine(proposal, list(models))  # A proposal that is not valid fails before anything is measured.
    for count, model in zip(counts, models, strict=True):
        _measure(count, model, extras)
    report = combine(proposal, models)
    sizes = [model.coded_size for model in models if model.coded_size]
    report.coded_size = CodedSize.total(sizes) if len(sizes) == len(models) else None
    if not extras.figures_only:
        report.distinct_parameters = distinct_parameters(counts) if len(counts) > 1 else None
    if proposal.options.fps:
        add_rates(report, proposal.options.fps)
    if extras.per_class:
        add_classes(report, counts)
    _add_other_halves(report, proposal, extras)
    return report


def _named_files(proposal: Proposal) -> Iterator[Path]:
    for member in proposal.members:
        for name in (member.source, member.options.weights):
            if isinstance(name, str | Path):
                yield python_file(str(name)) or Path(name)
    if proposal.path:
        yield proposal.path
        for spec in (proposal.training, proposal.results):
            yield from spec.files(proposal.path.parent) if spec else ()


def _described(count: Count, member: Member, extras: Extras) -> ModelReport:
    model = report_with_readings(count)
    model.name = printable(member.name or model.name)
    model.planes, model.encoder_only = member.planes, member.encoder_only
    if extras.figures_only:
        return model
    model.border, model.outline = describe_border(count), outline_of(count)
    if model.exact and (whole := on_whole_pictures(count.placement)):
        on_frames, pixels = (
            count_worst_case(count.model, whole, count.options),
            whole.geometry.pixels_per_call,
        )
        if pixels and not on_frames.gaps:
            model.kmac_per_pixel_frame = float(Fraction(on_frames.macs, 1000 * pixels))
    return model


def _measure(count: Count, model: ModelReport, extras: Extras) -> None:
    if extras.coding_step:
        from nncomplexity.deepcabac.models import coded_size

        try:
            model.coded_size = coded_size(count.model, count.parameters, extras.coding_step)
        except MissingExtraError:
            raise
        except InputError as error:
            model.add_gaps([f"There is no coded size. {error}"])
    if extras.cross_check and count.model.is_traceable:
        from nncomplexity.analyses.crosscheck.run import cross_check

        model.cross_check = cross_check(count.model, count.placement.shapes, count.options.convention)
        model.add_gaps(model.cross_check.gaps)
    if extras.probe:
        from nncomplexity.analyses.layer_times import place_times
        from nncomplexity.analyses.probe.measure import measure

        model.measured = measure(count, model, extras.probe)
        model.add_gaps(model.measured.gaps)
        place_times(count, model)


def _add_other_halves(report: Report, proposal: Proposal, extras: Extras) -> None:
    """The training description and the coding results, if the proposal file names them."""
    folder = proposal.path.parent if proposal.path else Path()
    if proposal.training and not extras.figures_only:
        from nncomplexity.training import describe_training

        report.training = describe_training(proposal.training, folder)
    if proposal.results and (extras.with_results or not extras.figures_only):
        from nncomplexity.ctc.results import describe_results

        report.results = describe_results(proposal.results, folder)
        report.add_gaps(report.results.gaps)
