"""What a model's code says and asks while it runs: its warnings, and whether CUDA is there."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from nncomplexity.frontends.torch.source_lines import is_users, place_now
from nncomplexity.graph.model import ShapeError
from nncomplexity.support.errors import InputError
from nncomplexity.support.threads import OwnThreads

MOST_WARNINGS = 5
LONGEST_WARNING = 400
ABOUT_CODE = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ImportWarning, ResourceWarning)
"""These are about a library's next release, and say nothing of the network."""


@dataclass
class Remarks:
    """Each text with the first line of code that it came from."""

    warnings: dict[str, str] = field(default_factory=dict)
    questions: dict[str, str] = field(default_factory=dict)

    def copy(self) -> "Remarks":
        return Remarks(dict(self.warnings), dict(self.questions))

    def notes(self) -> list[str]:
        notes = [f"The model's code warns at {place}: {text}." for text, place in self.warnings.items()]
        if len(notes) > MOST_WARNINGS + 1:
            notes[MOST_WARNINGS:] = [f"The model's code gives {len(notes) - MOST_WARNINGS:,} more warnings."]
        if self.questions:
            asked = "; ".join(f"{text} at {place}" for text, place in sorted(self.questions.items()))
            notes.append(
                f"The model's code asks about CUDA: {asked}. These figures are for that answer. "
                "Check that the other answer gives the same network."
            )
        return notes

    @contextmanager
    def added_to_failure(self) -> Iterator[None]:
        """A warning often tells why the code fails later. Other sizes are tried after a ShapeError."""
        try:
            yield
        except InputError as error:
            if self.warnings and not isinstance(error, ShapeError):
                error.args = (f"{error} {Remarks(self.warnings).notes()[0]}",)
            raise


@contextmanager
def warnings_kept(kept: dict[str, str], threads: OwnThreads) -> Iterator[None]:
    """PyTorch's own warnings are dropped: many are caused by the way in which we run the model."""
    show_as_usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        text = " ".join(str(message).split())[:LONGEST_WARNING].rstrip(". ")
        if not threads.include_current():
            show_as_usual(message, category, *place)
        elif text not in kept and _is_about_the_model(text, category, sys._getframe(1)):
            kept[text] = place_now().partition(" (")[0]

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _is_about_the_model(text: str, category: type[Warning], frame: FrameType) -> bool:
    """Native code warns in the name of the line that called it, so that line must mention a warning."""
    while frame.f_back and frame.f_globals.get("__name__") in ("warnings", "_py_warnings"):
        frame = frame.f_back
    if issubclass(category, ABOUT_CODE) or re.search("deprecat|Triggered internally", text, re.IGNORECASE):
        return False
    return is_users(frame) and any("warn" in name for name in frame.f_code.co_names)
