"""The arguments of one call: from examples, or from the method's signature."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import torch

from nncomplexity.frontends.torch.nesting import (
    ABSENT,
    MOST_LEVELS,
    named_parts,
    named_tensors,
    with_part,
    with_tensors,
)
from nncomplexity.frontends.torch.private import script_argument_names
from nncomplexity.graph import Shape
from nncomplexity.options import Options, shape_names
from nncomplexity.support.errors import InputError, suggestion

INTEGER_NAME = re.compile(r"(^|[_.])(ids?|idx|index|indices)$")
_Parameter = inspect.Parameter


@dataclass
class Arguments:
    args: dict[str, Any] = field(default_factory=dict)
    """Positional arguments, under the names of their parameters."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    open: list[str] = field(default_factory=list)
    """Inputs that have no example. An empty tensor holds the place and the type of each."""
    containers: dict[str, type] = field(default_factory=dict)
    """The lists and dictionaries that paths in --shape and --call-arg lead through."""
    left_none: list[str] = field(default_factory=list)
    """The optional arguments that are None, because nobody gave them."""

    def tensors(self) -> dict[str, torch.Tensor]:
        named = (named_tensors(value, name) for name, value in (self.args | self.kwargs).items())
        return {name: tensor for each in named for name, tensor in each.items()}

    def filled(self, make: Callable[[str], Any]) -> tuple[list[Any], dict[str, Any]]:
        return (
            [with_tensors(value, name, make) for name, value in self.args.items()],
            {name: with_tensors(value, name, make) for name, value in self.kwargs.items()},
        )

    def built(self, kind: type) -> list[str]:
        return [name for name, each in self.containers.items() if issubclass(each, kind)]

    def real_tensors(self, shapes: Mapping[str, Shape]) -> dict[str, torch.Tensor]:
        examples = enumerate(self.tensors().items())
        return {name: real_input(example, tuple(shapes[name]), seed) for seed, (name, example) in examples}


def _parameters(call: Any) -> list[_Parameter]:
    if (names := script_argument_names(call)) is not None:
        return [
            _Parameter(
                name.replace(".", "_"),
                _Parameter.POSITIONAL_OR_KEYWORD,
                default=_Parameter.empty if needed else None,
            )
            for name, needed in names
        ]
    try:
        return list(inspect.signature(call).parameters.values())
    except (TypeError, ValueError):
        return [_Parameter("input", _Parameter.VAR_POSITIONAL)]


def arguments_for(
    call: Any,
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    options: Options,
    dtype: torch.dtype,
) -> Arguments:
    """The examples, what --call-arg and --shape state, and a tensor for each other required argument."""
    parameters = _parameters(call)
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    required = [name for name, p in named.items() if p.default is p.empty]
    values, shaped = dict(_by_path(options.call_arguments)), shape_names(options)
    stated = _stated_paths(values, shaped)
    positional = [name for name, p in named.items() if p.kind is not p.KEYWORD_ONLY]
    takes_more = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    count = len(args or ())
    if args is None and kwargs is None and not required:
        count = len(options.shape) - len(shaped) or int(takes_more and not shaped)
    if count > len(positional) and not takes_more:
        raise InputError(
            f"{count} arguments were given, and the model takes {', '.join(positional) or 'none'}. "
            "Give one for each."
        )
    # The arguments for `*args` are called input, input1 and so on.
    further = (f"input{index or ''}" for index in range(count + len(stated)) if takes_more)
    positional += (name for name in further if name not in named)
    found = Arguments(dict(zip(positional, args or (), strict=False)), dict(kwargs or {}))
    examples = found.tensors()
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    for name in dict.fromkeys(
        [*positional[:count], *required, *(p for p in positional if p in stated), *stated]
    ):
        if name not in named and name not in positional and name not in found.kwargs and not takes_any:
            option = "--call-arg" if stated[name][0] in values else "--shape"
            known = dict.fromkeys([*examples, *named])
            raise InputError(
                f"{option} names '{name}', which the model does not take. {suggestion(name, known)}"
            )
        is_next = positional[len(found.args) : len(found.args) + 1] == [name] and name not in found.kwargs
        target = found.args if name in found.args or is_next else found.kwargs
        if name not in stated and name not in target and name in named:
            _require_tensor(named[name])
        for path in stated.get(name) or [name] * (name not in target):
            if path in values:
                _put(target, path, values[path], "--call-arg")
            elif path not in examples:
                _put(
                    target,
                    path,
                    torch.empty(0, dtype=torch.int64 if INTEGER_NAME.search(path) else dtype),
                    "--shape",
                )
                found.open.append(path)
        for path in stated.get(name, ()):
            found.containers |= _containers(target[name], name, path)
    given = found.args | found.kwargs
    found.left_none = [name for name, p in named.items() if p.default is None and name not in given]
    return found


