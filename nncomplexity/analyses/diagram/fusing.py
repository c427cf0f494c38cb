"""Operators that spell out one function become one layer, and an activation joins the layer before it."""

from nncomplexity.analyses.diagram.labels import ATTENTION, NO_SUFFIX, DrawnLayer, Label, run_label

LONGEST_RUN = 24
LONGEST_SUFFIX = 32


def fused(layers: list[DrawnLayer]) -> list[DrawnLayer]:
    """The layers that remain. Each of the others names the one that it went `into`."""
    kept: list[DrawnLayer] = []
    for layer in layers:
        if layer.into:
            continue
        if layer.label.kind != "pointwise":
            if layer.label.text == "MatMul":
                _fuse_attention(kept, layer)
        elif len(layer.sources) != 1:
            layer.label = layer.label._replace(kind="join")
            if layer.label.text in ("Mul", "Div"):
                _fuse_gdn(kept, layer)
        elif _fuse_run(layers, kept[-1], layer):
            continue
        kept.append(layer)
    return kept


def whole_of(layer: DrawnLayer) -> DrawnLayer:
    while layer.into:
        layer = layer.into
    return layer


def _fuse_run(layers: list[DrawnLayer], previous: DrawnLayer, first: DrawnLayer) -> bool:
    """Whether the run that starts at `first` has joined the layer before it."""
    run = layers[first.index : _end_of_run(layers, first)]
    if len(run) > 1:
        first.label = run_label(tuple([member.label.text for member in run]))
    text, last = first.label.text, run[-1]
    is_suffix = (
        previous is first.sources[0]
        and previous.label.kind in ("convolution", "matrix")
        and previous.last_reader <= last.index
        and len(text) <= LONGEST_SUFFIX
        and not text.startswith(NO_SUFFIX)
    )
    host = previous if is_suffix else first
    if is_suffix:
        host.label = host.label._replace(text=f"{host.label.text} + {text}")
    for member in run:
        if member is not host:
            member.into = host
            host.macs += member.macs
    host.last_reader = last.last_reader
    return is_suffix


def _end_of_run(layers: list[DrawnLayer], first: DrawnLayer) -> int:
    """The longest run of pointwise layers that reads one result, and of which only the last is read later."""
    start, source = first.index, first.sources[0]
    end, reach = start + 1, first.last_reader
    for index in range(start + 1, min(start + LONGEST_RUN, len(layers))):
        layer = layers[index]
        if layer.label.kind != "pointwise" or not layer.sources:
            break
        if any(each.index < start and each is not source for each in layer.sources):
            break
        if reach <= index:
            end = index + 1
        reach = max(reach, layer.last_reader)
    return end


def _fuse_attention(kept: list[DrawnLayer], product: DrawnLayer) -> None:
    """Scores, a softmax and a second product. The scaling of the queries or keys may come first."""
    if len(kept) < 2 or kept[-1].last_reader != product.index:
        return
    scores = kept[-1]
    if scores.label.text.startswith("MatMul") and scores.label.text.endswith("Softmax"):
        count = 1
        while count < min(3, len(kept)) and _scales_for(kept[-count - 1], scores):
            count += 1
        _absorb(kept, count, product, ATTENTION)


def _scales_for(layer: DrawnLayer, reader: DrawnLayer) -> bool:
    is_scaling = layer.label.kind == "pointwise" and layer.label.text in ("Mul", "Div")
    return is_scaling and layer.last_reader == reader.index


def _fuse_gdn(kept: list[DrawnLayer], product: DrawnLayer) -> None:
    """x divided or multiplied by the root of a 1×1 convolution of x², or by such a convolution of |x|."""
    if len(kept) < 3 or len(product.sources) != 2 or kept[-1].last_reader != product.index:
        return
    square, mixing = kept[-2:]
    name, _, suffix = mixing.label.text.partition(" + ")
    roots = ("Sqrt", "Sqrt, Reciprocal", "Sqrt, Div", "Rsqrt")
    is_gdn = {"Pow": suffix in roots, "Mul": suffix in roots, "Abs": suffix in ("", "Reciprocal", "Div")}
    is_wired = (
        square.last_reader == mixing.index
        and len(square.sources) == 1
        and square.sources[0] in product.sources
    )
    if name == "Conv 1×1" and is_wired and is_gdn.get(square.label.text):
        divides = (product.label.text == "Div") != (suffix not in ("", "Sqrt"))
        text = "GDN" if divides else "IGDN"
        _absorb(kept, 2, product, mixing.label._replace(text=text, family=text))


def _absorb(kept: list[DrawnLayer], count: int, host: DrawnLayer, label: Label) -> None:
    members = kept[-count:]
    del kept[-count:]
    for member in members:
        member.into = host
        host.macs += member.macs
        host.sources = [*member.sources, *host.sources]
    host.label = label
    host.sources = [source for source in host.sources if whole_of(source) is not host]
