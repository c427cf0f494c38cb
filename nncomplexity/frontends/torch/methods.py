"""The calls that never reach the dispatcher, or reach it too late: `.data =`, `.numpy()`, `.cuda()`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.control_flow import HIGHER_ORDER
from nncomplexity.frontends.torch.rewrites import assign_data
from nncomplexity.frontends.torch.shadow import Shadow
from nncomplexity.frontends.torch.trace import Tracer


class OnCpu(TorchFunctionMode):
    """Research code names its GPU all over. Counting needs none."""

    def __init__(self) -> None:
        super().__init__()
        self.handlers: dict[Any, Callable[..., Any]] = {
            torch.Tensor.cuda: lambda tensor, *args, **kwargs: tensor,
            torch.Tensor.pin_memory: lambda tensor, *args, **kwargs: tensor,
            torch.Tensor.to: _to,
            torch.Tensor.type: _type,
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        func = self.handlers.get(func, func)
        if not kwargs:
            return func(*args)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": _cpu(kwargs["device"])}
        return func(*args, **kwargs)


def _cpu(device: Any) -> Any:
    is_device = isinstance(device, str | torch.device) or type(device) is int
    return "cpu" if is_device and str(device) != "meta" else device


def _to(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    return tensor.to(*map(_cpu, args[:1]), *args[1:], **kwargs)


def _type(tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if isinstance(dtype, str):
        dtype = dtype.replace(".cuda", "")
    elif getattr(dtype, "is_cuda", False):
        dtype = dtype.dtype
    return tensor.type() if dtype is None else tensor.type(dtype, *args, **kwargs)


class Methods(OnCpu):
    """Any function mode also keeps `nn.MultiheadAttention` and transformer layers off their fused kernels."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()

        def to_array(tensor: torch.Tensor, dtype: Any = None, force: bool = False) -> Any:
            array = tracer.array_of(tensor)
            return array if dtype is None else array.astype(dtype)

        def set_requires_grad(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
            return tensor

        def differentiate(*args: Any, **kwargs: Any) -> None:
            raise tracer.stop("the model computes gradients, and a backward pass cannot be counted")

        self.handlers |= {
            torch.autograd.grad: differentiate,
            torch.autograd.backward: differentiate,
            torch.Tensor.backward: differentiate,
            private.SET_DATA: lambda tensor, data: assign_data(tracer, tensor, data),
            private.SET_REQUIRES_GRAD: set_requires_grad,
            torch.Tensor.requires_grad_: set_requires_grad,
            torch.Tensor.tolist: tracer.list_of,
            torch.Tensor.numpy: to_array,
            torch.Tensor.__array__: to_array,
            torch.Tensor.__repr__: Shadow.__repr__,
            torch.Tensor.__deepcopy__: Shadow.__deepcopy__,
        }
        for operator, handler in HIGHER_ORDER.items():
            self.handlers[operator] = lambda *args, handler=handler: handler(tracer, self, *args)
