"""A SADL file of version 2 to 5 as a list of layers whose links have been checked."""

from typing import Any, NamedTuple

import numpy as np

from nncomplexity.frontends.sadl.constants import ELEMENTS
from nncomplexity.frontends.sadl.cursor import INT16, Cursor, damaged
from nncomplexity.frontends.sadl.kinds import KINDS, MOST_LAYERS, PRODUCTS, Fields
from nncomplexity.support.errors import InputError

OLDEST_VERSION, NEWEST_VERSION = 2, 5
LONGEST_NAME = 2046


class SadlLayer(NamedTuple):
    id: int
    kind: str
    name: str
    inputs: tuple[int, ...]
    fields: Fields
    offset: int


class Network(NamedTuple):
    version: int
    element: np.dtype[Any]
    """The type of every activation, and the type in which weights are used."""
    layers: dict[int, SadlLayer]
    """By id, in running order."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def read_network(content: bytes, file: str) -> Network:
    cursor = Cursor(content, file)
    version = _read_version(cursor)
    element = cursor.choice("model type", ELEMENTS)
    if version >= 5:
        cursor.skip(cursor.number("description length", 0, form=INT16), "description")
    count = cursor.number("layer count", 1, MOST_LAYERS)
    inputs, inputs_offset = cursor.numbers("input ids", range(count + 1)), cursor.last
    outputs, outputs_offset = cursor.numbers("output ids", range(1, MOST_LAYERS + 1)), cursor.last
    if version >= 5:
        cursor.flag("sparsity flag")
    layers: dict[int, SadlLayer] = {}
    for position in range(count):
        cursor.owner = f"layer {position + 1} of {count}"
        layer = _read_layer(cursor, version)
        if layers.setdefault(layer.id, layer) is not layer:
            raise damaged(file, layer.offset, f"two layers have the id {layer.id}")
    if cursor.offset < len(content):
        left = len(content) - cursor.offset
        raise damaged(file, cursor.offset, f"{left:,} more bytes follow the last of its {count} layers")
    if sorted(inputs) != sorted(layer.id for layer in layers.values() if layer.kind == "Placeholder"):
        raise damaged(file, inputs_offset, "the input ids are not those of the Placeholder layers")
    if missing := set(outputs) - layers.keys():
        raise damaged(file, outputs_offset, f"the output id {min(missing)} belongs to no layer")
    _check_links(layers, file)
    return Network(version, element, layers, inputs, outputs)


def _read_version(cursor: Cursor) -> int:
    if cursor.text(4, "signature") != "SADL":
        raise cursor.refuse("signature", "is not 'SADL'")
    digits = cursor.text(4, "version")
    if not (len(digits) == 4 and digits.isascii() and digits.isdigit()):
        raise cursor.refuse("version", f"is '{digits}', and must be four digits")
    version = int(digits)
    if not OLDEST_VERSION <= version <= NEWEST_VERSION:
        remedy = (
            "SADL itself no longer reads it: convert the model again with a current SADL."
            if version < OLDEST_VERSION
            else "Upgrade nncomplexity, or count the ONNX model that it was converted from."
        )
        raise InputError(
            f"{cursor.file} has the unsupported SADL version {version} at byte 4. "
            f"This release reads versions {OLDEST_VERSION} to {NEWEST_VERSION}. {remedy}"
        )
    return version


def _read_layer(cursor: Cursor, version: int) -> SadlLayer:
    offset, number = cursor.offset, cursor.number("id")
    code = cursor.number("op code", 1)
    if code not in KINDS:
        raise InputError(
            f"{cursor.file} has the unknown layer op {code} at byte {cursor.last} ({cursor.owner}). It may "
            "come from a newer SADL or from a fork, and a layer has no length to skip it by. "
            "Count the ONNX model that it was converted from or, if the file is damaged, copy it again."
        )
    kind = KINDS[code]
    name = cursor.text(cursor.number("name length", 0, LONGEST_NAME), "name") or f"{kind.name}_{number}"
    cursor.owner = f"{kind.name} layer '{name}'"
    inputs = cursor.numbers("inputs", kind.input_counts)
    fields = kind.read_fields(cursor, version) if kind.read_fields else {}
    return SadlLayer(number, kind.name, name, inputs, fields, offset)


def _check_links(layers: dict[int, SadlLayer], file: str) -> None:
    ready = {layer.id for layer in layers.values() if not layer.inputs}
    for layer in layers.values():
        if problem := _link_problem(layer, layers, ready):
            raise damaged(file, layer.offset, f"{layer.kind} layer '{layer.name}' {problem}")
        ready.add(layer.id)


def _link_problem(layer: SadlLayer, layers: dict[int, SadlLayer], ready: set[int]) -> str | None:
    for position, number in enumerate(layer.inputs):
        if number not in ready:
            return f"reads the id {number}, which belongs to no earlier layer"
        source = layers[number]
        is_sparse = source.kind == "Const" and source.fields["value"].packs
        if is_sparse and (layer.kind not in PRODUCTS or position != 1):
            return f"reads '{source.name}', but only the weight of a MatMul can be sparse"
    if layer.kind == "Concat":
        axis = layers[layer.inputs[-1]]
        if axis.kind != "Const" or axis.fields["value"].stored.size != 1:
            return "has no axis as its last input"
    return None
