"""Imports the user's code as if it ran alone. Its modules are in `sys.modules` only while it runs."""

import importlib
import linecache
import os
import re
import stat
import sys
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import islice
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from nncomplexity.frontends.origins import is_library_file, is_package_folder
from nncomplexity.support.files import read_bytes

SHARED = frozenset({"__main__", "__mp_main__", "nncomplexity", "numpy", "torch", *sys.stdlib_module_names})
"""Modules that no file of the user's can replace."""
PROJECT_FILES = (".git", "pyproject.toml", "setup.py", "requirements.txt")
MOST_PARENTS = 3
_RELATIVE_IMPORT = re.compile(rb"(?m)^[^#\n]*?\bfrom[ \t]*(\.+)[ \t]*([\w.]*)[ \t]*\bimport\b(\s*\([^)]*|.*)")
_MADE_BY_EXTENSIONS = re.compile("^_|cython|swig|pybind")


class ProjectModules:
    """Around one file, or else around the current folder."""

    def __init__(self, file: Path | None) -> None:
        self._file, here = file, Path.cwd()
        self.modules: dict[str, ModuleType] = {}
        self.packages: set[str] = set()
        """The top-level names of `modules`."""
        self._known: dict[str, ModuleType] = {}
        self._hidden: dict[str, ModuleType] = {}
        """The caller's modules that have made way."""
        self._top = file and _top_folder(file)
        folders = _search_folders(file, self._top, here) if file else []
        standard = [
            each for each in sys.path if is_library_file(Path(each)) and not is_package_folder(Path(each))
        ]
        self.path = [*dict.fromkeys([*folders[:1], *standard, *folders[1:], *sys.path, str(here)])]
        """For `sys.path`. Installed packages come later, since one may be another checkout."""
        self._folders = [*map(Path, folders), here]
        self._callers = [Path(each).absolute() for each in sys.path]
        self._namesakes = _namesakes(folders, self.path)

    @contextmanager
    def entered(self) -> Iterator[None]:
        self._hidden = hidden = _take(self._namesakes | self.packages)
        sys.modules.update(self.modules)
        self._known, finders = dict(sys.modules), sys.meta_path
        last = next((index for index, finder in enumerate(finders) if finder is PathFinder), len(finders))
        finders.insert(last, self)
        try:
            yield
        finally:
            finders.remove(self)
            for name in self.loaded_modules():
                sys.modules.pop(name, None)
            sys.modules.update(hidden)

    def loaded_modules(self) -> dict[str, ModuleType]:
        """Inside `entered`: with those that have been imported so far."""
        before, now = self._known, dict(sys.modules)
        if now != before:
            new = [name for name, module in now.items() if before.get(name) is not module]
            outermost = (name for name in new if name.rpartition(".")[0] not in now)
            own = {name.partition(".")[0] for name in outermost if self._is_own_module(name, now[name])}
            self.packages |= own - SHARED
            for name in (name for name in new if name.partition(".")[0] in self.packages):
                if name in before and name not in self.modules:  # The code has put a stub in its place.
                    self._hidden[name] = before[name]
                self.modules[name] = now[name]
            self._known = now
        return self.modules

    def _is_own_module(self, name: str, module: object) -> bool:
        if place := _place_of(module):
            return self._is_own(place)
        return getattr(module, "__spec__", None) is None and not _MADE_BY_EXTENSIONS.search(name)

    def _is_own(self, place: Path) -> bool:
        """What lies elsewhere on the caller's path is a library too, such as an editable install."""
        is_near = any(map(place.is_relative_to, self._folders))
        return not is_library_file(place) and (is_near or not any(map(place.is_relative_to, self._callers)))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        spec = None if name.partition(".")[0] in SHARED else PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and self._is_own(Path(spec.origin)):
            spec.loader = _FromSource(name, spec.origin)
            return spec
        return None

    def import_file(self) -> ModuleType:
        """Its packages are made here, so that they need no `__init__.py` and lose against no namesake."""
        file, top = self._file, self._top
        assert file
        importlib.invalidate_caches()
        places = [each for each in file.parents[::-1] if top and each.is_relative_to(top)]
        places += [file] * (file.name != "__init__.py")
        name = ""
        for place in places:
            part = (place.stem if place is file else place.name).replace(".", "_")
            if not name and (not part or part in SHARED or (place is file and part in sys.modules)):
                part = f"model_{zlib.crc32(bytes(place)):08x}"
            name = f"{name}.{part}".lstrip(".")
            if name not in sys.modules:
                _load(name, place)
        return sys.modules[name]


