import re
from pathlib import Path

import pytest

from nncomplexity.frontends.sources import TORCH_ENDINGS

HOOK = (Path(__file__).parents[1] / ".pre-commit-hooks.yaml").read_text(encoding="utf-8")
FILES = re.compile(HOOK.partition("files: ")[2].splitlines()[0])


@pytest.mark.parametrize("ending", [".onnx", ".sadl", ".toml", *TORCH_ENDINGS])
def test_the_pre_commit_hook_fires_on_every_kind_of_model(ending):
    assert FILES.search(f"models/filter{ending}") and not FILES.search(f"filter{ending}.md")
