"""Counts the tapes of one process, each only the first time that it occurs, and journals the results."""

import contextvars
import traceback
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

from torch import nn

from nncomplexity.analyses.diagram.outline import outline_of
from nncomplexity.counters.count import Count
from nncomplexity.counters.streaming import LineBuffers
from nncomplexity.frontends.custom import rules_from
from nncomplexity.frontends.torch.holdings import Holdings, Path
from nncomplexity.frontends.torch.watch.names import ModuleNames, Networks, class_name
from nncomplexity.frontends.torch.watch.replay import Replay
from nncomplexity.frontends.torch.watch.stack import SideCall
from nncomplexity.frontends.torch.watch.tape import Modules, Tape
from nncomplexity.geometry.placement import Placement
from nncomplexity.graph import Graph, Shape
from nncomplexity.graph.model import Model, Task
from nncomplexity.report.geometry import Geometry
from nncomplexity.report.watched import OutsideWork
from nncomplexity.support.errors import InputError
from nncomplexity.watching.journal import Beside, Called, Counted, JournalLine, Pending, Remark, WatchJournal
from nncomplexity.watching.order import Order
from nncomplexity.watching.shares import Shares, digest

Located = Mapping[int, tuple[nn.Module, Path]]
MOST_TAPES = 64
MOST_ENTRIES = 200_000
"""The tapes that are remembered are limited, since a script's values can make every call's tape a new one."""
MOST_DRAWN = 20_000
"""Nodes. A loop over positions makes no useful diagram."""


class _SeenCall(Model):
    framework = runtime = "PyTorch"

    def __init__(self, name: str, graph: Graph) -> None:
        self.name, self._graph = name, graph

    def lower(self, shapes: Mapping[str, Shape]) -> Graph:
        return self._graph

    def task(self, shapes: Mapping[str, Shape], fold_constants: bool) -> Task:
        raise InputError("A watched call can run only in its script.")


class _SeenCount(Count):
    def line_buffers(self) -> LineBuffers:
        return LineBuffers(obstacle="a watched call is not followed row by row")


def _innermost(running: Modules, located: Located) -> tuple[nn.Module | None, Path]:
    """A module that was made for one use is gone by now, and its work is that of the module around it."""
    return next((located[each] for each in reversed(running) if each in located), (None, ()))


class CallTally:
    def __init__(self, order: Order, journal: WatchJournal, undo: ExitStack) -> None:
        self.journal = journal
        self._order, self._undo = order, undo
        self._context = contextvars.copy_context()
        """Holds the user's rules, for whichever thread ends a call."""
        self._has_rules = False
        self._names = ModuleNames()
        self._plans: dict[Any, Any] = {}
        self._known: dict[Hashable, tuple[JournalLine, int]] = {}
        """By tape: what to journal, and the tape's length. The oldest is first."""
        self._journalled: set[tuple[str, int]] = set()
        self._shares = Shares()

    def began(self) -> None:
        self.journal.write(Pending(True))

    def settled(self) -> None:
        self.journal.write(Pending(False))

    def ended(self, call: SideCall | None, tape: Tape, modules: Mapping[int, nn.Module]) -> None:
        """Raises nothing: the script must go on as it would unwatched."""
        try:
            key = (
                call and (call.side, call.function, *((n, id(each)) for n, each in modules.items())),
                tape.key(),
            )
            if known := self._known.get(key):
                line = known[0]
            else:
                line = self._context.run(self._count, call, tape, dict(modules))
                while self._is_full():
                    del self._known[next(iter(self._known))]
                self._known[key] = line, len(tape.entries)
        except InputError as error:
            line = Remark("refusal", str(error))
        except Exception:
            line = Remark("fault", traceback.format_exc())
        self.journal.write(line)

    def _is_full(self) -> bool:
        return (
            len(self._known) > MOST_TAPES or sum(length for _, length in self._known.values()) > MOST_ENTRIES
        )

    def _count(self, call: SideCall | None, tape: Tape, modules: Mapping[int, nn.Module]) -> JournalLine:
        if not self._has_rules:
            rules = ExitStack()
            rules.enter_context(rules_from(self._order.rules))
            self._undo.callback(self._context.run, rules.close)
            self._has_rules = True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The real run has given them.
            located = self._names.located(modules)
            return self._count_call(call, located) if call else self._count_outside(tape, located)

    def _count_outside(self, tape: Tape, located: Located) -> Beside:
        @cache
        def path_of(running: Modules) -> Path:
            root, path = _innermost(running, located)
            return (*map(str, running[:1]), *([] if root is None else [class_name(root)]), *path)

        count = self._counted("outside", Replay(tape, Holdings(nn.Module()), self._plans).graph(path_of))
        macs: Counter[Path] = Counter()
        for charge in count.counter.charges:
            macs[charge.node.scope] += charge.macs
        work = [OutsideWork("".join(path[:1]), ".".join(path[1:]), n) for path, n in macs.items() if n]
        return Beside(work, count.gaps)

    def _count_call(self, call: SideCall, located: Located) -> Called:
        names = {id(root): (self._names.name_of(root), root) for root, _ in located.values()}
        networks = Networks()
        for name, root in names.values():
            networks.add_module(name, root)

        @cache
        def path_of(running: Modules) -> Path:
            root, path = _innermost(running, located)
            return () if root is None else (names[id(root)][0], *path)

        replay = Replay(call.tape, Holdings(networks), self._plans)
        replay.prepared = self._shares.is_prepared
        graph = replay.graph(path_of)
        for tensor, real in replay.unregistered.items():
            tensor.name = tensor.name or self._shares.name_of(real)
        count = self._counted(call.side, graph)
        model, shares = count.report(), self._shares.of(count, replay, dict(names.values()))
        model.parameters = sum(share.parameters for share in shares.values())
        layers = sorted((layer.name, layer.macs) for layer in model.layers if layer.macs)
        kind = digest((call.side, call.function, layers, sorted(shares), model.gaps))
        if (kind, model.memory.bytes) not in self._journalled:
            self._journalled.add((kind, model.memory.bytes))
            model.outline = outline_of(count) if len(graph.nodes) <= MOST_DRAWN else None
            tensors = [*graph.inputs, *(tensor for node in graph.nodes for tensor in node.outputs)]
            largest = max((tensor.elements for tensor in tensors), default=0)
            classes = [class_name(root) for _, root in names.values()]
            self.journal.write(Counted(kind, call.side, call.function, model, shares, classes, largest))
        return Called(kind)

    def _counted(self, name: str, graph: Graph) -> Count:
        order = self._order
        shapes = {tensor.name: tensor.shape or () for tensor in graph.inputs}
        geometry = Geometry(
            input_shapes=shapes,
            output_shapes=[],
            picture=order.picture,
            output_picture=order.picture,
            covered=order.picture,
            blocks_per_picture=1,
            chroma=order.settings.chroma or "420",
        )
        return _SeenCount(_SeenCall(name, graph), Placement(graph, shapes, geometry), order.settings)
