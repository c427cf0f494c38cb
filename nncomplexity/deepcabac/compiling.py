"""How the coder's loops are compiled."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from nncomplexity.support.errors import require_extra

require_extra("coding", "Coding weights", "numba")

import numba  # noqa: E402
from numba.core import event  # noqa: E402
from numba.extending import intrinsic  # noqa: E402

from nncomplexity.support.compiling import Function, jit  # noqa: E402

# Numba notices a change only in a cached function's own file, but ours inline each other across files.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("loops/*.py")))))


def compiled(function: Function) -> Function:
    """For loops that Python calls: cached between runs, and free to run in several threads."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    return jit(function)


def inlined(function: Function) -> Function:
    """For the parts of such loops. Constant arguments fold away, so one text can encode and decode."""
    # These allocate nothing, and counting references to their arrays would take longer than their work.
    options: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy", **options))


class _Notice(event.Listener):
    """Explains the wait of a first run. Numba sends no event for what it finds in its cache."""

    given = False

    def on_start(self, happening: Any) -> None:
        if not self.given and happening.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            print("Compiling the coder. Later runs skip this.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())  # type: ignore[no-untyped-call]


def _leading_zeros(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.int64), generate


leading_zeros = cast(Callable[[int], int], intrinsic(_leading_zeros))
