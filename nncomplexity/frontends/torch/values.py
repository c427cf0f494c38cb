"""Values on demand. A traced operation is only noted; it runs when somebody needs its result.

Memory never changes here: writing to a tensor makes new Contents. So any earlier value can be computed at
any later time, and the user's own tensors are only read.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

from nncomplexity.frontends.torch.layouts import QUANTISED, Layout, layout_of
from nncomplexity.frontends.torch.plans import Plan
from nncomplexity.frontends.torch.private import Untraced, storage_id
from nncomplexity.support.machine import available_memory
from nncomplexity.support.progress import track

MEMORY_MARGIN = 3
"""Free memory must be this many times the live tensors, because kernels need work space."""
SPARE_BYTES = 250_000_000
"""Values that the model has dropped are kept up to this size: later questions often need them."""


class UnavailableError(Exception):
    """The values cannot be computed. The message completes "..., and ..."."""


class Contents:
    """One state of one block of memory: what a step left there, or what `load` gives."""

    __slots__ = ("dtype", "elements", "is_current", "load", "real", "step", "varying")

    def __init__(self, elements: int, dtype: torch.dtype, varying: bool, step: Derivation | None) -> None:
        self.elements = elements
        self.dtype = dtype
        self.varying = varying
        self.step = step
        self.load: Callable[[], torch.Tensor] | None = None
        """Gives a flat tensor that may be changed."""
        self.real: torch.Tensor | None = None
        self.is_current = True
        """Whether the model still holds a tensor with these values."""

    @property
    def bytes(self) -> int:
        return self.elements * self.dtype.itemsize


class View(NamedTuple):
    layout: Layout
    offset: int
    contents: Contents

    def within(self, flat: torch.Tensor) -> torch.Tensor:
        return flat.as_strided(self.layout.shape, self.layout.strides, self.offset)

    def array(self) -> NDArray[Any] | None:
        """Serves as `Tensor.source`."""
        try:
            return as_array(compute_once(self))
        except UnavailableError:
            return None


class Derivation(NamedTuple):
    plan: Plan
    operands: Sequence[View]
    result: int
    """Which of the plan's results this is."""
    seed: int
    """The step's place in the run. It orders steps, and makes noise the same each time it is computed."""


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    with Untraced():
        is_narrow_float = tensor.is_floating_point() and tensor.dtype.itemsize < 4
        return (tensor.float() if is_narrow_float else tensor).numpy(force=True)


def compute_once(view: View) -> torch.Tensor:
    evaluator = Evaluator()
    try:
        return evaluator.compute([view])[0]
    finally:
        evaluator.release()


def free_bytes() -> int:
    return available_memory().bytes


def needs(contents: Contents) -> list[Contents]:
    step = contents.step
    if step is None:
        return []
    needed = [step.operands[position].contents for position in step.plan.read]
    result = step.plan.results[step.result]
    if result.written and prod(result.layout.shape) < contents.elements:
        needed.append(step.operands[result.alias].contents)
    return needed


