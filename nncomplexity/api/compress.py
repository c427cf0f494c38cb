"""`compress` and `decompress`: the coded size of a network's weights, by DeepCABAC."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nncomplexity.api.result import Shown
from nncomplexity.deepcabac import codec, job
from nncomplexity.deepcabac.container import DamagedError, Stream, unpack
from nncomplexity.deepcabac.job import Request, Source
from nncomplexity.deepcabac.tensor_files import contents_by_name, read_arrays, safetensors_of
from nncomplexity.document import Document
from nncomplexity.frontends.arrays import array_of
from nncomplexity.frontends.weight_files import read_weights
from nncomplexity.graph.weights import Array
from nncomplexity.options import Options, make_options
from nncomplexity.report.base import plain_data
from nncomplexity.report.coded import Compression
from nncomplexity.support.errors import InputError
from nncomplexity.support.files import read_bytes, refuse_overwriting, write_atomically
from nncomplexity.views.compression import compression_document
from nncomplexity.writers import FORMAT_OF_ENDING

File = str | os.PathLike[str]
PerWeight = File | Mapping[str, Any]
COUNTING_OPTIONS = ("convention", "sparse", "precision", "fps")
WEIGHT_ENDINGS = (".safetensors", ".npz", ".pt", ".pth", ".ckpt", ".bin", ".tar")
MODEL_ENDINGS = (".onnx", ".sadl", ".py", ".safetensors", ".npz", ".pt", ".pth", ".pt2", ".ckpt")


@dataclass(frozen=True)
class Compressed(Shown):
    """A stream, and its figures."""

    content: bytes = field(repr=False)
    summary: Compression = field(repr=False)
    sources: Sequence[Path] = field(default=(), repr=False)

    def save(self, *paths: File, **layout: Any) -> None:
        """Write the stream, or the tables or the plot if the ending names such a format (.md, .svg, …)."""
        refuse_overwriting(map(Path, paths), self.sources)
        for path in map(Path, paths):
            if names_a_stream(path):
                write_atomically(path, self.content)
            else:
                super().save(path)

    def _data(self) -> Compression:
        return self.summary

    def _document(self, format: str, **layout: Any) -> Document:
        return compression_document(self.summary)

    def to_dict(self) -> dict[str, Any]:
        return plain_data(self.summary)

    def __repr__(self) -> str:
        return f"<Compressed {self.summary.name}: {len(self.content):,} bytes>"


def names_a_stream(path: Path) -> bool:
    """Every ending does that is not a table's or a figure's. A model's ending is refused."""
    if path.suffix.lower() in MODEL_ENDINGS:
        raise InputError(f"A coded stream is not a {path.suffix} file. Name it {path.with_suffix('.dcb')}.")
    return path.suffix.lower() not in FORMAT_OF_ENDING


def compress(
    source: Any,
    step: float | None = None,
    *,
    fine_step: float | None = None,
    rate_weight: float | None = None,
    trellis: bool = False,
    contexts: str = "predictive",
    importance: PerWeight | None = None,
    deviations: PerWeight | None = None,
    fineness: float | None = None,
    min_psnr: float | None = None,
    samples: Any = None,
    peak: float | None = None,
    metric: Callable[[dict[str, Array]], float] | None = None,
    tolerance: float | None = None,
    at_least: float | None = None,
    exact: str | Sequence[str] = (),
    parameters_only: bool = False,
    **model_options: Any,
) -> Compressed:
    """Code the weights of `source`: anything that `profile` takes, a weights file, or arrays by name.

    `step` alone rounds to the nearest multiple. The keywords are the options of `nncomplexity compress`, with
    `rate_weight` for `--lambda`. `metric` gets the decoded tensors by name and returns a number, higher for
    better. With it, `tolerance` (the allowed loss) or `at_least` searches for the smallest stream that holds.
    """
    request = Request(
        step=step,
        fine_step=fine_step,
        rate_weight=rate_weight,
        trellis=trellis,
        contexts=contexts,
        importance=_per_weight(importance),
        deviations=_per_weight(deviations),
        fineness=fineness,
        min_psnr=min_psnr,
        samples=samples,
        peak=peak,
        metric=metric,
        tolerance=tolerance,
        at_least=at_least,
        parameters_only=parameters_only or bool(model_options.get("scope")),
    )
    opened = _open(
        source, [exact] if isinstance(exact, str) else exact, request.parameters_only, model_options
    )
    given = [importance, deviations, *(samples if isinstance(samples, list) else [samples])]
    files = [*opened.files, *(Path(file) for file in given if isinstance(file, str | os.PathLike))]
    return Compressed(*job.compress(opened, request), files)


