"""Turns a table into rate points, whether it comes as text, as a workbook or as JSON."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from nncomplexity.ctc import names
from nncomplexity.ctc.columns import Columns, seconds_in
from nncomplexity.ctc.json_results import is_json, read_json_results
from nncomplexity.ctc.points import AVERAGE, UNSTATED, Experiment, Point, qps_of
from nncomplexity.report.results import EVERY_MS_SSIM, TIMES
from nncomplexity.support.csv_files import Sheet, name_key, read_table
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.sizes import Size
from nncomplexity.support.workbooks import is_workbook, read_workbook

TEXTS = ("sequence", "configuration", "class", "environment", "parallel_coding")
SUMMARY_ROW = re.compile(r"(grand )?(average|avg|mean|total|overall|sum)s?\.?:?", re.IGNORECASE)
ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


def read_rate_table(path: Path, tab: str | None, columns: Columns, stated: str | None) -> Experiment:
    """`tab` names a workbook's sheet. `stated` is the configuration that the user gave."""
    side, likely = Experiment(UNSTATED), None
    if is_workbook(path):
        sheets = _rate_sheets(path, tab, columns)
    elif is_json(path):
        sheet, likely = read_json_results(path, columns.names_of("rate"))
        sheets, side.has_data_sets = {"": sheet}, True
        side.configuration_guessed = not (stated or _configuration_in(path.stem)) and likely is not None
    else:
        sheets = {"": read_table(path, columns.names_of())}
    for title, sheet in sheets.items():
        in_title = _configuration_in(title)
        if stated is None or in_title in (None, stated):
            _add_sheet(side, sheet, columns, stated, in_title or _configuration_in(path.stem) or likely)
    return side


def _rate_sheets(path: Path, tab: str | None, columns: Columns) -> dict[str, Sheet]:
    """The one sheet with rates, or one for each configuration."""
    sheets = read_workbook(path, columns.names_of(), tab)
    rates = set(map(name_key, columns.names_of("rate")))
    with_rates = {title: sheet for title, sheet in sheets.items() if rates & {*map(name_key, sheet.header)}}
    sheets = with_rates or sheets
    configurations = {_configuration_in(title) for title in sheets} - {None}
    if len(sheets) > 1 and len(configurations) < len(sheets):
        raise InputError(
            f"{path} has several sheets with a table: {listing(sheets, 10)}. "
            f"Name one, like '{path}:{next(iter(sheets))}'."
        )
    return sheets


def _configuration_in(text: str) -> str | None:
    return names.configuration_named(text, text) if len(names.configurations_in(text)) == 1 else None


def _add_sheet(
    side: Experiment, sheet: Sheet, columns: Columns, stated: str | None, named: str | None
) -> None:
    at = columns.locate(sheet)
    sheet = _without_remarks(sheet, at)
    unit, factor = columns.rate_unit(sheet.header[at["rate"]])
    if side.curves and unit != side.unit:
        raise InputError(f"The rates of {sheet.source} have another unit than earlier sheets'. Use one unit.")
    side.unit = unit
    side.headings |= {m: columns.heading(m, sheet.header[at[m]]) for m in columns.qualities if m in at}
    numbers = {field: _numbers(sheet, field, at[field], side) for field in at if field not in TEXTS}
    qualities = [measure for measure in columns.qualities if measure in at]
    main = next((m for m in qualities if any(value is not None for value in numbers[m])), qualities[0])
    identities = zip(_configurations(sheet, at, stated, named), _sequence_names(sheet, at), strict=True)
    classes = [re.sub(r"(?i)^class[ _-]*", "", text) for text in _filled_down(sheet, at.get("class"))]
    spellings: dict[tuple[str, str], str] = {}
    seen: dict[tuple[str, str, float], int] = {}
    for row, (chosen, name) in enumerate(identities):
        if stated not in (None, chosen):
            continue
        cells = {field: value for field, column in numbers.items() if (value := column[row]) is not None}
        point = _point(cells, sheet.place(row), factor, name, (*qualities, *TIMES, "gpu_time"))
        if lacking := [sheet.header[at[field]] for field in ("rate", main) if field not in cells]:
            point.fault = f"{point.sources[0]} has no {' and no '.join(lacking)}"
        where = sheet.where(row, at.get("sequence", at["rate"]))
        sequence = names.sequence_named(name, where, [str(point.size or ""), classes[row]])
        if name_key(earlier := spellings.setdefault((chosen, sequence), name)) != name_key(name):
            raise InputError(f"{where} is ambiguous: it and '{earlier}' both mean {sequence}. Rename one.")
        is_unlabelled = point.qp is None and "sequence" in at and not sheet.rows[row][at["sequence"]]
        if is_unlabelled and qps_of(side.curves.get(chosen, {}).get(sequence, [])):
            raise InputError(
                f"{sheet.place(row)} has neither a sequence nor a QP. Fill them in, or label it Average."
            )
        if classes[row] and name_key(side.classes.setdefault(sequence, classes[row])) != name_key(
            classes[row]
        ):
            raise InputError(f"{where} is in both {side.classes[sequence]} and {classes[row]}. Rename one.")
        if point.qp is not None and (twin := seen.setdefault((chosen, sequence, point.qp), row)) != row:
            raise InputError(
                f"{sequence} {chosen} QP {point.qp:g} in {sheet.source} is ambiguous: it stands in "
                f"{sheet.unit} {sheet.lines[twin]} and in {sheet.unit} {sheet.lines[row]}. Keep one"
                + ("." if "sequence" in at else ", or add a column named sequence.")
            )
        side.add(chosen, sequence, point)
    environments = dict.fromkeys(filter(None, _filled_down(sheet, at.get("environment"))))
    side.environment = "; ".join(environments) or side.environment
    if "parallel_coding" in at:
        side.parallel_coding = side.parallel_coding or _parallel_coding(sheet, at["parallel_coding"])
    read = ", ".join(f"{field} = {sheet.header[at[field]]}" for field in sorted(at, key=at.__getitem__))
    side.notes.append(f"Columns read: {read}.")


