"""BD-rate tables, rate-distortion plots and departures from the test conditions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nncomplexity.ctc.sequences import CLASSES, CLIPS, QPS
from nncomplexity.document import (
    Block,
    Bullets,
    Cell,
    Code,
    Document,
    Figure,
    Missing,
    Number,
    Paragraph,
    Table,
)
from nncomplexity.report.results import (
    CONFIGURATIONS,
    TIMES,
    ConfigurationResult,
    Figures,
    Mean,
    Results,
    SequenceResult,
    in_table_order,
)
from nncomplexity.support.errors import listing
from nncomplexity.views.plots import Series, line_plot

ABOVE_OVERALL, BELOW_OVERALL = ("A1", "A2", "B", "C", "E"), ("D", "F")
NOT_MEASURED = Missing("n/a")
WITHHELD = Missing("withheld")
MOST_PLOTS = 120
"""Four configurations of all test sequences. A data set of images would drown the tables."""


def results_document(results: Results, plots: bool = True, points: bool = False) -> Document:
    return Document("Coding results", results_blocks(results, plots, points))


def results_blocks(results: Results, plots: bool = True, points: bool = False) -> list[Block]:
    """`plots` adds a rate-distortion plot for each sequence, and `points` the rate points as tables."""
    warning = Paragraph("Incomplete: withheld figures rest on a missing or faulty point.", warning=True)
    blocks = [warning] * bool(results.gaps) + sequence_tables(results) + conditions_blocks(results)
    return blocks + (points_tables(results) if points else []) + (plot_blocks(results) if plots else [])


def summary_tables(results: Results) -> list[Block]:
    return [_summary(*each) for each in results.configurations.items()]


def sequence_tables(results: Results) -> list[Block]:
    return [_table(*each) for each in results.configurations.items()]


def points_tables(results: Results) -> list[Block]:
    return [_points(*each) for each in results.configurations.items()]


def plot_blocks(results: Results) -> list[Block]:
    figures = list(_plots(results))
    cut = Paragraph(f"Only the first {MOST_PLOTS} of {len(figures):,} curves are plotted.")
    return [*figures[:MOST_PLOTS], *[cut] * (len(figures) > MOST_PLOTS)]


def conditions_blocks(results: Results, required: bool = False, brief: bool = False) -> list[Block]:
    """With `required` or `brief`, what the test conditions ask for and nobody stated is marked as missing.

    The `brief` form, for a contribution, names no files.
    """
    blocks: list[Block] = [Bullets("Why figures are withheld", results.gaps)] if results.gaps else []
    setups, departures = _setups(results, required or brief), "Departures from the test conditions"
    if not brief:
        found = Bullets(departures, results.departures or ["None found."])
        return [*blocks, setups, found, Bullets("Method", results.notes)]
    blocks.append(replace(setups, rows=setups.rows[1:], notes=[" ".join(results.notes)]))
    return [*blocks, Bullets(departures, results.departures)]


def _title_with_unit(table: ConfigurationResult, measure: str) -> str:
    heading = table.heading(measure)
    return f"{heading.title} ({heading.unit})" if heading.unit else heading.title


def _class_label(name: str) -> str:
    return f"Class {name}" if name in CLASSES else name


def _summary(configuration: str, table: ConfigurationResult) -> Table:
    """JVET's compact table. Its classes keep their rows when they were not tested."""
    measures, is_standard = table.columns, not CLASSES.keys().isdisjoint(table.classes)
    names = dict.fromkeys([*(ABOVE_OVERALL + BELOW_OVERALL) * is_standard, *table.classes])
    above = [name for name in names if name in (*ABOVE_OVERALL, *table.overall_classes)]
    means = [(_class_label(name), table.classes.get(name)) for name in dict.fromkeys([*above, *names])]
    if is_standard or table.overall:
        means.insert(len(above), ("Overall", table.overall))
    rows: list[list[Cell]] = [
        [f"{label} (partial)" if mean.partial else label, *_cells(mean, measures)]
        if mean
        else [label, *[""] * len(measures)]
        for label, mean in means
    ]
    notes = [_overall_note(table)] if is_standard or table.overall else []
    notes += [
        f"{_class_label(name)} has {len(mean.sequences)} of its {len(mean.sequences) + len(mean.absent)} "
        f"sequences: {listing(mean.sequences)}."
        for name, mean in table.classes.items()
        if mean.partial
    ]
    return Table(
        f"{CONFIGURATIONS[configuration]} ({configuration}) by class: BD-rate and run time",
        ["", *(table.heading(measure).title for measure in measures)],
        rows,
        [" ".join(notes)] * bool(notes),
        frozenset([len(above)] if table.overall else []),
    )


def _overall_note(table: ConfigurationResult) -> str:
    classes = ", ".join(table.overall_classes)
    if table.overall:
        return f"Overall is the mean over the sequences of classes {classes}."
    return f"There is no overall figure: it is the mean over classes {classes}, and none was tested."


