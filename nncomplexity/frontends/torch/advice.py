"""Why a model's code failed, and the remedy that fits that cause."""

import re
from collections.abc import Mapping
from typing import Any

import torch

from nncomplexity.frontends.torch.inputs import Arguments
from nncomplexity.frontends.torch.source_lines import failure_text, place_of
from nncomplexity.graph import Shape, shape_text
from nncomplexity.graph.model import ShapeError
from nncomplexity.support.errors import InputError, listing

NOT_THE_SIZE = (
    TypeError,
    AttributeError,
    NameError,
    ImportError,
    KeyError,
    OSError,
    NotImplementedError,
    SystemExit,
)
_NEEDS_GPU = re.compile(r"NVIDIA|cuda|\bGPUs?\b|\bNCCL\b", re.IGNORECASE)
_WRONG_TYPE = re.compile(r"dtype|scalar type|Input type|not implemented for '|tensors used as indices")
_AS_DICTIONARY = re.compile(
    r"'Shadow'.* attribute '(keys|items|get|pop|update|setdefault)'|a mapping, not Shadow"
)
_AS_LIST = re.compile(
    r"must be (tuple|list) of Tensors|got \(Shadow.*tuple of Tensors|"
    r"'Shadow'.* attribute '(append|extend|insert)'|concatenate list"
)
_TOO_SHORT = re.compile("list index out of range|values to unpack")
_ABOUT_SIZE = re.compile(
    r"shape|size|dim|divis|multiple|resolution|height|width|\bpad|channel|\b[hw]\b|%|\d ?[x×,] ?\d",
    re.IGNORECASE,
)
AS_VALUE = "--call-arg {0}=VALUE if it is a number, text or None"


class TextIndexError(TypeError):
    """A tensor was taken for a dictionary."""

    def __init__(self, key: str) -> None:
        super().__init__(f"a tensor cannot be indexed with the text '{key}'")
        self.key = key


def item_of(tensor: torch.Tensor, index: Any) -> Any:
    """PyTorch's own error for `tensor["name"]` speaks of dimensions."""
    if isinstance(index, str):
        raise TextIndexError(index)
    return tensor[index]


def advice_for(error: BaseException) -> str:
    """For the causes that no argument can mend. Empty, or a sentence with a space before it."""
    if isinstance(error, ModuleNotFoundError):
        return f" Install {error.name}, or run the command from the folder that holds it."
    if isinstance(error, FileNotFoundError):
        return " Run the command from the folder that the code expects, or correct that path."
    is_bare_check = isinstance(error, AssertionError) and not str(error)
    if _NEEDS_GPU.search(place_of(error).partition(" (")[2] if is_bare_check else str(error)):
        return " The code insists on a GPU, and it is counted on the CPU. Let that line accept the CPU."
    return ""


def explained(
    error: BaseException, name: str, arguments: Arguments, shapes: Mapping[str, Shape], operator: str | None
) -> InputError:
    """`operator` is the call that failed, if one did. Only a ShapeError makes geometry try other sizes."""
    if isinstance(error, InputError):
        return error
    if re.search("data pointer|data is not allocated", str(error)):
        return InputError(
            f"{name} hands a tensor's memory to native code, whose work cannot be counted, at "
            f"{place_of(error)}. Wrap that code with torch.library.custom_op, and register a rule for it."
        )
    text = re.sub(r"\bShadow\b", "Tensor", failure_text(error))  # Our stand-in for a tensor.
    text = f"{operator} fails with {text}" if operator else text
    inputs = ", ".join(f"{each} = {shape_text(shapes[each])}" for each in arguments.tensors())
    problem = f"{name} failed on {inputs or 'no input'}: {text}."
    remedy = advice_for(error) or _advice_on_arguments(error, arguments)
    if remedy or not inputs or isinstance(error, NOT_THE_SIZE):
        return InputError(problem + (remedy or _general_advice(arguments)))
    if operator or _ABOUT_SIZE.search(text):
        return ShapeError(f"{text}.")
    return ShapeError(f"{text}.", if_every_size_fails=problem + _general_advice(arguments))


def _advice_on_arguments(error: BaseException, arguments: Arguments) -> str:
    """Only for arguments that we made up, since an example is the user's word."""
    message, line = " ".join(str(error).split()), place_of(error).partition(" (")[2]
    if arguments.open and (isinstance(error, TextIndexError) or _AS_DICTIONARY.search(message)):
        path = f"{_suspect(arguments.open, line)}.{getattr(error, 'key', 'KEY')}"
        return (
            f" The model wants a dictionary here. Give each entry by its path: --shape {path}=1x3xHxW, "
            f"or {AS_VALUE.format(path)}."
        )
    if arguments.open and _AS_LIST.search(message):
        name = _suspect(arguments.open, line)
        return f" The model wants a list here. Give each item by its path, as in --shape {name}.0=1x3xHxW."
    if isinstance(error, KeyError) and (dictionaries := arguments.built(dict)):
        path = f"{_suspect(dictionaries, line)}.{error.args[0] if error.args else 'KEY'}"
        return f" Give that entry too: --shape {path}=1x3xHxW, or {AS_VALUE.format(path)}."
    lists = [name for name in arguments.built(list) if _is_named(name, line) and ".shape" not in line]
    if lists and _TOO_SHORT.search(message):
        return f" Give '{lists[0]}' as many items as the model reads, each as --shape {lists[0]}.N=1x3xHxW."
    if "NoneType" in message and arguments.left_none:
        name = _suspect(arguments.left_none, line)
        return f" '{name}' is None unless you give it, with --call-arg {name}=VALUE or with --shape."
    if _WRONG_TYPE.search(message):
        return (
            " The types do not fit. Name a function that returns (module, example_args) in the right types."
        )
    return ""


def _is_named(path: str, line: str) -> bool:
    return bool(re.search(rf"\b{re.escape(path.rpartition('.')[2])}\b", line))


def _suspect(names: list[str], line: str) -> str:
    """The argument that the failing line indexes or names. Else the last, since the picture comes first."""
    indexed = [name for name in names if re.search(rf"\b{re.escape(name)}(\[|\.(get|keys|items)\()", line)]
    return (indexed or [name for name in names if _is_named(name, line)] or names[-1:])[0]


def _general_advice(arguments: Arguments) -> str:
    if not arguments.open:
        return ""
    return (
        f" If the fault is in an argument ({listing(arguments.open)}): give a number, text or None with "
        "--call-arg NAME=VALUE, and a list or a dictionary by paths, as in --shape NAME.0=1x3xHxW."
    )
