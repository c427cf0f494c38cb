"""What each of PyTorch's functions means for a tape. Most are written down as they are."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nncomplexity.frontends.torch.source_lines import place_now
from nncomplexity.frontends.torch.watch.native import pointer_gap
from nncomplexity.frontends.torch.watch.tape import Tape

LARGEST_LITERAL = 64
"""Elements. A larger tensor that is made from Python's numbers is data, such as decoded symbols."""

ORDINARY, SILENT, MOVES, WRITES, READS, MAKES, POINTS, DIFFERENTIATES = range(8)
_NAMES = {
    SILENT: "shape dtype device ndim layout is_cuda is_cpu is_meta requires_grad is_leaf grad size dim "
    "grad_fn numel nelement stride __len__ is_floating_point is_complex is_contiguous element_size is_nested "
    "is_sparse is_quantized _version __hash__ _set_grad_enabled __repr__ __format__ requires_grad_ "
    "share_memory_ record_stream _base _has_compatible_shallow_copy_type",
    MOVES: "empty empty_like zeros ones zeros_like ones_like rand randn detach data to half float cpu cuda "
    "new __getitem__ clone copy_ set_ fill_ zero_ uniform_ normal_ resize_ pin_memory __deepcopy__",
    WRITES: "__setitem__",
    READS: "item tolist numpy __array__ __bool__ __int__ __float__ __index__",
    MAKES: "tensor as_tensor asarray new_tensor lift_fresh",
    POINTS: "data_ptr __dlpack__ __cuda_array_interface__",
    DIFFERENTIATES: "backward",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
FREE_OUTSIDE = (MOVES, READS, MAKES, POINTS)
"""Outside both sides only MACs count, and these have none."""
ARRIVAL, READING = "arrival", "reading"
"""Entries for values that enter and leave PyTorch."""


def name_of(function: Any) -> str:
    name = getattr(function, "__name__", str(function))
    return function.__self__.__name__ if name in ("__get__", "__set__") else name.partition(".")[0]


def kind_of(function: Any) -> int:
    name = name_of(function)
    if function is torch.autograd.grad:
        return DIFFERENTIATES
    if str(function).startswith("profiler."):
        return SILENT
    return _KINDS.get(name, WRITES if name.endswith("_") and not name.endswith("__") else ORDINARY)


def entry_for_making(tape: Tape, function: Any, args: Any, kwargs: Any, made: Tensor) -> tuple[Any, ...]:
    """The function and its arguments, for a tensor that was made from Python's or NumPy's numbers."""
    name = name_of(function)
    given = kwargs.get("data", args[name == "new_tensor"] if args else None)
    is_literal = made.numel() <= LARGEST_LITERAL and not isinstance(given, np.ndarray)
    if name != "lift_fresh" and (is_literal or isinstance(given, Tensor)):
        return tape.begin_entry(function, args, kwargs)
    if made.numel() > 1:
        tape.add_gap(tape.excursions.gap_on_arrival(made))
    return ARRIVAL, (), ((), ())


def note_leaving(tape: Tape, kind: int, args: Any, returned: object) -> None:
    if kind == DIFFERENTIATES:
        tape.add_gap(f"Gradients are computed at {place_now()}, and a backward pass cannot be counted.")
    elif kind == POINTS:
        frame: Any = sys._getframe()
        while frame.f_code.co_name != "__torch_function__":
            frame = frame.f_back
        tape.add_gap(pointer_gap(args[0], frame.f_back.f_code.co_filename))
    else:
        tape.excursions.leave(args[0], returned)