def _table(configuration: str, table: ConfigurationResult) -> Table:
    measures = table.columns
    rows: list[list[Cell]] = []
    strong = set()
    for name, mean in table.classes.items():
        label = _class_label(name)
        rows += [
            [label, sequence, *_cells(table.sequences[sequence], measures)] for sequence in mean.sequences
        ]
        strong.add(len(rows))
        rows.append([label, _mean_label(mean), *_cells(mean, measures)])
    if table.overall:
        strong.add(len(rows))
        rows.append(["Overall", _mean_label(table.overall), *_cells(table.overall, measures)])
    return Table(
        f"{CONFIGURATIONS[configuration]} ({configuration}): BD-rate and run time against the anchor",
        ["Class", "Sequence", *(table.heading(measure).title for measure in measures)],
        rows,
        [_overall_note(table)],
        frozenset(strong),
        grouped=True,
    )


def _mean_label(mean: Mean) -> str:
    total = len(mean.sequences) + len(mean.absent)
    return f"Mean (partial: {len(mean.sequences)} of {total})" if mean.partial else "Mean"


def _cells(row: Figures, measures: list[str]) -> Iterator[Cell]:
    for measure in measures:
        figure = row.figure(measure)
        if figure is None:
            yield WITHHELD if measure in row.withheld else NOT_MEASURED
        else:
            yield Number(figure, 0 if measure in TIMES and figure >= 10 else 2, "%")


def _setups(results: Results, required: bool) -> Table:
    sides = results.anchor, results.test
    unstated = Missing("not stated")
    answers = {True: "yes", False: "no", None: None}
    rows: list[list[Cell]] = [
        ["Source", *(side.source for side in sides)],
        ["Software", *("; ".join(side.software) or unstated for side in sides)],
    ]
    for label, key, (anchor, test) in (
        ("Timing environment", "environment", [side.environment for side in sides]),
        ("Parallel coding", "parallel_coding", [answers[side.parallel_coding] for side in sides]),
        ("GPU time", "gpu_time", [side.gpu_time for side in sides]),
    ):
        missing = Missing(f"set {key} in [results]", required=True) if required else unstated
        rows.append([label, anchor or unstated, test or missing])
    return Table("How the runs were made", ["", "Anchor", "Test"], rows)


def _points(configuration: str, table: ConfigurationResult) -> Table:
    listed = [
        (sequence, side, row, point)
        for sequence, row in table.sequences.items()
        for side, curve in (("anchor", row.anchor), ("test", row.test))
        for point in curve
    ]
    measures = in_table_order(m for *_, point in listed for m in point.values if m != "gpu_time")
    decimals = {measure: {"dB": 4, "s": 3}.get(table.heading(measure).unit, 7) for measure in measures}
    rows: list[list[Cell]] = [
        [
            sequence,
            side,
            NOT_MEASURED if point.qp is None else Number(point.qp, 0 if point.qp % 1 == 0 else 2),
            Number(point.rate, 4 if point.rate >= 10 else 6),
            *(Number(point.values[m], decimals[m]) if m in point.values else NOT_MEASURED for m in measures),
        ]
        for sequence, side, _, point in listed
    ]
    titles = [_title_with_unit(table, measure) for measure in measures]
    rate = _rate_label(next(iter(table.sequences.values())))
    return Table(f"{configuration} rate points", ["Sequence", "Run", "QP", rate, *titles], rows, grouped=True)


def _rate_label(row: SequenceResult) -> str:
    return f"Rate ({row.rate_unit})" if row.rate_unit else "Rate"


def _plots(results: Results) -> Iterator[Figure]:
    for configuration, table in results.configurations.items():
        for sequence, row in table.sequences.items():
            series = [
                Series(name, [point.rate for point in curve], [point.values[table.main] for point in curve])
                for name, curve in (("Anchor", row.anchor), ("Test", row.test))
                if curve
            ]
            if series:
                state = " (incomplete)" if table.main in row.withheld else ""
                title = f"Rate and distortion: {sequence}, {configuration}{state}"
                yield line_plot(
                    title, _rate_label(row), _title_with_unit(table, table.main), series, markers=True
                )


def parameters_document(configuration: str, parameters: Mapping[str, Mapping[str, int]]) -> Document:
    """Each sequence's encoder parameters, as a table and as VTM's command-line options."""
    rows: list[list[Cell]] = [
        [
            CLIPS[name].sequence_class,
            name,
            str(CLIPS[name].size),
            *(Number(values[key]) for key in ("FrameRate", "InputBitDepth", "FramesToBeEncoded")),
            Number(CLIPS[name].frames_coded(configuration)),
            Number(values["IntraPeriod"]),
        ]
        for name, values in parameters.items()
    ]
    header = ["Class", "Sequence", "Size", "Frames/s", "Bits", "Frames read", "Frames coded", "Intra period"]
    options = [
        line
        for name, values in parameters.items()
        for line in (f"# {name}", " ".join(f"--{key}={value}" for key, value in values.items()))
    ]
    note = f"Code each sequence at QP {', '.join(map(str, QPS))}."
    return Document(
        f"Encoder parameters: {CONFIGURATIONS[configuration].lower()} ({configuration})",
        [Table("", header, rows, [note], grouped=True), Code("VTM options", options)],
    )
