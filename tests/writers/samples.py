"""Documents that all writers' tests share, and the programs that read their files."""

import io
import shutil
import subprocess

import pytest
from PIL import Image

from nncomplexity.document import Bullets, Code, Document, Figure, Heading, Missing, Number, Paragraph, Table

NAME = "=1+1 <img src=x> a_b&c"
INFERENCE = Table(
    "Network Information in Inference Stage",
    (),
    [
        ("Mandatory", "Model", NAME),
        ("Mandatory", "GPU Type", Missing("set gpu_type", required=True)),
        ("Mandatory", "kMAC/pixel", Number(16.8973, 2, lower_bound=True)),
        ("Optional", "Mem.T", Number(3.25, 2, "MB")),
        ("Optional", "Border handling", Missing("not stated")),
    ],
    ["The divisor is 128×128."],
    grouped=True,
)
LAYERS = Table(
    "Layers",
    ("Layer", "MACs", "Change"),
    [
        ("conv10", Number(900), Number(-1.256, 2, "%", signed=True)),
        ("conv9", Number(276_846_336), Number(0.5, 2, "%", signed=True)),
        ("custom", Missing("unknown"), ""),
        ("conv2", Number(10_000), Number(12.0, 2, "%", signed=True)),
        ("Total", Number(276_857_236, lower_bound=True), ""),
    ],
    strong_rows=frozenset([4]),
    sortable=True,
)
SHOWN_LAYERS = [
    ["Layer", "MACs", "Change"],
    ["conv10", "900", "-1.26%"],
    ["conv9", "276,846,336", "+0.50%"],
    ["custom", "unknown", ""],
    ["conv2", "10,000", "+12.00%"],
    ["Total", "≥ 276,857,236", ""],
]
DOCUMENT = Document("Complexity", [Paragraph("Incomplete.", warning=True), INFERENCE, LAYERS])


def everywhere(text):
    """A document with `text` in each of the 11 places that hold text."""
    table = Table(text, [text, "x"], [[text, "y"]], [text])
    return Document(text, [Heading(text), Paragraph(text), table, Bullets(text, [text]), Code(text, [text])])


def long_table(rows):
    return Table("Long", ("Name", "Value"), [(f"row{n}", Number(n)) for n in range(rows)], sortable=True)


def figure(title="Diagram", size=(300, 200)):
    def draw(format):
        if format == "svg":
            return b'<svg xmlns="http://www.w3.org/2000/svg" width="30" height="20"/>'
        content = io.BytesIO()
        Image.new("RGB", size, "teal").save(content, format, dpi=(100, 100))
        return content.getvalue()

    return Figure(title, draw)


def run(program, *arguments, folder):
    """What the program prints. Skips the test where it is not installed."""
    path = shutil.which(program) or pytest.skip(f"needs {program}")
    done = subprocess.run(
        [path, *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=180,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def libreoffice(path, target):
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    run("soffice", profile, "--headless", "--convert-to", target, path.name, folder=path.parent)
