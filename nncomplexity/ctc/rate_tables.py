"""Turns a CSV or TSV table into rate points."""

import math
import re
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

from nncomplexity.ctc import names
from nncomplexity.ctc.points import BITS, BPP, KBPS, UNSTATED, Experiment, Point, qps_of
from nncomplexity.report.results import MEASURES, MS_SSIM, PLANES, PSNR, TIMES
from nncomplexity.support.csv_files import Sheet, name_key, read_table
from nncomplexity.support.errors import InputError, listing, suggestion
from nncomplexity.support.sizes import Size

REQUIRED = ("sequence", "rate", "y")
USUAL_NAMES = {
    "sequence": "sequence seq seq_name sequence_name video clip image name",
    "configuration": "configuration config cfg",
    "class": "class",
    "qp": "qp",
    "rate": "kbps bitrate_kbps rate_kbps bitrate_kbit/s rate_kbit/s bitrate_kb/s rate_kb/s kbit/s "
    "bpp rate_bpp rate_bit/pixel bitrate rate mbps bitrate_mbps bits bytes",
    **{p: f"{p} {p}_psnr psnr_{p} {p}_psnr_db psnr_{p}_db {p}_db" for p in PLANES},
    **{f"ms_ssim_{p}": f"ms_ssim_{p} {p}_ms_ssim ms_ssim_{p}_db {p}_ms_ssim_db" for p in PLANES},
    **{
        f"{gpu}{step}_time": " ".join(
            template.format(gpu=gpu, name=name) + unit
            for name in (
                f"{step}_time",
                f"{step}T",
                f"{step}oding_time",
                f"{step}ode_time",
                f"{step}oder_time",
            )
            for template in ("{gpu}{name}", "{name}{gpu}")
            for unit in ("", "_s", "_sec", "_ms")
        )
        for gpu in ("", "gpu_")
        for step in ("enc", "dec")
    },
    "frames": "frames n_frames num_frames frame_count total_frames",
    "fps": "fps frame_rate",
    "width": "width w",
    "height": "height h",
    "gpu_time": "gpu_time gpu_time_s gpu_time_sec gpu_time_ms",
    "environment": "environment timing_environment",
    "parallel_coding": "parallel_coding parallel",
}
USUAL_NAMES["y"] += " psnr psnr_db"
USUAL_NAMES["ms_ssim_y"] += " ms_ssim ms_ssim_db"
RATE_UNITS = (
    (r"bpp|pixel", BPP, 1.0),
    (r"kbytes?(/s|ps|_per_s)", KBPS, 8.0),
    (r"mbytes?(/s|ps|_per_s)", KBPS, 8e3),
    (r"kbps|kb(it)?s?(/|_per_|_)s", KBPS, 1.0),
    (r"mbps|mb(it)?s?(/|_per_|_)s", KBPS, 1e3),
    (r"bps|bits?(/|_per_)s", KBPS, 1e-3),
    (r"(?<![a-z])bytes(?!_?(/|per))", BITS, 8.0),
    (r"(?<![a-z])bits(?!_?(/|per))", BITS, 1.0),
)
TIME_UNITS = (
    (r"\b(ms|msecs?|millis|milli ?sec(ond)?s?)\b", 1e-3),
    (r"\b([uµμ]s|[uµμ]secs?|micro ?sec(ond)?s?)\b", 1e-6),
    (r"\bmin(ute)?s?$", 60.0),  # Only at the end, because a name may begin with the minimum.
    (r"\b(h|hrs?|hours?)$", 3600.0),
)
WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?i:(?<=time)|(?<=gpu)|(?<=enct)|(?<=dect))")
"""Columns are found whatever their case and punctuation, so DecTimeMs and DECTIMEMS have a unit too."""
SUMMARY_ROW = re.compile(r"(grand )?(average|avg|mean|total|overall|sum)s?\.?:?", re.IGNORECASE)
ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


