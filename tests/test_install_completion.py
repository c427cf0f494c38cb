"""Shell completion, asked in the way that each shell's script asks."""

import re

import pytest
from click.testing import CliRunner

from nncomplexity.cli.main import main

pytestmark = pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
TAKE_FILES = ["report", "check", "init", "diff", "diff a.onnx", "compress", "decompress", "quality"]


def offers(shell, line):
    """Pairs of a kind and a word. The kind "file" leaves the listing to the shell."""
    words = ["nncomplexity", *line.split(" ")]
    request = {
        "_NNCOMPLEXITY_COMPLETE": f"{shell}_complete",
        "COMP_WORDS": " ".join(words),
        "COMP_CWORD": words[-1] if shell == "fish" else str(len(words) - 1),
    }
    result = CliRunner().invoke(main, env=request, prog_name="nncomplexity", catch_exceptions=False)
    assert result.exit_code == 0
    return re.findall(r"^(plain|file|dir)[,\n](\S+)", result.stdout, re.M)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("re", ["report", "results"]),
        ("report model.onnx --exte", ["--extension"]),
        ("report model.onnx --format mark", ["markdown"]),
    ],
)
def test_commands_options_and_choices(shell, line, words):
    assert offers(shell, line) == [("plain", word) for word in words]


@pytest.mark.parametrize("before", [*TAKE_FILES, "report -o", "report --weights", "results --anchor"])
def test_file_names(shell, before):
    assert offers(shell, f"{before} mod") == [("file", "mod")]
