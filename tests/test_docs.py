"""The docs' commands run, their links lead somewhere, and generated files are up to date."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import jsonschema
import pytest
import tomli

import nncomplexity
from docs import generate

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def fenced(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for folder in ("examples", "fixtures"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # For `-- python`.


@pytest.mark.parametrize("page", [page for page in PAGES if fenced(page, "sh")], ids=lambda page: page.name)
def test_commands_run(page, cli, checkout):
    for line in "".join(fenced(page, "sh")).replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        if program == "nncomplexity":
            result = cli(*arguments)
            assert result.exit_code == 0, (line, result.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_stands_where_it_is_not_run(page):
    assert not re.findall(r"^nncomplexity .*", "".join(fenced(page, "text")), re.M)


def test_the_tutorial_names_the_width_that_fits():
    def kmac_per_pixel(width):
        return 9 * (2 * width + width**2) * (136 / 128) ** 2 / 1000

    largest = max(width for width in range(24, 49, 8) if kmac_per_pixel(width) <= 17)
    assert f"`width={largest}` is the largest" in (ROOT / "docs" / "tutorial.md").read_text("utf-8")


def test_the_index_names_every_page_and_the_manual_stays_short():
    index = (ROOT / "docs" / "index.md").read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"({page.name})" not in index] == ["index.md"]
    assert sum(len(re.findall(r"\S*\w\S*", page.read_text("utf-8"))) for page in PAGES) < 20_000


def test_the_python_example_runs(checkout):
    exec(fenced(ROOT / "docs" / "python.md", "python")[0])
    assert nncomplexity.load_report("build/luma.json").models[0].macs == 136 * 136 * 9 * (16 + 256 + 16)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_generated_files_are_up_to_date():
    stale = [path.name for path, text in generate.generated().items() if path.read_text("utf-8") != text]
    assert stale == [], "Run: python -m docs.generate"


def test_every_standard_operator_has_a_rule_or_a_body():
    assert generate.operators_without_rule_or_body() == []


def schema(name):
    return json.loads((ROOT / "docs" / "schemas" / f"{name}.schema.json").read_text("utf-8"))


def test_the_schemas_describe_real_files():
    proposal = ROOT / "examples" / "proposal.toml"
    jsonschema.validate(nncomplexity.profile(proposal).to_dict(), schema("report"))
    jsonschema.validate(tomli.loads(proposal.read_text("utf-8")), schema("proposal"))
    jsonschema.validate(tomli.loads(fenced(ROOT / "docs" / "proposals.md", "toml")[0]), schema("proposal"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"models": {"luma": {"path": "luma.onnx", "blok": "8x8"}}}, schema("proposal"))