class Columns:
    """The user's choice of columns. It serves both tables, which need not have the same ones."""

    def __init__(self, choice: str | Mapping[str, str]) -> None:
        pairs = choice.items() if isinstance(choice, Mapping) else map(_pair, names.listed(choice))
        fields = {name_key(field): field for field in USUAL_NAMES}
        for field, usual in USUAL_NAMES.items():
            fields = dict.fromkeys(map(name_key, usual.split()), field) | fields
        self.chosen: dict[str, list[str]] = {}
        self.rate_label = ""
        for key, titles in pairs:
            if name_key(key) not in fields:
                raise InputError(f"--columns has no field '{key}'. {suggestion(key, USUAL_NAMES)}")
            field = fields[name_key(key)]
            self.chosen.setdefault(field, []).extend(title.strip() for title in titles.split("|"))
            if field == "rate":
                self.rate_label = key
        self.found: set[str] = set()
        self.titles: list[str] = []

    def known_names(self) -> list[str]:
        return [*" ".join(USUAL_NAMES.values()).split(), *(t for ts in self.chosen.values() for t in ts)]

    def locate(self, sheet: Sheet) -> dict[str, int]:
        self.titles += sheet.header
        located = {f: c for f, titles in self.chosen.items() if (c := sheet.column(*titles)) is not None}
        self.found |= located.keys()
        for field, usual in USUAL_NAMES.items():
            column = None if field in located else sheet.column(*usual.split())
            if column is not None and column not in located.values():
                located[field] = column
        for field in REQUIRED:
            if field not in located:
                wanted = (
                    f"column '{self.chosen[field][0]}'" if field in self.chosen else f"column for {field}"
                )
                titles = listing(filter(None, sheet.header), most=20)
                raise InputError(
                    f"{sheet.path} has no {wanted}. Its columns are {titles}. "
                    "Choose them like --columns sequence=seq_name,rate=rate_bpp,y=psnr_db."
                )
        return located

    def refuse_unused(self) -> None:
        for field, titles in self.chosen.items():
            if not self.titles:
                raise InputError("--columns is for tables, but anchor and test are folders. Leave it out.")
            if field not in self.found:
                raise InputError(f"No table has a column '{titles[0]}'. {suggestion(titles[0], self.titles)}")


def _pair(text: str) -> tuple[str, str]:
    key, equals, title = text.partition("=")
    if not equals or not title.strip():
        raise InputError(
            f"--columns needs FIELD=COLUMN, not '{text}'. Write it like rate=rate_bpp,y=psnr_db."
        )
    return key.strip(), title


def read_rate_table(path: Path, columns: Columns, configuration: str | None) -> Experiment:
    sheet = read_table(path, columns.known_names())
    at = columns.locate(sheet)
    sheet = _without_remarks(sheet, at)
    rate_title = sheet.header[at["rate"]]
    is_chosen = name_key(rate_title) in map(name_key, columns.chosen.get("rate", []))
    unit, factor = _rate_unit(columns.rate_label if is_chosen else "", rate_title)
    numbers = {
        field: _numbers(sheet, field, column)
        for field, column in at.items()
        if field in (*MEASURES, "rate", "qp", "frames", "fps", "width", "height", "gpu_time")
    }
    texts = {field: _filled_down(sheet.texts(at[field])) for field in at if field not in numbers}
    side = Experiment(unit)
    default = configuration or (None if "configuration" in at else _configuration_of_file(path))
    spellings: dict[tuple[str, str], str] = {}
    seen: dict[tuple[str, str, float], int] = {}
    for row, line in enumerate(sheet.lines):
        chosen = default or ""
        if "configuration" in at and (texts["configuration"][row] or not default):
            chosen = names.configuration_named(
                texts["configuration"][row], sheet.where(row, at["configuration"])
            )
        if configuration not in (None, chosen):
            continue
        cells = {field: value for field, column in numbers.items() if (value := column[row]) is not None}
        name, where = texts["sequence"][row], sheet.where(row, at["sequence"])
        if not name:
            raise InputError(f"{where} names no sequence. Fill it in.")
        size = (
            Size(int(cells["width"]), int(cells["height"])) if {"width", "height"} <= cells.keys() else None
        )
        stated_class = re.sub(r"(?i)^class[ _-]*", "", texts["class"][row]) if "class" in at else ""
        sequence = names.sequence_named(name, where, [str(size or ""), stated_class])
        if name_key(earlier := spellings.setdefault((chosen, sequence), name)) != name_key(name):
            raise InputError(f"{where} is ambiguous: it and '{earlier}' both mean {sequence}. Rename one.")
        is_unlabelled = "qp" not in cells and not sheet.rows[row][at["sequence"]]
        if is_unlabelled and qps_of(side.curves.get(chosen, {}).get(sequence, [])):
            raise InputError(
                f"{path}, line {line} has neither a sequence nor a QP. Fill them in, or label it Average."
            )
        if stated_class:
            side.classes[sequence] = stated_class
        point = Point(cells.get("qp"), [f"{path.name}, line {line}"], size=size or names.size_in(name))
        point.rate, point.fps = cells.get("rate", 0) * factor, cells.get("fps")
        point.frames = int(cells["frames"]) if "frames" in cells else None
        point.values = {field: value for field, value in cells.items() if field in (*MEASURES, "gpu_time")}
        if lacking := [sheet.header[at[field]] for field in ("rate", "y") if field not in cells]:
            point.fault = f"{point.sources[0]} has no {' and no '.join(lacking)}"
        if point.qp is not None and (twin := seen.setdefault((chosen, sequence, point.qp), line)) != line:
            raise InputError(
                f"{sequence} {chosen} QP {point.qp:g} in {path} is ambiguous: it stands in "
                f"line {twin} and in line {line}. Keep one."
            )
        side.add(chosen, sequence, point)
    side.environment = "; ".join(dict.fromkeys(filter(None, texts.get("environment", [])))) or None
    side.parallel_coding = _parallel_coding(sheet, at["parallel_coding"]) if "parallel_coding" in at else None
    read = ", ".join(f"{field} = {sheet.header[at[field]]}" for field in USUAL_NAMES if field in at)
    side.notes.append(f"Columns read: {read}.")
    return side


