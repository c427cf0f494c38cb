"""Runs every benchmark, or those named: python -m benchmarks [NAME...]"""

import platform
import subprocess
import sys
from pathlib import Path

from nncomplexity.support import machine

LONG = ("breadth", "mutation", "unseen")
"""These take many minutes, so they run only when named."""


def main() -> int:
    known = sorted(
        path.stem
        for path in Path(__file__).parent.glob("[a-z]*.py")
        if "def main(" in path.read_text("utf-8")
    )
    names = sys.argv[1:] or [name for name in known if name not in LONG]
    if unknown := set(names) - set(known):
        sys.exit(f"No benchmark is called {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}.")
    print(
        f"{machine.cpu_name()}, {machine.usable_cores()} cores, Python {platform.python_version()}\n",
        flush=True,
    )
    # Each has its own process, so that one's imports and threads do not slow the next.
    return max(subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode != 0 for name in names)


if __name__ == "__main__":
    sys.exit(main())
