"""DDFlow's network: PWC-Net without dense links. This file stands alone, so `report` can load it."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

NEAR_ZERO = 1e-3


def warp(image: Tensor, flow: Tensor) -> Tensor:
    """`image` sampled at x + flow, and zero outside the frame. Flow is (right, down), in pixels."""
    height, width = flow.shape[-2:]
    x = torch.arange(width, device=flow.device, dtype=flow.dtype) + 0.5 + flow[:, 0]
    y = torch.arange(height, device=flow.device, dtype=flow.dtype)[:, None] + 0.5 + flow[:, 1]
    grid = torch.stack([x / (width / 2), y / (height / 2)], dim=-1) - 1
    return functional.grid_sample(image, grid, align_corners=False)


def enlarge(flow: Tensor, factor: int, like: Tensor) -> Tensor:
    """Stride 2 rounds odd sizes up, so the surplus is cut off: stretching would shift the flow."""
    larger = functional.interpolate(flow * factor, scale_factor=factor, mode="bilinear")
    return larger[:, :, : like.shape[2], : like.shape[3]]


class CostVolume(nn.Module):
    """Cosine similarity of each position with its neighbours in the other frame, row by row."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        self.reach = reach

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        height, width = first.shape[-2:]
        first = functional.normalize(first, dim=1)
        second = functional.pad(functional.normalize(second, dim=1), [self.reach] * 4)
        offsets = range(2 * self.reach + 1)
        rows = [second[:, :, y : y + height] for y in offsets]
        return torch.stack([(first * row[..., x : x + width]).sum(1) for row in rows for x in offsets], 1)


class FlowHead(nn.Module):
    """Dilated 3×3 convolutions, then a linear one to the flow. Also returns the last features."""

    def __init__(self, channels: Sequence[int], dilations: Sequence[int]) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for (inputs, outputs), dilation in zip(pairwise(channels), dilations, strict=True):
            self.features.extend(_layer(inputs, outputs, dilation=dilation))
        self.flow = nn.Conv2d(channels[-1], 2, 3, padding=1)
        # Start near zero flow: a photometric loss only has a useful gradient close to the match.
        nn.init.normal_(self.flow.weight, std=NEAR_ZERO)
        nn.init.normal_(self.flow.bias, std=NEAR_ZERO)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(torch.cat(inputs, dim=1))
        return self.flow(features), features


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=dilation, dilation=dilation)
    nn.init.kaiming_normal_(convolution.weight, a=0.2)
    # Not zero itself: the ONNX exporter merges equal tensors, and the export would have fewer parameters.
    nn.init.normal_(convolution.bias, std=NEAR_ZERO)
    return [convolution, nn.LeakyReLU(0.2)]


class Pyramid(nn.ModuleList):
    """A frame's features, from the coarsest level to quarter size."""

    def __init__(self, channels: Sequence[int], centred: bool) -> None:
        super().__init__(
            nn.Sequential(*_layer(inputs, outputs, stride=2), *_layer(outputs, outputs))
            for inputs, outputs in pairwise((3, *channels))
        )
        self.centred = centred

    def forward(self, frame: Tensor) -> list[Tensor]:
        levels = [frame - (frame.mean((2, 3), keepdim=True) if self.centred else 0.5)]
        for level in self:
            levels.append(level(levels[-1]))
        return levels[:1:-1]


class DDFlow(nn.Module):
    """Two RGB frames on 0…1 give the flow from the first to the second. The defaults are the paper's.

    With `residual`, each level corrects the coarser flow and does not estimate it anew. With `centred`,
    each frame loses its mean colour. Both shorten training.
    """

    def __init__(
        self,
        pyramid: Sequence[int] = (16, 32, 64, 96, 128, 192),
        estimator: Sequence[int] = (128, 128, 96, 64, 32),
        context: Sequence[int] = (128, 128, 128, 96, 64, 32),
        dilations: Sequence[int] = (1, 2, 4, 8, 16, 1),
        reach: int = 4,
        residual: bool = False,
        centred: bool = False,
    ) -> None:
        super().__init__()
        self.residual = residual
        self.pyramid = Pyramid(pyramid, centred)
        self.cost_volume = CostVolume(reach)
        costs = (2 * reach + 1) ** 2
        self.estimators = nn.ModuleList(
            FlowHead((costs + channels + 2, *estimator), [1] * len(estimator))
            for channels in reversed(pyramid[1:])
        )
        self.context = FlowHead((estimator[-1] + 2, *context), dilations)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return enlarge(self._decode(self.pyramid(first), self.pyramid(second)), 4, first)

    def both_ways(self, frames: Tensor) -> Tensor:
        """For N first frames followed by their N second frames: N forward flows, then N backward ones."""
        levels = self.pyramid(frames)
        return enlarge(self._decode(levels, [partners(level) for level in levels]), 4, frames)

    def _decode(self, firsts: list[Tensor], seconds: list[Tensor]) -> Tensor:
        count, _, height, width = firsts[0].shape
        flow = firsts[0].new_zeros(count, 2, height, width)
        for depth, (estimator, first, second) in enumerate(
            zip(self.estimators, firsts, seconds, strict=True)
        ):
            if depth:
                flow = enlarge(flow, 2, first)
                second = warp(second, flow)
            estimate, features = estimator(self.cost_volume(first, second), first, flow)
            flow = flow + estimate if self.residual else estimate
        return flow + self.context(features, flow)[0]


def partners(both_ways: Tensor) -> Tensor:
    """Swap the halves of a batch, so that each frame or flow faces the other one of its pair."""
    return both_ways.roll(len(both_ways) // 2, dims=0)


def ddflow() -> DDFlow:
    """The paper's network."""
    return DDFlow()


def ddflow_small() -> DDFlow:
    """A variant that one CPU core trains in minutes."""
    return DDFlow(
        (16, 24, 32), (32, 32, 16), (24, 24, 16), dilations=(1, 2, 4), reach=2, residual=True, centred=True
    )
