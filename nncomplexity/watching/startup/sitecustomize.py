"""Python runs this at the start of each watched process, because `watch` puts its folder on the path.

It only waits for the script to import PyTorch, so that whatever the script sets up before that still holds.
It must run on any Python, also on one that lacks nncomplexity's requirements.
"""

from __future__ import annotations

import atexit
import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

FOLDER = os.environ.get("NNCOMPLEXITY_WATCH", "")
HERE = Path(__file__).parent


class _AfterTorch:
    """Finds PyTorch as Python would, and starts watching once it has been imported."""

    is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                sys.meta_path.remove(self)
                _watch()

            spec.loader.exec_module = exec_module
        return spec


def _watch() -> None:
    try:
        if (
            "nncomplexity" not in sys.modules
        ):  # The very copy that gave the order, whatever else is installed.
            spec: Any = importlib.machinery.PathFinder.find_spec("nncomplexity", [str(HERE.parents[2])])
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])
        session = importlib.import_module("nncomplexity.watching.session").Session(Path(FOLDER))
    except Exception as error:
        text = (
            f"{sys.executable} cannot be watched ({type(error).__name__}: {error}). Install nncomplexity "
            "into the script's environment, and run it from there."
        )
        line = json.dumps({"type": "Remark", "level": "refusal", "text": text})
        Path(FOLDER, f"{os.getpid()}.jsonl").write_text(line + "\n")
        raise SystemExit(text) from error
    atexit.register(session.close)


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [each for each in sys.path if Path(each) != HERE]
    spec: Any = importlib.machinery.PathFinder.find_spec(__name__)
    if spec:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    if FOLDER and Path(FOLDER).is_dir():
        sys.meta_path.insert(0, _AfterTorch())
    _run_the_one_that_this_hides()
