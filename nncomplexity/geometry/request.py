"""What the user states, and the question that a step asks when that and the model leave several readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nncomplexity.geometry.runs import Runner
from nncomplexity.options import Settings
from nncomplexity.report.geometry import Planes
from nncomplexity.support.sizes import Size


@dataclass(frozen=True)
class Request:
    runner: Runner
    options: Settings
    planes: Planes = "all"

    @property
    def name(self) -> str:
        return self.runner.model.name

    @property
    def core(self) -> Size | None:
        """What one call is to yield, as far as the options say."""
        return self.options.block or self.options.input or self.options.output_size

    def extended(self, core: Size) -> Size:
        return Size(*(side + 2 * self.options.extension for side in core))


class Choice(NamedTuple):
    meaning: str
    """It goes on from "if"."""
    options: dict[str, Any]


class UndecidedError(Exception):
    """No single reading remains. `cause` goes on from "because"."""

    def __init__(self, cause: str, choices: Sequence[Choice], advice: str = "") -> None:
        self.cause, self.choices = cause, choices
        self.advice = advice
        """How to state a reading that is not listed. It is empty if there is no other."""
