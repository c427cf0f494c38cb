"""From a counted model to its measured figures."""

import dataclasses
import platform
from collections.abc import Iterator
from importlib import metadata

from msgspec.structs import replace

from nncomplexity.analyses.probe import sizing
from nncomplexity.analyses.probe.gpu import NO_GPU
from nncomplexity.analyses.probe.guard import require_room
from nncomplexity.analyses.probe.job import Cause, Job, Outcome, ProbeError
from nncomplexity.analyses.probe.process import run_job
from nncomplexity.counters.count import Count
from nncomplexity.counters.paths import count_worst_case
from nncomplexity.graph.model import Model, Task
from nncomplexity.graph.structure import bodies_of
from nncomplexity.report.complexity import ModelReport
from nncomplexity.report.geometry import Geometry
from nncomplexity.report.measured import Device, Environment, Figures, Measured, ProbeOptions
from nncomplexity.support import machine
from nncomplexity.support.errors import InputError

FOLDED_SHARE = 0.01


def measure(count: Count, report: ModelReport, options: ProbeOptions) -> Measured:
    """A run that fails or is refused raises nothing: its cause is in `gaps`."""
    measured = Measured(environment=_environment(count.model, report.geometry, options))
    try:
        task = _task(count)
    except InputError as error:
        measured.not_measured = {"cpu": str(error), "gpu": str(error)}
        measured.gaps.append(f"Time and memory were not measured. {error}")
        return measured
    measured.computed_bytes = sizing.temporary_bytes(count.flow)
    probe = _Probe(count, task, options, measured)
    probe.run_on("cpu")
    probe.run_on("gpu")
    if measured.cpu or measured.gpu:
        measured.notes += _notes(count, task, measured.environment.threads)
    return measured


def _environment(model: Model, geometry: Geometry, options: ProbeOptions) -> Environment:
    gpus = machine.gpus()
    kinds = list(dict.fromkeys(gpus))
    versions = (each.version for name in model.runtime_packages for each in metadata.distributions(name=name))
    return Environment(
        cpu_type=machine.cpu_name(),
        cpu_cores=machine.physical_cores(),
        cpu_logical_cores=machine.logical_cores(),
        threads=options.threads or machine.default_threads(),
        gpu_type=", ".join(gpu.name for gpu in kinds) or None,
        gpu_count=len(gpus),
        gpu_memory_bytes=kinds[0].memory_bytes if len(kinds) == 1 else None,
        framework=model.runtime,
        framework_version=next(versions, None),
        system=f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        patch=geometry.patch and (geometry.patch[0], geometry.patch[1]),
        batch=geometry.batch,
    )


def _task(count: Count) -> Task:
    if count.options.scope:
        raise InputError(
            f"A run would be the whole model's, and --scope counts only '{count.options.scope}'. "
            "Leave --scope out, and see each part's time with --time-layers."
        )
    return count.model.task(count.placement.shapes, fold_constants=not _folding_drops_work(count))


def _folding_drops_work(count: Count) -> bool:
    """Whether counted work depends on no input. A runtime may do it once, while loading."""
    constant = set(count.flow.constant_nodes)
    charges = count.counter.charges
    return sum(c.macs for c in charges if c.node in constant) > FOLDED_SHARE * count.macs


