"""What a reader of the tables should know about how they were made."""

from collections.abc import Mapping

from nncomplexity.ctc.compare import CurveComparison
from nncomplexity.ctc.points import KBPS, UNSTATED, Experiment
from nncomplexity.ctc.schema import ResultsSpec
from nncomplexity.ctc.sequences import CLIPS
from nncomplexity.report.results import EVERY_MS_SSIM, NOTED_OVERLAP, TIMES, ConfigurationResult
from nncomplexity.support.errors import listing


def overlap_notes(tables: Mapping[str, ConfigurationResult]) -> list[str]:
    notes = []
    for configuration, table in tables.items():
        for measure in table.measures:
            rows = {name: row for name, row in table.sequences.items() if row.overlaps_little(measure)}
            shares = sorted((int(row.overlap[measure]), name) for name, row in rows.items())
            if shares:
                notes.append(
                    f"In {configuration} {table.heading(measure).title}, the curves overlap by less than "
                    f"{NOTED_OVERLAP}%, so the BD-rate describes only a part of them: "
                    f"{listing(f'{name} ({share}%)' for share, name in shares)}."
                )
    return notes


def measure_notes(comparison: CurveComparison) -> list[str]:
    baselines, notes = comparison.baselines, []
    for measure, heading in comparison.headings.items():
        if measure in TIMES and measure != baselines[measure]:
            notes.append(f"{heading.title} is relative to the anchor's time on the CPU.")
        if measure == "y" and heading.title.endswith("MS-SSIM"):
            notes.append(f"{heading.title} is given as y, so it enters as the table has it.")
        if heading.lower_is_better:
            notes.append(f"{heading.title} falls as the rate rises, so a lower value is taken as better.")
    for name, side in (("anchor", comparison.anchor), ("test", comparison.test)):
        measured = comparison.measured(side)
        alone = [m for m in measured if m not in (*baselines, *baselines.values(), "gpu_time")]
        if titles := [side.heading(measure).title for measure in alone]:
            notes.append(f"In {comparison.configuration}, only the {name} has {', '.join(titles)}.")
        for measure, heading in comparison.headings.items():
            if measure in measured and (own := side.heading(measure).title) != heading.title:
                notes.append(f"The {name}'s {own} is taken as {heading.title}.")
    return notes


def method_notes(
    spec: ResultsSpec, tables: Mapping[str, ConfigurationResult], sides: Mapping[str, Experiment]
) -> list[str]:
    measures = {measure for table in tables.values() for measure in table.measures}
    notes = ["BD-rate: PCHIP of log rate over quality, on the shared range. A negative figure is a saving."]
    if measures & set(EVERY_MS_SSIM):
        notes.append(f"MS-SSIM enters as {'−10·log10(1 − x)' if spec.ms_ssim_scale == 'db' else 'it is'}.")
    if measures & set(TIMES):
        clock = (
            f"; logs give their {spec.clock} time" if any(side.software for side in sides.values()) else ""
        )
        notes.append(f"Times are ratios of geometric means, test to anchor{clock}.")
    units = [side.unit for side in sides.values()]
    if units[0] != units[1] and UNSTATED in units:
        notes.append(f"One rate column names no unit, and is taken as {units[0] or units[1] or KBPS}.")
    elif units[0] != units[1]:
        notes.append(f"The test's rates are converted from {units[1]} to {units[0]}.")
    if all(side.configuration_guessed for side in sides.values()):
        notes.append(f"The files name no configuration, so they are listed under {listing(tables)}.")
    has_test_sequences = any(CLIPS.keys() & table.sequences.keys() for table in tables.values())
    for name, side in sides.items():
        points = [point for point in side.points() if not point.fault]
        unchecked = ["frame counts"] * any(point.frames is None for point in points)
        if has_test_sequences and any(not point.structures and point.frames != 1 for point in points):
            unchecked.append("intra period, delay and reordering")
        if unchecked:
            notes.append(f"Not checked, because the {name} does not show them: {', '.join(unchecked)}.")
    return notes + [f"{name.capitalize()}: {note}" for name, side in sides.items() for note in side.notes]