class Evaluator:
    """Computes only what a question depends on, and keeps what the model keeps."""

    def __init__(self) -> None:
        self._kept: dict[Contents, None] = {}
        self._bytes = 0

    def release(self) -> None:
        for contents in list(self._kept):
            self._drop(contents)

    def keep(self, contents: Contents, flat: torch.Tensor) -> None:
        contents.real = flat
        self._kept[contents] = None
        self._bytes += contents.bytes

    def _drop(self, contents: Contents) -> None:
        contents.real = None
        if self._kept.pop(contents, False) is None:
            self._bytes -= contents.bytes

    def compute(self, views: Sequence[View]) -> list[torch.Tensor]:
        wanted = [view.contents for view in views]
        order = _in_running_order(wanted)
        readers = Counter(needed for contents in order for needed in needs(contents))
        readers.update(wanted)
        _refuse_what_cannot_run(order, readers.copy())
        with Untraced(), torch.no_grad():
            for contents in track(order, "Running the model for real", "operator"):
                self.keep(contents, contents.load() if contents.load else self._run(contents, readers))
                for needed in needs(contents):
                    readers[needed] -= 1
                    if not readers[needed] and not needed.is_current and self._bytes > SPARE_BYTES:
                        self._drop(needed)
            tensors = [view.within(_real(view.contents)) for view in views]
        for contents in list(self._kept) if self._bytes > SPARE_BYTES else ():
            if not contents.is_current and self._bytes > SPARE_BYTES:
                self._drop(contents)
        return tensors

    def number(self, view: View) -> Any:
        real = self.compute([view])[0]
        with Untraced():
            return real.item()

    def _run(self, contents: Contents, readers: Counter[Contents]) -> torch.Tensor:
        assert contents.step is not None
        plan, views, index, seed = contents.step
        result = plan.results[index]
        operands = [
            view.within(_real(view.contents)) if position in plan.read else stand_in(view.layout)
            for position, view in enumerate(views)
        ]
        for position in plan.changed:
            operands[position] = operands[position].clone(memory_format=torch.contiguous_format)
        try:
            outputs = tensors_in(plan.run(operands, seed))
        except NotImplementedError as error:
            raise UnavailableError(f"{plan.operator.name} cannot run on the CPU") from error
        made = operands[result.alias] if result.written else outputs[index]
        if tuple(made.shape) != result.layout.shape:
            raise UnavailableError(f"{plan.operator.name} gives another shape in a real run")
        if not result.written or made.numel() == contents.elements:
            return flattened(made, result.layout, operands)
        target = views[result.alias]
        flat = _real(target.contents)
        if readers[target.contents] > needs(contents).count(target.contents):
            flat = flat.clone()
        else:
            self._drop(target.contents)  # A loop that fills a buffer must not copy it each time.
        target.within(flat).copy_(made)
        return flat


def tensors_in(returned: Any) -> list[torch.Tensor]:
    if isinstance(returned, list | tuple):
        return [tensor for part in returned for tensor in tensors_in(part)]
    return [returned] if isinstance(returned, torch.Tensor) else []


def flattened(made: torch.Tensor, layout: Layout, operands: Sequence[torch.Tensor]) -> torch.Tensor:
    """Memory of its own in which `made` lies as `layout` says."""
    made = made.to_dense().resolve_conj().resolve_neg()
    if layout_of(made) == layout and storage_id(made) not in map(storage_id, operands):
        return made.as_strided((layout.extent,), (1,))
    flat = torch.empty(layout.extent, dtype=layout.dtype)
    sizes = [
        size if stride else min(size, 1) for size, stride in zip(layout.shape, layout.strides, strict=True)
    ]
    flat.as_strided(sizes, layout.strides).copy_(made[tuple(map(slice, sizes))])
    return flat


def _real(contents: Contents) -> torch.Tensor:
    assert contents.real is not None
    return contents.real


def _in_running_order(wanted: Sequence[Contents]) -> list[Contents]:
    """The order of the model's own run, so that memory peaks as it would there."""
    missing: dict[Contents, None] = {}
    pending = list(wanted)
    while pending:
        contents = pending.pop()
        if contents.real is None and contents not in missing:
            missing[contents] = None
            pending += needs(contents)
    return sorted(missing, key=lambda contents: contents.step.seed if contents.step else -1)


def pending_elements(view: View) -> int:
    """How many values it takes to compute these."""
    return sum(contents.elements for contents in _in_running_order([view.contents]))


def _refuse_what_cannot_run(order: Sequence[Contents], readers: Counter[Contents]) -> None:
    live = peak = 0
    for contents in order:
        if contents.dtype in QUANTISED:
            raise UnavailableError("the values come from quantised layers")
        live += contents.bytes
        peak = max(peak, live)
        for needed in needs(contents):
            readers[needed] -= 1
            if not readers[needed] and not needed.is_current:
                live -= needed.bytes
    if peak > 1e6 and peak * MEMORY_MARGIN > free_bytes():
        raise UnavailableError(f"a real run, with {peak / 1e9:,.1f} GB of tensors, does not fit in memory")


def stand_in(layout: Layout) -> torch.Tensor:
    """Zeros that take no memory."""
    return torch.zeros((), dtype=layout.dtype).expand(layout.shape)
