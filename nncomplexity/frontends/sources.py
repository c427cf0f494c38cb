"""What kind of model a name stands for."""

from pathlib import Path

TORCH_ENDINGS = (
    ".py",
    ".pt",
    ".pth",
    ".pt2",
    ".ckpt",
    ".tar",
    ".pkl",
    ".bin",
    ".jit",
    ".ts",
    ".torchscript",
    ".safetensors",
)
TORCH_OPTIONS = ("weights", "key", "method", "arguments", "arg_file", "call_arguments")


def is_python(source: str) -> bool:
    """Whether the text reads `file.py:name` or `package.module:name`."""
    where, colon, name = source.rpartition(":")
    is_module = all(part.isidentifier() for part in where.split("."))
    if not colon or not all(part.isidentifier() for part in name.split(".")) or Path(source).exists():
        return False
    return where.lower().endswith(".py") or (is_module and not name.lower().endswith((".onnx", ".sadl")))


def python_file(source: str) -> Path | None:
    """The file of `file.py:name`. None for any other source."""
    where = source.rpartition(":")[0]
    return Path(where) if is_python(source) and where.lower().endswith(".py") else None


def is_installed(source: str) -> bool:
    """Whether the text reads `package.module:name`, which is no path."""
    return is_python(source) and python_file(source) is None


def is_torch(source: str) -> bool:
    return is_python(source) or source.lower().endswith(TORCH_ENDINGS)
