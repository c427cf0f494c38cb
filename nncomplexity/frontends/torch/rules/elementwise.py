"""One result for each element. An operator that PyTorch tags as pointwise needs no entry to be arithmetic."""

from collections.abc import Iterator

from nncomplexity.frontends.torch.rules.call import QUANTISER, RULES, TorchCall, rule
from nncomplexity.frontends.torch.rules.formulas import formula_of
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op


@rule(
    "where huber_loss masked_fill tril triu isin bucketize searchsorted floor_divide polar complex isclose "
    "isfinite isinf dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout __lshift__ "
    "__rshift__ __ilshift__ __irshift__ _weight_norm _weight_norm_interface special_ndtr",
    condition=Role.MASK,
    mask=Role.MASK,
)
@rule(
    "fake_quantize_per_tensor_affine fake_quantize_per_channel_affine fused_moving_avg_obs_fake_quant "
    "_fake_quantize_learnable_per_tensor_affine _fake_quantize_learnable_per_channel_affine",
    **QUANTISER,
)
def _arithmetic(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Elementwise("arithmetic", call.elements, formula_of(call))


arithmetic = RULES["where"]


@rule("mul leaky_relu rrelu rrelu_with_noise")
@rule("prelu _prelu_kernel", weight=Role.SCALE)
def _product(call: TorchCall) -> Iterator[op.Operation]:
    parts = 2 if isinstance(call.get("other"), complex) else 1  # The counters see only tensors.
    yield op.Elementwise("product", parts * call.elements, formula_of(call))


@rule("add sub rsub")
def _addition(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Elementwise("addition", call.elements, formula_of(call))
    scaled = call.operands("self" if call.name == "rsub" else "other")
    if call["alpha"] not in (1, -1) and scaled:
        yield op.Elementwise("product", scaled[0].elements)


@rule("addcmul addr lerp")
def _product_and_sum(call: TorchCall) -> Iterator[op.Operation]:
    factors = 1 if call.get("value", 1) in (1, -1) else 2
    yield op.Elementwise("product", factors * call.elements, formula_of(call))
    yield op.Elementwise("addition", call.elements)


@rule("affine_grid_generator")
def _affine_grid(call: TorchCall) -> Iterator[op.Operation]:
    """As products and sums, which is how PyTorch decomposes and exports it."""
    terms = call.elements * (call.outputs[0][-1] + 1)
    yield from op.products_and_sums(terms, terms)


@rule("linalg_cross")
def _cross_product(call: TorchCall) -> Iterator[op.Operation]:
    yield from op.products_and_sums(2 * call.elements, call.elements)


@rule("glu")
def _gate(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Elementwise("product", call.elements)
    yield op.Elementwise("activation", call.elements)


@rule(
    "relu relu6 gelu silu mish elu selu celu sigmoid tanh hardtanh hardswish hardsigmoid hardshrink "
    "softshrink softplus threshold log_sigmoid log_sigmoid_forward"
)
@rule("clamp clamp_min clamp_max", min=Role.LITERAL, max=Role.LITERAL)
def _activation(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Elementwise("activation", call.elements, formula_of(call))
