"""Which sequence, configuration and QP a log belongs to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from nncomplexity.ctc import names
from nncomplexity.ctc.logs import Log
from nncomplexity.ctc.sequences import QPS
from nncomplexity.support.errors import InputError, suggestion

FIELDS = {
    "sequence": r"[^/]+?",
    "configuration": r"[^/]+?",
    "qp": r"-?[0-9]{1,3}",
    "segment": r"[0-9]{1,9}",
}
SHORT_FIELDS = {"seq": "sequence", "config": "configuration"}
EXAMPLE = "--pattern '{configuration}/{sequence}_q{qp}.log'"
QP = re.compile(rf"(?:{names.START}(?i:qp?)|(?i:qp))[-_= ]?([0-9]{{1,2}})(?![0-9])")
SEGMENT = re.compile(
    rf"{names.START}(?i:seg(?:ment)?|ras|rap|part|chunk|split|(?:frame)?skip|fs)[-_= ]?([0-9]{{1,9}})"
)
NOT_A_QP = re.compile(rf"{names.SIZE.pattern}(?:[-_]?p?(?:20|24|25|30|50|60|100|120)(?![0-9]))?")
BARE_NUMBER = re.compile(r"(?<![A-Za-z0-9])(?<![0-9]\.)[0-9]{1,2}(?![A-Za-z0-9]|\.[0-9])")
INTRA_TOOL = re.compile(r"(?<!all)(?<!all[-_ .])intra", re.IGNORECASE)
"""In the name of a log with inter pictures, the word names a tool, as in nn_intra."""
INTRA_QP_OFFSETS = {"AI": 0, "RA": -3, "LB": -1, "LP": -1}
"""Of the first picture, in VTM's configuration files."""


@dataclass(frozen=True)
class Identity:
    configuration: str
    sequence: str
    qp: float
    segment: int | None
    qp_guessed: bool


class Patterns:
    """Users' patterns for paths: templates with {fields} and *, or regular expressions with named groups."""

    def __init__(self, texts: str | Sequence[str]) -> None:
        given = [texts] if isinstance(texts, str) else texts
        self.compiled = {text: _compile(text) for text in given if text}
        self.used: set[str] = set()

    def fields(self, path: str) -> dict[str, str]:
        for text, pattern in self.compiled.items():
            if match := pattern.search(path):
                self.used.add(text)
                return {name: value for name, value in match.groupdict().items() if value}
        return {}

    def refuse_unused(self) -> None:
        for text in self.compiled:
            if text not in self.used:
                raise InputError(f"The pattern '{text}' fits no log's path. Write it like {EXAMPLE}.")


def _compile(text: str) -> re.Pattern[str]:
    expression = text
    if "(?P<" not in text:
        expression, seen = "(?:^|/)", set()
        for piece in re.split(r"(\{\w*\}|\*+)", text.replace("\\", "/").removeprefix("./")):
            name = SHORT_FIELDS.get(piece[1:-1].lower(), piece[1:-1].lower())
            if piece.startswith("*"):
                expression += "[^/]*?" if piece == "*" else ".*?"
            elif re.fullmatch(r"\{\w+\}", piece):
                expression += f"(?P={name})" if name in seen else f"(?P<{name}>{FIELDS.get(name, '')})"
                seen.add(name)
            else:
                expression += re.escape(piece)
        expression += r"(?:\.\w+)?$"
    try:
        pattern = re.compile(expression, re.IGNORECASE)
    except (re.error, OverflowError) as error:
        raise InputError(f"The pattern '{text}' is not valid: {error}. Write it like {EXAMPLE}.") from error
    for name in pattern.groupindex or [""]:
        if name not in FIELDS:
            problem = f"has the unknown field '{name}'" if name else "has no {field}"
            raise InputError(f"The pattern '{text}' {problem}. {suggestion(name, FIELDS)}")
    return pattern


