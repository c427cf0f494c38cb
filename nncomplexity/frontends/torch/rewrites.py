"""Operators that are answered on the spot, or traced as others: questions, masks, quantised layers."""

import re
from collections.abc import Callable
from typing import Any

import torch

from nncomplexity.frontends.torch import selections
from nncomplexity.frontends.torch.operators import Operator
from nncomplexity.frontends.torch.private import Untraced
from nncomplexity.frontends.torch.questions import Questions
from nncomplexity.frontends.torch.shadow import Value

Rewrite = Callable[[Questions, Operator, Any], Any]
"""Returns NotImplemented to have the call traced as it is."""
aten: Any = torch.ops.aten


def _call(tracer: Any, overload: Any, *args: Any) -> Any:
    return tracer.__torch_dispatch__(overload, (), args)


def _index(tracer: Questions, operator: Operator, args: Any) -> Any:
    """The shape of `x[mask]` depends on the mask's values only, so `x` need not be computed."""
    source, indices = args
    are_masks = [each is not None and each.dtype in (torch.bool, torch.uint8) for each in indices]
    if not any(are_masks):
        return NotImplemented
    positions: list[Any] = []
    for each, is_mask in zip(indices, are_masks, strict=True):
        positions += _call(tracer, aten.nonzero_numpy.default, each) if is_mask else [each]
    return _call(tracer, operator.overload, source, positions)


def _masked_select(tracer: Questions, operator: Operator, args: Any) -> Any:
    source, mask = _call(tracer, aten.broadcast_tensors.default, list(args))
    return _call(tracer, aten.index.Tensor, source, [mask]) if source.shape else NotImplemented


def _all_alike(tracer: Questions, operator: Operator, args: Any) -> Any:
    if not any(map(tracer.is_unknown, args[:2])) or args[0].shape != args[1].shape:
        return NotImplemented
    return tracer.truth_of(_call(tracer, aten.all.default, _call(tracer, aten.eq.Tensor, *args[:2])))


def _repeat(tracer: Questions, operator: Operator, args: Any) -> Any:
    if len(args) == 1 or not isinstance(args[1], torch.Tensor) or not tracer.is_unknown(args[1]):
        return selections.repeat(tracer, operator, args)
    source, counts, axis = args[0], args[1], args[2] if args[2:] else None
    if axis is None:
        source, axis = _call(tracer, aten.reshape.default, source, [-1]), 0
    counts = _call(tracer, aten.expand.default, counts, [source.shape[axis]])
    return _call(
        tracer, aten.index_select.default, source, axis, _call(tracer, aten.repeat_interleave.Tensor, counts)
    )


def _pack(tracer: Questions, operator: Operator, args: Any) -> Any:
    """Lengths that depend on the data may all be the longest."""
    source, lengths, batch_first = args
    steps, batch = source.shape[1::-1] if batch_first else source.shape[:2]
    lengths = [steps] * batch if tracer.is_unknown(lengths) else tracer.list_of(lengths)
    with Untraced():
        batch_sizes = torch.tensor([sum(length > step for length in lengths) for step in range(max(lengths))])
    rows = _call(tracer, aten.reshape.default, source, [steps * batch, *source.shape[2:]])
    return _call(tracer, aten.slice.Tensor, rows, 0, 0, sum(lengths)), tracer.adopt_literal(batch_sizes)


def _split_at(tracer: Questions, operator: Operator, args: Any) -> Any:
    """PyTorch's own definition reads the memory of a tensor of positions."""
    if not isinstance(args[1], torch.Tensor):
        return NotImplemented
    overload = aten.tensor_split.indices if args[1].shape else aten.tensor_split.sections
    if tracer.is_unknown(args[1]):
        raise tracer.stop("values of the data say where a tensor is split")
    return _call(tracer, overload, args[0], tracer.list_of(args[1]), *args[2:])


def _set(tracer: Questions, operator: Operator, args: Any) -> Any:
    if len(args) != 2 or not isinstance(args[1], torch.Tensor):
        return NotImplemented
    assign_data(tracer, *args)
    return args[0]


def assign_data(tracer: Questions, tensor: torch.Tensor, data: torch.Tensor) -> None:
    value = tracer.value_of(data)
    tracer.rebind(tensor, Value(value.view, value.memory, value.tensor))


def _for_real(tracer: Questions, operator: Operator, args: Any) -> Any:
    with Untraced():
        return operator.overload(*args)


def _as(overload: Any, *positions: int) -> Rewrite:
    """Trace another operator, on the arguments at these positions."""
    return lambda tracer, operator, args: _call(tracer, overload, *(args[i] for i in positions))


