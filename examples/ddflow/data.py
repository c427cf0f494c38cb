"""Pairs of frames: generated motion with known flow, or a user's own frames. Pairs are N×2×3×H×W."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import skimage
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from nncomplexity import InputError

# All come with scikit-image and are CC0 or in the public domain: docs/ddflow.md credits each.
TRAINING_PHOTOGRAPHS = ("astronaut", "brick", "grass", "hubble_deep_field", "rocket")
VALIDATION_PHOTOGRAPHS = ("camera", "text")
HELD_OUT_PHOTOGRAPHS = ("chelsea", "coffee", "gravel")
LARGEST_SHIFT = 6
FRAME_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".tif", ".tiff")
CACHE_BYTES = 500_000_000


@dataclass(frozen=True)
class Truth:
    """Pairs with their forward flow (N×2×H×W) and masks (N×H×W). Only evaluation looks at these."""

    pairs: Tensor
    flow: Tensor
    known: Tensor
    hidden: Tensor
    """Pixels that stay in the frame, but behind the object."""

    @property
    def leaving(self) -> Tensor:
        return self.known & ~_inside(self.flow)

    def first(self, count: int) -> "Truth":
        return Truth(self.pairs[:count], self.flow[:count], self.known[:count], self.hidden[:count])


def _positions(height: int, width: int) -> Tensor:
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy")).float()


def _inside(flow: Tensor) -> Tensor:
    height, width = flow.shape[-2:]
    x, y = (_positions(height, width) + flow).unbind(1)
    return (x >= -0.5) & (x <= width - 0.5) & (y >= -0.5) & (y <= height - 0.5)


def as_rgb(image: np.ndarray) -> Tensor:
    """A grey or colour image of any bit depth as 3×H×W on 0…1, without its alpha channel."""
    planes = torch.from_numpy(np.atleast_3d(skimage.util.img_as_float32(image))).permute(2, 0, 1)
    return (planes[:3] if len(planes) >= 3 else planes[:1].expand(3, -1, -1)).contiguous()


class GeneratedMotion:
    """A background and one ellipse, cut from photographs, each with its own sub-pixel shift."""

    def __init__(self, photographs: Sequence[str], size: int) -> None:
        self.description = f"Motion generated from scikit-image's photographs {', '.join(photographs)}"
        self.selection = "Every pair is newly generated: photographs, places, ellipse and shifts at random"
        self.extra_data = "All of it: no sequence of the common training set is used"
        self.size = size
        self.photographs = [self._load(name) for name in photographs]

    def _load(self, name: str) -> Tensor:
        """At half size, which puts more texture into a small patch, unless the patch needs more."""
        photograph = as_rgb(getattr(skimage.data, name)())[None]
        scale = max(0.5, (self.size + 2 * LARGEST_SHIFT + 2) / min(photograph.shape[-2:]))
        return functional.interpolate(photograph, scale_factor=scale, mode="bilinear", antialias=True)

    def pairs(self, count: int, random: np.random.Generator) -> Tensor:
        return self.with_truth(count, random).pairs

    def with_truth(self, count: int, random: np.random.Generator) -> Truth:
        def uniform(low: float, high: float) -> Tensor:
            return torch.from_numpy(random.uniform(low, high, (count, 2, 1, 1))).float()

        back_shift, front_shift = (uniform(-LARGEST_SHIFT, LARGEST_SHIFT) for _ in range(2))
        centre, radii = uniform(0.25, 0.75) * self.size, uniform(0.12, 0.28) * self.size
        positions = _positions(self.size, self.size)

        def on_object(points: Tensor) -> Tensor:
            return ((points - centre) / radii).square().sum(1, keepdim=True) < 1

        before, after = on_object(positions), on_object(positions - front_shift)
        front, back = self._layers(front_shift, random), self._layers(back_shift, random)
        pairs = torch.where(torch.stack([before, after], dim=1), front, back)
        flow = torch.where(before, front_shift, back_shift)
        hidden = (~before & on_object(positions + back_shift - front_shift))[:, 0] & _inside(flow)
        return Truth(pairs, flow, torch.ones_like(hidden), hidden)

    def _layers(self, shifts: Tensor, random: np.random.Generator) -> Tensor:
        """For each shift, a patch of some photograph before and after it."""
        layers = []
        for shift in shifts[:, :, 0, 0].numpy():
            photograph = self.photographs[random.integers(len(self.photographs))][0]
            room = np.array(photograph.shape[:0:-1]) - self.size - 1
            corner = random.uniform(LARGEST_SHIFT, room - LARGEST_SHIFT)
            patches = torch.stack([self._cut(photograph, *corner), self._cut(photograph, *(corner - shift))])
            layers.append(patches[:, random.permutation(3)])
        return torch.stack(layers)

    def _cut(self, photograph: Tensor, x: float, y: float) -> Tensor:
        patch = photograph[:, int(y) : int(y) + self.size + 1, int(x) : int(x) + self.size + 1]
        patch = torch.lerp(patch[:, :-1], patch[:, 1:], y % 1)
        return torch.lerp(patch[:, :, :-1], patch[:, :, 1:], x % 1)


class FramePairs:
    """Random patches of neighbouring frames."""

    def __init__(self, neighbours: Sequence[tuple[Path, Path]], size: int, folder: Path) -> None:
        count = f"{len(neighbours):,} pairs" if len(neighbours) > 1 else "1 pair"
        self.description = f"{count} of neighbouring frames in {folder.resolve().name}"
        self.selection = "Pairs drawn at random with replacement, each cut at a random place"
        self.extra_data = None  # Only their owner knows whether the frames are of the common training set.
        self.neighbours = neighbours
        self.size = size
        self._cache: dict[Path, np.ndarray] = {}
        self._cached_bytes = 0

    def pairs(self, count: int, random: np.random.Generator) -> Tensor:
        patches = []
        for index in random.integers(len(self.neighbours), size=count):
            first, second = map(self._frame, self.neighbours[index])
            y, x = (random.integers(side - self.size + 1) for side in first.shape[:2])
            window = np.s_[y : y + self.size, x : x + self.size]
            patches.append(torch.stack([as_rgb(first[window].copy()), as_rgb(second[window].copy())]))
        return torch.stack(patches)

    def _frame(self, path: Path) -> np.ndarray:
        """All frames are drawn equally often, so the first ones to come may as well stay in the cache."""
        frame = self._cache.get(path)
        if frame is None:
            with _reading(path):
                frame = skimage.io.imread(path)
            if self._cached_bytes + frame.nbytes <= CACHE_BYTES:
                self._cache[path] = frame
                self._cached_bytes += frame.nbytes
        return frame


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SyntaxError) as error:  # Pillow calls a broken PNG a SyntaxError.
        raise InputError(f"{path} is not a readable picture. Replace or remove it.") from error


def _check_sizes(neighbours: Sequence[tuple[Path, Path]], patch: int) -> None:
    """From the headers alone, so that a stray file is found now and not hours into training."""
    sizes = {}
    for path in dict.fromkeys(path for pair in neighbours for path in pair):
        with _reading(path), Image.open(path) as image:
            sizes[path] = image.size
        if min(sizes[path]) < patch:
            raise InputError(f"{path} is smaller than a patch of {patch}×{patch} pixels. Remove it.")
    for first, second in neighbours:
        if sizes[first] != sizes[second]:
            raise InputError(f"{first} and {second} differ in size. Give each sequence a folder.")


Source = GeneratedMotion | FramePairs


def training_and_validation(folder: Path | None, size: int) -> tuple[Source, Source]:
    """A folder and each folder below it is one sequence. The last tenth of all pairs validates."""
    if folder is None:
        return GeneratedMotion(TRAINING_PHOTOGRAPHS, size), GeneratedMotion(VALIDATION_PHOTOGRAPHS, size)
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in FRAME_ENDINGS
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    files.sort(key=lambda path: (path.parent, _natural_order(path.name)))
    neighbours = [(first, second) for first, second in pairwise(files) if first.parent == second.parent]
    validation = neighbours[-max(1, len(neighbours) // 10) :]
    seen = {frame for pair in validation for frame in pair}
    training = [pair for pair in neighbours if seen.isdisjoint(pair)]
    if not training:
        raise InputError(
            f"{folder} has too few frames to train and validate on. "
            f"Give a folder with at least four consecutive frames ({', '.join(FRAME_ENDINGS)})."
        )
    _check_sizes(neighbours, size)
    return FramePairs(training, size, folder), FramePairs(validation, size, folder)


def _natural_order(name: str) -> list[str | int]:
    """So that frame10 follows frame9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.lower()))]


def motorcycle(reduction: int = 8) -> Truth:
    """Middlebury's real stereo pair, reduced until its motion is within the small network's reach."""
    left, right, disparity = skimage.data.stereo_motorcycle()
    pair = functional.avg_pool2d(torch.stack([as_rgb(left), as_rgb(right)]), reduction)
    full = torch.from_numpy(disparity).float()[None]
    measured = full.isfinite()  # Missing disparities are infinite.
    share = functional.avg_pool2d(measured.float(), reduction)
    shift = -functional.avg_pool2d(full.where(measured, 0), reduction) / share / reduction
    known = share >= 0.5
    flow = torch.stack([shift.where(known, 0), torch.zeros_like(shift)], dim=1)
    return Truth(pair[None], flow, known, torch.zeros_like(known))
