"""Refusing a run that cannot fit."""

from nncomplexity.analyses.probe.job import Cause, ProbeError


def size_text(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def require_room(needed: int, room: int, where: str) -> None:
    if needed > room:
        raise ProbeError(
            f"It was not run, because it needs {size_text(needed)} with its weights, and "
            f"{size_text(room)} are free {where}.",
            Cause.MEMORY,
            room,
        )
