"""The way in: a live module or the name of one, as a Model whose inputs are known as far as can be."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.torch.channels import convolution_widths, input_channels
from nncomplexity.frontends.torch.checkpoints import Opened
from nncomplexity.frontends.torch.inputs import arguments_for, callable_of
from nncomplexity.frontends.torch.model import TorchModel
from nncomplexity.frontends.torch.sources import open_module
from nncomplexity.graph.model import Input, looks_channels_last
from nncomplexity.options import Options
from nncomplexity.support.dims import stated_shapes
from nncomplexity.support.errors import InputError, suggestion


def load_torch(
    source: nn.Module | str, args: Any, kwargs: Mapping[str, Any] | None, options: Options
) -> TorchModel:
    opened = open_module(source, options)
    if args is None and kwargs is None:
        args, kwargs = opened.args, opened.kwargs
    if args is not None and not isinstance(args, tuple | list):
        args = (args,)
    module, method = opened.module, options.method or "forward"
    call = _checked_method(opened.name, module, method)
    weights = (each for each in module.parameters() if nn.parameter.is_lazy(each) or each.dim() > 1)
    dtype = next((each.dtype for each in weights if each.is_floating_point()), torch.float32)
    arguments = arguments_for(call, args, kwargs, options, dtype)
    model = TorchModel(opened, method, arguments)
    model.inputs = _inputs(model, opened, options)
    model.sizes_are_examples = opened.open_sizes is None
    return model


def _checked_method(name: str, module: nn.Module, method: str) -> Any:
    """The function whose signature says what the call takes."""
    try:
        call = callable_of(module, method)
    except AttributeError:
        call = None
    if isinstance(call, nn.Module):
        call = getattr(call, "forward", None)
    if callable(call) and getattr(call, "__func__", None) is not nn.Module.forward:
        return call
    own = [each for each in dir(module) if each[0] != "_" and not hasattr(nn.Module, each)]
    methods = [each for each in own if callable(getattr(module, each, None))]
    if method == "forward" and type(module).__call__ is not nn.Module.__call__:
        return module.__call__
    problem = f"has no {method}" if method == "forward" else f"has no method '{method}'"
    raise InputError(f"{name} {problem}. Say with --method what to run. {suggestion(method, methods)}")


def _inputs(model: TorchModel, opened: Opened, options: Options) -> list[Input]:
    examples = model.arguments.tensors()
    channels = input_channels(model, stated_shapes(list(examples), options.shape))
    open_sizes = opened.open_sizes or [()] * len(examples)
    inputs = []
    for (name, example), is_open in zip(examples.items(), open_sizes, strict=False):
        if name in model.arguments.open:
            inputs.append(Input(name, (None, channels, None, None) if channels else None))
            continue
        dims = tuple(None if is_open and is_open[axis] else size for axis, size in enumerate(example.shape))
        inputs.append(Input(name, dims, len(dims) == 4 and _is_channels_last(model, example.shape)))
    return inputs


def _is_channels_last(model: TorchModel, shape: Sequence[int]) -> bool:
    """A convolution that takes the second axis, and none that takes the last, overrules the look."""
    taken = convolution_widths(model)
    return looks_channels_last(shape) and (shape[3] in taken or shape[1] not in taken)
