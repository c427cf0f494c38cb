"""All that the journals of a run hold, added up."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from nncomplexity.report.complexity import (
    Layer,
    Memory,
    ModelReport,
)
from nncomplexity.report.watched import CallKind
from nncomplexity.support.errors import InputError
from nncomplexity.watching.journal import Beside, Called, Counted, Pending, Remark, Share, journals_in

PLACES = re.compile(r"\(at .*?\) ")
KILLED = (
    "A process was killed, or was still running, before all its work was counted. "
    "Let each worker return its result or end by itself."
)


@dataclass
class SeenSide:
    """Of all its calls, a side keeps only what the report shows."""

    costliest: ModelReport
    memory: Memory
    kinds: dict[str, CallKind] = field(default_factory=dict)
    shares: dict[str, Share] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)
    gaps: dict[str, None] = field(default_factory=dict)
    rules: set[str] = field(default_factory=set)
    networks: set[str] = field(default_factory=set)
    largest_tensor: int = 0
    traffic_bytes: int = 0

    @property
    def macs(self) -> int:
        return sum(kind.macs * kind.calls for kind in self.kinds.values())

    def add(self, line: Counted) -> CallKind:
        model = line.model
        self.costliest = max(self.costliest, model, key=lambda each: each.macs)
        self.memory = max(self.memory, model.memory, key=lambda each: each.bytes)
        self.shares |= line.shares
        self.layers = {
            layer.name: layer for layer in reversed(model.layers) if layer.parameters
        } | self.layers
        self.gaps |= dict.fromkeys(model.gaps)
        self.rules.update(model.rules)
        self.networks.update(line.networks)
        self.largest_tensor = max(self.largest_tensor, line.largest_tensor)
        self.traffic_bytes = max(self.traffic_bytes, model.traffic_bytes or 0)
        by_module: Counter[str] = Counter()
        for layer in model.layers:
            by_module[layer.module] += layer.macs
        new = CallKind(
            function=line.function,
            calls=0,
            macs=model.macs,
            kmac_per_pixel=model.kmac_per_pixel,
            parameters=model.parameters,
            memory_bytes=0,
            exact=model.exact,
            macs_by_module=dict(+by_module),
        )
        kind = self.kinds.setdefault(line.kind, new)
        kind.memory_bytes = max(kind.memory_bytes, model.memory.bytes)
        return kind


@dataclass
class Seen:
    sides: dict[str, SeenSide] = field(default_factory=dict)
    outside: Counter[tuple[str, str]] = field(default_factory=Counter)
    outside_gaps: dict[str, str] = field(default_factory=dict)
    """One for each cause, wherever it occurred."""
    notes: dict[str, None] = field(default_factory=dict)
    lost: dict[str, None] = field(default_factory=dict)
    """Why any figure may lack work."""

    def busiest_outside(self, networks: Container[str] | None = None) -> Counter[str]:
        """The MACs of each function, in these networks or in any."""
        macs: Counter[str] = Counter()
        for (function, module), amount in self.outside.items():
            if function and (networks is None or module.partition(".")[0] in networks):
                macs[function] += amount
        return Counter(dict(macs.most_common()))


def raise_what_went_wrong(folder: Path) -> None:
    for line in (line for journal in journals_in(folder) for line in journal):
        if isinstance(line, Remark) and line.level in ("refusal", "fault"):
            raise (InputError if line.level == "refusal" else RuntimeError)(line.text)


def read_journals(folder: Path) -> Seen:
    seen, kinds = Seen(), {}
    for journal in journals_in(folder):
        has_work = False
        for line in journal:
            match line:
                case Counted(model=model):
                    kinds[line.kind] = seen.sides.setdefault(line.side, SeenSide(model, model.memory)).add(
                        line
                    )
                case Called():
                    kinds[line.kind].calls += 1
                case Beside():
                    seen.outside.update({(each.function, each.module): each.macs for each in line.work})
                    seen.outside_gaps |= {PLACES.sub("", gap): gap for gap in line.gaps}
                case Remark():
                    (seen.notes if line.level == "note" else seen.lost)[line.text] = None
                case Pending():
                    has_work = line.has_work
        if has_work:
            seen.lost[KILLED] = None
    return seen
