"""Sequences, configurations and sizes in the spellings that people use."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from nncomplexity.ctc.sequences import CLIPS, WQVGA, WVGA
from nncomplexity.support.csv_files import name_key
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.support.sizes import Size

START = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
END = r"(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?=(?i:qp?)[0-9]))"
GAP = r"[-_ .]?"
SIZE = re.compile(r"(?<![0-9])([1-9][0-9]{1,4})[xX×]([1-9][0-9]{1,4})(?![0-9])")
OTHER_SPELLINGS = {
    "Campfire": "camp{0}fire(?:{0}party)?",
    "CatRobot": "cat{0}robot1?",
    "KristenAndSara": "kristen{0}(?:and|&)?{0}sarah?",
    "PeopleInShoppingCenter2": "people{0}in{0}shopping(?:{0}cent(?:er|re))?2?",
    "RaceHorses": "race{0}horses?[cd]?",
}
SHARED_BEGINNINGS = re.compile(rf"{START}(?i:basket{GAP}ball(?:{GAP}d(?:ri?)?)?|bq|slide){END}")
CONFIGURATION_SPELLINGS = {
    "LP": rf"ld?{GAP}p|low{GAP}delay{GAP}p",
    "LB": rf"ld?{GAP}b|low{GAP}delay{GAP}b",
    "LD": rf"ld|low{GAP}delay",
    "RA": rf"ra|random{GAP}access",
    "AI": rf"ai|(?:all{GAP})?intra",
}
CONFIGURATION = re.compile(
    "|".join(f"{START}(?P<{name}>(?i:{words})){END}" for name, words in CONFIGURATION_SPELLINGS.items())
)


def _spellings(name: str) -> str:
    if name in OTHER_SPELLINGS:
        return OTHER_SPELLINGS[name].format(GAP)
    words = re.findall(r"BQ|[A-Z][a-z]+", name)
    return GAP.join(words) + (f"{name[-1]}?" if name[-1].isdigit() else "")


# Longest first, for BasketballDrillText. One more digit names another sequence, as in FoodMarket2.
SEQUENCE = re.compile(
    START
    + "(?i:"
    + "|".join(
        f"(?P<{name}>{_spellings(name)})"
        for name in sorted(CLIPS, key=len, reverse=True)
        if name != "RaceHorsesC"
    )
    + rf"){END}(?![0-9](?![0-9]))"
)


def size_in(text: str) -> Size | None:
    """The picture size in a name, if it holds exactly one."""
    sizes = {Size(int(width), int(height)) for width, height in SIZE.findall(text)}
    return sizes.pop() if len(sizes) == 1 else None


@lru_cache(maxsize=4096)
def sequences_in(text: str) -> frozenset[str]:
    """The test sequences that `text` names. RaceHorses stands for both: see `settle_race_horses`."""
    return frozenset(str(match.lastgroup) for match in SEQUENCE.finditer(text))


def settle_race_horses(clues: Iterable[str], where: str) -> str:
    """Class D, unless a size or a class among the clues says C."""
    text = "/".join(clues)
    classes = set()
    for letter, size in (("C", WVGA), ("D", WQVGA)):
        marks = (
            rf"{size.width}[x×]{size.height}|horses?{GAP}{letter}(?![a-z])|class{GAP}{letter}(?![a-z])"
            rf"|(?<![a-z]){letter}[0-9]{{0,2}}{GAP}race|(?:^|/){letter}(?:/|$)"
        )
        if re.search(marks, text, re.IGNORECASE):
            classes.add(letter)
    if len(classes) > 1:
        raise InputError(
            f"{where} is ambiguous: it names RaceHorses of both class C (832x480) and class D (416x240). "
            "Correct the name."
        )
    return "RaceHorsesC" if classes == {"C"} else "RaceHorses"


def refuse_half_names(text: str, where: str, whole: bool = False) -> None:
    """Raise if `text` holds, or with `whole` is, the beginning of several sequences' names."""
    match = SHARED_BEGINNINGS.fullmatch(text) if whole else SHARED_BEGINNINGS.search(text)
    if match:
        beginning = re.sub(r"[\W_]", "", match[0]).lower()
        meant = ", ".join(name for name in CLIPS if name.lower().startswith(beginning))
        raise InputError(f"{where} is ambiguous: '{match[0]}' could be {meant}. Write the whole name.")


def sequence_named(name: str, where: str, clues: Iterable[str] = ()) -> str:
    """The test conditions' name for what is known to be a sequence's name, or else that name itself."""
    name = unicodedata.normalize("NFKC", name)  # macOS stores a file name's accents apart.
    found = sequences_in(name)
    if len(found) > 1:
        raise InputError(f"{where} is ambiguous: it names {' and '.join(sorted(found))}. Keep one name.")
    if not found:
        refuse_half_names(SIZE.split(name)[0].strip("-_ "), where, whole=True)
        return re.sub(r"\.(yuv|y4m)$", "", name, flags=re.IGNORECASE)
    (sequence,) = found
    return settle_race_horses([name, *clues], where) if sequence == "RaceHorses" else sequence


@lru_cache(maxsize=4096)
def configurations_in(text: str) -> frozenset[str]:
    """The configurations that `text` names. LD is low delay that says neither B nor P."""
    return frozenset(str(match.lastgroup) for match in CONFIGURATION.finditer(SEQUENCE.sub("/", text)))


def configuration_named(name: str, where: str) -> str:
    found = configurations_in(name)
    if len(found) != 1:
        raise InputError(f"{where} is not a configuration. Use AI, RA, LB or LP.")
    return next(iter(found)).replace("LD", "LB")


def listed(names: str | Iterable[str]) -> list[str]:
    """Names given as a list, or in one text with commas."""
    texts = [names] if isinstance(names, str) else names
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def choose_sequences(choice: str | Iterable[str], members: Mapping[str, Sequence[str]]) -> list[str]:
    """The sequences that a list of classes and sequences names."""
    known: dict[str, Sequence[str]] = {
        name_key(sequence): [sequence] for sequences in members.values() for sequence in sequences
    }
    known |= {prefix + name_key(name): members[name] for name in members for prefix in ("", "class")}
    chosen: list[str] = []
    for given in listed(choice):
        key = name_key(given if name_key(given) in known else sequence_named(given, f"'{given}'"))
        if key not in known:
            every = [*members, *(sequence for sequences in members.values() for sequence in sequences)]
            raise InputError(f"'{given}' is neither a class nor a sequence. {suggestion(given, every)}")
        chosen += known[key]
    return chosen
