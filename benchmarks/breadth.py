"""Networks that we did not write, against a count that shares no code with ours.

    python -m benchmarks.breadth                every twelfth network, as a module
    python -m benchmarks.breadth --every 1      all of them
    python -m benchmarks.breadth --onnx         also through both exporters, the optimiser and the quantiser

The independent count is FlopCounterMode on a real run, with the kernels that it cannot see turned off. It
also charges weight preparation, so that is added to our `core` figure for the comparison. An export must
have its module's `core` figure, and its default figure within 1%.
"""

import argparse
import logging
import os
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import NamedTuple

from benchmarks.breadth_exports import EXPORTERS, FORMS, exports, is_valid
from benchmarks.harness import Row, installed, show
from nncomplexity.api.counting import count_model
from nncomplexity.counters import formulas
from nncomplexity.counters.count import Count
from nncomplexity.options import make_options
from nncomplexity.support.errors import InputError

RIGHT, INCOMPLETE, REFUSED, WRONG, NO_FILE = "right", "incomplete", "refused", "WRONG", "no file"
CORE, DEFAULT = make_options({"convention": "core"}), make_options({})


class Outcome(NamedTuple):
    form: str
    verdict: str
    detail: str = ""


def independent_macs(module, args) -> int:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    def every_product(left, right, *rest, out_shape=None, **options):
        return 2 * prod(left)

    def grouped_product(rows, experts, *rest, out_shape=None, **options):
        return 2 * rows[-1] * prod(out_shape)

    missing = {
        torch.ops.aten.mv: every_product,
        torch.ops.aten.dot: every_product,
        torch.ops.aten._grouped_mm: grouped_product,
    }
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.mkldnn.enabled = False  # Its LSTM is one kernel.
    try:
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
            counter = FlopCounterMode(display=False, custom_mapping=missing)
            # Its tracking of modules needs gradients of views of weights, which there are none of.
            counter.mod_tracker._fw_pre_hook = counter.mod_tracker._fw_post_hook = lambda *_: None
            with counter:
                module.eval()(*args)
    finally:
        torch.backends.mha.set_fastpath_enabled(True)
        torch.backends.mkldnn.enabled = True
    return counter.get_total_flops() // 2


def core_macs(nodes) -> int:
    return sum(
        term.macs for node in nodes for each in node.operations for term in formulas.terms(each, "core")
    )


def without_sums(count: Count) -> int:
    """Einsums that sum over nothing. PyTorch runs them as elementwise products, which its counter skips."""
    nodes = [node for node in count.flow.nodes if node.operator == "einsum"]
    return core_macs(node for node in nodes if getattr(node.operations[0], "inner", 0) == 1)


def check_module(network, module, args) -> tuple[Count | None, list[Outcome]]:
    try:
        count = count_model(module, CORE, args)
        report = count.report()
    except InputError as error:
        return None, [Outcome("module", REFUSED, str(error))]
    if count.gaps:
        return None, [Outcome("module", INCOMPLETE, count.gaps[0])]
    # A buffer that a layer uses as its weight, such as a fixed blur, is a parameter to us and not to PyTorch.
    fixed = sum(tensor.elements for tensor in count.parameters.tensors if not tensor.stored.learned)
    ours = (count.macs + report.preparation_macs - without_sums(count), report.parameters - fixed)
    theirs = (independent_macs(module, args), sum(each.numel() for each in module.parameters()))
    depends_on_data = count.flow.graph.reads_values
    if ours == theirs:
        outcomes = [Outcome("module", RIGHT)]
    elif depends_on_data and ours[0] > theirs[0] and ours[1] == theirs[1]:
        outcomes = [
            Outcome("module", RIGHT, f"the worst case is {ours[0]:,}, and one run took {theirs[0]:,}")
        ]
    else:
        outcomes = [Outcome("module", WRONG, f"{ours}, not {theirs}")]
    if network.is_published:
        from torchvision.models import get_model_weights

        published = get_model_weights(network.name).DEFAULT.meta["_ops"]
        agrees = abs(count.macs / 1e9 - published) <= 0.00051
        detail = f"{count.macs / 1e9:.3f} GMAC, published {published}"
        outcomes.append(Outcome("published figure", RIGHT if agrees else WRONG, "" if agrees else detail))
    return count, outcomes


def foldable_macs(count: Count) -> int:
    """Work that an exporter may drop: it depends on no input, or nothing reads its result."""
    flow = count.flow
    needed, live = set(flow.graph.outputs), set()
    for node in reversed(flow.nodes):
        if not needed.isdisjoint(node.outputs):
            live.add(node)
            needed.update(node.inputs)
    droppable = set(flow.constant_nodes) | (set(flow.nodes) - live)
    return core_macs(droppable - flow.preparation)


def check_export(form: str, path: Path, count: Count, options=CORE) -> Outcome:
    try:
        exported = count_model(path, options)
        exported.report()
    except InputError as error:
        return Outcome(form, REFUSED, str(error))
    if exported.gaps:
        return Outcome(form, INCOMPLETE, exported.gaps[0])
    if exported.macs == count.macs:
        return Outcome(form, RIGHT)
    detail = f"{exported.macs:,} MACs, and the module has {count.macs:,}"
    if exported.macs - foldable_macs(exported) == count.macs - foldable_macs(count):
        return Outcome(form, RIGHT, f"{detail}: constant or unused work was dropped")
    return Outcome(form, WRONG, detail)


