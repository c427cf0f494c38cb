"""Everything that we use of PyTorch's private interface. A new release can only break this file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from nncomplexity.frontends.torch.autocast import cuda_autocast_on_cpu

_C: Any = torch._C
_COMPOSITE = _C.DispatchKey.CompositeImplicitAutograd
_make_wrapper: Any = torch.Tensor._make_wrapper_subclass
_forbid_data_pointer = _C._set_throw_on_mutable_data_ptr

NO_TORCH_FUNCTION = _C._disabled_torch_function_impl
COND = torch.ops.higher_order.cond
SET_DATA = _C.TensorBase.data.__set__
SET_REQUIRES_GRAD = _C.TensorBase.requires_grad.__set__


class DispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping Dynamo imports it, which takes longer than a whole count.


def without_data(cls: type, shape: Any, strides: Any, dtype: torch.dtype) -> Any:
    tensor = _make_wrapper(cls, shape, strides, dtype=dtype, device="cpu")
    _forbid_data_pointer(tensor)  # Native code gets an exception, and not a null pointer.
    return tensor


@contextmanager
def whole_operators() -> Iterator[None]:
    """Operators reach the dispatch mode as the user wrote them, the same on every device, and uncompiled.

    Below autograd, `linear`, `lstm` and attention have not been replaced by one device's kernels yet.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(_C._AutoDispatchBelowADInplaceOrView())
        stack.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]
        # Autocast keeps its copies of weights until its outermost block ends, which may be the caller's.
        stack.callback(torch.clear_autocast_cache)
        torch.clear_autocast_cache()
        stack.enter_context(cuda_autocast_on_cpu())
        if "torch._dynamo" in sys.modules:
            stance = getattr(torch.compiler, "set_stance", None)  # From PyTorch 2.6.
            stack.enter_context(stance("force_eager") if stance else torch._dynamo.config.patch(disable=True))
        yield


class Untraced:
    """A context in which tensors are real and no mode sees them."""

    def __enter__(self) -> None:
        self._guards = (_C.DisableTorchFunction(), _C._DisableTorchDispatch(), _C._DisableAutocast())
        for guard in self._guards:
            guard.__enter__()

    def __exit__(self, *failure: object) -> None:
        for guard in reversed(self._guards):
            guard.__exit__(*failure)


@contextmanager
def only_subclasses() -> Iterator[None]:
    """No mode sees the tensors, but a tensor subclass answers for itself, even inside `Untraced`."""
    with ExitStack() as stack:
        stack.enter_context(_C.DisableTorchFunction())
        stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
        for key in (_C.DispatchKey.Python, _C.DispatchKey.PythonTLSSnapshot):
            stack.enter_context(_C._SetExcludeDispatchKeyGuard(key, False))
        yield


def is_higher_order(operator: Any) -> bool:
    """Whether it takes functions, as `torch.cond` and `flex_attention` do."""
    return isinstance(operator, torch._ops.HigherOrderOperator)


def schema_of(overload: Any) -> Any:
    return overload._schema


def definition_of(overload: Any) -> Callable[..., Any] | None:
    """The code of an operator that is defined by other operators."""
    name = overload.name()
    if _C._dispatch_has_kernel(name) and _C._dispatch_has_kernel_for_dispatch_key(name, _COMPOSITE):
        return lambda *args, **kwargs: overload._op_dk(_COMPOSITE, *args, **kwargs)
    return None


def decomposition_of(overload: Any) -> Callable[..., Any] | None:
    """An equivalent in other ATen operators. The rest of the table leads to `prims`, which have no rules."""
    function = decomposition_table.get(overload)
    return function if function and function.__module__ == "torch._decomp.decompositions" else None


def storage_id(tensor: torch.Tensor) -> int:
    """Equal for tensors that share memory, for as long as one of them lives."""
    return int(tensor.untyped_storage()._cdata)


def script_methods(packed: Any) -> list[str]:
    return list(packed._method_names())


def script_attributes(module: Any) -> dict[str, Any]:
    """What a TorchScript module keeps outside its `__dict__`, where its code can change it."""
    module = getattr(module, "_actual_script_module", module)
    names = module._concrete_type.get_attributes() if hasattr(module, "_concrete_type") else ()
    return {name: module._c.getattr(name) for name in names if module._c.hasattr(name)}


def set_script_attribute(module: Any, name: str, value: Any) -> None:
    getattr(module, "_actual_script_module", module)._c.setattr(name, value)


def own_tensors(module: torch.nn.Module) -> tuple[Any, Any]:
    """The items of a module's parameters and of its buffers, much faster than `named_parameters`."""
    return module._parameters.items(), module._buffers.items()


def children(module: torch.nn.Module) -> Any:
    """Unlike `named_children`, a child that has two names comes twice."""
    return module._modules.items()


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    """The module inside a `torch.compile` wrapper."""
    inner: torch.nn.Module = dict(children(module)).get("_orig_mod", module)
    return inner


def script_argument_names(method: Any) -> list[tuple[str, bool]] | None:
    """For a TorchScript method: each argument's name, and whether it is required."""
    if not isinstance(method, torch.ScriptMethod):
        return None
    return [(each.name, not each.has_default_value()) for each in method.schema.arguments[1:]]


def undefine(library: Any) -> None:
    """Removes the operators and kernels of a `torch.library.Library`."""
    library._destroy()
