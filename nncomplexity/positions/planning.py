"""The step for each result of a node. It depends on shapes and layouts only, so it is worked out once."""

from collections.abc import Callable, Sequence
from typing import Any

from nncomplexity.graph import Loop, Node
from nncomplexity.graph import operations as op
from nncomplexity.positions import layer_rules, movement_rules
from nncomplexity.positions.operands import SCRAMBLED, Layout, Operand
from nncomplexity.positions.spans import LostError
from nncomplexity.positions.steps import NodeResult, Transfer

RULES: dict[type, Callable[[NodeResult, Any], None]] = {
    op.Attention: layer_rules.attention,
    op.Contraction: layer_rules.contraction,
    op.Convolution: layer_rules.convolution,
    op.Elementwise: layer_rules.elementwise,
    op.Normalisation: layer_rules.normalisation,
    op.Pooling: layer_rules.pooling,
    op.Quantisation: layer_rules.quantisation,
    op.Reduction: layer_rules.reduction,
    op.Resampling: layer_rules.resampling,
    op.Broadcast: movement_rules.broadcast,
    op.Concatenation: movement_rules.concatenation,
    op.Copy: movement_rules.copy,
    op.Indexing: movement_rules.indexing,
    op.Padding: movement_rules.padding,
    op.PixelShuffle: movement_rules.pixel_shuffle,
    op.Slicing: movement_rules.slicing,
    op.Splitting: movement_rules.splitting,
    op.Transposition: movement_rules.transposition,
}
WITHOUT_RULE = {
    Loop: "is a loop",
    op.Recurrence: "is a recurrent layer",
    op.Generation: "draws random values",
    op.Declared: "has a rule that gives only its MACs",
}


def plan(node: Node, output: int, layouts: Sequence[Layout | None], batch: int) -> Transfer | LostError:
    """`layouts` has one for each operand that depends on the picture."""
    shape, record = node.outputs[output].shape, node.operations[0]
    if "dynamic" in node.operator.lower():
        return LostError("takes its quantiser's range from all positions", whole=True)
    if shape == () and isinstance(record, op.Reduction | op.Contraction):
        return LostError("reads all positions", whole=True)
    if not shape or 0 in shape:
        return LostError(SCRAMBLED)
    operands = [
        Operand(position, tensor.shape, layout)
        for position, (tensor, layout) in enumerate(zip(node.inputs, layouts, strict=True))
        if tensor and tensor.shape and layout
    ]
    for each in node.operations[1:]:
        record = each if type(each) is op.Attention else record
    call = NodeResult(node, output, shape, operands, batch)
    try:
        RULES[type(record)](call, record)
        return call.step()
    except LostError as error:
        return error.with_traceback(None)
    except (IndexError, ValueError):  # A record that counts MACs well may still not describe every axis.
        return LostError(SCRAMBLED)