def check_traced_path(outcome: Outcome, path: Path, module, args) -> Outcome:
    """An exporter that traces keeps the one path that its example took, and the module costs its worst."""
    if count_model(path, CORE).macs != independent_macs(module, args):
        return outcome
    return Outcome(outcome.form, RIGHT, f"{outcome.detail}: the file holds only the example's path")


def check_default_figure(form: str, path: Path, module_macs: int) -> list[Outcome]:
    exported = count_model(path, DEFAULT)
    if exported.gaps:
        return []
    excess = exported.macs / module_macs - 1
    is_close = abs(excess) <= 0.01
    return [
        Outcome(f"{form}, default figure", RIGHT if is_close else WRONG, "" if is_close else f"{excess:+.1%}")
    ]


def check_resized(form: str, path: Path, count: Count, args) -> list[Outcome]:
    """A fixed-size export at another size must cost what the module costs there, or ask for blocks."""
    shape = getattr(args[0], "shape", ())
    if len(shape) != 4 or form not in EXPORTERS:
        return []
    options = make_options({"convention": "core", "input": (3 * shape[3], 2 * shape[2])})
    try:
        placement = count_model(path, options).placement
        if placement.geometry.block or placement.question:
            return []
        larger = count_model(count.model.module, options, args)
    except InputError:
        return []
    return [] if larger.gaps else [check_export(f"{form}, resized", path, larger, options)]


def sweep(network, options) -> list[Outcome]:
    import torch

    torch.manual_seed(0)
    module, args = network.build()
    with torch.no_grad():
        for parameter in module.parameters():  # Trained weights are never all zero, or equal to each other.
            parameter.add_(torch.randn_like(parameter), alpha=1e-3)
    count, outcomes = check_module(network, module, args)
    if not (options.onnx and count and count.macs <= options.most_gmac * 1e9):
        return outcomes
    default_macs = count_model(module, DEFAULT, args).macs
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.cache or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for form, path in exports(module, args, folder / network.name, options.forms):
            if path is None:
                outcomes.append(Outcome(form, NO_FILE))
                continue
            outcome = check_export(form, path, count)
            if outcome.verdict != RIGHT and not is_valid(path):
                outcomes.append(Outcome(form, NO_FILE, "onnxruntime refuses the file too"))
                continue
            if outcome.verdict == WRONG and count.flow.graph.reads_values:
                outcome = check_traced_path(outcome, path, module, args)
            outcomes.append(outcome)
            if form in EXPORTERS and outcome.verdict != REFUSED:
                outcomes += check_default_figure(form, path, default_macs)
            outcomes += check_resized(form, path, count, args)
    return outcomes


@contextmanager
def printing_to_standard_error() -> Iterator[None]:
    """A failed export prints its whole graph, from C++."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)


def rows(tally: dict[str, Counter]) -> Iterator[Row]:
    for form, verdicts in tally.items():
        total = verdicts.total() - verdicts[NO_FILE]
        complete = verdicts[RIGHT] + verdicts[WRONG]
        yield Row(
            f"{form}: {total} networks",
            ", ".join(f"{number} {verdict.lower()}" for verdict, number in verdicts.most_common()),
            {"module": "FlopCounterMode", "published figure": "torchvision"}.get(form, "the module"),
            "none wrong, 99% complete",
            not verdicts[WRONG] and complete >= 0.99 * total,
        )


def main(arguments=()) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="only these networks or packages")
    parser.add_argument("--every", type=int, default=12, metavar="N", help="take every Nth network")
    parser.add_argument("--onnx", action="store_true", help="also count each network's ONNX files")
    parser.add_argument("--most-gmac", type=float, default=3, help="export no network that is larger")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS, help="make only these ONNX files")
    parser.add_argument(
        "--cache", type=Path, metavar="FOLDER", help="keep the ONNX files, and use them again"
    )
    options = parser.parse_args(arguments)
    if not installed("torch"):
        print("Skipped the breadth sweep: torch is not installed.\n")
        return
    from benchmarks.breadth_networks import networks

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    named = [each for each in networks() if {each.name, each.package} & set(options.names)]
    chosen = named if options.names else networks()[:: options.every]
    for package in sorted({each.package for each in chosen if not installed(each.package)}):
        print(f"Skipped {package}, which is not installed.\n")
    tally: dict[str, Counter] = {}
    findings = []
    for network in (each for each in chosen if installed(each.package)):
        with printing_to_standard_error():
            outcomes = sweep(network, options)
        for form, verdict, detail in outcomes:
            tally.setdefault(form, Counter())[verdict] += 1
            if detail:
                findings.append(f"- {network.name}, {form}, {verdict.lower()}: {detail}")
            print(f"{network.name}, {form}: {verdict} {detail}", file=sys.stderr, flush=True)
    show("Breadth", list(rows(tally)))
    print(*findings, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
