"""Tensor subclasses that look like floats and hold codes and scales, as torchao's and quanto's weights do.

One that the module holds is a weight of its outer shape, in the type of its codes. Its layer is counted as
the plain layer, whichever kernel the library would choose.
"""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.nn import functional

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.layouts import element_type
from nncomplexity.frontends.torch.shadow import Shadow
from nncomplexity.frontends.torch.values import UnavailableError, tensors_in
from nncomplexity.graph import ElementType

LAYERS: tuple[Any, ...] = (
    *(functional.linear, functional.embedding, torch.matmul, torch.mm, torch.bmm, torch.addmm, torch.einsum),
    *(getattr(torch, f"conv{kind}{axes}d") for kind in ("", "_transpose") for axes in (1, 2, 3)),
)


def parts_of(tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    """The plain tensors inside a wrapper, the one with the codes first. Empty for any other tensor."""
    return dict(sorted(_inside(tensor), key=lambda item: -item[1].numel() * item[1].element_size()))


def _inside(tensor: torch.Tensor) -> Iterator[tuple[str, torch.Tensor]]:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and type(tensor) is not Shadow:
        for name, part in vars(tensor).items():
            if isinstance(part, torch.Tensor):
                yield from [(f"{name}.{inner}", each) for inner, each in _inside(part)] or [(name, part)]


def stored_type(wrapper: torch.Tensor, codes: torch.Tensor) -> ElementType:
    """Several weights may share one element of the codes."""
    element = element_type(codes.dtype)
    bits = element.bits * codes.numel() // max(wrapper.numel(), 1)
    is_packed = bits < element.bits and (not element.is_float or element.name.endswith("x2"))
    return ElementType(max(bits, 1), element.is_float, element.name) if is_packed else element


def unwrapped(wrapper: torch.Tensor) -> torch.Tensor:
    """The values that it stands for, by whichever of the usual ways its library has."""
    for method, *arguments in (("dequantize",), ("get_original_weight",), ("mul", 1)):
        with suppress(Exception), private.only_subclasses():  # Each library refuses in its own way.
            values: torch.Tensor = getattr(wrapper, method)(*arguments)
            if not parts_of(values):
                return values.detach()
    raise UnavailableError(f"a {type(wrapper).__name__} does not give its values")


def is_left_to_its_class(types: Any, args: Any, held: Container[int]) -> bool:
    """For a wrapper that the run has made, such as a quantised activation: its parts are what is traced."""
    return types != (Shadow,) and any(
        id(tensor) not in held and parts_of(tensor) for tensor in tensors_in(args)
    )


def plain_layers(
    held: Container[int], shadow_of: Callable[[torch.Tensor], Any]
) -> dict[Any, Callable[..., Any]]:
    """For each layer function, one that hides the `held` wrappers from their library."""

    def plain(value: Any) -> Any:
        return shadow_of(value) if id(value) in held else value

    def with_plain_weights(layer: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: layer(*map(plain, args), **{k: plain(v) for k, v in kwargs.items()})

    return {layer: with_plain_weights(layer) for layer in LAYERS} if held else {}
