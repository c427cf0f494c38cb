"""The parameters and layers of a call, under keys that let a side count each of them once."""

import hashlib
from collections.abc import Mapping
from weakref import WeakValueDictionary

import torch
from torch import nn

from nncomplexity.counters.count import Count
from nncomplexity.counters.layers import LayerTally
from nncomplexity.counters.memory import size_in_bits
from nncomplexity.frontends.torch.watch.replay import Replay
from nncomplexity.graph import Role, Tensor
from nncomplexity.watching.journal import Share


def digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


class Shares:
    """A key is the same for each copy of a network, as in several workers or for several rates."""

    def __init__(self) -> None:
        self._prepared: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()
        self._made_from: dict[int, dict[str, Share]] = {}
        """By the id of a tensor that a call has prepared for later ones, such as a fused kernel."""
        self._unregistered: WeakValueDictionary[str, torch.Tensor] = WeakValueDictionary()

    def is_prepared(self, tensor: torch.Tensor) -> bool:
        return self._prepared.get(id(tensor)) is tensor

    def name_of(self, weight: torch.Tensor) -> str:
        """For a weight that no module holds."""
        held = dict(self._unregistered)
        free = (name for number in range(len(held) + 1) if (name := f"unregistered.{number}") not in held)
        name = next((name for name, each in held.items() if each is weight), None) or next(free)
        self._unregistered[name] = weight
        return name

    def of(self, count: Count, replay: Replay, networks: Mapping[str, nn.Module]) -> dict[str, Share]:
        forms = {name: digest([each.shape for each in root.parameters()]) for name, root in networks.items()}
        sources = {tensor: self._made_from[id(real)] for tensor, real in replay.reused.items()}
        for tensor in count.parameters.tensors:
            key = f"{forms.get(tensor.name.partition('.')[0], tensor.shape)} {tensor.name}"
            sources[tensor] = {key: Share(tensor.elements, size_in_bits(tensor, count.options.precision))}

        def made_from(tensor: Tensor) -> dict[str, Share]:
            origins = (tensor, *count.weights.origins(tensor))
            return {key: share for origin in origins for key, share in sources.get(origin, {}).items()}

        shares = {key: share for each in sources.values() for key, share in each.items()}
        for charge in count.counter.charges:
            weights = count.flow.operands(charge.node, {Role.WEIGHT})
            key = f"layer {sorted(key for each in weights for key in made_from(each)) or charge.node.name}"
            if weights and key not in shares:
                tally = LayerTally(count.flow, count.weights, [charge])
                shares[key] = Share(0, 0, tally.conv.distinct, tally.fc.distinct, tally.by_precision)
        self._made_from = {key: each for key, each in self._made_from.items() if key in self._prepared}
        for tensor, real in replay.constants.items():
            self._prepared[id(real)], self._made_from[id(real)] = real, made_from(tensor)
        return shares
