"""The coded size of weights: tensor by tensor, in all, and against quality."""

from collections.abc import Iterator, Sequence
from math import inf

from nncomplexity.document import Block, Cell, Document, Missing, Number, Table
from nncomplexity.graph import shape_text
from nncomplexity.report.coded import IDENTICAL_PSNR, Compression, Quality, TensorSize, Trial, step_text
from nncomplexity.views.plots import Series, line_plot

NOTHING = Missing("–")
SIZE_COLUMNS = ("Parameters", "Bytes", "Bits/parameter", "Entropy (bytes)", "zstd (bytes)")


def compression_document(result: Compression) -> Document:
    blocks: list[Block] = [_tensors(result)] if result.tensors else []
    if result.quality and result.quality.trials:
        blocks += _search(result, result.quality)
    return Document(f"Coded size of {result.name}", [*blocks, _summary(result)])


def _tensors(result: Compression) -> Table:
    parameters = [tensor for tensor in result.tensors if tensor.parameter]
    rows = [
        [
            tensor.name,
            shape_text(tensor.shape),
            step_text(tensor.step) if tensor.step else "lossless",
            *_sizes([tensor]),
            _small(tensor.mse),
        ]
        for tensor in parameters
    ]
    rows.append(["All parameters", "", "", *_sizes(parameters), _small(result.mse)])
    header = ["Tensor", "Shape", "Step", *SIZE_COLUMNS, "MSE"]
    note = "Entropy is the first-order entropy of each tensor's integers, without the cost of sending "
    note += "their histogram. zstd packs the same integers."
    if any(tensor.entropy_bytes is None for tensor in parameters):
        note += " In their totals, a tensor that is kept as it is counts with its own bytes."
    return Table("By tensor", header, rows, [note], frozenset({len(rows) - 1}))


def _sizes(tensors: Sequence[TensorSize]) -> list[Cell]:
    elements, coded = sum(t.elements for t in tensors), sum(t.coded_bytes for t in tensors)
    entropy = sum(t.coded_bytes if t.entropy_bytes is None else t.entropy_bytes for t in tensors)
    zstd = sum(t.coded_bytes if t.zstd_bytes is None else t.zstd_bytes for t in tensors)
    has_integers = any(tensor.entropy_bytes is not None for tensor in tensors)
    return [
        Number(elements),
        Number(coded),
        Number(8 * coded / elements, 3) if elements else NOTHING,
        Number(entropy) if has_integers else NOTHING,
        Number(zstd) if has_integers else NOTHING,
    ]


def _small(value: float) -> str:
    return f"{value:.3e}" if value else "0"


def _quality(value: float | None) -> Cell:
    if value is None:
        return Missing("not finite")
    return Number(value, 2 if abs(value) >= 10 else 4) if abs(value) >= 0.01 else _small(value)


def _summary(result: Compression) -> Table:
    others = [tensor for tensor in result.tensors if not tensor.parameter]
    parts = {
        "parameters": sum(tensor.coded_bytes for tensor in result.tensors if tensor.parameter),
        f"{len(others):,} other tensors, kept exactly": sum(tensor.coded_bytes for tensor in others),
        "ONNX graph": result.graph_bytes,
    }
    parts["names, shapes and checksums"] = result.coded_bytes - sum(parts.values())
    rows: list[list[Cell]] = [["Coded size (bytes)", Number(result.coded_bytes)]]
    rows += [[f"of which {part}", Number(size)] for part, size in parts.items() if size]
    if result.bits_per_parameter is not None and result.ratio is not None:
        rows.append(["Bits per parameter", Number(result.bits_per_parameter, 3)])
        rows.append([f"Ratio to the original {result.original_bytes:,} bytes", Number(result.ratio, 2)])
    rows += [["Quantisation", ", ".join(_method(result))], ["MSE of the parameters", _small(result.mse)]]
    notes = list(result.notes)
    if quality := result.quality:
        rows.append([quality.metric, _quality(quality.value)])
        for what, value in (("of the original", quality.original), ("asked for", quality.at_least)):
            if value is not None:
                rows.append([f"{quality.metric} {what}", _quality(value)])
        notes.append(f"{quality.metric}: {quality.method}")
    notes.append(
        f"DeepCABAC with {result.contexts} contexts. The stream is not an ISO/IEC 15938-17 bitstream."
    )
    return Table("In all", [], rows, notes, frozenset({0}))


def _method(result: Compression) -> Iterator[str]:
    if result.fineness is not None:
        yield f"DC-v1, S = {result.fineness:g}"
    else:
        yield f"step {step_text(result.step)}" if result.step else "none (lossless)"
    if result.rate_weight:
        yield f"λ = {result.rate_weight:.4g}"
    if result.trellis:
        yield "trellis"


def _search(result: Compression, quality: Quality) -> Iterator[Block]:
    trials = sorted(quality.trials, key=lambda trial: trial.coded_bytes)
    chosen = next(trial for trial in trials if trial.holds)
    rows = [
        [
            Number(trial.coded_bytes),
            _quality(trial.quality),
            step_text(trial.step) if trial.step else Number(trial.fineness or 0),
            Number(trial.rate_weight, 3),
            "chosen" if trial is chosen else "holds" if trial.holds else "too low",
        ]
        for trial in trials
    ]
    header = ["Bytes", quality.metric, "Step" if result.fineness is None else "S", "λ", "Verdict"]
    yield Table("Streams tried", header, rows, strong_rows=frozenset({trials.index(chosen)}))
    # An output that is identical has no place on a PSNR axis.
    top = IDENTICAL_PSNR if quality.original is None else inf
    drawn = [trial for trial in trials if trial.quality is not None and trial.quality < top]
    series = [
        _series("λ = 0", [trial for trial in drawn if not trial.rate_weight]),
        _series("best with λ > 0", _frontier([trial for trial in drawn if trial.rate_weight])),
        _series("chosen", [trial for trial in drawn if trial is chosen]),
    ]
    if quality.at_least is not None:
        ends = [trial.coded_bytes / 1000 for trial in (trials[0], trials[-1])]
        series.append(Series("asked for", ends, [quality.at_least] * 2))
    series = [line for line in series if line.x]
    yield line_plot("Quality against size", "Coded size (kB)", quality.metric, series, markers=True)


def _frontier(trials: Sequence[Trial]) -> list[Trial]:
    """Those that no smaller one equals."""
    kept: list[Trial] = []
    for trial in trials:
        if not kept or (trial.quality or 0) > (kept[-1].quality or 0):
            kept.append(trial)
    return kept


def _series(name: str, trials: Sequence[Trial]) -> Series:
    return Series(
        name, [trial.coded_bytes / 1000 for trial in trials], [trial.quality or 0 for trial in trials]
    )