def _packed_layer(tracer: Questions, operator: Operator, args: Any) -> Any:
    packed: Any = next((each for each in args if isinstance(each, torch.ScriptObject)), None)
    if packed is None or not (parts := tracer.holdings.packed.get(hash(packed))):
        return NotImplemented
    if "linear" in operator.name:
        result = _call(tracer, aten.linear.default, args[0], *parts)
    else:
        axes = len(args[0].shape) - 2  # A 1-D layer is packed as a 2-D one.
        stride, padding, dilation, extra = (
            getattr(packed, name)()[-axes:] for name in ("stride", "padding", "dilation", "output_padding")
        )
        weight, bias = parts
        assert weight is not None
        if len(weight.shape) > axes + 2:
            weight = _call(tracer, aten.squeeze.dim, weight, 2)
        settings = (stride, padding, dilation, packed.transpose(), extra, packed.groups())
        result = _call(tracer, aten.convolution.default, args[0], weight, bias, *settings)
    return _call(tracer, aten.add.Tensor, result, args[1]) if "_add" in operator.name else result


def _packed_recurrence(tracer: Questions, operator: Operator, args: Any) -> Any:
    if not isinstance(args[2], list) or not all(hash(each) in tracer.holdings.packed for each in args[2]):
        return NotImplemented
    weights = [part for each in args[2] for part in tracer.holdings.packed[hash(each)] if part is not None]
    overload = aten.lstm.input if "lstm" in operator.name else aten.gru.input
    return _call(tracer, overload, *args[:2], weights, *args[3:9])


def _packed_cell(tracer: Questions, operator: Operator, args: Any) -> Any:
    weights, biases = zip(*(tracer.holdings.packed[hash(each)] for each in args[2:4]), strict=True)
    cell = operator.name.removeprefix("quantized::quantized_").removesuffix("_dynamic")
    return _call(tracer, getattr(aten, cell).default, *args[:2], *weights, *biases)


def _with_relu(rewrite: Rewrite) -> Rewrite:
    def fused(tracer: Questions, operator: Operator, args: Any) -> Any:
        result = rewrite(tracer, operator, args)
        if result is NotImplemented or not re.search("_relu|_tanh", operator.name):
            return result
        return _call(tracer, (aten.leaky_relu if "leaky" in operator.name else aten.relu).default, result)

    return fused


def _quantised_batch_norm(tracer: Questions, operator: Operator, args: Any) -> Any:
    return _call(tracer, aten.batch_norm.default, *args[:5], False, 0.0, args[5], False)


def _quantised_instance_norm(tracer: Questions, operator: Operator, args: Any) -> Any:
    return _call(tracer, aten.instance_norm.default, *args[:3], None, None, True, 0.0, args[3], False)


REWRITES: dict[str, Rewrite] = {
    "is_nonzero": lambda tracer, operator, args: tracer.truth_of(args[0]),
    "item|_local_scalar_dense": lambda tracer, operator, args: tracer.plain_number(args[0]),
    "lift_fresh(_copy)?": lambda tracer, operator, args: tracer.adopt_literal(args[0]),
    "_has_compatible_shallow_copy_type": lambda tracer, operator, args: True,
    "is_pinned": lambda tracer, operator, args: False,
    "equal|allclose": _all_alike,
    "index": _index,
    "masked_select": _masked_select,
    "nonzero": selections.nonzero,
    "torchvision::nms": selections.suppress,
    "_unique2?|unique_(dim|consecutive|dim_consecutive)": selections.unique,
    "bincount": selections.histogram,
    "repeat_interleave": _repeat,
    "_pack_padded_sequence": _pack,
    "set": _set,
    "tensor_split": _split_at,
    "profiler::.*": _for_real,
    "_sparse_mm": _as(aten.mm.default, 0, 1),
    "_sparse_addmm": _as(aten.addmm.default, 0, 1, 2),
    "q_scale": lambda tracer, operator, args: 1.0,
    "q_zero_point": lambda tracer, operator, args: 0,
    r"quantized::(conv(_transpose)?\dd|linear)(_add|_leaky|_relu|_tanh|_dynamic|_fp16)*": _with_relu(
        _packed_layer
    ),
    "quantized_(lstm|gru)": _packed_recurrence,
    r"quantized::quantized_\w+_cell_dynamic": _packed_cell,
    "quantized::add(_scalar)?(_relu)?": _with_relu(_as(aten.add.Tensor, 0, 1)),
    "quantized::mul(_scalar)?(_relu)?": _with_relu(_as(aten.mul.Tensor, 0, 1)),
    "quantized::cat(_relu)?": _with_relu(_as(aten.cat.default, 0, 1)),
    r"quantized::batch_norm(\dd)?(_relu)?": _with_relu(_quantised_batch_norm),
    "quantized::instance_norm": _quantised_instance_norm,
    "quantized::layer_norm": _as(aten.layer_norm.default, 0, 1, 2, 3),
    "quantized::group_norm": _as(aten.group_norm.default, 0, 1, 2, 3),
    "quantized::matmul": _as(aten.matmul.default, 0, 1),
    "quantized::prelu": _as(aten.prelu.default, 0, 1),
    "quantized::leaky_relu": _as(aten.leaky_relu.default, 0, 1),
    "quantized::softmax": _as(aten.softmax.int, 0, 1),
    "quantized::(relu6|hardswish|sigmoid|elu|celu|threshold|clamp)": _as(aten.relu6.default, 0),
    "quantized::dropout": _as(aten.alias.default, 0),
}


def rewrite_for(operator: Operator) -> Rewrite | None:
    return next((each for names, each in REWRITES.items() if re.fullmatch(names, operator.name)), None)
