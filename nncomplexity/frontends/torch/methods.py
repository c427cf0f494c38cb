"""The calls that never reach the dispatcher, or reach it too late: `.data =`, `.numpy()`."""

from typing import Any

import torch

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.advice import item_of
from nncomplexity.frontends.torch.rewrites import assign_data
from nncomplexity.frontends.torch.shadow import Shadow
from nncomplexity.frontends.torch.trace import Tracer
from nncomplexity.frontends.torch.without_cuda import OnCpu
from nncomplexity.frontends.torch.wrappers import plain_layers


class Methods(OnCpu):
    """Any function mode also keeps `nn.MultiheadAttention` and transformer layers off their fused kernels."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()

        def to_array(tensor: torch.Tensor, dtype: Any = None, copy: Any = None) -> Any:
            array = tracer.array_of(tensor, may_be_number=False)
            return array if dtype is None else array.astype(dtype)

        def set_requires_grad(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
            return tensor

        def differentiate(*args: Any, **kwargs: Any) -> None:
            raise tracer.stop("the model computes gradients, and a backward pass cannot be counted")

        def take_branch(condition: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
            with self:
                return (if_true if condition else if_false)(*operands)

        self.handlers |= {
            private.COND: take_branch,
            torch.autograd.grad: differentiate,
            torch.autograd.backward: differentiate,
            torch.Tensor.backward: differentiate,
            private.SET_DATA: lambda tensor, data: assign_data(tracer, tensor, data),
            private.SET_REQUIRES_GRAD: set_requires_grad,
            torch.Tensor.requires_grad_: set_requires_grad,
            torch.Tensor.__getitem__: item_of,
            torch.Tensor.tolist: tracer.list_of,
            torch.Tensor.item: tracer.number_of,
            torch.Tensor.numpy: lambda tensor, force=False: tracer.array_of(tensor),
            torch.Tensor.__array__: to_array,
            torch.Tensor.__repr__: Shadow.__repr__,
            torch.Tensor.__deepcopy__: Shadow.__deepcopy__,
        }
        self.handlers |= plain_layers(
            tracer.holdings.wrappers, lambda t: tracer.shadow_of(tracer.value_of(t))
        )
