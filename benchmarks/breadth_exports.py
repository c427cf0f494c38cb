"""A module's ONNX files for the breadth sweep: from both exporters, the optimiser and the quantiser."""

import argparse
from collections.abc import Collection, Iterator
from pathlib import Path

EXPORTERS = ("torchscript", "dynamo")
FORMS = (*EXPORTERS, "optimised", "dynamic-int8", "QDQ-int8", "QOperator-int8")
OLD_OPSET = 17
"""It has no Gelu, Mish or GroupNormalization, so the exporter spells them out."""


def exports(module, args, stem: Path, forms: Collection[str]) -> Iterator[tuple[str, Path | None]]:
    """Each form's file, or None if the other tools could not make one. Either is kept for the next run."""
    import onnxruntime
    import torch
    from onnxruntime import quantization

    def complementary_error_function(graph, x):
        return graph.op("Sub", graph.op("Constant", value_t=torch.tensor(1.0)), graph.op("Erf", x))

    torch.onnx.register_custom_op_symbolic("aten::erfc", complementary_error_function, 13)  # Codecs use it.
    traced = Path(f"{stem}.torchscript.onnx")

    def optimise(path):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = str(path), 3
        onnxruntime.InferenceSession(traced, options, providers=["CPUExecutionProvider"])

    def quantise(path, form):
        session = onnxruntime.InferenceSession(traced, providers=["CPUExecutionProvider"])
        tensors = [t for each in args for t in (each if isinstance(each, list) else [each])]
        feeds = [
            {
                each.name: torch.as_tensor(t).numpy()
                for each, t in zip(session.get_inputs(), tensors, strict=False)
            }
        ]
        reader = argparse.Namespace(get_next=lambda: feeds.pop() if feeds else None)
        quantization.quantize_static(traced, path, reader, quant_format=form)

    makers = {
        "torchscript": lambda path: torch.onnx.export(
            module, args, path, dynamo=False, opset_version=OLD_OPSET
        ),
        "dynamo": lambda path: torch.onnx.export(module, args, path, external_data=False, verbose=False),
        "optimised": optimise,
        "dynamic-int8": lambda path: quantization.quantize_dynamic(traced, path),
        "QDQ-int8": lambda path: quantise(path, quantization.QuantFormat.QDQ),
        "QOperator-int8": lambda path: quantise(path, quantization.QuantFormat.QOperator),
    }
    module.eval()
    for form in (each for each in FORMS if each in forms):
        path, failure, draft = (
            Path(f"{stem}.{form}.{ending}") for ending in ("onnx", "failed", "draft.onnx")
        )
        if not path.exists() and not failure.exists():
            try:
                makers[form](draft)
                draft.replace(path)
            except Exception as error:
                failure.write_text(repr(error), encoding="utf-8")
        yield form, path if path.exists() else None


def is_valid(path: Path) -> bool:
    """An exporter can write a file that no runtime loads."""
    import onnxruntime

    try:
        onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except Exception:
        return False
    return True
