"""The complexity fields of H.274's post-filter characteristics message, as VTM configuration lines."""

from math import ceil

from nncomplexity.document import Block, Code, Paragraph
from nncomplexity.report.complexity import ModelReport, Report, widest_precision

TITLE = "H.274 post-filter complexity (VTM configuration)"
INTEGER, FLOATING, BINARY = range(3)
"""The values of ParameterTypeIdc."""


def complexity_fields(model: ModelReport) -> dict[str, int] | None:
    """None unless every figure behind them is known."""
    per_pixel = model.exact_macs_per_pixel
    precision = widest_precision([model])
    if per_pixel is None or not model.exact or precision is None:
        return None
    kind = FLOATING if precision.is_float else BINARY if precision.bits == 1 else INTEGER
    length = max((precision.bits - 1).bit_length() - 3, 0)
    return {
        "ComplexityInfoPresentFlag": 1,
        "ParameterTypeIdc": kind,
        **({} if kind == BINARY else {"Log2ParameterBitLengthMinus3": length}),
        "NumParametersIdc": max(model.parameters.bit_length() - 11, 1),
        # The per-pixel figure bounds the MACs per sample in every chroma format.
        "NumKmacOperationsIdc": max(ceil(per_pixel / 1000), 1),
        "TotalKilobyteSize": -(-model.parameter_bits // 8000),
    }


def h274_block(report: Report) -> Block:
    """Each model is one filter, numbered in the proposal's order."""
    lines = []
    for index, model in enumerate(report.models):
        fields = complexity_fields(model)
        lines.append(f"# {model.name}{'' if fields else ': not known without exact per-pixel figures'}")
        lines += [f"SEINNPFC{name}{index}: {value}" for name, value in (fields or {}).items()]
    if len(lines) == len(report.models):
        return Paragraph("The H.274 complexity fields need exact per-pixel figures.")
    return Code(TITLE, lines)
