"""The options for one model. The command line, `profile()` and proposal files share these names."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from nncomplexity.graph.tensors import ElementType, parse_precision
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.support.sizes import LARGEST_SIDE, Size, parse_size

Positive = Annotated[int, Meta(ge=1, le=LARGEST_SIDE)]
Chroma = Literal["400", "420", "422", "444"]
Convention = Literal["nnvc", "core", "fvcore"]
Table = TypeVar("Table", bound=Struct)

SIZES = ("input", "output_size", "block")
EXAMPLES = {
    "shape": '["x=1x16xH/4xW/4"]',
    "extension": "8",
    "pack": "2",
    "chroma": '"420" (or 400, 422, 444)',
    "pad_to": "64",
    "batch": "4",
    "frames": "2",
    "per": '"input" (or "output")',
    "convention": '"nnvc" (or "core", "fvcore")',
    "sparse": "true",
    "scope": '"decoder"',
    "weights": '"model.safetensors"',
    "method": '"decode"',
    "arguments": "{ channels = 64 }",
    "arg_file": '"model.json:model"',
    "call_arguments": '{ qp = 32, state = "None" }',
    "key": '"params_ema"',
    "path": '"luma.onnx"',
    "planes": '"luma" (or "chroma", "all")',
}


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a proposal file may set, for all its models or for one."""

    input: Size | None = None
    output_size: Size | None = None
    shape: tuple[str, ...] = ()
    block: Size | None = None
    extension: Annotated[int, Meta(ge=0, le=LARGEST_SIDE)] = 0
    pack: Positive | None = None
    chroma: Chroma | None = None
    pad_to: Positive | None = None
    batch: Positive | None = None
    frames: Positive | None = None
    per: Literal["input", "output"] | None = None
    convention: Convention = "nnvc"
    sparse: bool = False
    precision: ElementType | None = None
    scope: str | None = None
    weights: str | None = None
    method: str | None = None
    arguments: dict[str, Any] = {}
    """Keywords for the constructor of a PyTorch model."""
    arg_file: str | None = None
    """`FILE[:KEY]`: a JSON or TOML table of such keywords. `arguments` win over it."""
    call_arguments: dict[str, Any] = {}
    """Values for the call, by name or by a path such as `dpb.index`."""
    key: str | None = None
    """Which of several networks in a checkpoint."""


class Options(Settings, frozen=True, kw_only=True):
    trust: bool = False
    """Whether files that can hold code may be loaded. No file can grant this."""
    proposal_folder: str | None = None
    """Set where a proposal file names the code to call, and not the user."""
    fps: float | None = None


def make_options(values: Mapping[str, Any], where: str = "") -> Options:
    """Checked options, from values as people type them. None means that an option was not given."""
    return convert(tidy(values, where), Options, where)


def tidy(values: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """Parses sizes and precisions, and gives the rest one spelling: `420` and `"YUV420"` become `"420"`."""
    tidied = {}
    for name, value in values.items():
        flag = where + name if where else f"--{name.replace('_', '-')}"
        if value is None:
            continue
        if name in SIZES:
            value = parse_size(
                "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value), flag
            )
        elif name == "precision":
            value = parse_precision(str(value), flag)
        elif name == "fps":
            value = _frame_rate(str(value), flag)
        elif name == "shape":
            value = _shape_texts(value)
        elif name == "chroma" and isinstance(value, str | int):
            value = re.sub(r"yuv|[:\s]", "", str(value).lower()).replace("rgb", "444")
        elif name in ("per", "convention", "planes") and isinstance(value, str):
            value = value.strip().lower()
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        tidied[name] = value
    return tidied


def _frame_rate(text: str, flag: str) -> float:
    match = re.fullmatch(r"(\d{1,7}(?:\.\d{1,20})?)(?:/([1-9]\d{0,6}))? ?(?:fps|hz)?", text.strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"{flag} '{text}' is not a frame rate. Write it as 60, 59.94 or 60000/1001.")
    return float(match[1]) / int(match[2] or 1)


def _shape_texts(value: Any) -> Any:
    def text(dims: Any) -> Any:
        return "x".join(map(str, dims)) if isinstance(dims, tuple | list) else dims

    if isinstance(value, Mapping):
        return [f"{name}={text(dims)}" for name, dims in value.items()]
    if isinstance(value, str) or (isinstance(value, tuple | list) and value and isinstance(value[0], int)):
        return [text(value)]
    return [text(dims) for dims in value] if isinstance(value, tuple | list) else value


def convert(values: Any, table: type[Table], where: str) -> Table:
    """`values` as a Struct, or an error that names the key and shows a valid value. `where` leads it."""
    for name in values if isinstance(values, Mapping) else ():
        if name not in table.__struct_encode_fields__:
            hint = suggestion(name, table.__struct_encode_fields__)
            raise InputError(f"{where}'{name}' is not a known {'key' if where else 'option'}. {hint}")
    try:
        return msgspec.convert(values, table, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        name = re.split(r"[`.\[]", path)[0]
        if name not in EXAMPLES:
            raise InputError(f"{where}{name}{': ' if name else ''}{problem}.") from None
        raise InputError(
            f"{where}{name} = {values[name]!r} is not valid ({problem}). Example: {name} = {EXAMPLES[name]}"
        ) from None


def shape_names(options: Settings) -> list[str]:
    """The inputs that `--shape` names."""
    return [text.rpartition("=")[0].strip() for text in options.shape if "=" in text]