def _without_remarks(sheet: Sheet, at: Mapping[str, int]) -> Sheet:
    """Drops subheadings, footnotes and rows of averages."""

    def is_point(row: int) -> bool:
        cells = sheet.rows[row]
        name = cells[at["sequence"]]
        if sum(map(bool, cells)) == 1:
            return bool(names.SEQUENCE.fullmatch(name))  # A test sequence with no figures is a hole.
        return not SUMMARY_ROW.fullmatch(name or next(filter(None, cells), ""))

    kept = list(filter(is_point, range(len(sheet.rows))))
    rows, lines = [sheet.rows[row] for row in kept], [sheet.lines[row] for row in kept]
    return Sheet(sheet.path, sheet.header, rows, lines, sheet.separator)


def _filled_down(cells: list[str]) -> list[str]:
    """A spreadsheet saves a merged cell in its first row only."""
    return list(accumulate(cells, lambda above, cell: cell or str(above)))


def _rate_unit(*labels: str) -> tuple[str, float]:
    for label in labels:
        # In kB/s the capital means bytes. In KB/S or KBPS, all in capitals, it means nothing.
        name = re.sub(r"(?<=[kKM])B(?=/s|ps)", "byte", label).lower().replace(" ", "_")
        for words, unit, factor in RATE_UNITS:
            if re.search(words, name):
                return unit, factor
    return UNSTATED, 1.0


def _numbers(sheet: Sheet, field: str, column: int) -> list[float | None]:
    """The column in our units. NaN is an empty cell."""
    words = " ".join(WORD_BREAK.sub(" ", sheet.header[column]).lower().split())
    seconds = next((factor for unit, factor in TIME_UNITS if re.search(unit, words)), 1.0)
    values: list[float | None] = []
    for row, value in enumerate(sheet.numbers(column)):
        if value is None or math.isnan(value):
            values.append(None)
            continue
        if field in MS_SSIM and words.endswith("db"):
            value, valid, expected = 1 - 10 ** (-abs(value) / 10), 0 <= value < 1000, "an MS-SSIM in dB"
        elif field in MS_SSIM:
            valid, expected = 0 <= value <= 1, "an MS-SSIM from 0 to 1 (end the name in _db for decibels)"
        elif field in PSNR:
            valid, expected = 0 < value < 1000, "a PSNR in dB"
        elif field in (*TIMES, "gpu_time"):
            value, valid, expected = value * seconds, 0 <= value < 1e15, "a time"
        elif field in ("frames", "width", "height"):
            valid, expected = 1 <= value < 1e9 and value.is_integer(), "a whole number above 0"
        elif field == "qp":
            valid, expected = abs(value) < 1e9, "a QP"
        else:
            valid, expected = 1e-15 < value < 1e18, "a rate above 0"
        if not valid:
            raise InputError(f"{sheet.where(row, column)} is not {expected}. Correct it, or leave it empty.")
        values.append(value)
    return values


def _configuration_of_file(path: Path) -> str:
    if len(names.configurations_in(path.stem)) != 1:
        raise InputError(
            f"{path} does not say which configuration it holds. Give --configuration AI, RA, LB or LP, "
            "or add a column named configuration."
        )
    return names.configuration_named(path.stem, str(path))


def _parallel_coding(sheet: Sheet, column: int) -> bool | None:
    answers = []
    for row, cell in enumerate(sheet.texts(column)):
        if cell and cell.lower() not in ANSWERS:
            raise InputError(f"{sheet.where(row, column)} is no answer. Write yes or no.")
        if cell:
            answers.append(ANSWERS[cell.lower()])
    return any(answers) if answers else None
