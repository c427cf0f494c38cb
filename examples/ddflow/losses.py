"""DDFlow's losses and masks. Frames and flows come both ways, as `DDFlow.both_ways` orders them."""

import torch
from torch import Tensor
from torch.nn import functional

from .model import partners, warp

CENSUS_REACH = 3


def robust_mean(difference: Tensor, mask: Tensor) -> Tensor:
    """The mean of ψ(x) = (|x| + 0.01)^0.4 under a mask of one channel; 0 under an empty one."""
    penalty = (difference.abs() + 0.01) ** 0.4
    return (penalty.mean(1, keepdim=True) * mask).sum() / mask.sum().clamp(min=1)


def census_distance(first: Tensor, second: Tensor) -> Tensor:
    """The soft Hamming distance of 7×7 census transforms, without the 3-pixel border."""
    reach = CENSUS_REACH
    height, width = first.shape[-2:]
    first, second = _grey(first), _grey(second)
    total = torch.zeros_like(first[..., reach:-reach, reach:-reach])
    # Two pixels add the same term to each other's windows, so half of the offsets are enough.
    offsets = [(y, x) for y in range(reach + 1) for x in range(-reach, reach + 1) if (y, x) > (0, 0)]
    for y, x in offsets:
        left, right = max(x, 0), max(-x, 0)
        here = (..., slice(reach - y, height - reach), slice(reach - left, width - reach + right))
        there = (..., slice(reach, height - reach + y), slice(reach - right, width - reach + left))
        error = _soft_sign(first[there] - first[here]) - _soft_sign(second[there] - second[here])
        squared = error * error
        term = squared / (0.1 + squared)
        rows, columns = total.shape[-2:]
        total = total + term[..., y:, left : left + columns] + term[..., :rows, right : right + columns]
    return total


def _grey(rgb: Tensor) -> Tensor:
    weights = rgb.new_tensor([0.299, 0.587, 0.114]) * 255
    return (rgb * weights[:, None, None]).sum(1, keepdim=True)


def _soft_sign(difference: Tensor) -> Tensor:
    return difference * torch.rsqrt(0.81 + difference * difference)


@torch.no_grad()
def occlusion(flows: Tensor) -> Tensor:
    """1 where the opposite flow does not lead back. It is zero outside the frame, so leaving counts."""
    back = warp(partners(flows), flows)
    mismatch = (flows + back).square().sum(1, keepdim=True)
    lengths = (flows.square() + back.square()).sum(1, keepdim=True)
    return (mismatch > 0.01 * lengths + 0.5).to(flows.dtype)


def photometric_loss(frames: Tensor, flows: Tensor, visible: Tensor, *, census: bool) -> Tensor:
    warped = warp(partners(frames), flows)
    if not census:
        return robust_mean(frames - warped, visible)
    return robust_mean(census_distance(frames, warped), functional.pad(visible, [-CENSUS_REACH] * 4))


def valid_mask(student_occlusion: Tensor, teacher_occlusion: Tensor) -> Tensor:
    """1 where the crop hides a pixel's match from the student and the teacher still sees it."""
    return (student_occlusion - teacher_occlusion).clamp(0, 1)


def distillation_loss(student_flows: Tensor, teacher_flows: Tensor, valid: Tensor) -> Tensor:
    return robust_mean(teacher_flows.detach() - student_flows, valid)


def smoothness_loss(frames: Tensor, flows: Tensor) -> Tensor:
    """The mean size of the flow's gradient, weighted down at the picture's edges."""
    total = flows.new_zeros(())
    for axis in (2, 3):
        weight = torch.exp(-10 * frames.diff(dim=axis).abs().mean(1, keepdim=True))
        total = total + (weight * flows.diff(dim=axis).abs()).mean()
    return total / 2