def _by_path(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `dpb.index = 2` as a table. Its entries join those that the argument has already."""
    for key, value in values.items():
        if (
            type(value) is dict
            and value
            and all(isinstance(name, str) and name.isidentifier() for name in value)
        ):
            yield from _by_path(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _stated_paths(values: Mapping[str, Any], shaped: Sequence[str]) -> dict[str, list[str]]:
    """By argument."""
    paths, stated = dict.fromkeys([*shaped, *values]), defaultdict(list)
    for path in paths:
        steps = path.split(".")
        outer = (".".join(steps[:length]) for length in range(1, len(steps)))
        if not all(steps) or len(steps) > MOST_LEVELS:
            raise InputError(f"'{path}' is not the path of an argument. Write it as planes.0 or dpb.feature.")
        if path in values and path in shaped:
            raise InputError(f"Both --shape and --call-arg give '{path}'. Leave one of them out.")
        if whole := next(filter(paths.__contains__, outer), None):
            raise InputError(f"Both '{whole}' and its part '{path}' are given. Give the whole or its parts.")
        stated[steps[0]].append(path)
    return dict(stated)


def _put(arguments: dict[str, Any], path: str, value: Any, option: str) -> None:
    name, *steps = path.split(".")
    try:
        arguments[name] = with_part(arguments.get(name), steps, value)
    except ValueError as error:
        raise InputError(f"{option} cannot give '{path}': {error}. Check the path.") from None


def _containers(argument: Any, name: str, path: str) -> dict[str, type]:
    found = {}
    for place, part in named_parts(argument, name, path.count(".")):
        if part is ABSENT:
            raise InputError(
                f"'{place}' is not given, and a later item of its list is. Lists count from 0: "
                f"add --shape {place}=1x3xHxW, or --call-arg {place}=None."
            )
        if path.startswith(f"{place}."):
            found[place] = type(part)
    return found


def _require_tensor(parameter: _Parameter) -> None:
    """Only its annotation can tell that an argument is something else."""
    name, annotation = parameter.name, parameter.annotation
    text = annotation.__name__ if type(annotation) is type else str(annotation)
    kind = re.sub(r"typing\.|collections\.abc\.", "", text).lower()
    if re.match(r"(int|float|bool|str)\b", kind):
        remedy = f"Give its value with --call-arg {name}=VALUE."
    elif re.match(r"(list|tuple|sequence|iterable)\b", kind):
        remedy = f"Give each item of the list: --shape {name}.0=1x3xHxW, or --call-arg {name}.0=VALUE."
    elif re.match(r"(dict|ordereddict|mapping)\b", kind):
        remedy = (
            f"Give each entry of the dictionary: --shape {name}.KEY=1x3xHxW, or --call-arg {name}.KEY=VALUE."
        )
    else:
        return
    raise InputError(f"The model's argument '{name}' is not a tensor. {remedy}")


def real_input(example: torch.Tensor, shape: Shape, seed: int) -> torch.Tensor:
    """The example, repeated or cut to `shape`. Without one: noise between 0 and 1, or zeros for integers."""
    if example.is_meta or not example.numel() or example.dim() != len(shape):
        if not example.is_floating_point():
            return torch.zeros(shape, dtype=example.dtype)
        return torch.rand(shape, generator=torch.Generator().manual_seed(seed)).to(example.dtype)
    tensor = example.detach().cpu()
    if tuple(tensor.shape) == shape:
        return tensor.clone()
    for axis, size in enumerate(shape):
        tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
    return tensor


def callable_of(module: torch.nn.Module, method: str) -> Any:
    """The module itself for `forward`, so that its hooks run. `method` may be `decoder.run`."""
    return module if method == "forward" else attrgetter(method)(module)
