"""The arguments of one call: from examples, or from the method's signature."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import torch

from nncomplexity.frontends.torch.nesting import named_tensors, with_tensors
from nncomplexity.frontends.torch.private import script_argument_names
from nncomplexity.graph import Shape
from nncomplexity.support.errors import InputError, suggestion

INTEGER_NAME = re.compile(r"(^|_)(ids?|idx|index|indices)$")
EXAMPLE_HINT = "example arguments: name a function that returns (module, example_args)"
_Parameter = inspect.Parameter


@dataclass
class Arguments:
    args: dict[str, Any] = field(default_factory=dict)
    """Positional arguments, under the names of their parameters."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    open: list[str] = field(default_factory=list)
    """Inputs that have no example. An empty tensor holds the place and the type of each."""

    def tensors(self) -> dict[str, torch.Tensor]:
        named = (named_tensors(value, name) for name, value in (self.args | self.kwargs).items())
        return {name: tensor for each in named for name, tensor in each.items()}

    def filled(self, make: Callable[[str], Any]) -> tuple[list[Any], dict[str, Any]]:
        return (
            [with_tensors(value, name, make) for name, value in self.args.items()],
            {name: with_tensors(value, name, make) for name, value in self.kwargs.items()},
        )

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
    shape_names: Sequence[str],
    unnamed_shapes: int,
    dtype: torch.dtype,
) -> Arguments:
    """The examples, and a tensor for each other argument that is required or has a --shape."""
    parameters = _parameters(call)
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    positional = [p.name for p in named if p.kind is not p.KEYWORD_ONLY]
    takes_more = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    has_examples = args is not None or kwargs is not None
    if not has_examples and not any(p.default is p.empty for p in named):
        count = unnamed_shapes or int(takes_more and not shape_names)
    else:
        count = len(args) if args is not None else 0
    if count > len(positional) and not takes_more:
        raise InputError(
            f"{count} arguments were given, and the model takes {', '.join(positional) or 'none'}. "
            "Give one for each."
        )
    names = [*positional, *(f"input{index or ''}" for index in range(count - len(positional)))][:count]
    found = Arguments(dict(zip(names, args or (), strict=False)), dict(kwargs or {}))
    given = found.args.keys() | found.kwargs.keys() | found.tensors().keys()
    wanted = [*names, *(p.name for p in named if p.default is p.empty), *shape_names]
    for name in dict.fromkeys(wanted):
        parameter = next((p for p in named if p.name == name), None)
        replaces_none = name in shape_names and (found.args | found.kwargs).get(name, 0) is None
        if name in given and not replaces_none:
            continue
        if parameter is None and name not in names and not any(p.kind is p.VAR_KEYWORD for p in parameters):
            known = [*dict.fromkeys([*found.tensors(), *(p.name for p in named)])]
            raise InputError(
                f"--shape names '{name}', which the model does not take. {suggestion(name, known)}"
            )
        if parameter and name not in shape_names and _is_no_tensor(parameter.annotation):
            raise InputError(f"The model's argument '{name}' is not a tensor. Give {EXAMPLE_HINT}.")
        is_next = positional[len(found.args) : len(found.args) + 1] == [name]
        target = found.args if name in names or is_next else found.kwargs
        target[name] = torch.empty(0, dtype=torch.int64 if INTEGER_NAME.search(name) else dtype)
        found.open.append(name)
    return found


def _is_no_tensor(annotation: Any) -> bool:
    text = annotation.__name__ if type(annotation) is type else str(annotation).replace("typing.", "")
    return bool(re.match(r"(int|float|bool|str|list|tuple|dict|sequence|mapping)\b", text, re.IGNORECASE))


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
