"""Writing a file so that an interrupted run leaves the old one or the whole new one."""

from pathlib import Path

from nncomplexity import InputError


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error
