"""The words for the "Border handling" row."""

from nncomplexity.report.border import Border
from nncomplexity.report.geometry import Geometry
from nncomplexity.support.sizes import Size

PADDING_NAMES = {
    "zeros": "zeros",
    "constant": "a constant",
    "reflect": "reflection",
    "edge": "edge replication",
    "wrap": "wrap-around",
    "copied": "copied samples",
    "pooling": "pooling past the edge",
}


def border_text(border: Border, geometry: Geometry) -> str:
    return " ".join(filter(None, [_padding(border), _field(border, geometry), _blocks(border, geometry)]))


def _padding(border: Border) -> str:
    modes = [
        f"{PADDING_NAMES.get(mode, mode)} ({layers:,} layer{'s' * (layers > 1)})"
        for mode, layers in border.padding.items()
    ]
    # Past an unknown operator, layers have no shapes and their padding is not seen.
    found = " found" if border.reach == "unknown" else ""
    return f"Padding{found}: {', '.join(modes)}." if modes else f"No padding{found}."


def _field(border: Border, geometry: Geometry) -> str:
    if border.receptive_field is None:
        return f"Receptive field: {border.reach}, because {border.cause}."
    unit = "luma samples" if border.in_luma else "input positions"
    if geometry.output_picture != geometry.picture:
        unit += " of the input"
    widest = ", for the output that reads most" if len(geometry.output_shapes) > 1 else ""
    bound = "" if border.exact else "at most "
    return f"Receptive field: {bound}{Size(*border.receptive_field)} {unit}{widest}."


def _blocks(border: Border, geometry: Geometry) -> str:
    if border.blocks is None or geometry.block is None:
        if border.reach != "local":
            return ""
        if border.extension is None:
            return f"Blocks may not give the whole-picture output, because {border.cause}."
        return f"To give the whole-picture output, blocks need {_needs(border, None)}."
    blocks = f"{Size(*geometry.block)} blocks with {_extension(geometry.extension)}"
    if border.blocks == "equal":
        edge = ", away from the picture's edge" if border.margin and border.padding else ""
        return f"{blocks} give the whole-picture output{edge}."
    if border.blocks == "unknown":
        verdict = f"Whether {blocks} give the whole-picture output cannot be told"
    else:
        verdict = f"{blocks} do not give the whole-picture output"
    if border.reach != "local":
        return f"{verdict}."
    if border.extension is None:
        return f"{verdict}, because {border.cause}."
    if border.blocks == "misaligned":
        verdict += ", because they shift the network's sampling grid"
    return f"{verdict}; {_needs(border, geometry.block)} would."


def _needs(border: Border, block: tuple[int, int] | None) -> str:
    width, height = border.alignment or (1, 1)
    extension = _extension(border.extension)
    if (width, height) == (1, 1) or (block and block[0] % width == block[1] % height == 0):
        return extension
    multiple = width if width == height else Size(width, height)
    return f"{extension} and a block size that is a multiple of {multiple}"


def _extension(samples: int | None) -> str:
    return f"an extension of {samples}" if samples else "no extension"
