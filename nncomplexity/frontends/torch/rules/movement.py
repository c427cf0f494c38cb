"""Operators that move, convert or make up values."""

from collections.abc import Iterator

from nncomplexity.frontends.torch.rules.call import QUANTISER, TorchCall, always, rule
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

INDICES = {"index": Role.INDEX, "indices": Role.INDEX, "offsets": Role.INDEX, "mask": Role.MASK}
PADDING_MODES: dict[str, op.PaddingMode] = {
    "reflect": "reflect",
    "replicat": "edge",
    "circular": "wrap",
}

always(
    op.Copy(),
    "view reshape _unsafe_view _reshape_alias flatten unflatten squeeze unsqueeze contiguous clone detach "
    "alias _to_copy lift lift_fresh view_as_real view_as_complex _conj _neg_view resolve_conj resolve_neg "
    "int_repr",
)
always(op.Copy(), "to", other=Role.UNREAD)
always(op.Broadcast(), "expand")
always(op.Broadcast(), "copy", self=Role.UNREAD)
always(
    op.Indexing(),
    "as_strided narrow_copy masked_select diagonal diag_embed take put masked_scatter im2col col2im "
    "unfold_backward max_unpool2d max_unpool3d slice_scatter select_scatter diagonal_scatter "
    "as_strided_scatter block_diag one_hot embedding _embedding_bag _embedding_bag_forward_only "
    "_pack_padded_sequence stack",
    **INDICES,
)
always(op.Indexing((1,)), "channel_shuffle native_channel_shuffle")
always(op.Quantisation(), "quantize_per_tensor quantize_per_channel quantize_per_tensor_dynamic", **QUANTISER)
always(op.Quantisation(inverse=True), "dequantize")
for _prefix, _is_inverse in (("quantize", False), ("dequantize", True)):
    _names = (f"quantized_decomposed::{_prefix}_per_{unit}" for unit in ("tensor", "channel", "token"))
    always(op.Quantisation(_is_inverse), " ".join(_names), **QUANTISER)
always(op.Quantisation(), "quanto::quantize_symmetric quanto::quantize_affine", **QUANTISER)
always(
    op.Generation(),
    "empty empty_strided empty_permuted zeros ones full eye arange range linspace logspace scalar_tensor "
    "empty_like zeros_like ones_like full_like new_empty new_empty_strided new_zeros new_ones new_full zero "
    "tril_indices triu_indices hann_window hamming_window blackman_window bartlett_window kaiser_window "
    "fft_fftfreq fft_rfftfreq resize resize_as",
    self=Role.UNREAD,
    the_template=Role.UNREAD,
)
always(
    op.Generation(varying=True),
    "rand randn randint randperm rand_like randn_like randint_like uniform random exponential cauchy "
    "geometric log_normal",
    self=Role.UNREAD,
)
always(op.Generation(varying=True), "normal bernoulli multinomial poisson")


@rule("fill", self=Role.UNREAD)
def _fill(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Broadcast() if call.operands("value") else op.Generation()


@rule("permute transpose t")
def _transpose(call: TorchCall) -> Iterator[op.Operation]:
    rank = len(call.first.shape)
    order = list(range(rank))
    if call.get("dims") is not None:
        order = [axis % rank for axis in call["dims"]]
    elif rank:
        first, second = call.get("dim0", 0), call.get("dim1", -1)
        order[first], order[second] = order[second], order[first]
    yield op.Transposition(tuple(order))


@rule("slice")
def _slice(call: TorchCall) -> Iterator[op.Operation]:
    shape, (axis,) = call.first.shape, call.axes()
    starts, steps = [0] * len(shape), [1] * len(shape)
    starts[axis], _, steps[axis] = slice(call["start"], call["end"], call["step"]).indices(shape[axis])
    yield op.Slicing(tuple(starts), tuple(steps))


@rule("split split_with_sizes chunk unsafe_split unsafe_split_with_sizes unsafe_chunk")
def _split(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Splitting(call.axes()[0])


@rule("cat")
def _concatenate(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Concatenation(call["dim"] % len(call.outputs[0]))


@rule(
    "select unbind gather index_select scatter scatter_add scatter_reduce index_add index_copy index_fill "
    "index_reduce flip rot90 unfold",
    **INDICES,
)
def _index_on_axis(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Indexing(call.axes())


@rule("index _unsafe_index index_put _index_put_impl _unsafe_index_put", **INDICES)
def _index(call: TorchCall) -> Iterator[op.Operation]:
    given = call["indices"]
    has_masks = any(each and each.dtype.itemsize == 1 for each in given)
    yield op.Indexing(None if has_masks else tuple(axis for axis, each in enumerate(given) if each))


@rule("roll")
def _roll(call: TorchCall) -> Iterator[op.Operation]:
    axes = tuple(axis % len(call.first.shape) for axis in call.get("dims", []))
    is_plain = axes and len(set(axes)) == len(axes)
    yield op.Indexing(axes, tuple(call["shifts"])) if is_plain else op.Indexing()


@rule("repeat")
def _repeat(call: TorchCall) -> Iterator[op.Operation]:
    shape, result = call.first.shape, call.outputs[0]
    tiled = tuple(axis for axis, size in enumerate(shape) if size not in (1, result[axis - len(shape)]))
    yield op.Indexing(tiled) if tiled else op.Broadcast()


@rule("repeat_interleave", repeats=Role.INDEX)
def _repeat_each(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Indexing(None if call.get("dim") is None else call.axes())


@rule("pixel_shuffle pixel_unshuffle")
def _shuffle_pixels(call: TorchCall) -> Iterator[op.Operation]:
    inverse = "unshuffle" in call.name
    yield op.PixelShuffle(call["downscale_factor" if inverse else "upscale_factor"], inverse)


@rule(
    "pad constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
    "replication_pad2d replication_pad3d"
)
def _pad(call: TorchCall) -> Iterator[op.Operation]:
    last_axis_first = call.get("pad") or call.get("padding", [])
    widths = [*last_axis_first, *[0] * (2 * len(call.first.shape) - len(last_axis_first))]
    word = call.get("mode", call.name)
    filled: op.PaddingMode = "constant" if call.get("value") else "zeros"
    mode = next((mode for start, mode in PADDING_MODES.items() if word.startswith(start)), filled)
    yield op.Padding(tuple(widths[-2::-2]), tuple(widths[::-2]), mode)
