"""Seeded models that mix the habits of published codecs. What a call covers is known by construction."""

import io
import random
import warnings
from dataclasses import dataclass

import onnx
import torch
import torch.nn.functional as F
from torch import nn

WIDTH = 8
LATENT, LATENT_STRIDE = 16, 8
PLANES = {
    "y": [(1, 1)],
    "rgb": [(3, 1)],
    "y+uv": [(1, 1), (2, 2)],
    "y+u+v": [(1, 1), (1, 2), (1, 2)],
    "packed": [(6, 2)],
}
"""The channels of each tensor, and the luma samples along a side of one of its positions."""
SIDE_MAPS = {"qp plane": (1, 1), "features": (16, 4)}
STATE = (8, 4, 4)


@dataclass(frozen=True)
class Habits:
    planes: str
    task: str
    time: str
    clip: int
    batch: int
    sides: tuple[str, ...]
    extras: tuple[str, ...]
    crop: int
    nhwc: bool
    form: str
    example: tuple[int, int]
    block: int | None
    extension: int
    variant: bool
    """A chroma model has a luma guide, a predictor returns a vector, and an export names its halves."""

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        task = chance.choice(["filter", "upscaler", "decoder", "encoder", "intra", "chroma"])
        planes = chance.choice(["y+uv", "y+u+v"] if task == "chroma" else list(PLANES))
        time = "one" if task == "intra" else chance.choice(["one", "ntchw", "ncthw", "list", "many to one"])
        sides = tuple(
            each for each in (*SIDE_MAPS, "qp value", "reference", "state") if chance.random() < 0.25
        )
        extras = tuple(
            each for each in ("rate", "features", "importance", "indices") if chance.random() < 0.2
        )
        is_intra = task == "intra"
        block = chance.choice([8, 16]) if is_intra else chance.choice([None, 64, 128])
        return cls(
            planes=planes,
            task=task,
            time=time,
            clip=1 if time == "one" else chance.choice([2, 3, 4, 5]),
            batch=chance.choice([1, 1, 2]),
            sides=tuple(each for each in sides if not is_intra or each == "qp value"),
            extras=tuple(each for each in extras if not is_intra or each == "rate"),
            crop=0 if task in ("intra", "encoder") else chance.choice([0, 0, 8]),
            nhwc=chance.random() < 0.25 and time != "ncthw",
            form=chance.choice(["module", "fixed export", *["open export"] * (not is_intra)]),
            example=chance.choice([(64, 64), (144, 144), (96, 64)]),
            block=block,
            extension=chance.choice([0, 8]) if block and not is_intra else 0,
            variant=chance.random() < 0.5,
        )

    @property
    def scale(self):
        return 2 if self.task == "upscaler" else 1

    @property
    def frames(self):
        return 1 if self.time == "many to one" else self.clip

    @property
    def chroma(self):
        return {"y": "400", "rgb": "444"}.get(self.planes, "420")

    @property
    def reads(self):
        """The tensors of one input frame."""
        if self.task == "decoder":
            return [(LATENT, LATENT_STRIDE)]
        return PLANES[self.planes][self.task == "chroma" and not self.variant :]

    @property
    def writes(self):
        if self.task == "encoder":
            return [(LATENT, LATENT_STRIDE)]
        return PLANES[self.planes][self.task == "chroma" :]

    @property
    def side_maps(self):
        maps = [SIDE_MAPS[each] for each in self.sides if each in SIDE_MAPS]
        return maps + (PLANES[self.planes] if "reference" in self.sides else [])

    def inputs(self, width, height):
        """For each input at this luma size: its shape, its axes of height and width, and its stride."""
        if self.task == "intra":
            contexts = [(self.block, 3 * self.block), (2 * self.block, self.block)]
            found = [self._map(3 if self.planes == "rgb" else 1, *size, 1) for size in contexts]
        else:
            frame = [(channels, height // step, width // step, step) for channels, step in self.reads]
            found = [self._map(*each, self.time) for each in frame] * (
                self.clip if self.time == "list" else 1
            )
            found += [self._map(c, height // step, width // step, step) for c, step in self.side_maps]
        found += [((self.batch, 1), None, None)] * ("qp value" in self.sides)
        return found + [((self.batch, *STATE), None, None)] * ("state" in self.sides)

    def _map(self, channels, height, width, step, time="one"):
        shape = [self.batch, height, width, channels] if self.nhwc else [self.batch, channels, height, width]
        if time not in ("one", "list"):
            shape.insert(2 if time == "ncthw" else 1, self.clip)
        first = len(shape) - 2 - self.nhwc
        return tuple(shape), (first, first + 1), step

    def tensors(self, width, height, device="cpu"):
        return tuple(torch.zeros(shape, device=device) for shape, _, _ in self.inputs(width, height))


def _entry(channels, step):
    """To the trunk, which has half the luma's size."""
    if step <= 2:
        return nn.Conv2d(channels, WIDTH, 3, 2 // step, 1)
    return nn.Sequential(nn.Conv2d(channels, WIDTH * (step // 2) ** 2, 1), nn.PixelShuffle(step // 2))


def _exit(channels, step, scale):
    if step > 2:
        return nn.Conv2d(WIDTH, channels, step // 2, step // 2)
    factor = 2 * scale // step
    return nn.Sequential(nn.Conv2d(WIDTH, channels * factor**2, 3, 1, 1), nn.PixelShuffle(factor))


class Network(nn.Module):
    def __init__(self, habits):
        super().__init__()
        self.habits = habits
        self.entries = nn.ModuleList(_entry(*each) for each in habits.reads)
        self.side_entries = nn.ModuleList(_entry(*each) for each in habits.side_maps)
        self.trunk = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.exits = nn.ModuleList(_exit(*each, habits.scale) for each in habits.writes)
        self.importance = nn.Conv2d(WIDTH, 1, 4, 4)

    def forward(self, *inputs):
        habits, inputs = self.habits, list(inputs)
        state = inputs.pop() if "state" in habits.sides else None
        qp = inputs.pop()[:, :, None, None] if "qp value" in habits.sides else 0
        sides = inputs[len(inputs) - len(self.side_entries) :]
        context = qp + sum(
            entry(self._inside(each)) for entry, each in zip(self.side_entries, sides, strict=True)
        )
        context = context if state is None else context + state.mean((2, 3), keepdim=True)
        frames = self._frames(inputs[: len(inputs) - len(sides)])
        features = [
            sum(entry(self._inside(each)) for entry, each in zip(self.entries, frame, strict=True))
            for frame in frames
        ]
        features = [sum(features)] if habits.time == "many to one" else features
        features = [self.trunk(each + context).relu() for each in features]
        if margin := habits.crop // 2:
            features = [each[..., margin:-margin, margin:-margin] for each in features]
        made = [[self._outside(each(frame)) for each in self.exits] for frame in features]
        if habits.time in ("ntchw", "ncthw"):
            made = [
                [torch.stack(plane, 2 if habits.time == "ncthw" else 1) for plane in zip(*made, strict=True)]
            ]
        outputs = [plane for frame in made for plane in frame]
        return (*outputs, *self._extras(features[-1]), *([] if state is None else [state * 0.5]))

    def _frames(self, inputs):
        habits, count = self.habits, len(self.entries)
        if habits.time in ("one", "list"):
            return [inputs[start : start + count] for start in range(0, len(inputs), count)]
        axis = 2 if habits.time == "ncthw" else 1
        return [[each.select(axis, index) for each in inputs] for index in range(habits.clip)]

    def _extras(self, features):
        extras = {
            "rate": features.mean,
            "features": lambda: self._outside(features),
            "importance": lambda: self._outside(self.importance(features).sigmoid()),
            "indices": lambda: self._outside(features.argmax(1, keepdim=True)),
        }
        return [extras[name]() for name in self.habits.extras]

    def _inside(self, tensor):
        return tensor.permute(0, 3, 1, 2) if self.habits.nhwc else tensor

    def _outside(self, tensor):
        return tensor.permute(0, 2, 3, 1) if self.habits.nhwc else tensor


class IntraPredictor(Network):
    """Convolutions on the context above and to the left, and an FC layer for each tensor of the block."""

    def __init__(self, habits):
        nn.Module.__init__(self)
        self.habits, channels = habits, 3 if habits.planes == "rgb" else 1
        self.entries = nn.ModuleList(nn.Conv2d(channels, 4, 3, 2, 1) for _ in range(2))
        self.shapes = [(c, habits.block // step, habits.block // step) for c, step in habits.writes]
        self.exits = nn.ModuleList(nn.Linear(5 * habits.block**2, c * h * w) for c, h, w in self.shapes)

    def forward(self, above, left, *qp):
        maps = [entry(self._inside(each)) for entry, each in zip(self.entries, (above, left), strict=True)]
        features = F.relu(torch.cat([each.flatten(1) for each in maps], 1) + sum(qp))
        outputs = [each(features) for each in self.exits]
        if not self.habits.variant:
            outputs = [self._outside(each.view(-1, *s)) for each, s in zip(outputs, self.shapes, strict=True)]
        return (*outputs, *[features.mean()] * len(self.habits.extras))


def network(habits):
    return (IntraPredictor if habits.task == "intra" else Network)(habits).eval()


def source(habits):
    """The model in its form, and the further arguments of `profile`."""
    module, examples = network(habits), habits.tensors(*habits.example)
    if habits.form == "module":
        return module, {"args": examples}
    inputs = {f"in{index}": each for index, each in enumerate(habits.inputs(*habits.example))}
    open_axes = {
        name: {
            axis: f"{side}/{step}" if habits.variant else f"{name}_{side}"
            for axis, side in zip(axes, "hw", strict=True)
        }
        for name, (_, axes, step) in inputs.items()
        if axes and habits.form == "open export"
    }
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module, examples, file, input_names=list(inputs), dynamic_axes=open_axes, dynamo=False
        )
    return onnx.load_from_string(file.getvalue()), {}
