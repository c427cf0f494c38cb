import pytest

from tests.onnx_models import convolution, model, saved

MODELS = """input = "4K"
[models.small]
path = "small.onnx"
planes = "luma"
[models.large]
path = "large.onnx"
planes = "luma"
[models.chroma]
path = "chroma.onnx"
planes = "chroma"
pack = 2
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a proposal beside three models of 8, 20 and 1 MACs per pixel, in the working folder."""
    monkeypatch.chdir(tmp_path)
    for variable in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(variable, raising=False)
    for name, width in (("small", 4), ("large", 10)):
        text = '["expand"] a = Conv (x, up)  ["reduce"] y = Conv (a, down)'
        weights = {"up": (width, 1, 1, 1), "down": (1, width, 1, 1)}
        saved(model("(float[N,1,H,W] x) => (float[] y)", text, **weights), tmp_path / f"{name}.onnx")
    saved(convolution(2, 2), tmp_path / "chroma.onnx")

    def write_proposal(tail="", head="", models=MODELS):
        (tmp_path / "p.toml").write_text(f"{head}\n{models}\n{tail}\n", encoding="utf-8")
        return "p.toml"

    return write_proposal
