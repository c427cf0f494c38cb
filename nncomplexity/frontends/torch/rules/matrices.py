"""Matrix products and attention."""

from collections.abc import Iterator
from math import prod

from nncomplexity.frontends.contractions import einsum
from nncomplexity.frontends.torch.rules.call import Operand, TorchCall, always, broadcast, rule
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

FACTORS = dict.fromkeys(
    ("other", "mat1", "mat2", "mat", "vec", "vec1", "vec2", "batch1", "batch2", "tensor"), Role.FACTOR
)
SCALES = dict.fromkeys(("scale_a", "scale_b", "scale_result"), Role.QUANTISER)


def _product(left: Operand, right: Operand) -> op.Contraction:
    """As `left @ right`."""
    rows = left.shape[-2] if len(left.shape) > 1 else 1
    columns = right.shape[-1] if len(right.shape) > 1 else 1
    batch = prod(broadcast(left.shape[:-2], right.shape[:-2]))
    summed = ((len(left.shape) - 1,), (max(len(right.shape) - 2, 0),))
    return op.Contraction(batch, rows, left.shape[-1], columns, left.position, right.position, summed)


@rule("linear", weight=Role.FACTOR, input=Role.FACTOR, bias=Role.BIAS)
@rule("_weight_int8pack_mm", self=Role.FACTOR, mat2=Role.FACTOR, scales=Role.QUANTISER)
@rule("quanto::qbytes_mm", A=Role.FACTOR, B=Role.FACTOR, scales=Role.QUANTISER)
def _linear(call: TorchCall) -> Iterator[op.Operation]:
    source, weight = (operand.shape for operand in call.all_operands()[:2])
    summed = ((len(source) - 1,), (len(weight) - 1,))
    yield op.Contraction(1, prod(source[:-1]), source[-1], prod(weight[:-1]), 0, 1, summed)


@rule("matmul mm bmm mv dot vdot _int_mm", self=Role.FACTOR, **FACTORS)
@rule("_scaled_mm", self=Role.FACTOR, bias=Role.BIAS, **FACTORS, **SCALES)
def _matmul(call: TorchCall) -> Iterator[op.Operation]:
    yield _product(*call.all_operands()[:2])


@rule("addmm addmv _addmm_activation", self=Role.BIAS, **FACTORS)
def _product_with_bias(call: TorchCall) -> Iterator[op.Operation]:
    yield _product(*call.all_operands()[1:3])


@rule("baddbmm addbmm", **FACTORS)
def _products_with_sum(call: TorchCall) -> Iterator[op.Operation]:
    yield _product(call["batch1"], call["batch2"])
    yield op.Elementwise("addition", call.elements)


@rule("bilinear", weight=Role.WEIGHT, bias=Role.BIAS)
def _bilinear(call: TorchCall) -> Iterator[op.Operation]:
    outputs, first, second = call["weight"].shape
    rows = prod(call["input1"].shape[:-1])
    yield op.Contraction(1, rows, first, outputs * second, 0, 2)
    yield op.Contraction(rows, outputs, second, 1, None, 1)


@rule("tensordot", self=Role.FACTOR, other=Role.FACTOR)
def _tensordot(call: TorchCall) -> Iterator[op.Operation]:
    left = call["self"]
    inner = prod(left.shape[axis] for axis in call["dims_self"])
    rows = left.elements // max(inner, 1)
    yield op.Contraction(1, rows, inner, call.elements // max(rows, 1))


@rule("cdist _cdist_forward _euclidean_dist", x1=Role.FACTOR, x2=Role.FACTOR)
def _distances(call: TorchCall) -> Iterator[op.Operation]:
    *batch, rows, columns = call.outputs[0]
    width = call["x1"].shape[-1]
    if call.get("p", 2) == 2:
        yield op.Contraction(prod(batch), rows, width, columns)
    else:
        yield op.Elementwise("arithmetic", call.elements * width)


@rule("einsum", tensors=Role.FACTOR)
def _einsum(call: TorchCall) -> Iterator[op.Operation]:
    yield from einsum(call["equation"], [operand.shape for operand in call["tensors"]])[0]


@rule(
    "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu "
    "_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention "
    "_scaled_dot_product_cudnn_attention",
    attn_mask=Role.MASK,
    attn_bias=Role.MASK,
)
def _attention(call: TorchCall) -> Iterator[op.Operation]:
    *heads, queries, value_width = call.outputs[0]
    keys, key_width = call["key"].shape[-2:]
    yield op.Attention(prod(heads), queries, keys, key_width, value_width)
    yield op.Reduction(prod(heads) * queries * keys, (len(heads) + 1,))


@rule("_grouped_mm", self=Role.FACTOR, mat2=Role.FACTOR, offs=Role.INDEX, bias=Role.BIAS)
def _experts(call: TorchCall) -> Iterator[op.Operation]:
    """Each row, or each column, meets one of the groups' matrices."""
    left, right = call["self"].shape, call["mat2"].shape
    batch = left[0] if len(left) == len(right) == 3 else 1
    yield op.Contraction(batch, left[-2], left[-1], right[-1])


always(
    op.BY_ALGORITHM,
    "fft_fft fft_ifft fft_rfft fft_irfft fft_fft2 fft_ifft2 fft_rfft2 fft_irfft2 fft_fftn fft_ifftn "
    "fft_rfftn fft_irfftn _fft_c2c _fft_r2c _fft_c2r stft istft inverse linalg_inv linalg_solve linalg_svd "
    "linalg_det",
)