def identify(log: Log, root: Path, patterns: Patterns, configuration: str | None) -> Identity:
    """`log.name` is the path below `root`. The root's own path is the last resort."""
    where = str(root / log.name)
    outer = list(reversed(root.absolute().parts))
    given = patterns.fields(log.name) or patterns.fields(f"{root.absolute().as_posix()}/{log.name}")
    for name in {"qp", "segment"} & given.keys():
        if not re.fullmatch(FIELDS[name], given[name]):
            raise InputError(f"The pattern finds the {name} '{given[name]}' in {where}. It must be a number.")
    if "configuration" in given:
        found = f"'{given['configuration']}', which the pattern finds in {where},"
        chosen = names.configuration_named(given["configuration"], found)
    else:
        chosen = _configuration(log, outer, configuration, where)
    guess = None if log.first_qp is None else log.first_qp - INTRA_QP_OFFSETS[chosen]
    qp = float(given["qp"]) if "qp" in given else _qp(log, outer, guess, where)
    if qp is None and guess is None:
        raise _unknown("QP", where)
    segments = SEGMENT.findall(names.SEQUENCE.sub("/", log.name))
    segment = given.get("segment", segments[-1] if segments else None)
    return Identity(
        chosen,
        _sequence(log, outer, given.get("sequence"), where),
        float(guess or 0) if qp is None else qp,
        None if segment is None else int(segment),
        qp is None,
    )


def _unknown(what: str, where: str) -> InputError:
    return InputError(f"Neither the log nor its path tells the {what} of {where}. Give a pattern: {EXAMPLE}.")


def _ambiguous(what: str, found: Sequence[object], where: str) -> InputError:
    return InputError(
        f"The {what} of {where} is ambiguous: the log and its path say {' and '.join(map(str, found))}. "
        f"Rename it, or give a pattern: {EXAMPLE}."
    )


def _sequence(log: Log, outer: list[str], given: str | None, where: str) -> str:
    input_name = PureWindowsPath(log.input_file).name  # Takes both kinds of slash.
    clues = [log.name, input_name, str(log.size or ""), *(part for part in outer[:2] if len(part) < 20)]
    if given:
        return names.sequence_named(given, where, clues)
    found = frozenset().union(*map(names.sequences_in, [input_name, *log.name.split("/")]))
    if not found and not input_name:
        names.refuse_half_names(log.name, where)
        found = next(filter(None, map(names.sequences_in, outer)), found)
    if len(found) > 1:
        raise _ambiguous("sequence", sorted(found), where)
    if not found and not input_name:
        raise _unknown("sequence", where)
    return names.sequence_named(next(iter(found), input_name), where, clues)


def _configuration(log: Log, outer: list[str], stated: str | None, where: str) -> str:
    seen = log.structure.configuration if log.structure else None
    parts = log.name.split("/")
    if stated and stated == seen and not any(map(names.CONFIGURATION.fullmatch, parts)):
        return stated
    if seen not in (None, "AI"):
        parts = [part if names.CONFIGURATION.fullmatch(part) else INTRA_TOOL.sub("_", part) for part in parts]
    found = frozenset().union(*map(names.configurations_in, parts))
    if not found and names.CONFIGURATION.fullmatch(outer[0]):
        found = names.configurations_in(outer[0])
    if not found and not seen and not stated:
        found = next(filter(None, map(names.configurations_in, outer)), found)
    if "LD" in found:
        found = (found - {"LD"}) | ({"LB", "LP"} & found or {"LP" if seen == "LP" else "LB"})
    if len(found) > 1:
        if seen and seen in found:  # As in RA/ai_filter_….log.
            return seen
        raise _ambiguous("configuration", sorted(found), where)
    chosen = next(iter(found), None) or seen or stated or ("AI" if log.frames == 1 else None)
    if chosen is None:
        raise _unknown("configuration", where)
    return chosen


def _qp(log: Log, outer: list[str], guess: int | None, where: str) -> float | None:
    found = {float(digits) for digits in QP.findall(log.name)}
    if log.qp is not None:
        found = {qp for qp in found if qp != int(log.qp)} | {log.qp}
    if not found:
        rest = NOT_A_QP.sub("/", SEGMENT.sub("/", names.SEQUENCE.sub("/", log.name)))
        found = {float(digits) for digits in BARE_NUMBER.findall(rest)}
        found = {qp for qp in found if (qp in QPS if guess is None else abs(qp - guess) <= 4)}
        if guess is not None and guess in found:
            return guess
    if not found:
        found = {float(digits) for digits in QP.findall(outer[0])}
    if len(found) > 1:
        raise _ambiguous("QP", [f"{qp:g}" for qp in sorted(found)], where)
    return next(iter(found), None)
