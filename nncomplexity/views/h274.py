"""The complexity fields of H.274's post-filter characteristics message, as VTM configuration lines."""

from math import ceil

from nncomplexity.document import Block, Code, Paragraph
from nncomplexity.graph.tensors import parse_precision
from nncomplexity.report.complexity import ModelReport, Report

TITLE = "H.274 post-filter complexity (VTM configuration)"
INTEGER, FLOATING, BINARY = range(3)
"""The values of ParameterTypeIdc."""


def complexity_fields(model: ModelReport) -> dict[str, int] | None:
    """None unless every figure behind them is known."""
    per_pixel = model.exact_macs_per_pixel
    # Reports from before `parameters_by_precision` know the weights alone.
    names = model.parameters_by_precision or model.weights_by_precision
    types = [parse_precision(name, "The saved precision") for name in names]
    if per_pixel is None or not model.exact or not types:
        return None
    bits = max(each.bits for each in types)
    kind = FLOATING if any(each.is_float for each in types) else BINARY if bits == 1 else INTEGER
    length = max((bits - 1).bit_length() - 3, 0)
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
