"""Proposal files with made-up results and training."""

from nncomplexity.ctc.sequences import CLASSES
from tests.onnx_models import FIXTURES

SAVINGS = {"A1": 1, "A2": 2, "B": 3, "C": 4, "D": 5, "E": 6, "F": 7}
"""In percent, for each sequence of the class."""


def with_results(folder, files, more="", classes=SAVINGS):
    """The models are named m0, m1 and so on. `more` joins [results]."""
    for side in ("anchor", "test"):
        lines = ["configuration,sequence,qp,kbps,y_psnr"]
        for name in classes:
            factor = 1 - SAVINGS[name] / 100 * (side == "test")
            lines += [
                f"{configuration},{sequence},{qp},{factor * 2 ** (16 - qp / 5)},{60 - qp / 2}"
                for configuration in ("AI", "RA")
                if (configuration, name) != ("RA", "E")
                for sequence in CLASSES[name]
                for qp in (22, 27, 32, 37, 42)
            ]
        (folder / f"{side}.csv").write_text("\n".join(lines))
    (folder / "losses.csv").write_text("epoch,loss\n" + "".join(f"{n},{1 / n}\n" for n in range(1, 30)))
    models = "".join(
        f'[models.m{number}]\npath = "{FIXTURES.as_posix()}/{name}.onnx"\n'
        for number, name in enumerate(files)
    )
    (folder / "proposal.toml").write_text(
        f"""input = "4K"
            block = "128x128"
            extension = 8
            {models}
            [training]
            curve = "{(folder / "losses.csv").as_posix()}"
            [results]
            anchor = "{(folder / "anchor.csv").as_posix()}"
            test = "{(folder / "test.csv").as_posix()}"
            {more}"""
    )
    return folder / "proposal.toml"
