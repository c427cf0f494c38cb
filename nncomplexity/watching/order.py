"""What the user asked for, and how it reaches every process that the script starts."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from nncomplexity.options import Settings, convert, tidy
from nncomplexity.report.watched import SIDES
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.support.sizes import Size

VARIABLE = "NNCOMPLEXITY_WATCH"
"""Names the folder with the order and the journals. `startup` knows it too."""
STARTUP = Path(__file__).with_name("startup")
OPTIONS = ("input", "frames", "chroma", "convention", "sparse", "precision", "rules", *SIDES)


class Order(msgspec.Struct, frozen=True):
    picture: Size
    frames: int
    names: dict[str, list[str]]
    """The functions that the user named for each side."""
    settings: Settings
    rules: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Order":
        return msgspec.json.decode((folder / "order.json").read_bytes(), type=cls)

    def post(self, folder: Path) -> dict[str, str]:
        """Returns what to add to the environment, so that each new Python process follows the order."""
        (folder / "order.json").write_bytes(msgspec.json.encode(self))
        search_path = filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")])
        return {VARIABLE: str(folder), "PYTHONPATH": os.pathsep.join(search_path)}


def make_order(options: Mapping[str, Any]) -> Order:
    if os.environ.get(VARIABLE):
        raise InputError("This process is being watched already. Use only the outer `watch`.")
    for name in (name for name in options if name not in OPTIONS):
        raise InputError(f"'{name}' is not an option of watch. {suggestion(name, OPTIONS)}")
    given = dict(options)
    names = {side: [_function_name(name, side) for name in _several(given.pop(side, None))] for side in SIDES}
    for name in set(names["encoder"]) & set(names["decoder"]):
        raise InputError(f"'{name}' is named for both sides. Give it to --encoder or to --decoder.")
    rules = [Path(file).absolute() for file in _several(given.pop("rules", None))]
    for file in (file for file in rules if not file.is_file()):
        raise InputError(f"--rules {file} does not exist. Check the path.")
    settings = convert(tidy(given), Settings, "")
    if settings.input is None or settings.frames is None:
        raise InputError(
            "Say how large and how many the coded pictures are, as in --input 1920x1080 --frames 96. "
            "Count each frame once for each time that the script codes it."
        )
    return Order(settings.input, settings.frames, names, settings, list(map(str, rules)))


def _several(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else () if given is None else [given]


def _function_name(given: Any, side: str) -> str:
    """From Python, a function itself will do."""
    name = str(getattr(given, "__qualname__", given)).rpartition("<locals>.")[2]
    name = re.sub(r"(\.py)?:", ".", name.strip().removesuffix("()"))
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(
            f"--{side} '{given}' is not the name of a function. Write code_frame or Codec.compress, "
            "and repeat the option for each function."
        )
    return name
