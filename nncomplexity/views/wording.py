"""Sentences for the readers of a contribution: said once, and with nothing of the author's machine."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from nncomplexity.document import Block, Bullets, Table

OPTION = r"(?<![\w-])--[a-z][\w-]*"
ASIDE_ON_OPTION = re.compile(rf" ?\([^()]*{OPTION}[^()]*\)")
FOR_THE_AUTHOR = re.compile(rf"{OPTION}|^Not checked|Columns read|The proposal states ")
"""Advice on options, and remarks on how the author's files were read."""
SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z-])")
FOLDER = r"""(?:[^\s/\\.,;:'"]+ )*[^\s/\\,;:'"]+"""
FOLDERS = re.compile(rf"""(?<![^\s('"])(?:[A-Za-z]:|~)?(?:[/\\]+{FOLDER})+[/\\](?=[^\s/\\])""")
"""The folders of an absolute path."""
NUMBER = re.compile(r"((?:\d{1,3}(?:,\d{3})+|\d+)(?:×\d+)*)")


def for_readers(text: str) -> str:
    """Without what only the author needs, and with a file's name in place of its absolute path."""
    sentences = SENTENCE_END.split(ASIDE_ON_OPTION.sub("", FOLDERS.sub("", text)))
    return " ".join(sentence for sentence in sentences if not FOR_THE_AUTHOR.search(sentence))


def blocks_for_readers(blocks: Iterable[Block]) -> list[Block]:
    """Cells stay as they are, because they hold the author's own statements."""
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Table):
            kept.append(replace(block, notes=list(filter(None, map(for_readers, block.notes)))))
        elif not isinstance(block, Bullets):
            kept.append(block)
        elif items := list(filter(None, map(for_readers, block.items))):
            kept.append(replace(block, items=items))
    return kept


def said_once(sentences: Mapping[str, Iterable[str]]) -> list[str]:
    """From each model's sentences. One that does not hold for all the models names its own."""
    models: dict[str, dict[str, None]] = {}
    for model, own in sentences.items():
        for sentence in filter(None, own):
            models.setdefault(sentence, {})[model] = None
    return [
        sentence if len(own) == len(sentences) else f"{', '.join(own)}: {sentence}"
        for sentence, own in models.items()
    ]


def with_ranges(texts: Mapping[str, str], group_of: Callable[[str], Hashable]) -> dict[str, str]:
    """In each group of names, texts that differ only in their numbers become one, with a range for each."""
    alike: dict[Hashable, dict[str, list[str]]] = {}
    for name, text in texts.items():
        pieces = NUMBER.split(text)
        alike.setdefault((group_of(name), *pieces[::2]), {})[name] = pieces
    merged: dict[str, str] = {}
    for members in alike.values():
        merged |= dict.fromkeys(members, "".join(map(_range, zip(*members.values(), strict=True))))
    return merged


def _range(pieces: Sequence[str]) -> str:
    if len(set(pieces)) == 1:
        return pieces[0]
    ordered = sorted(set(pieces), key=_sides)
    least, most = _sides(ordered[0]), _sides(ordered[-1])
    sides = (each for piece in ordered for each in zip(least, _sides(piece), most, strict=False))
    # Of 3×9 and 9×3, neither is the least.
    is_range = all(low <= side <= high for low, side, high in sides)
    return f"{ordered[0]} to {ordered[-1]}" if is_range else " or ".join(ordered)


def _sides(size: str) -> list[int]:
    return [int(side) for side in size.replace(",", "").split("×")]
