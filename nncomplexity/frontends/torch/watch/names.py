"""Names for the script's modules. A script names none, so each outermost one is named after its class."""

import gc
from collections.abc import Iterator, Mapping
from itertools import compress, count
from typing import NamedTuple
from weakref import ref

from torch import nn

from nncomplexity.frontends.torch import private


class _Known(NamedTuple):
    root: "ref[nn.Module]"
    module: "ref[nn.Module]"
    path: tuple[str, ...]


class Networks(nn.Module):
    """The networks of one call, under their names. It is ours, so it is no module's parent."""


class ModuleNames:
    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}
        self._roots: dict[str, ref[nn.Module]] = {}

    def _look_up(self, module: nn.Module) -> tuple[nn.Module, tuple[str, ...]] | None:
        known = self._known.get(id(module))
        root = known.root() if known and known.module() is module else None
        return None if known is None or root is None else (root, known.path)

    def located(self, modules: Mapping[int, nn.Module]) -> dict[int, tuple[nn.Module, tuple[str, ...]]]:
        """For each module, the outermost one that holds it, and the path from there."""
        if not all(map(self._look_up, modules.values())):
            self._survey(list(modules.values()))
        return {number: self._look_up(module) or (module, ()) for number, module in modules.items()}

    def _survey(self, wanted: list[nn.Module]) -> None:
        """A module does not know its parent, and a script may call `codec.analysis` without `codec`."""
        kinds = set(_with_subclasses(nn.Module)) - {Networks}
        objects = gc.get_objects()
        objects += wanted
        modules = compress(objects, map(kinds.__contains__, map(type, objects)))
        every = [each for each in modules if "_modules" in vars(each)]
        inner = {id(child) for module in every for _, child in private.children(module)}
        self._known = {}
        for root in sorted(
            (each for each in every if id(each) not in inner), key=lambda m: -len(list(m.modules()))
        ):
            root = private.uncompiled(root)
            for name, module in root.named_modules():
                path = tuple(part for part in name.split(".") if part not in ("", "_orig_mod"))
                self._known.setdefault(id(module), _Known(ref(root), ref(module), path))

    def name_of(self, root: nn.Module) -> str:
        """Networks of one class that are in use at the same time are `Codec`, `Codec#2` and so on."""
        word = class_name(root)
        if own := next((name for name, held in self._roots.items() if held() is root), None):
            return own
        if word in self._roots and self._roots[word]() is not None and any(True for _ in root.parameters()):
            gc.collect()  # A network that the script has dropped may live on in a cycle.
        names = (f"{word}#{number}" if number > 1 else word for number in count(1))
        name = next(name for name in names if name not in self._roots or self._roots[name]() is None)
        self._roots[name] = ref(root)
        return name


def class_name(module: nn.Module) -> str:
    return str(vars(module).get("original_name") or type(module).__name__).replace(".", "_")


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = type.__subclasses__(kind)
    for each in subclasses:
        yield from _with_subclasses(each)
