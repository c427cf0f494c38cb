"""Where in the user's code something happened."""

import dis
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType

_OURS = str(Path(__file__).parents[2])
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


def answer_that_avoids_raising() -> bool | None:
    """For a truth value that the caller only checks, as in `assert`: the answer with which it goes on."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    if frame and frame.f_code.co_name == "_all_true_or_runtime_assert":
        return True  # From PyTorch 2.15, distributions check their arguments through this helper.
    return _harmless_answer(frame.f_code, frame.f_lasti) if frame else None


@lru_cache(maxsize=256)
def _harmless_answer(code: CodeType, offset: int) -> bool | None:
    instructions = [
        each for each in dis.get_instructions(code) if each.opname not in ("EXTENDED_ARG", "TO_BOOL")
    ]
    rest = [each for each in instructions if each.offset >= offset]
    if rest[0].opname == "COMPARE_OP":  # From Python 3.13, a comparison takes its own truth value.
        del rest[0]
    jump = rest[0]
    if not jump.opname.startswith("POP_JUMP") or not jump.opname.endswith(("_TRUE", "_FALSE")):
        return None
    jumps_if = jump.opname.endswith("_TRUE")
    if _raises(rest[1:]):
        return jumps_if
    return not jumps_if if _raises(each for each in instructions if each.offset >= jump.argval) else None


def _raises(instructions: Iterable[dis.Instruction]) -> bool:
    """Whether straight-line code ends in a `raise`."""
    for each in instructions:
        if each.opname == "RAISE_VARARGS":
            return True
        if each.opcode in dis.hasjrel or each.opname.startswith("RETURN") or each.argval == "StopIteration":
            break
    return False
