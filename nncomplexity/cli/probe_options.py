"""`--probe` and the options that imply it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from nncomplexity.report.measured import PROBE_OPTIONS, ProbeOptions, make_probe_options

_DEFAULTS = ProbeOptions()
_OPTIONS = (
    click.option(
        "--probe",
        is_flag=True,
        help="Run the model, and measure its time and memory. Each of the next five options implies this.",
    ),
    click.option(
        "--device", metavar="cpu|gpu|all", help="Where to run the model.  [default: what the machine has]"
    ),
    click.option("--threads", type=int, metavar="N", help="CPU threads.  [default: the usable cores]"),
    click.option(
        "--time-budget",
        type=float,
        metavar="SECONDS",
        help=f"Repeat calls for at most this long on each device.  [default: {_DEFAULTS.time_budget:g}]",
    ),
    click.option(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=f"Give up if loading, or one call, takes longer.  [default: {_DEFAULTS.timeout:g}]",
    ),
    click.option("--time-layers", is_flag=True, default=None, help="Time each layer too."),
)


def probe_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the argument `probe`: the ProbeOptions, or None if nothing is to be measured."""

    @wraps(command)
    def with_probe(*args: Any, probe: bool, **kwargs: Any) -> Any:
        given = {name: value for name in PROBE_OPTIONS if (value := kwargs.pop(name)) is not None}
        return command(*args, probe=make_probe_options(given) if probe or given else None, **kwargs)

    decorated: Callable[..., Any] = with_probe
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
