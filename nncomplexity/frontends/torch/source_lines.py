"""Where in the user's code something happened."""

import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from nncomplexity.frontends.torch.bytecode import position_of

_OURS = str(Path(__file__).parents[2]) + os.sep
_HELPERS = ("torch", "nncomplexity", "einops", "numpy", "click", "fvcore", "importlib")


def is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    file = frame.f_code.co_filename
    is_standard = package in sys.stdlib_module_names and file.startswith(
        (sysconfig.get_path("stdlib"), "<frozen")
    )
    return package not in _HELPERS and not is_standard


def _place(places: Iterable[tuple[FrameType, int]]) -> str:
    """The first of the places that is the user's: its file, line and text."""
    for frame, line in places:
        if frame.f_code.co_name == "_run_model":
            break
        if is_users(frame):
            file = Path(frame.f_code.co_filename)
            text = linecache.getline(str(file), line, frame.f_globals).strip()
            return f"{file.name}, line {line}" + (f" (`{text}`)" if text else "")
    return ""


def place_now() -> str:
    return _place(traceback.walk_stack(sys._getframe()))


def place_of(error: BaseException) -> str:
    return _place(reversed(list(traceback.walk_tb(error.__traceback__))))


def failure_text(error: BaseException) -> str:
    """What went wrong and on which line, in one sentence without its full stop."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    is_script = "TorchScript" in lines[0]
    cause = lines[-1] if is_script else " ".join(lines[:3])
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg}, at {Path(error.filename or '').name}, line {error.lineno}"
    place = place_of(error)
    text = f"{type(error).__name__}: {cause[:400].rstrip('. ')}" if cause else type(error).__name__
    return f"{text}, at {place}" if place else text


def model_frames(frame: FrameType | None, most: int = -1) -> list[FrameType]:
    """The running calls of the model's code and of PyTorch's, innermost first."""
    frames: list[FrameType] = []
    while frame and frame.f_code.co_name != "_run_model" and len(frames) != most:
        if not frame.f_code.co_filename.startswith(_OURS):
            frames.append(frame)
        frame = frame.f_back
    return frames


def answer_that_avoids_raising() -> bool | None:
    """For a truth value that the caller only checks, as in `assert`: the answer with which it goes on.

    None if the model could catch the exception.
    """
    frames = model_frames(sys._getframe())
    if not frames:
        return None
    listing, position = position_of(frames[0])
    # From PyTorch 2.15, distributions check their arguments through this helper.
    is_helper = frames[0].f_code.co_name == "_all_true_or_runtime_assert"
    answer = is_helper or listing.harmless_answer(position)
    places = (position_of(each) for each in frames if is_users(each))
    return None if answer is None or any(code.may_catch(place) for code, place in places) else answer


def was_raised_on_purpose(error: BaseException) -> bool:
    """By `raise` or `assert` in the code of the model, or in a check of PyTorch's."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    listing, position = position_of(frame)
    is_check = is_users(frame) or isinstance(error, AssertionError | ValueError)
    return is_check and listing.word(position) in ("RAISE_VARARGS", "RERAISE")
