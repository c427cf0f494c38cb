"""Normalisations and reductions."""

from collections.abc import Iterator

from nncomplexity.frontends.torch.rules.call import TorchCall, rule
from nncomplexity.frontends.torch.rules.formulas import formula_of
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

ROLES = {
    "weight": Role.SCALE,
    "bias": Role.BIAS,
    "running_mean": Role.STATISTIC,
    "running_var": Role.STATISTIC,
}


@rule(
    "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
    "_batch_norm_no_update",
    **ROLES,
)
def _batch(call: TorchCall) -> Iterator[op.Operation]:
    axes = (0, *range(2, len(call.first.shape))) if call.get("training") else ()
    yield op.Normalisation("batch", call.elements, axes, call["weight"] is not None)


@rule("instance_norm", **ROLES)
def _instance(call: TorchCall) -> Iterator[op.Operation]:
    axes = tuple(range(2, len(call.first.shape))) if call["use_input_stats"] else ()
    yield op.Normalisation("instance", call.elements, axes, call["weight"] is not None)


@rule("group_norm native_group_norm", **ROLES)
def _group(call: TorchCall) -> Iterator[op.Operation]:
    axes = tuple(range(1, len(call.first.shape)))
    yield op.Normalisation("group", call.elements, axes, call["weight"] is not None)


@rule("layer_norm native_layer_norm rms_norm _fused_rms_norm", **ROLES)
def _layer(call: TorchCall) -> Iterator[op.Operation]:
    rank = len(call.first.shape)
    axes = tuple(range(rank - len(call["normalized_shape"]), rank))
    yield op.Normalisation(
        "layer" if "layer" in call.name else "other", call.elements, axes, bool(call["weight"])
    )


@rule(
    "sum nansum mean prod amax amin aminmax argmax argmin all any _is_all_true _is_any_true std var "
    "std_mean var_mean norm linalg_vector_norm logsumexp median nanmedian mode kthvalue count_nonzero "
    "softmax _softmax _safe_softmax log_softmax _log_softmax cumsum cumprod cummax cummin logcumsumexp sort "
    "argsort topk nonzero nonzero_static _unique _unique2 unique_dim unique_consecutive bincount histc "
    "histogram trace renorm dist nll_loss_forward nll_loss2d_forward torchvision::nms"
)
def _reduction(call: TorchCall) -> Iterator[op.Operation]:
    yield op.Reduction(call.first.elements, call.axes(), formula_of(call))


@rule("max min")
def _extreme(call: TorchCall) -> Iterator[op.Operation]:
    if call.get("other") is None:
        yield from _reduction(call)
    else:
        yield op.Elementwise("arithmetic", call.elements, formula_of(call))
