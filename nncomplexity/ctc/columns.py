"""What the columns of a rate table hold, told from their names or by the user."""

import re
from collections.abc import Iterable, Mapping
from itertools import product

from nncomplexity.ctc import names
from nncomplexity.ctc.points import BITS, BPP, KBPS, UNSTATED
from nncomplexity.report.results import EVERY_MS_SSIM, EVERY_PSNR, MEASURES, MeasureHeading
from nncomplexity.support.csv_files import Sheet, name_key
from nncomplexity.support.errors import InputError, listing, suggestion


def _joined(*parts: str) -> list[str]:
    """Each way to take one word of every part. The word - stands for none."""
    return ["_".join(word for word in words if word != "-") for words in product(*map(str.split, parts))]


def _quality_names(family: str, measure: str) -> list[str]:
    part = measure.rpartition("_")[2]
    words = {"y": "y luma", "u": "u cb", "v": "v cr", "yuv": "yuv ycbcr yuv611"}.get(part, part)
    return [*_joined(words, family, "- db"), *_joined(family, words, "- db"), *_joined(family, "db", words)]


OTHER_METRICS = {
    name_key(title): title
    for title in ("VMAF", "VMAF-NEG", "SSIM", "IW-SSIM", "PSNR-HVS", "VIF", "FSIM", "LPIPS", "DISTS", "NLPD")
}
"""Found by their names. --metric adds any other."""
WITHOUT_PLANE = {
    "y": (MeasureHeading("PSNR", "dB"), ("psnr", "psnr_db")),
    "ms_ssim_y": (MeasureHeading("MS-SSIM"), ("ms_ssim", "ms_ssim_db")),
}
USUAL_NAMES = {
    "sequence": _joined("sequence seq seq_name sequence_name video clip image name"),
    "configuration": _joined("configuration config cfg"),
    "class": ["class"],
    "qp": ["qp"],
    "rate": [
        *_joined("- bitrate rate", "kbps kbit/s kb/s"),
        *_joined("- bitrate rate", "bpp bit/pixel bits/pixel bits_per_pixel"),
        *_joined("bitrate rate"),
        *_joined("- bitrate rate", "mbps mbit/s mb/s bps"),
        *_joined("- bitrate rate size total", "bits bits/s bytes"),
    ],
    **{measure: [measure, f"{measure}_db", *_quality_names("psnr", measure)] for measure in EVERY_PSNR},
    **{measure: _quality_names("ms_ssim", measure) for measure in EVERY_MS_SSIM},
    **{key: [title] for key, title in OTHER_METRICS.items()},
    **{
        f"{gpu}{step}_time": [
            name
            for word in (
                f"{step}{ending}" for ending in ("_time", "T", "oding_time", "ode_time", "oder_time")
            )
            for name in _joined(f"{gpu}{word} {word}{gpu}", "- s sec ms")
        ]
        for gpu in ("", "gpu_")
        for step in ("enc", "dec")
    },
    "frames": _joined("frames n_frames num_frames frame_count total_frames"),
    "fps": ["fps", "frame_rate"],
    "width": ["width", "w"],
    "height": ["height", "h"],
    "gpu_time": _joined("gpu_time", "- s sec ms"),
    "environment": ["environment", "timing_environment"],
    "parallel_coding": ["parallel_coding", "parallel"],
}
QUALITIES = (*EVERY_PSNR, *EVERY_MS_SSIM, *OTHER_METRICS)
KNOWN_HEADINGS = {
    name_key(name): MeasureHeading(OTHER_METRICS[measure])
    if measure in OTHER_METRICS
    else MeasureHeading.standard(measure)
    for measure in QUALITIES
    for name in USUAL_NAMES[measure]
}
for _measure, (_heading, _names) in WITHOUT_PLANE.items():
    USUAL_NAMES[_measure] += _names
    KNOWN_HEADINGS |= dict.fromkeys(map(name_key, _names), _heading)

