"""What `results` is asked for, and the way back from its saved answer."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from nncomplexity.report.results import SCHEMA, Results
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import named_path, read_versioned


class ResultsSpec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The options of `results`, and a proposal's `[results]` table."""

    anchor: str
    test: str
    configuration: str | None = None
    columns: str | dict[str, str] = ""
    metrics: str | list[str] = []
    yuv_weights: str | None = None
    anchor_bitstreams: str | None = None
    test_bitstreams: str | None = None
    pattern: str | list[str] = []
    sequences: str | list[str] = []
    qps: list[int] = []
    classes: dict[str, list[str]] = {}
    overall: str | list[str] = []
    clock: Literal["user", "elapsed"] = "user"
    ms_ssim_scale: Literal["db", "linear"] = "db"
    gpu_time: str | None = None
    environment: str | None = None
    anchor_environment: str | None = None
    parallel_coding: bool | None = None
    plots: bool | None = None
    points: bool | None = None

    def files(self, folder: Path) -> list[Path]:
        """The anchor and the test."""
        return [source_of(name, folder)[0] for name in (self.anchor, self.test)]


def as_fields(options: Mapping[str, Any], where: str = "--") -> dict[str, Any]:
    """Options as they are typed on the command line, which `[results]` takes too."""
    from nncomplexity.ctc.names import listed

    fields = dict(options)
    if "class" in fields and "classes" not in fields:
        fields["classes"] = fields.pop("class")
    if isinstance(qps := fields.get("qps"), str):
        try:
            fields["qps"] = [int(qp) for qp in listed(qps.replace(" ", ","))]
        except ValueError:
            raise InputError(f"{where}qps '{qps}' is not a list of QPs. Write it like 22,27,32,37.") from None
    if isinstance(classes := fields.get("classes"), str | tuple | list):
        pairs = [str(each).partition("=") for each in ([classes] if isinstance(classes, str) else classes)]
        fields["classes"] = members = {name.strip(): listed(text) for name, _, text in pairs}
        if not all(members) or not all(members.values()):
            raise InputError(f"{where}class needs a name and its sequences. Write it like UVG=Beauty,Jockey.")
    if isinstance(columns := fields.get("columns"), tuple | list):
        fields["columns"] = ",".join(map(str, columns))
    return fields


def source_of(name: str, folder: Path) -> tuple[Path, str | None]:
    """A path, and the sheet of `book.xlsx:Sheet`."""
    in_workbook = re.fullmatch(r"(?i)(.*\.xls[xm]):([^/\\:]+)", name)
    return (
        (named_path(in_workbook[1], folder), in_workbook[2])
        if in_workbook
        else (named_path(name, folder), None)
    )


def load_results(path: str | os.PathLike[str]) -> Results:
    """Read what `results -o FILE.json` wrote."""
    return read_versioned(Path(path), Results, SCHEMA, "saved results", "Give --anchor and --test instead.")
