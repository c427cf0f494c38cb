"""Operators that a model's code defines. PyTorch keeps them for the process, and takes each name once."""

import sys
import traceback
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch.library import Library

from nncomplexity.frontends.origins import is_library_file
from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.source_lines import is_users
from nncomplexity.support.patching import replace_attribute

_made_by_models: "weakref.WeakSet[Library]" = weakref.WeakSet()


def _is_asked_by_the_model() -> bool:
    """And not by a library that the model imports, which may be a part of PyTorch."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    caller = next((frame for frame in frames if is_users(frame) or frame.f_code.co_name == "<module>"), None)
    return caller is not None and is_users(caller) and not is_library_file(Path(caller.f_code.co_filename))


@contextmanager
def operators_redefinable() -> Iterator[None]:
    """Each model imports its code anew, so it replaces an earlier model's operators of a namespace."""
    earlier = set(_made_by_models)
    initialise: Any = Library.__init__

    def initialise_again(library: Library, ns: str, *args: Any, **kwargs: Any) -> None:
        is_own = _is_asked_by_the_model()
        for old in [each for each in earlier if is_own and each.ns == ns]:
            private.undefine(old)
            earlier.remove(old)
            _made_by_models.remove(old)
        initialise(library, ns, *args, **kwargs)
        if is_own:
            _made_by_models.add(library)

    with ExitStack() as stack:
        replace_attribute(stack, Library, "__init__", initialise_again)
        yield
