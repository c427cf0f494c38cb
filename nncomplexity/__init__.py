"""Exact complexity figures of neural networks for video and image coding."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nncomplexity.api.compare import compare
    from nncomplexity.api.compress import compress, decompress
    from nncomplexity.api.profile import Report, load_report, profile
    from nncomplexity.api.watch import watch
    from nncomplexity.ctc.bd_rate import bd_rate
    from nncomplexity.ctc.quality import measure_quality
    from nncomplexity.ctc.results import compare_results
    from nncomplexity.frontends.custom import Cost, register_rule
    from nncomplexity.support.errors import InputError
    from nncomplexity.training import Recorder

__all__ = [
    "Cost",
    "InputError",
    "Recorder",
    "Report",
    "bd_rate",
    "compare",
    "compare_results",
    "compress",
    "decompress",
    "load_report",
    "measure_quality",
    "profile",
    "register_rule",
    "watch",
]
_HOMES = {
    "api.profile": ("Report", "load_report", "profile"),
    "api.compare": ("compare",),
    "api.compress": ("compress", "decompress"),
    "api.watch": ("watch",),
    "ctc.bd_rate": ("bd_rate",),
    "ctc.quality": ("measure_quality",),
    "ctc.results": ("compare_results",),
    "support.errors": ("InputError",),
    "frontends.custom": ("Cost", "register_rule"),
    "training": ("Recorder",),
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that `import nncomplexity` costs nothing."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
