"""A proposal's `[training]` table, and the plain result that a report stores."""

from pathlib import Path

from msgspec import Struct

from nncomplexity.support.files import named_path

Text = str | list[str] | None
Quantity = str | int | float | None


class Description(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What an author can state about a training run."""

    gpu_type: Text = None
    gpu_count: Quantity = None
    cpu_type: Text = None
    framework: Text = None
    epochs: Quantity = None
    batch_size: Quantity = None
    training_time: str | None = None
    """Text only, because a bare number has no unit."""
    loss: Text = None
    sequences: Text = None
    extra_data: Text = None
    validation_split: Text = None
    rate_points: Text = None
    iterations_per_epoch: Quantity = None
    patch_size: Quantity = None
    learning_rate: Quantity = None
    batch_selection: Text = None
    optimizer: Text = None
    preprocessing: Text = None
    other: Text = None

    def stated(self) -> dict[str, str]:
        """The fields that are filled in, as text."""
        texts = {name: _as_text(getattr(self, name)) for name in Description.__struct_fields__}
        return {name: text for name, text in texts.items() if text}

    def __post_init__(self) -> None:
        for name in Description.__struct_fields__:
            value = getattr(self, name)
            no_gpu = name == "gpu_count" and value == 0
            if isinstance(value, int | float) and not 0 < value < float("inf") and not no_gpu:
                raise ValueError(f"{name} is {value}. Give a positive number, or text")


def _as_text(value: Text | Quantity) -> str:
    if isinstance(value, list):
        return ", ".join(item.strip() for item in value if item.strip())
    return "" if value is None else str(value).strip()


class TrainingSpec(Description, frozen=True, kw_only=True):
    """A proposal's `[training]` table. Stated fields and `curve` win over what `record` holds."""

    record: str | list[str] | None = None
    """The file of a `Recorder`, or one for each network that was trained on its own."""
    curve: str | list[str] | None = None
    """A CSV file with the epoch or iteration and the losses, or several."""

    def files(self, folder: Path) -> list[Path]:
        """The files that the table names, which no output may replace."""
        return [*named_files(self.record, folder), *named_files(self.curve, folder)]


def named_files(names: Text, folder: Path) -> list[Path]:
    listed = [names] if isinstance(names, str) else names or []
    return [named_path(name, folder) for name in dict.fromkeys(listed) if name.strip()]


class Line(Struct, frozen=True):
    name: str
    x: list[float]
    y: list[float | None]
    """None where the loss was not finite."""


class Curve(Struct, frozen=True):
    name: str
    x_label: str
    lines: list[Line]


class StageTotals(Struct, frozen=True):
    name: str
    epochs: int
    iterations: int
    seconds: float
    lower_bound: bool
    """Whether the stage may have gone on for longer than was recorded."""


class Training(Struct, frozen=True):
    """Everything that the training table shows. It needs none of the files that it came from."""

    fields: dict[str, str] = {}
    """By the names in `Description`. What nobody recorded or stated is absent."""
    partial: list[str] = []
    """The fields that are known for only some stages."""
    stages: list[StageTotals] = []
    curves: list[Curve] = []
    notes: list[str] = []