RATE_UNITS = (
    (r"bpp|pixel", BPP, 1.0),
    (r"kbytes?(/s|ps|_per_s)", KBPS, 8.0),
    (r"mbytes?(/s|ps|_per_s)", KBPS, 8e3),
    (r"bytes?(/s|ps|_per_s)", KBPS, 8e-3),
    (r"kbps|kb(it)?s?(/|_per_|_)s", KBPS, 1.0),
    (r"mbps|mb(it)?s?(/|_per_|_)s", KBPS, 1e3),
    (r"gbps|gb(it)?s?(/|_per_|_)s", KBPS, 1e6),
    (r"bps(?!p)|bits?(/|_per_)s(?!ample|ub)", KBPS, 1e-3),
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


class Columns:
    """The user's choice of columns. It serves both tables, which need not have the same ones."""

    def __init__(self, choice: str | Mapping[str, str], metrics: str | Iterable[str] = ()) -> None:
        fields = {name_key(field): field for field in USUAL_NAMES}
        for field, usual in USUAL_NAMES.items():
            fields = dict.fromkeys(map(name_key, usual), field) | fields
        self.own_metrics = {name_key(m): m for m in names.listed(metrics) if name_key(m) not in fields}
        fields |= {key: key for key in self.own_metrics}
        self.chosen: dict[str, list[str]] = {}
        self._rate_label = ""
        for key, titles in (
            choice.items() if isinstance(choice, Mapping) else map(_pair, names.listed(choice))
        ):
            if name_key(key) not in fields:
                raise InputError(
                    f"--columns has no field '{key}'. {suggestion(key, USUAL_NAMES)} "
                    f"For a metric of your own, add --metric {key}."
                )
            field = fields[name_key(key)]
            self.chosen.setdefault(field, []).extend(title.strip() for title in titles.split("|"))
            if field == "rate":
                self._rate_label = key
        for key, name in self.own_metrics.items():
            self.chosen.setdefault(key, []).append(name)
        self.qualities = (*QUALITIES, *self.own_metrics)
        self._found: set[str] = set()
        self._titles: list[str] = []

    def names_of(self, *fields: str) -> list[str]:
        """Every name under which these fields are looked for. Without any, those of all fields."""
        return [
            name
            for field in fields or (*USUAL_NAMES, *self.own_metrics)
            for name in (*self.chosen.get(field, ()), *USUAL_NAMES.get(field, ()))
        ]

    def locate(self, sheet: Sheet) -> dict[str, int]:
        self._titles += sheet.header
        located = {f: c for f, titles in self.chosen.items() if (c := sheet.column(*titles)) is not None}
        self._found |= located.keys()
        for field, usual in USUAL_NAMES.items():
            column = None if field in located else sheet.column(*usual)
            if column is not None and column not in located.values():
                located[field] = column
        for what, fields, remedy in (
            ("rate", ["rate"], "Choose it like --columns rate=rate_bpp."),
            (
                "quality",
                self.qualities,
                "Choose it like --columns y=psnr_db, or name a metric with --metric.",
            ),
        ):
            if not located.keys() & set(fields):
                chosen = next((self.chosen[field][0] for field in fields if field in self.chosen), None)
                wanted = f"column '{chosen}'" if chosen else f"column for {what}"
                titles = listing(filter(None, sheet.header), most=20)
                raise InputError(f"{sheet.source} has no {wanted}. Its columns are {titles}. {remedy}")
        return located

    def heading(self, measure: str, title: str) -> MeasureHeading:
        """`y` takes any column, so it is headed by what that column holds."""
        known = KNOWN_HEADINGS.get(name_key(title))
        if measure == "y":
            return known or MeasureHeading(title, "dB" if "psnr" in name_key(title) else "")
        if measure in WITHOUT_PLANE and known == WITHOUT_PLANE[measure][0]:
            return known
        if measure in MEASURES:
            return MeasureHeading.standard(measure)
        return MeasureHeading(self.own_metrics.get(measure) or OTHER_METRICS[measure])

    def rate_unit(self, title: str) -> tuple[str, float]:
        """The unit that a rate is kept in, and the factor that leads to it. `bpp=R` tells that of R."""
        is_chosen = name_key(title) in map(name_key, self.chosen.get("rate", []))
        for label in (self._rate_label if is_chosen else "", title):
            # In kB/s the capital means bytes. In KB/S or KBPS, all in capitals, it means nothing.
            name = re.sub(r"(?:(?<=[kKM])|\b)B(?=/s|ps)", "byte", label).lower().replace(" ", "_")
            for words, unit, factor in RATE_UNITS:
                if re.search(words, name):
                    return unit, factor
        return UNSTATED, 1.0

    def refuse_unused(self) -> None:
        for field, titles in self.chosen.items():
            if not self._titles:
                option = "--metric" if field in self.own_metrics else "--columns"
                raise InputError(f"{option} is for tables, but anchor and test are folders. Leave it out.")
            if field not in self._found:
                raise InputError(
                    f"No table has a column '{titles[0]}'. {suggestion(titles[0], self._titles)}"
                )


def _pair(text: str) -> tuple[str, str]:
    key, equals, title = text.partition("=")
    if not equals or not title.strip():
        raise InputError(
            f"--columns needs FIELD=COLUMN, not '{text}'. Write it like rate=rate_bpp,y=psnr_db."
        )
    return key.strip(), title


def seconds_in(title: str) -> float:
    """The unit of a time column."""
    words = " ".join(WORD_BREAK.sub(" ", title).lower().split())
    return next((factor for unit, factor in TIME_UNITS if re.search(unit, words)), 1.0)


def shared_heading(anchor: MeasureHeading, test: MeasureHeading) -> MeasureHeading:
    """The more exact of two headings. Two metrics that are known to differ are never compared."""
    known = [heading for heading in (anchor, test) if heading in KNOWN_HEADINGS.values()]
    exact = max(known or [test], key=lambda heading: len(heading.title))
    vague = [heading for heading, _ in WITHOUT_PLANE.values()]
    if any(each != exact and not (each in vague and exact.title.endswith(each.title)) for each in known):
        raise InputError(
            f"The anchor's {anchor.title} would be compared with the test's {test.title}. "
            "Choose the same metric on both sides with --columns."
        )
    return exact
