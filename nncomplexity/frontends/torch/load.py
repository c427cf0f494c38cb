"""The way in: a live module or the name of one, as a Model whose inputs are known as far as can be."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.torch.checkpoints import Opened
from nncomplexity.frontends.torch.inputs import arguments_for, callable_of
from nncomplexity.frontends.torch.model import TorchModel
from nncomplexity.frontends.torch.plans import Plan
from nncomplexity.frontends.torch.sources import open_module
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import Input, looks_channels_last
from nncomplexity.options import Options, shape_names
from nncomplexity.support.errors import InputError, suggestion

TRIAL_SIZE = (256, 512)
MOST_TRIALS = 12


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
    names = shape_names(options)
    unnamed = len(options.shape) - len(names)
    weights = (each for each in module.parameters() if nn.parameter.is_lazy(each) or each.dim() > 1)
    dtype = next((each.dtype for each in weights if each.is_floating_point()), torch.float32)
    arguments = arguments_for(call, args, kwargs, options, dtype)
    model = TorchModel(opened, method, arguments)
    model.inputs = _inputs(model, opened, infer=len(set(arguments.open) - set(names)) > unnamed)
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


def _inputs(model: TorchModel, opened: Opened, infer: bool) -> list[Input]:
    examples = model.arguments.tensors()
    pictures = [name for name in model.arguments.open if examples[name].is_floating_point()]
    channels = _channels(model) if infer and pictures == list(examples) else None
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
    taken = _convolution_widths(model)
    return looks_channels_last(shape) and (shape[3] in taken or shape[1] not in taken)


def _convolution_widths(model: TorchModel) -> list[int]:
    """The channels that each 2-D convolution takes, in the order of their registration."""
    layers = (
        getattr(module, "in_channels", None) for module in model.holdings.modules if _is_2d_layer(module)
    )
    kernels = (tensor.shape for tensor in model.holdings.stored if tensor.shape and len(tensor.shape) == 4)
    return [*dict.fromkeys([*filter(None, layers), *(shape[1] for shape in kernels if shape[0] > 1)])]


def _is_2d_layer(module: nn.Module) -> bool:
    size = vars(module).get("kernel_size")
    return isinstance(size, tuple) and len(size) == 2


class _UntilConvolution(Tracer):
    """Stops at the first convolution that takes the input."""

    axes: int | None = None

    def record(self, plan: Plan, values: Sequence[Any], given: Any) -> Any:
        layer = plan.operations[0] if plan.operations else None
        if isinstance(layer, op.Convolution) and values[0].view.contents.varying:
            self.axes = len(layer.in_size) if len(values[0].view.layout.shape) == 4 else 0
            raise self.stop("the trial is over")
        return super().record(plan, values, given)


def _channels(model: TorchModel) -> int | None:
    """The first convolution may be registered late, and inputs may be joined or folded before it."""
    widths, count = _convolution_widths(model), len(model.arguments.open)
    first = [width // share for width in widths[:1] for share in (1, count, 4, 16) if width % share == 0]
    candidates = sorted(
        dict.fromkeys([*first, 3, 1, *widths[1:]]), key=lambda width: width not in (*first[:1], 3)
    )
    for channels in candidates[:MOST_TRIALS]:
        trial = _UntilConvolution(model.holdings, {})
        if not _takes(model, channels, trial):
            continue
        if trial.axes not in (2, None):
            return None
        # A model that picks out or fills up channels takes several counts, and is meant for a picture.
        return 3 if channels > 3 and _takes(model, 3, Tracer(model.holdings, {})) else channels
    return widths[0] if widths else None


def _takes(model: TorchModel, channels: int, trial: Tracer) -> bool:
    with suppress(InputError):
        model.trace(dict.fromkeys(model.arguments.open, (1, channels, *TRIAL_SIZE)), trial)
        return True
    return False
