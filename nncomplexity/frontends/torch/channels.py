"""How many channels the inputs have that neither an example nor `--shape` gives."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from torch import nn

from nncomplexity.frontends.torch.model import TorchModel
from nncomplexity.frontends.torch.plans import Plan
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.graph import Shape
from nncomplexity.graph import operations as op
from nncomplexity.support.dims import Dim, Term
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

TRIAL_SIZE = Size(512, 256)
MOST_TRIALS = 12
COLOURS = 3


def input_channels(model: TorchModel, stated: Mapping[str, Sequence[Dim]]) -> int | None:
    """None if the model does not show that they are NCHW maps."""
    inputs = model.arguments.tensors()
    free = [name for name in inputs if name not in stated]
    if not free or set(inputs) - set(model.arguments.open):
        return None
    if not all(inputs[name].is_floating_point() for name in free):
        return None
    size = _trial_size(stated)
    given = {name: _at(dims, size) for name, dims in stated.items()}

    def takes(channels: int, trial: Tracer) -> bool:
        with suppress(InputError):
            model.trace(given | dict.fromkeys(free, (1, channels, size.height, size.width)), trial)
            return True
        return False

    widths = convolution_widths(model)
    candidates = _candidates(widths, len(free))
    for index, channels in enumerate(candidates):
        trial = _UntilConvolution(model.holdings, {})
        if not takes(channels, trial):
            continue
        if trial.axes not in (2, None):
            return None
        # A model that picks out or fills up channels takes several counts, and is meant for a picture.
        rivals = [COLOURS] if channels > COLOURS else []
        # The first convolution may have read only a stated input, so that the whole call must tell.
        rivals += candidates[index:] if stated else []
        return next(
            (each for each in dict.fromkeys(rivals) if takes(each, Tracer(model.holdings, {}))), channels
        )
    return widths[0] if widths else None


def _candidates(widths: Sequence[int], count: int) -> list[int]:
    """The first convolution may be registered late, and inputs may be joined or folded before it."""
    first = [width // share for width in widths[:1] for share in (1, count, 4, 16) if width % share == 0]
    found = dict.fromkeys([*first, COLOURS, 1, *widths[1:]])
    return sorted(found, key=lambda width: width not in (*first[:1], COLOURS))[:MOST_TRIALS]


def _trial_size(stated: Mapping[str, Sequence[Dim]]) -> Size:
    """Where the first stated picture has a fixed size, the other inputs get that size too."""
    for dims in stated.values():
        match dims:
            case [_, 1 | 3, int(height), int(width)] if min(height, width) > 1:
                return Size(width, height)
    return TRIAL_SIZE


def _at(dims: Sequence[Dim], size: Size) -> Shape:
    return tuple(max(int(dim.at(size)), 1) if isinstance(dim, Term) else dim or 1 for dim in dims)


def convolution_widths(model: TorchModel) -> list[int]:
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
