"""What watching needs of PyTorch's private interface, beyond what tracing does."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_C: Any = torch._C

count_dispatch_modes = _C._len_torch_dispatch_stack
push_dispatch_mode = _C._push_on_torch_dispatch_stack
pop_dispatch_mode = _C._pop_torch_dispatch_stack
is_autocast_on = _C._is_any_autocast_enabled
is_tracing = _C._is_tracing
is_transformed = _C._functorch.is_functorch_wrapped_tensor
WithoutFunctionModes = _C.DisableTorchFunction


@contextmanager
def _lifted(
    count: Callable[[], int], pop: Callable[[], Any], push: Callable[[Any], None]
) -> Iterator[list[Any]]:
    """Takes a thread's modes off their stack. Those that are left in the list, lowest first, go back."""
    modes = [pop() for _ in range(count())][::-1]
    try:
        yield modes
    finally:
        for mode in modes:
            push(mode)


@contextmanager
def lifted_modes() -> Iterator[tuple[list[Any], list[Any]]]:
    """The function modes and the dispatch modes."""
    with (
        _lifted(
            _C._len_torch_function_stack, _C._pop_torch_function_stack, _C._push_on_torch_function_stack
        ) as function_modes,
        _lifted(count_dispatch_modes, lambda: pop_dispatch_mode(None), push_dispatch_mode) as dispatch_modes,
    ):
        yield function_modes, dispatch_modes


@contextmanager
def aside() -> Iterator[None]:
    """Our own work in the middle of the script's, free of whatever the script has switched on."""
    with ExitStack() as stack:
        stack.enter_context(lifted_modes())
        for guard in (_C._EnableTorchFunction, _C._DisableAutocast, _C._DisableFuncTorch):
            stack.enter_context(guard())
        yield


@contextmanager
def uncompiled() -> Iterator[None]:
    """`torch.compile` runs its function as it is written."""
    import torch._dynamo

    with (
        torch.compiler.set_stance("force_eager")
        if hasattr(torch.compiler, "set_stance")
        else torch._dynamo.config.patch(disable=True)
    ):
        yield


def has_compiler() -> bool:
    return "torch._dynamo.eval_frame" in sys.modules


def has_function_of_its_own(arguments: Any) -> bool:
    """`torch.overrides.has_torch_function`, as it would answer with no mode on."""
    with lifted_modes():
        return bool(_C._has_torch_function(arguments))


def as_subclass(tensor: torch.Tensor, cls: type) -> Any:
    """PyTorch 2.4 fails at this under any dispatch mode."""
    with lifted_modes():
        return _C.TensorBase.as_subclass(tensor, cls)


def teach_torchscript() -> None:
    """TorchScript knows the function that `has_function_of_its_own` stands in for only by its identity."""
    torch.jit._builtins._register_builtin(has_function_of_its_own, "aten::has_torch_function")


def holds_anything(module: torch.nn.Module) -> bool:
    """Also safe while the module is being made."""
    attributes = vars(module)
    return bool(attributes.get("_parameters") or attributes.get("_modules") or attributes.get("_buffers"))


def version_of(tensor: torch.Tensor) -> int:
    """It grows whenever PyTorch itself writes to the tensor."""
    return 0 if tensor.is_inference() else tensor._version