class _FromSource(SourceFileLoader):
    """Python's cached bytecode misses an edit within the same second, and would litter the user's folder."""

    def get_code(self, fullname: str) -> CodeType:
        return _compiled(self.get_data(self.path), self.path)


@lru_cache(maxsize=256)
def _compiled(source: bytes, path: str) -> CodeType:
    linecache.cache.pop(path, None)
    return compile(source, path, "exec", dont_inherit=True)


def _load(name: str, place: Path) -> None:
    file, inside = (place / "__init__.py", [str(place)]) if place.is_dir() else (place, None)
    spec = ModuleSpec(name, None)
    if file.is_file():
        spec = spec_from_file_location(name, file, loader=_FromSource(name, str(file))) or spec
    spec.submodule_search_locations = inside
    module = sys.modules[name] = module_from_spec(spec)
    try:
        if spec.loader:
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)


def _top_folder(file: Path) -> Path | None:
    """The outermost package: as far up as `__init__.py` files go, or as the relative imports reach."""
    top, pending, seen = None, [file], set()
    while pending:
        source = pending.pop()
        if source in seen or not source.is_file():
            continue
        seen.add(source)
        pending.append(source.with_name("__init__.py"))
        reached = [source.parent] * (source.name == "__init__.py")
        pending += [folder.parent / "__init__.py" for folder in reached]
        for dots, module, names in _RELATIVE_IMPORT.findall(read_bytes(source)):
            reached.append(base := source.parents[min(len(dots), len(source.parents)) - 1])
            target = base.joinpath(*module.decode().split("."))
            for each in (target, *(target / name.decode() for name in re.findall(rb"\w+", names))):
                pending += [Path(f"{each}.py"), each / "__init__.py"]
            pending.append(base.parent / "__init__.py")
        for folder in reached:
            top = folder if file.is_relative_to(folder) and (not top or top.is_relative_to(folder)) else top
    return top


def _search_folders(file: Path, top: Path | None, here: Path) -> list[str]:
    """Scripts run from the top of their repository, so `models/net.py` may import `utils` from there."""
    root = (top or file).parent
    folders = [root, *(each for each in file.parents if each.is_relative_to(root))]
    for below, folder in islice(zip((root, *root.parents), root.parents, strict=False), MOST_PARENTS):
        is_top = below == here or any((below / name).exists() for name in PROJECT_FILES)
        is_public = os.name == "posix" and folder.stat().st_mode & stat.S_IWOTH
        if is_top or is_public or folder == folder.parent or is_library_file(below):
            break
        folders.append(folder)
    return [*dict.fromkeys(map(str, folders))]


def _namesakes(folders: Sequence[str], path: list[str]) -> set[str]:
    """Loaded modules in whose place the project has one of its own, as another checkout of it does."""
    names: set[str] = set()
    for folder in folders:
        with suppress(OSError):
            names |= {entry.stem for entry in Path(folder).iterdir() if entry.stem in sys.modules}
    found = set()
    for name in names - SHARED:
        spec = PathFinder.find_spec(name, path) if "." not in name else None
        if spec and (place := spec.origin or next(iter(spec.submodule_search_locations or ()), None)):
            loaded = sys.modules[name]
            # A folder without __init__.py follows sys.path, but the modules already loaded from it do not.
            if _place_of(loaded) != Path(place) or len(getattr(loaded, "__path__", ())) > 1:
                found.add(name)
    return found


def _place_of(module: object) -> Path | None:
    """Its file, or the folder of a package that has none."""
    members = getattr(module, "__dict__", {})
    place = members.get("__file__") or next(iter(members.get("__path__") or ()), None)
    return Path(place).absolute() if isinstance(place, str) else None


def _take(packages: Collection[str]) -> dict[str, ModuleType]:
    names = list(sys.modules) if any(name in sys.modules for name in packages) else []
    return {name: sys.modules.pop(name) for name in names if name.partition(".")[0] in packages}
