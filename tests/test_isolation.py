"""Nothing that one call sets up reaches the next, and a fault of our own has an exit code of its own."""

import pytest
from click.testing import CliRunner

from nncomplexity import profile
from nncomplexity.cli.main import main
from nncomplexity.counters import count

FILTER = "fixtures/models/luma_filter.onnx"
RULE = """
import nncomplexity

@nncomplexity.register_rule("Conv")
def conv(shapes, attributes):
    return nncomplexity.Cost(outputs=[(1, shapes[1][0], *shapes[0][2:])], convolution=1)
"""


@pytest.mark.parametrize("is_imported", [False, True])
def test_rules_belong_to_their_call(tmp_path, monkeypatch, is_imported):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shared_rules.py").write_text(RULE)
    (tmp_path / "rules.py").write_text("import shared_rules" if is_imported else RULE)
    for _ in range(2):
        ruled = profile(FILTER, input="8x8", convention="core", rules=tmp_path / "rules.py")
        assert (ruled.models[0].macs, ruled.models[0].rules) == (3, ["Conv"])
        assert "own rules counted Conv" in str(ruled)
        plain = profile(FILTER, input="8x8", convention="core").models[0]
        assert (plain.macs, plain.rules) == (8 * 8 * 9 * (16 + 256 + 16), [])


def test_a_fault_of_our_own_exits_4(monkeypatch):
    monkeypatch.setattr(count, "find_parameters", lambda flow: None + 1)
    result = CliRunner().invoke(main, ["report", FILTER, "--input", "8x8"])
    assert result.exit_code == 4
    assert "fault in nncomplexity" in result.stderr
