"""A record's events, sorted into stages, and the table's fields for each stage."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from math import prod

from nncomplexity.training.record import Event, Gap, Stage, Steps, epoch_ends, iterations

MOST_LISTED = 4


@dataclass
class RecordedStage:
    name: str
    first_step: int
    events: list[Event] = field(default_factory=list)
    open_ended: bool = False

    @property
    def iterations(self) -> int:
        return sum(map(iterations, self.events))

    @property
    def seconds(self) -> float:
        return sum(event.seconds for event in self.events)

    @property
    def epoch_lengths(self) -> list[int]:
        return [end - start for start, end in pairwise(epoch_ends(self.events))]

    @property
    def unwritten(self) -> int:
        return sum(event.count for event in self.events if isinstance(event, Gap))

    def fields(self) -> dict[str, str]:
        """What was stated wins over what was observed. A stage has a start for each time it was resumed."""
        starts = [event for event in self.events if isinstance(event, Stage)]
        steps = [event for event in self.events if isinstance(event, Steps)]
        rates = [_learning_rates(steps), _in_turn(start.schedule for start in starts)]
        observed = {
            **_merged([start.observed for start in starts]),
            "batch_size": self._batch_size(),
            "patch_size": _patch_size({tuple(shape[1:]) for run in steps for shape, _ in run.batches}),
            "learning_rate": ", by ".join(filter(None, rates)) if rates[0] else "",
        }
        fields = observed | _merged([start.stated for start in starts])
        return {name: text for name, text in fields.items() if text}

    def _batch_size(self) -> str:
        sizes: defaultdict[int, Counter[int]] = defaultdict(Counter)
        spacings: Counter[int] = Counter()
        processes = 1
        for event in self.events:
            if isinstance(event, Stage):
                processes = event.processes
            elif isinstance(event, Steps):
                spacings.update(event.spacings)
                for shape, count in event.batches:
                    sizes[processes][shape[0]] += count
        epochs = len(self.epoch_lengths)
        text = _in_turn(_batch_text(counts, processes, epochs) for processes, counts in sizes.items())
        spacing = max(spacings, key=lambda spacing: (spacings[spacing], spacing), default=1)
        return f"{text}, with {spacing} batches for each update" if text and spacing > 1 else text


def split_into_stages(events: Sequence[Event]) -> list[RecordedStage]:
    stages: list[RecordedStage] = []
    step = 0
    for event in events:
        name = event.name if isinstance(event, Stage) else ""
        if not stages or (name and name != stages[-1].name):
            # A validation before the first step of all belongs to the stage that follows.
            before = stages.pop().events if stages and not step else []
            stages.append(RecordedStage(name, step, [each for each in before if not isinstance(each, Stage)]))
        stages[-1].events.append(event)
        step += iterations(event)
    return stages


def _in_turn(texts: Iterable[str]) -> str:
    return ", then ".join(text for text, _ in groupby(filter(None, texts)))


def _merged(tables: Sequence[dict[str, str]]) -> dict[str, str]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: _in_turn(table.get(name, "") for table in tables) for name in names}


def _batch_text(counts: Counter[int], processes: int, epochs: int) -> str:
    largest = max(counts)
    smaller = [size for size in counts if size < largest]
    # An epoch's last batch is often short, and is no second batch size.
    is_remainder = len(smaller) == 1 and counts[smaller[0]] <= min(epochs + 1, counts[largest])
    ends = [largest] if is_remainder or not smaller else [min(smaller), largest]
    total, each = (" to ".join(f"{size * factor:,}" for size in ends) for factor in (processes, 1))
    usual = f", most often {counts.most_common(1)[0][0] * processes:,}" if len(ends) > 1 else ""
    return total + usual + (f" ({each} in each of {processes} processes)" if processes > 1 else "")


def _patch_size(shapes: set[tuple[int, ...]]) -> str:
    texts = [_patch_text(shape) for shape in sorted(shapes, key=lambda shape: (prod(shape), shape)) if shape]
    return ", ".join(texts) if len(texts) <= MOST_LISTED else f"{texts[0]} to {texts[-1]}"


def _patch_text(shape: tuple[int, ...]) -> str:
    """Width × height. The whole shape stands beside it, because channels and frames cannot be told apart."""
    whole = f"tensor {'×'.join(map(str, shape))}"
    if len(shape) < 3:
        return whole.capitalize()
    first, middle, last = shape[-3:]
    if first < min(middle, last) or middle == last:
        return f"{last}×{middle} ({whole})"
    if last <= 3 < min(first, middle) or (first == middle and last <= min(16, first // 4)):
        return f"{middle}×{first} ({whole})"
    return whole.capitalize()  # The channels could be at either end.


def _learning_rates(steps: Sequence[Steps]) -> str:
    courses: defaultdict[tuple[int, int], list[float]] = defaultdict(list)
    for run in steps:
        for optimizer, groups in enumerate(run.rates):
            for group, rates in enumerate(groups):
                if rates:
                    courses[optimizer, group].extend(rates)
    return " / ".join(dict.fromkeys(_course(courses[key]) for key in sorted(courses)))


def _course(rates: Sequence[float]) -> str:
    turns = [text for text, _ in groupby(f"{rate:.4g}" for rate in rates)]
    if len(turns) > MOST_LISTED:
        turns = [text for text, _ in groupby(f"{rate:.4g}" for rate in (rates[0], max(rates), rates[-1]))]
    return " to ".join(turns)
