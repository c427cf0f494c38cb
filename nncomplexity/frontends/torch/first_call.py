"""A module's parameters are those that it holds after its first call, which may merge, drop or add some."""

from collections.abc import Iterable, Iterator

import torch
from torch import nn

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.recorder import GraphRecorder
from nncomplexity.frontends.torch.shadow import Shadow
from nncomplexity.frontends.torch.state import Snapshot
from nncomplexity.graph import Node, Role, Stored, Tensor
from nncomplexity.graph import operations as op


def keep_held_parameters(run: GraphRecorder, module: nn.Module) -> None:
    """Call it at the end of a run. What the call has made then stands in the graph as if it were stored."""
    holdings = run.holdings
    now = {id(tensor): (name, tensor) for name, tensor in module.named_parameters()}

    def among(ids: Iterable[int]) -> set[Tensor]:
        return {holdings.by_id[key].tensor for key in ids if key in holdings.by_id}

    if dropped := holdings.parameters - among(now):
        dropped -= among(map(id, Snapshot([module]).tensors))  # A layer may only have moved to a plain list.
    if not dropped and holdings.by_id.keys() >= now.keys():
        return
    # What is made from dropped parameters may be kept in any attribute. It counts if a layer uses it.
    others = [each for each in _made_tensors(module) if id(each[1]) not in now] if dropped else []
    stand_ins: dict[Tensor | None, Tensor] = {}
    for name, tensor in (*now.values(), *others):
        held = holdings.by_id.get(id(tensor))
        if held and id(tensor) not in run.touched:
            continue
        value, is_learned = run.value_of(tensor), id(tensor) in now
        current = value.tensor
        if current.stored or (value.view.contents.varying and not is_learned):
            continue
        if held and held.tensor.shape == current.shape:
            stand_ins[current] = held.tensor
            continue
        made = Tensor(name, current.shape, current.type, stored=Stored(is_learned), source=current.source)
        stand_ins[current] = holdings.made.setdefault((name, current.shape), made)
        dropped |= {held.tensor} if held else set()
    run.stored[:] = dict.fromkeys(each for each in (*run.stored, *stand_ins.values()) if each not in dropped)
    for node in run.nodes:
        node.inputs = [stand_ins.get(tensor, tensor) for tensor in node.inputs]
    # This reader makes preparation of the work that went into them.
    run.nodes.append(
        Node("store", "store", (op.Copy(),), list(stand_ins), [Role.LITERAL] * len(stand_ins), [])
    )


def _made_tensors(root: nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for path, module in root.named_modules():
        for name, value in (*vars(module).items(), *private.own_tensors(module)[1]):
            if type(value) is Shadow:
                yield f"{path}.{name}".lstrip("."), value
