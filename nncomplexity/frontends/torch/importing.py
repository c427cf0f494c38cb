"""Imports the user's code as Python would if it were run from its own folder."""

import importlib
import sys
import sysconfig
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.support.errors import InputError

_LIBRARIES = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


@contextmanager
def imported(where: str) -> Iterator[ModuleType]:
    """`where` is a file or a module's name. Inside, a file's neighbours win over namesakes from elsewhere."""
    path = Path(where).resolve() if where.lower().endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"{where} does not exist. Check the path.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    hidden: dict[str, ModuleType] = {}
    try:
        try:
            code = _import_file(path, hidden) if path else importlib.import_module(where)
        except (Exception, SystemExit) as error:
            remedy = " Install it, or check the name." if isinstance(error, ModuleNotFoundError) else ""
            raise InputError(f"{where} could not be imported: {failure_text(error)}.{remedy}") from error
        yield code
    finally:
        _forget({name.partition(".")[0] for name in hidden})
        sys.modules.update(hidden)


def _import_file(path: Path, hidden: dict[str, ModuleType]) -> ModuleType:
    parts, root = [path.stem], path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        parts, root = [root.name, *parts], root.parent
    # Two versions of a project, as in `diff`, have the same module names.
    hidden |= _forget({entry.stem for entry in root.iterdir() if _has_namesake(entry)})
    sys.path[:] = [str(root), *(folder for folder in sys.path if folder != str(root))]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    if len(parts) > 1:
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = path.stem
    if name in sys.modules or not name.isidentifier() or name in sys.stdlib_module_names:
        name = f"model_{zlib.crc32(bytes(path)):08x}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _has_namesake(entry: Path) -> bool:
    """Whether another module of this name is loaded, and is not an installed library."""
    module = sys.modules.get(entry.stem)
    if (
        module is None
        or entry.stem in ("__main__", "nncomplexity", "torch")
        or entry.suffix not in ("", ".py")
    ):
        return False
    places = list(getattr(module, "__path__", None) or filter(None, [getattr(module, "__file__", None)]))
    loaded = Path(places[0]).resolve() if places else entry
    # A folder without __init__.py follows sys.path, but the modules already loaded from it do not.
    is_elsewhere = loaded != entry or len(places) > 1
    return is_elsewhere and not any(loaded.is_relative_to(library) for library in _LIBRARIES)


def _forget(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
