"""The built package is whole, works without any extra, and declares what it imports."""

import ast
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import tomli

ROOT = Path(__file__).parent.parent
PROJECT = tomli.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
OWN = {"nncomplexity", "benchmarks", "docs", "examples", "fixtures", "networks", "tests"}
# The benchmarks skip these by name where they are absent.
OPTIONAL_PEERS = {"compressai", "nncodec", "spandrel", "timm", "transformers"}
OPTIONAL_PEERS |= {"mutmut", "thop", "torchprofile", "torchscan"}
LAUNCHER = """
import sys, warnings
from importlib.machinery import PathFinder
folder, hidden, *arguments = sys.argv[1:]
sys.path.insert(0, folder)

class Hiding(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in hidden.split() else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
warnings.filterwarnings("error", category=EncodingWarning, module="nncomplexity")
from nncomplexity.cli import main
assert main.__file__.startswith(folder)
main.main(arguments)
"""


def normalised(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


@pytest.fixture(scope="module")
def modules_of():
    """The top-level modules that some requirements bring."""
    owners = importlib.metadata.packages_distributions()

    def modules(*groups):
        wanted = {normalised(requirement) for group in groups for requirement in group}
        return {module for module, names in owners.items() if wanted & set(map(normalised, names))}

    return modules


def build(kind, source, folder):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder], cwd=source, check=True
    )
    [built] = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The contents of a wheel that was built from the sdist."""
    folder = tmp_path_factory.mktemp("build") / "with spaces"
    with tarfile.open(build("sdist", ROOT, folder / "sdist")) as sdist:
        sdist.extraction_filter = lambda member, _: member  # It is our own. Python 3.11.2 has no `filter=`.
        sdist.extractall(folder / "source")
    [source] = (folder / "source").iterdir()
    with zipfile.ZipFile(build("wheel", source, folder / "wheel")) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def bare(unpacked, modules_of, tmp_path):
    """Runs the wheel's command outside the checkout, with no extra, on a console that is not UTF-8."""
    hidden = modules_of(*EXTRAS.values()) - OWN
    hidden -= {"lxml", "ml_dtypes"}  # python-docx and onnx bring them.
    shutil.copy(ROOT / "fixtures" / "models" / "luma_filter.onnx", tmp_path / "my filter.onnx")
    shutil.copy(ROOT / "fixtures" / "models" / "networks.py", tmp_path)
    python = [sys.executable, "-X", "warn_default_encoding", "-c", LAUNCHER, unpacked, " ".join(hidden)]

    def run(*arguments):
        return subprocess.run(
            [*python, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONIOENCODING": "cp1252"},
            capture_output=True,
            encoding="cp1252",
        )

    return run


def files_under(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files if not path.name.startswith(".")}


def test_the_wheel_holds_the_whole_package_and_nothing_else(unpacked):
    assert files_under(unpacked / "nncomplexity") == files_under(ROOT / "nncomplexity")
    assert [path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"] == ["nncomplexity"]


def test_the_main_job_needs_no_extra(bare, tmp_path):
    job = ["report", "my filter.onnx", "--input", "4K", "--block", "128x128", "--extension", "4"]
    shown = bare(*job)
    assert shown.returncode == 0 and "kMAC/pixel" in shown.stdout, shown.stderr

    endings = ["json", "html", "docx", "xlsx", "tex", "csv", "md"]
    written = bare(*job, *(f"--output=my report.{ending}" for ending in endings))
    assert written.returncode == 0, written.stderr
    assert all((tmp_path / f"my report.{ending}").stat().st_size for ending in endings)
    report = json.loads((tmp_path / "my report.json").read_bytes())
    assert report["models"][0]["macs"] == 136 * 136 * 9 * (16 + 256 + 16)


@pytest.mark.parametrize(
    ("extra", "package", "code", "arguments"),
    [
        ("torch", "torch", 2, ["report", "networks.py:codec_decoder"]),
        ("cpu", "onnxruntime", 3, ["report", "my filter.onnx", "--probe"]),
        ("plots", "pygraphviz", 2, ["report", "my filter.onnx", "-o", "filter.svg"]),
        ("coding", "numba", 2, ["report", "my filter.onnx", "--coded-size"]),
    ],
)
def test_a_missing_extra_is_named(bare, extra, package, code, arguments):
    result = bare(*arguments, "--input", "64x64")
    message = " ".join((result.stdout + result.stderr).split())
    assert result.returncode == code, message
    assert f"needs {package}" in message and f"'{extra}' extra" in message
    advised = re.findall(r'"(\S+)"', re.search(r'pip install(?: "\S+")+', message)[0])
    assert set(map(normalised, advised)) == set(map(normalised, EXTRAS[extra]))


def imported_by(*folders):
    names = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - OWN


def test_every_import_is_declared(modules_of):
    for_users = modules_of(PROJECT["dependencies"], *(EXTRAS[name] for name in EXTRAS if name != "dev"))
    for_developers = for_users | modules_of(EXTRAS["dev"])
    assert imported_by("nncomplexity") - for_users == set()
    assert imported_by("docs", "examples", "fixtures", "tests") - for_developers == set()
    assert imported_by("benchmarks") - for_developers - OPTIONAL_PEERS == set()