def _per_weight(given: PerWeight | None) -> Mapping[str, Array] | None:
    if isinstance(given, str | os.PathLike):
        return read_arrays(Path(given))
    return None if given is None else {name: array_of(value) for name, value in given.items()}


def _open(source: Any, exact: Sequence[str], parameters_only: bool, model_options: dict[str, Any]) -> Source:
    call: dict[str, Any] = {
        name: model_options.pop(name) for name in ("args", "kwargs") if name in model_options
    }
    options = make_options(model_options)
    given = [name for name, value in model_options.items() if value is not None and name != "trust"]
    if counting := [name for name in given if name in COUNTING_OPTIONS]:
        raise InputError(f"--{counting[0]} has no bearing on the coded size. Leave it out.")
    ending = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""
    if ending == ".dcb":
        raise InputError(f"{source} is coded already. Read it with: nncomplexity decompress")
    file = read_weights(Path(source), options.trust) if ending in WEIGHT_ENDINGS else None
    if not isinstance(source, Mapping) and (file is None or file.networks):
        return _open_model(source, options, call, exact, parameters_only)
    if unused := [name for name in given if name != "key" or file is None]:
        raise InputError(f"'{unused[0]}' is for a model, and these are weights alone. Leave it out.")
    if file is None:
        return Source("weights", contents_by_name(source, exact, {}))
    contents = contents_by_name(file.state_dicts[file.choose(options.key)], exact, file.metadata)
    return Source(file.path.stem, contents, [file.path])


def _open_model(
    source: Any, options: Options, call: dict[str, Any], exact: Sequence[str], parameters_only: bool
) -> Source:
    from nncomplexity.api.counting import stored_parameters
    from nncomplexity.counters.paths import count_worst_case
    from nncomplexity.deepcabac.models import source_of
    from nncomplexity.frontends.sources import is_python

    model, placement, parameters = stored_parameters(source, options, **call)
    if options.scope:
        parameters = count_worst_case(model, placement, options).parameters
    opened = source_of(model, parameters, exact, parameters_only)
    if isinstance(source, str) and is_python(source) and not options.weights:
        opened = replace(
            opened, notes=["These are the weights that the code made. Give trained ones with --weights."]
        )
    name = f"{model.name} ({options.scope})" if options.scope else model.name
    return replace(opened, name=name, inputs=placement.graph.inputs)


def decompress(
    stream: File | bytes | Compressed, output: File | None = None, *, model: File | None = None
) -> dict[str, Array]:
    """The decoded tensors by name. `output` is a .safetensors or an .onnx file to write as well.

    `model` is the ONNX file to put them in, for a stream that holds no graph.
    """
    inputs = [Path(file) for file in (stream, model) if isinstance(file, str | os.PathLike)]
    ending = Path(output).suffix.lower() if output is not None else None
    if ending not in (None, ".safetensors", ".onnx"):
        raise InputError(f"Cannot write weights as {output}. Give a name that ends in .safetensors or .onnx.")
    if model is not None and ending != ".onnx":
        raise InputError("--model is the graph for an ONNX output. Give an output that ends in .onnx.")
    refuse_overwriting([] if output is None else [Path(output)], inputs)
    if isinstance(stream, str | os.PathLike):
        opened = unpack(read_bytes(Path(stream)), str(stream))
    else:
        opened = unpack(stream.content if isinstance(stream, Compressed) else bytes(stream), "The stream")
    if ending == ".onnx" and model is None and not opened.packed_graph:
        raise InputError(
            f"{opened.name} holds weights but no ONNX graph. Write a .safetensors file, "
            "or give the graph with --model ORIGINAL.onnx."
        )
    tensors = codec.decode(opened)
    if output is not None and ending == ".onnx":
        write_atomically(Path(output), _onnx_of(opened, tensors, model))
    elif output is not None:
        write_atomically(Path(output), safetensors_of(tensors, opened.index.metadata))
    return tensors


def _onnx_of(stream: Stream, tensors: Mapping[str, Array], model: File | None) -> bytes:
    import onnx
    from google.protobuf.message import DecodeError

    from nncomplexity.frontends.onnx.files import read_model
    from nncomplexity.frontends.onnx.weights import with_tensors

    try:
        graph = onnx.load_model_from_string(stream.graph()) if model is None else read_model(Path(model))
    except DecodeError as error:
        raise DamagedError(stream.name, "its graph is not an ONNX model") from error
    content: bytes = with_tensors(
        graph, tensors, None if model is None else Path(model).parent
    ).SerializeToString()
    return content
