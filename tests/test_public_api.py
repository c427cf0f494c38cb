"""The names that the docs promise. A program that uses them must keep working, so each is pinned here."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import nncomplexity

ROOT = Path(__file__).parent.parent
BD_RATE = "anchor, test"
COMPARE_RESULTS = "anchor, test, **options"
MEASURE_QUALITY = (
    "original, decoded, *, size=None, bit_depth=None, original_bit_depth=None, chroma=None, skip=0, "
    "skip_decoded=0, frames=None, subsample=1, threads=None"
)
RECORDER = "path, optimizer=None, scheduler=None, *, every=100, resume_step=None, resume_epoch=None, **stated"
SIGNATURES = {
    "Cost": "*, outputs=None, convolution=0, matrix=0, multiply=0, interpolation=0",
    "InputError": None,
    "Recorder": RECORDER,
    "Recorder.close": "self, error=''",
    "Recorder.epoch": "self",
    "Recorder.flush": "self",
    "Recorder.stage": "self, name, optimizer=None, scheduler=None, **stated",
    "Recorder.step": "self, loss, batch=None",
    "Recorder.validation": "self, loss",
    "Report": None,
    "Report.render": "self, format='text', **layout",
    "Report.save": "self, *paths, **layout",
    "Report.to_dict": "self",
    "bd_rate": BD_RATE,
    "compare": "models, *, sweep=None, limits=None, **options",
    "compare_results": COMPARE_RESULTS,
    "compress": (
        "source, step=None, *, fine_step=None, rate_weight=None, trellis=False, contexts='predictive', "
        "importance=None, deviations=None, fineness=None, min_psnr=None, samples=None, peak=None, "
        "metric=None, tolerance=None, at_least=None, exact=(), parameters_only=False, "
        "**model_options"
    ),
    "ctc.bd_rate.bd_rate": BD_RATE,
    "ctc.quality.measure_quality": MEASURE_QUALITY,
    "ctc.results.compare_results": COMPARE_RESULTS,
    "ctc.schema.load_results": "path",
    "decompress": "stream, output=None, *, model=None",
    "document.Document": "title, blocks",
    "document.Missing": "reason, required=False",
    "document.Number": "value, decimals=0, unit='', lower_bound=False, signed=False",
    "document.Table": "title, header, rows, notes=()",
    "load_report": "path",
    "measure_quality": MEASURE_QUALITY,
    "profile": (
        "model, args=None, kwargs=None, *, probe=False, coded_size=False, cross_check=False, **options"
    ),
    "register_rule": "name",
    "training.Recorder": RECORDER,
    "watch": "**options",
    "writers": None,
    "writers.Drawings": "",
    "writers.html.fragment": "document",
    "writers.render": "document, format, drawings=None",
    "writers.save": "path, data, document_for, drawings=None",
}
"""By their path below `nncomplexity`. None for what users do not call."""


def broken_promises(promised, actual):
    """A signature may grow by parameters that have a default. Nothing else may change."""
    old = inspect.signature(eval(f"lambda {promised}: None")).parameters
    new = inspect.signature(actual).parameters
    places = {name: place for place, name in enumerate(new)}
    for place, (name, was) in enumerate(old.items()):
        now = new.get(name)
        is_moved = was.kind is was.POSITIONAL_OR_KEYWORD and places.get(name) != place
        if now is None or is_moved or (now.kind, now.default) != (was.kind, was.default):
            yield name
    yield from (name for name, now in new.items() if name not in old and now.default is now.empty)


def imported_names(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).startswith(("nncomplexity.", "writers.")):
            path = re.match(r"[\w.]+", ast.unparse(node.func))[0]
            yield "nncomplexity." + path.removeprefix("nncomplexity.")


def undocumented(code):
    ours = {name for name in imported_names(code) if name.startswith("nncomplexity.")}
    return {name.removeprefix("nncomplexity.") for name in ours} - set(SIGNATURES)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_documented_name_keeps_its_path_and_its_signature(name):
    actual = pkgutil.resolve_name(f"nncomplexity.{name}")
    if SIGNATURES[name] is not None:
        assert list(broken_promises(SIGNATURES[name], actual)) == []


@pytest.mark.parametrize(
    ("actual", "broken"),
    [
        (lambda a, b=1, c=2, *, d=3: None, []),
        (lambda a, b=2: None, ["b"]),
        (lambda a, c=2, b=1: None, ["b"]),
        (lambda a, *, b=1: None, ["b"]),
        (lambda a: None, ["b"]),
        (lambda a, b=1, *, c: None, ["c"]),
    ],
)
def test_only_a_change_that_breaks_a_caller_is_flagged(actual, broken):
    assert list(broken_promises("a, b=1", actual)) == broken


def test_the_package_exports_the_pinned_names_and_the_manual_has_each():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert set(nncomplexity.__all__) == {name for name in SIGNATURES if "." not in name} - {"writers"}
    assert [name for name in SIGNATURES if not re.search(rf"\b{name.rpartition('.')[2]}\b", manual)] == []


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("*.md")), ids=lambda page: page.name)
def test_the_manual_uses_only_pinned_names(page):
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        assert undocumented(code) == set()


@pytest.mark.parametrize("file", sorted((ROOT / "examples").rglob("*.py")), ids=lambda file: file.name)
def test_the_examples_use_only_pinned_names(file):
    assert undocumented(file.read_text(encoding="utf-8")) == set()


def test_an_internal_name_is_noticed():
    code = "from nncomplexity.support import machine\nimport nncomplexity.cli\nwriters.json_bytes(1)"
    assert undocumented(code) == {"support.machine", "cli", "writers.json_bytes"}
