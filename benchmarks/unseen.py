"""Published networks that were not used to write the program, each with the command that a user would type.

    python -m benchmarks.unseen CHECKOUTS                   the main set
    python -m benchmarks.unseen CHECKOUTS --held-out        the set that was kept aside
    python -m benchmarks.unseen CHECKOUTS --record NAME     also store the run in unseen_results.json

CHECKOUTS is a folder with a checkout of each repository in `unseen_networks.toml`. Their code runs, and needs
its own imports. A result is right if its divisor is the label's, and if at a small size its `core` MACs are
those of a real call. The labels are model-labelled. Where a message asks for an option, `answers` in the
results file has the option that a reader took from it.
"""

import argparse
import json
import multiprocessing
import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from math import prod
from pathlib import Path
from typing import NamedTuple

import tomlkit

from benchmarks.harness import Row, run, show

NETWORKS = Path(__file__).with_name("unseen_networks.toml")
RESULTS = Path(__file__).with_name("unseen_results.json")
AT_ONCE, AFTER_MESSAGE, WITHHELD, WRONG = "right at once", "right after one message", "withheld", "wrong"
SECONDS_FOR_A_COMMAND = 300


@dataclass(frozen=True)
class Network:
    """The head of `unseen_networks.toml` explains the fields."""

    name: str
    kind: str
    repository: str
    commit: str
    model: str
    input: str
    yields: list[int]
    chroma: str
    small: str
    call: str
    folder: str = ""
    options: str = ""
    wrapper: str = ""


class Printed(NamedTuple):
    code: int | None
    output: str
    errors: str


def forked(folder: Path, work: Callable[[], object]) -> Printed:
    """Run in a copy of this process, which has imported PyTorch already."""
    with tempfile.TemporaryDirectory() as scratch:
        streams = Path(scratch, "output"), Path(scratch, "errors")

        def child() -> None:
            os.chdir(folder)
            for number, path in enumerate(streams, 1):
                os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
            work()

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(SECONDS_FOR_A_COMMAND)
        process.kill()
        process.join()
        return Printed(process.exitcode, *(path.read_text("utf-8") for path in streams))


@contextmanager
def working_folder(checkouts: Path, network: Network) -> Iterator[Path]:
    folder = checkouts / network.repository.split("/")[1] / network.folder
    if not network.wrapper:
        yield folder
        return
    wrapper = folder / network.model.split(":")[0]
    with wrapper.open("x", encoding="utf-8") as file:
        file.write(network.wrapper)
    try:
        yield folder
    finally:
        wrapper.unlink()


def real_count(folder: Path, network: Network) -> int:
    from benchmarks.unseen_reference import real_macs

    printed = forked(
        folder, lambda: print(real_macs(network.model, network.options, network.call, network.small))
    )
    if printed.code:
        sys.exit(f"{network.name} does not run by itself:\n{printed.errors}")
    return int(printed.output.split()[-1])


def report(folder: Path, network: Network, size: str, more: str) -> Printed:
    from nncomplexity.cli.main import main

    words = [
        "report",
        network.model,
        "--input",
        size,
        "--format",
        "json",
        *shlex.split(f"{network.options} {more}"),
    ]
    return forked(folder, lambda: main(words, prog_name="nncomplexity"))


def message(printed: Printed) -> str:
    return f"Exit {printed.code}. " + " ".join(printed.errors.split())[-900:]


def judged(folder: Path, network: Network, real: int, answer: str = "") -> dict[str, str]:
    printed = report(folder, network, network.input, answer)
    if printed.code:
        return {"verdict": WITHHELD, "detail": message(printed)}
    whole = json.loads(printed.output)
    if whole["macs_per_pixel"] is None:
        return {"verdict": WITHHELD, "detail": "Exit 0 with no figure per pixel."}
    divisor = whole["models"][0]["macs"] / Fraction(whole["macs_per_pixel"])
    if divisor != prod(network.yields):
        return {"verdict": WRONG, "detail": f"The divisor is {divisor}, not {prod(network.yields)}."}
    printed = report(folder, network, network.small, f"{answer} --convention core")
    if printed.code:
        return {"verdict": WITHHELD, "detail": f"At {network.small}: {message(printed)}"}
    model = json.loads(printed.output)["models"][0]
    if (macs := model["macs"] + model["preparation_macs"]) != real:
        return {"verdict": WRONG, "detail": f"{macs} MACs at {network.small}, where a real call has {real}."}
    result = {"verdict": AFTER_MESSAGE if answer else AT_ONCE}
    if whole["chroma"] != network.chroma:
        result["detail"] = f"The chroma format is {whole['chroma']}, not {network.chroma}."
    return result


def outcome(folder: Path, network: Network, real: int, answer: str | None) -> dict[str, str]:
    first = judged(folder, network, real)
    if first["verdict"] != WITHHELD or not answer:
        return first
    return {"message": first["detail"], "answer": answer, **judged(folder, network, real, answer)}


def summary(outcomes: dict[str, dict[str, str]]) -> list[Row]:
    counts = Counter(each["verdict"] for each in outcomes.values())
    right = (counts[AT_ONCE] + counts[AFTER_MESSAGE]) / len(outcomes)
    return [
        *(Row(verdict.capitalize(), str(counts[verdict])) for verdict in (AT_ONCE, AFTER_MESSAGE, WITHHELD)),
        Row("Wrong", str(counts[WRONG]), goal="0", holds=not counts[WRONG]),
        Row("Right within one message", f"{right:.0%}", goal="at least 90%", holds=right >= 0.9),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="Run only these networks.")
    parser.add_argument("--record", metavar="NAME", help="Store the outcomes under this name.")
    parser.add_argument("--recount", action="store_true", help="Make the real calls again.")
    given = parser.parse_args()
    listed = tomlkit.parse(NETWORKS.read_text("utf-8")).unwrap()["held_out" if given.held_out else "main"]
    networks = [Network(**each) for each in listed if not given.only or each["name"] in given.only]
    stored = json.loads(RESULTS.read_text("utf-8"))

    # Imported once here, and not once for each command.
    import torch._dynamo
    import torchvision  # noqa: F401

    torch.set_num_threads(1)
    outcomes = {}
    for network in networks:
        with working_folder(given.checkouts.resolve(), network) as folder:
            real = real_count(folder, network) if given.recount else stored["real_macs"][network.name]
            stored["real_macs"][network.name] = real
            outcomes[network.name] = outcome(folder, network, real, stored["answers"].get(network.name))
        print(network.name, *outcomes[network.name].values(), sep=" | ", file=sys.stderr, flush=True)
    show(f"{len(networks)} unseen networks, model-labelled", summary(outcomes))
    if given.record:
        record = stored["runs"].setdefault(given.record, {"outcomes": {}})
        record["commit"] = run("git", "-C", RESULTS.parent, "rev-parse", "--short", "HEAD").strip()
        record["outcomes"].update(outcomes)
        RESULTS.write_text(json.dumps(stored, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