class _Probe:
    def __init__(self, count: Count, task: Task, options: ProbeOptions, measured: Measured) -> None:
        self._count, self._task, self._options, self._measured = count, task, options, measured
        self._needed = sizing.weight_bytes(count) + (measured.computed_bytes or 0)

    def run_on(self, device: Device) -> None:
        measured, asked = self._measured, self._options.device
        if device == "gpu" and asked in (None, "cpu") and not measured.environment.gpu_count:
            measured.not_measured[device] = NO_GPU
        elif asked not in (None, "all", device):
            measured.not_measured[device] = f"--device {asked} leaves it out."
        else:
            try:
                self._keep(device, self._figures(device))
            except ProbeError as error:
                measured.not_measured[device] = reason = f"{error} {self._remedy(error)}".strip()
                if asked or error.cause is not Cause.NO_DEVICE:
                    measured.gaps.append(
                        f"Time and memory on the {device.upper()} were not measured. {reason}"
                    )

    def _figures(self, device: Device) -> Figures:
        options, environment = self._options, self._measured.environment
        apart = options.time_layers and device == "gpu" and self._task.sees_only_launches
        layers = options.time_layers and not apart
        job = Job(self._task, device, environment.threads, options.time_budget, layers, self._needed)
        outcome = self._run(job)
        assert outcome.figures
        if apart:
            outcome.figures.layers = self._run(dataclasses.replace(job, only_layers=True)).layers or []
        return outcome.figures

    def _run(self, job: Job) -> Outcome:
        room, environment = machine.available_memory(), self._measured.environment
        require_room(self._needed if job.device == "cpu" else sizing.host_bytes(self._count), *room)
        try:
            outcome = run_job(job, self._count.model.name, self._options.timeout, room.bytes)
        except OSError as error:
            raise ProbeError(f"The measuring process could not be started: {error}.") from error
        environment.framework_version = outcome.version or environment.framework_version
        if outcome.error:
            raise outcome.error
        if outcome.gpu:
            environment.gpu_type, environment.gpu_memory_bytes = outcome.gpu
            environment.gpu_count = environment.gpu_count or 1
        return outcome

    def _remedy(self, error: ProbeError) -> str:
        if error.room is not None:
            return sizing.advice_for_room(self._count, error.room)
        if error.cause in (Cause.MEMORY, Cause.TIME, Cause.CRASH):
            # This size failed although it seemed to fit, so only a much smaller call is worth a try.
            return sizing.smaller_block(self._count, (self._measured.computed_bytes or 0) // sizing.HEADROOM)
        return ""

    def _keep(self, device: Device, figures: Figures) -> None:
        figures.calls_per_picture = calls = calls_per_picture(self._count.placement.geometry)
        figures.picture_ms = calls and calls * figures.call_ms
        if macs := _macs_that_ran(self._count):
            figures.gmac_per_second = macs / figures.call_ms / 1e6
        setattr(self._measured, device, figures)
        if figures.peak_bytes is None:
            self._measured.gaps.append(
                f"Peak memory on the {device.upper()} is unknown: {figures.peak_method}"
            )
        if self._options.time_layers and not figures.layers:
            self._measured.gaps.append(
                f"The profiler recorded no layer of a whole call on the {device.upper()}."
            )


def calls_per_picture(geometry: Geometry) -> float | None:
    """A picture's last batch of blocks costs a whole call. Whole pictures share their call."""
    if geometry.blocks_per_picture is None:
        return None
    if geometry.block is None:
        return 1 / (geometry.batch * geometry.frames)
    return -(-geometry.blocks_per_picture // geometry.batch) / geometry.frames


def _takes_own_path(count: Count) -> bool:
    """The count is then a worst case, and the generated inputs may take a cheaper path."""
    return any(bodies_of(node) and node.operator != "Scan" for node in count.flow.nodes)


def _macs_that_ran(count: Count) -> int | None:
    if count.options.sparse:
        count = count_worst_case(count.model, count.placement, replace(count.options, sparse=False))
    return None if count.gaps or _takes_own_path(count) else count.macs


def _notes(count: Count, task: Task, threads: int) -> Iterator[str]:
    options, geometry = count.options, count.placement.geometry
    if geometry.block and geometry.blocks_per_picture:
        calls = -(-geometry.blocks_per_picture // geometry.batch)
        frames = f", ÷ {geometry.frames} frames" * (geometry.frames > 1)
        yield f"ms/picture is ms/call × {calls:,} calls for {geometry.blocks_per_picture:,} blocks{frames}."
    if options.precision:
        yield f"Time and memory here are those of the stored types, not of the declared {options.precision}."
    if options.sparse:
        yield "The runtime multiplies zeros too, so GMAC/s uses the dense count."
    if _takes_own_path(count):
        yield "The model branches or loops. This is the path of generated inputs, so GMAC/s is withheld."
    yield from task.notes()
    if threads > (cores := machine.usable_cores() or threads):
        yield f"{threads} threads shared {cores} usable cores."
