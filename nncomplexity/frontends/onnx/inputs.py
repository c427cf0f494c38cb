"""What the graph shows about its inputs: which are weights left out, and how pictures are laid out."""

import re
from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import replace

from nncomplexity.frontends.onnx.messages import pb
from nncomplexity.frontends.onnx.program import Program, Step
from nncomplexity.frontends.onnx.rules import RULES
from nncomplexity.graph import Role, Shape
from nncomplexity.graph.model import Input, looks_channels_last

Dims = tuple[int | None, ...]
CONVERSIONS = {"Cast", "DequantizeLinear", "DynamicQuantizeLinear", "Identity", "QuantizeLinear"}
SAME_CHANNELS = CONVERSIONS | {"Abs", "Clip", "Pad", "Relu", "Add", "Sub", "Mul", "Div"}
SAME_AXES = SAME_CHANNELS | {"Concat", "Slice", "Split", "Sigmoid", "Tanh", "LeakyRelu", "PRelu", "Resize"}
SPATIAL_WORDS = ("Conv", "Pool", "SpaceToDepth", "DepthToSpace", "GridSample", "InstanceNorm")
PARAMETER_NAME = re.compile(r"(^|\.)(weight|bias)$")
STATE_NAME = re.compile(r"(^|\.)(weight|bias)$|\.[A-Za-z_]|^onnx::\w+_\d+$")
LEARNED = (Role.WEIGHT, Role.BIAS, Role.SCALE, Role.STATISTIC)


class Readers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps: dict[str, list[Step]] = defaultdict(list)
        for step in program.steps:
            for name in step.inputs:
                self._steps[name].append(step)

    def is_read(self, name: str) -> bool:
        return name in self._steps

    def weights_among(self, inputs: Collection[str]) -> list[str]:
        """The inputs that are weights, as after PyTorch's `export_params=False`."""
        has_parameter_names = any(PARAMETER_NAME.search(str(name)) for name in inputs)
        return [
            n for n in inputs if self._is_weight(n) or (has_parameter_names and STATE_NAME.search(str(n)))
        ]

    def _is_weight(self, name: str) -> bool:
        roles = [self._role(step, step.inputs.index(name)) for step in self._steps.get(name, ())]
        return bool(roles) and all(role in LEARNED for role in roles)

    def _role(self, step: Step, position: int) -> Role:
        rule = RULES.get(step.operator.name)
        role = rule.role_at(position) if rule else Role.DATA
        # An export that kept a layer's weight kept its bias too, so this one is given at run time.
        if role is Role.BIAS and position > 1 and step.inputs[1] in self._program.constants:
            return Role.DATA
        return role

    def describe(self, name: str, dims: Dims | None, declared: pb.TypeProto.Tensor) -> Input:
        names = tuple(str(dim.dim_param) for dim in declared.shape.dim)
        return replace(self._laid_out(name, dims), names=names)

    def _laid_out(self, name: str, dims: Dims | None) -> Input:
        """Follows a picture to the first layer, which tells its layout and, if open, its channels."""
        if dims is not None and len(dims) != 4:
            return Input(name, dims)
        pending: deque[tuple[str, Shape, bool]] = deque([(name, (0, 1, 2, 3), True)])
        seen = {name}
        while pending:
            current, axes, is_whole = pending.popleft()
            for step in self._steps.get(current, ()):
                kind, get = step.operator.name, step.operator.attributes.get
                if step.inputs[0] == current and any(word in kind for word in SPATIAL_WORDS):
                    channel_axis = axes[3 if "Nhwc" in kind or get("channels_last") else 1]
                    channels = self._channels(step) if is_whole else None
                    if channel_axis in (1, 3) and (dims or channels):
                        sizes = list(dims or [None] * 4)
                        sizes[channel_axis] = sizes[channel_axis] or channels
                        return Input(name, tuple(sizes), channel_axis == 3)
                elif kind in SAME_AXES or (kind == "Transpose" and sorted(get("perm", ())) == [0, 1, 2, 3]):
                    order = tuple(axes[axis] for axis in get("perm", ())) if kind == "Transpose" else axes
                    keeps = is_whole and (kind in SAME_CHANNELS or kind == "Transpose")
                    pending += [(output, order, keeps) for output in step.outputs if output not in seen]
                    seen.update(step.outputs)
        return Input(name, dims, dims is not None and looks_channels_last(dims))

    def _channels(self, step: Step) -> int | None:
        weight = self._program.constants.get(step.inputs[1]) if len(step.inputs) > 1 else None
        if weight is None or weight.shape is None or len(weight.shape) != 4:
            return None
        groups = step.operator.attributes.get("group", 1)
        by_kind = {"Conv": weight.shape[1] * groups, "ConvTranspose": weight.shape[0]}
        channels = by_kind.get(step.operator.name)
        return channels if isinstance(channels, int) else None
