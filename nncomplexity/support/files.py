"""Reading users' files, and writing ours atomically."""

import errno
import io
import json
import os
import stat
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from nncomplexity.support.errors import InputError, refuse_newer

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
Saved = TypeVar("Saved")
_Version = msgspec.defstruct("_Version", [("schema", int)])


def named_path(name: str, folder: Path) -> Path:
    """A path relative to `folder`. Either slash will do, so that a proposal from Windows opens elsewhere."""
    # Path.expanduser would raise for a name like ~draft.csv.
    return folder / os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111


def unreadable(path: Path | str, error: OSError) -> InputError:
    remedy = "Move it, or allow reading." if isinstance(error, PermissionError) else "Check the path."
    return InputError(f"Cannot read {path}: {error.strerror}. {remedy}")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte order mark, as Windows PowerShell and Excel write it."""
    content = read_bytes(path)
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_versioned(path: Path, kind: type[Saved], newest: int, what: str, remedy: str) -> Saved:
    """A JSON file that we wrote. Its version is read first, because a newer file may have other keys."""
    text = read_text(path)
    try:
        version: Any = msgspec.json.decode(text, type=_Version)
        refuse_newer(version.schema, newest, f"{path} has schema")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} holds no {what}: {error}. {remedy}") from None


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise if an output would replace another output, or one of the files that the command reads."""
    outputs = list(outputs)
    targets = Counter(map(os.path.realpath, outputs))
    if twice := [output for output in outputs if targets[os.path.realpath(output)] > 1]:
        raise InputError(f"Two outputs would be written to {twice[0]}. Give each a name of its own.")
    sources = [source for source in inputs if source.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is an input of this command. Choose another name for the output.")


def write_atomically(path: Path, content: bytes) -> None:
    """Readers of `path` see the old file or the whole new one, never a part."""
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            path.write_bytes(content)  # A device or pipe must not be replaced.
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with draft.open("xb") as file:
                with suppress(OSError):  # A private file stays private, where the system has modes.
                    draft.chmod(target.stat().st_mode & 0o777 | stat.S_IWUSR)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        remedy = "Free some space" if error.errno in NO_SPACE else "Close it if it is open"
        raise InputError(
            f"Cannot write {path}: {error.strerror}. {remedy}, or choose another path."
        ) from error