def _point(cells: Mapping[str, float], place: str, factor: float, name: str, kept: tuple[str, ...]) -> Point:
    has_size = {"width", "height"} <= cells.keys()
    return Point(
        cells.get("qp"),
        [place],
        rate=cells.get("rate", 0) * factor,
        values={field: value for field, value in cells.items() if field in kept},
        frames=int(cells["frames"]) if "frames" in cells else None,
        fps=cells.get("fps"),
        size=Size(int(cells["width"]), int(cells["height"])) if has_size else names.size_in(name),
    )


def _configurations(sheet: Sheet, at: Mapping[str, int], stated: str | None, named: str | None) -> list[str]:
    if "configuration" not in at:
        if usual := stated or named:
            return [usual] * len(sheet.rows)
        raise InputError(
            f"{sheet.source} does not say which configuration it holds. Give --configuration AI, RA, LB or "
            "LP, or add a column named configuration. For still images, use AI."
        )
    return [
        names.configuration_named(text or stated or "", sheet.where(row, at["configuration"]))
        for row, text in enumerate(_filled_down(sheet, at["configuration"]))
    ]


def _sequence_names(sheet: Sheet, at: Mapping[str, int]) -> list[str]:
    if "sequence" in at:
        found = _filled_down(sheet, at["sequence"])
        if found and not found[0]:
            raise InputError(f"{sheet.where(0, at['sequence'])} names no sequence. Fill it in.")
        return found
    for column, title in enumerate(sheet.header):
        labels = _filled_down(sheet, column)
        repeats = 1 < len({*labels} - {""}) <= len(labels) / 2
        if repeats and column not in at.values() and not sheet.is_numeric(column):
            raise InputError(
                f"{sheet.source} has no column for sequence, but '{title}' seems to tell several curves "
                f"apart. If it names the sequences, give --columns 'sequence={title}'."
            )
    return [AVERAGE] * len(sheet.rows)


def _without_remarks(sheet: Sheet, at: Mapping[str, int]) -> Sheet:
    """Drops subheadings, footnotes and rows of averages, unless averages are all that the table holds."""
    column = at.get("sequence")
    labels = [
        (row[column] if column is not None else "") or next(filter(None, row), "") for row in sheet.rows
    ]
    filled = [row for row, cells in enumerate(sheet.rows) if sum(map(bool, cells)) > 1]
    kept = {row for row in filled if not SUMMARY_ROW.fullmatch(labels[row])} or {*filled}
    for row in {*range(len(sheet.rows))} - {*filled}:  # A sequence or a rate with no figures is a hole.
        cells = sheet.rows[row]
        if cells[at["rate"]][:1].isdigit() or (
            column is not None and names.SEQUENCE.fullmatch(cells[column])
        ):
            kept.add(row)
    rows = sorted(kept)
    return replace(sheet, rows=[sheet.rows[row] for row in rows], lines=[sheet.lines[row] for row in rows])


def _filled_down(sheet: Sheet, column: int | None) -> list[str]:
    """A spreadsheet saves a merged cell in its first row only."""
    cells = [""] * len(sheet.rows) if column is None else sheet.texts(column)
    return list(accumulate(cells, lambda above, cell: cell or str(above)))


def _numbers(sheet: Sheet, field: str, column: int, side: Experiment) -> list[float | None]:
    """The column in our units. NaN is an empty cell."""
    title = sheet.header[column]
    seconds, in_db = seconds_in(title), re.search(r"db(y|u|v|yuv|rgb)?$", name_key(title))
    values: list[float | None] = []
    for row, value in enumerate(sheet.numbers(column)):
        if value is None or math.isnan(value):
            values.append(None)
            continue
        if field in EVERY_MS_SSIM and in_db:
            value, valid, expected = 1 - 10 ** (-abs(value) / 10), 0 <= value < 1000, "an MS-SSIM in dB"
        elif field in EVERY_MS_SSIM:
            valid, expected = 0 <= value <= 1, "an MS-SSIM from 0 to 1 (end the name in _db for decibels)"
        elif field in side.headings and side.headings[field].unit == "dB":
            valid, expected = 0 < value < 1000, "a PSNR in dB"
        elif field in (*TIMES, "gpu_time"):
            value, valid, expected = value * seconds, 0 <= value < 1e15, "a time"
        elif field in ("frames", "width", "height"):
            valid, expected = 1 <= value < 1e9 and value.is_integer(), "a whole number above 0"
        elif field in ("rate", "fps"):
            valid, expected = 1e-15 < value < 1e18, "a rate above 0"
        else:
            valid, expected = abs(value) < 1e15, "a QP" if field == "qp" else "a finite number"
        if not valid:
            raise InputError(f"{sheet.where(row, column)} is not {expected}. Correct it, or leave it empty.")
        values.append(value)
    return values


def _parallel_coding(sheet: Sheet, column: int) -> bool | None:
    answers = []
    for row, cell in enumerate(sheet.texts(column)):
        if cell and cell.lower() not in ANSWERS:
            raise InputError(f"{sheet.where(row, column)} is not an answer. Write yes or no.")
        if cell:
            answers.append(ANSWERS[cell.lower()])
    return any(answers) if answers else None
