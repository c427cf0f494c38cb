"""What one call of an operator returns and does. Equal calls share a plan, so repeated blocks cost little."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from nncomplexity.frontends.custom import apply_rule, custom_rule
from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.layouts import QUANTISED, Layout, dense, element_type, layout_of, thaw
from nncomplexity.frontends.torch.operators import Operator
from nncomplexity.frontends.torch.rules import Operand, TorchCall
from nncomplexity.frontends.torch.shapes import known_results, pointwise_result
from nncomplexity.graph import ElementType, Role
from nncomplexity.graph import operations as op

NO_RULE = "has no rule. Register one for it"


class NeedsRealRunError(Exception):
    """Only real tensors can tell what the call returns."""


class Result(NamedTuple):
    layout: Layout
    elements: int
    """The size of new memory."""
    type: ElementType
    alias: int = -1
    """The operand whose memory this result shares."""
    offset: int = 0
    written: bool = False
    """The operand's values are replaced."""
    is_operand: bool = False
    """The call returns the very operand, perhaps with another shape."""


class Plan:
    def __init__(self, operator: Operator, arguments: Any, keywords: Any, layouts: Sequence[Layout]) -> None:
        self.operator = operator
        self.name = operator.name
        self._frozen = (arguments, keywords)
        self._layouts = layouts
        operands = [Operand(position, *layout) for position, layout in enumerate(layouts)]
        args, kwargs = thaw(self._frozen, iter(operands))
        named = {**operator.defaults, **dict(zip(operator.defaults, args, strict=False)), **dict(kwargs)}
        self.call = TorchCall(operator.name, named)
        self.roles = [Role.DATA] * len(layouts)
        for name, role in operator.rule.roles.items() if operator.rule else ():
            for operand in self.call.operands(name):
                is_bias = role is Role.WEIGHT and len(operand.shape) == 1  # An LSTM has both in one list.
                self.roles[operand.position] = Role.BIAS if is_bias else role
        if "out" in operator.written:
            for operand in self.call.operands("out"):
                self.roles[operand.position] = Role.UNREAD
        self.read = [position for position, role in enumerate(self.roles) if role is not Role.UNREAD]
        self.changed = [each.position for name in operator.written for each in self.call.operands(name)]
        self.results: list[Result] = []
        self.returned: Any = None
        """What the call returns, with an index into `results` for each tensor."""
        self.operations: tuple[op.Operation, ...] = ()
        self.is_random = False
        self.is_plain = False
        """The call returns one tensor."""
        self.does_nothing = False
        self.has_own_offset = operator.name == "as_strided" and named["storage_offset"] is not None

    def work_out(self) -> None:
        """Fill the plan in from shapes alone. Raises what the real operator would, or NeedsRealRunError."""
        with private.Untraced():
            known = self._declared_results() or known_results(self.call)
            if known is None and self.operator.is_pointwise:
                known = pointwise_result(self.call, lambda operands: self._call(operands, "cpu"))
            if known is not None:
                self.returned = _map(known, Layout | Operand, self._add_known)
                self._finish()
                return
            operands = [_on_meta(layout) for layout in self._layouts]
            try:
                returned = self._call(operands, "meta")
            except Exception as error:
                if self._lacks_values(error):
                    raise NeedsRealRunError from error
                raise
            self.learn_from(operands, returned)

    def is_at_fault(self, error: Exception) -> bool:
        """Whether `work_out` failed on a call that PyTorch accepts. It refuses calls with RuntimeError."""
        if isinstance(error, RuntimeError):
            return False
        with private.Untraced(), suppress(Exception):
            self._call([_on_meta(layout) for layout in self._layouts], "meta")
            return True
        return False

    def _lacks_values(self, error: Exception) -> bool:
        if self.operator.rule is None and not self.operator.is_built_in:
            return True
        message = str(error).lower()
        return (
            isinstance(error, NotImplementedError)
            or "meta" in message
            or "data-dependent" in message
            or (self.operator.reads_values and self.operator.name != "index")
        )

    def _call(self, operands: Sequence[torch.Tensor], device: str) -> Any:
        args, pairs = thaw(self._frozen, iter(operands), device)
        kwargs = dict(pairs)
        if self.operator.takes_device:
            kwargs["device"] = torch.device(device)
        kwargs.pop("pin_memory", None)
        kwargs.pop("generator", None)  # The user's generator must not advance.
        if "generator" in self.operator.required:
            kwargs["generator"] = None
        overload = self.operator.overload
        if overload is torch.ops.aten.view.default:
            # Devices differ in the strides that they give, and with them in what may be viewed.
            overload = torch.ops.aten.reshape.default
        return overload(*args, **kwargs)

    def run(self, operands: Sequence[torch.Tensor], seed: int) -> Any:
        """The real call. It changes the operands at `changed`. Raises NotImplementedError for GPU kernels."""
        with torch.random.fork_rng([], enabled=self.operator.is_random):
            if self.operator.is_random:
                torch.default_generator.manual_seed(seed)
            returned = self._call(operands, "cpu")
        # What `empty` leaves in memory could send two runs down different branches.
        return returned.zero_() if "empty" in self.operator.name and self.operator.is_built_in else returned

    def learn_from(self, operands: Sequence[torch.Tensor], returned: Any) -> None:
        """Fill the plan in from a run on meta or real tensors."""
        written = set(self.changed)
        storages = [private.storage_id(operand) for operand in operands]

        def add(tensor: torch.Tensor) -> _Index:
            layout = layout_of(tensor)
            if self._layouts and self._layouts[0].dtype in QUANTISED and layout.dtype is torch.float32:
                layout = layout._replace(dtype=self._layouts[0].dtype)
            result = Result(layout, layout.extent, element_type(layout.dtype))
            storage = private.storage_id(tensor) if tensor.layout is torch.strided else None
            if storage in storages and not tensor.is_conj() and not tensor.is_neg():
                alias = storages.index(storage)
                is_operand = tensor is operands[alias]
                is_resized = layout.shape != self._layouts[alias].shape and self.operator.name in _RESIZING
                changes_values = torch.Tag.inplace_view not in self.operator.overload.tags or is_resized
                result = result._replace(
                    alias=alias,
                    offset=int(tensor.storage_offset()) if tensor.is_meta else 0,
                    written=alias in written and changes_values,
                    is_operand=is_operand,
                )
            self.results.append(result)
            return _Index(len(self.results) - 1)

        self.returned = _map(returned, torch.Tensor, add)
        for position in sorted(written - {result.alias for result in self.results}):
            add(operands[position])
        self._finish()

    def _add_known(self, known: Layout | Operand) -> "_Index":
        layout = Layout(known.shape, known.strides, known.dtype)
        result = Result(layout, layout.extent, element_type(layout.dtype))
        if isinstance(known, Operand):
            is_written = bool(self.operator.written) and known.shape == self._layouts[known.position].shape
            result = result._replace(alias=known.position, is_operand=True, written=is_written)
        elif self.operator.written:
            target = self.call.operands(self.operator.written[0])[0]
            if target.shape == known.shape:
                return self._add_known(target)
            if self.operator.written[0] != "out":
                raise RuntimeError(f"a result of shape {known.shape} does not fit into {target.shape}")
            result = result._replace(alias=target.position, is_operand=True, written=True)
        self.results.append(result)
        return _Index(len(self.results) - 1)

    def _declared_results(self) -> Any:
        """Apply the user's rule, if there is one. It may state the shapes as well."""
        rule = custom_rule(self.operator.qualified_name)
        if rule is None:
            return None
        attributes = {name: value for name, value in self.call.named.items() if not self.call.operands(name)}
        declared, shapes = apply_rule(rule, [layout.shape for layout in self._layouts], attributes)
        self.operations = (declared,)
        if shapes is None or self.operator.written:
            return None
        layouts = [
            dense(tuple(shape), self._layouts[0].dtype if self._layouts else torch.float32)
            for shape in shapes
        ]
        returns = private.schema_of(self.operator.overload).returns
        if len(returns) > 1:
            return tuple(layouts)
        return layouts[0] if isinstance(returns[0].type, torch.TensorType) else layouts

    def _finish(self) -> None:
        first = self.results[0] if self.results else None
        self.is_plain = type(self.returned) is _Index
        returns_operand = (
            first is not None
            and len(self.results) == 1
            and first.is_operand
            and not first.written
            and first.layout == self._layouts[first.alias]
        )
        self.does_nothing = self.operator.is_built_in and (first is None or returns_operand)
        if not self.operations and not self.does_nothing:
            self.call.outputs = [result.layout.shape for result in self.results]
            rule = self.operator.rule
            self.operations = tuple(rule.lower(self.call)) if rule else (op.Unknown(NO_RULE),)
            if isinstance(self.operations[0], op.Unknown):
                self.name = self.operator.qualified_name  # What a user's rule must be called.
        self.is_random = bool(self.operations) and self.operations[0] == op.Generation(varying=True)

    def rebuild(self, tensors: Sequence[torch.Tensor]) -> Any:
        return _map(self.returned, _Index, tensors.__getitem__)


_RESIZING = ("resize", "resize_as")


class _Index(int):
    pass


def _map(returned: Any, kind: Any, change: Any) -> Any:
    if isinstance(returned, kind):
        return change(returned)
    if isinstance(returned, list | tuple):
        parts = [_map(part, kind, change) for part in returned]
        return parts if isinstance(returned, list) else tuple(parts)
    return returned


def _on_meta(layout: Layout) -> torch.Tensor:
    dtype = torch.float32 if layout.dtype in QUANTISED else layout.dtype
    return torch.empty_strided(layout.shape, layout.strides, dtype=dtype, device="meta")
