"""The kinds of layer in a SADL file: the code, the number of inputs and the fields of each."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nncomplexity.frontends.sadl.constants import MOST_AXES, RANKS, read_constant
from nncomplexity.frontends.sadl.cursor import LARGEST_INT, Cursor
from nncomplexity.support.sizes import LARGEST_SIDE

MOST_LAYERS = 8192
Fields = dict[str, Any]
"""Under the names of ONNX's attributes, where it has them."""


class Kind(NamedTuple):
    name: str
    input_counts: Sequence[int]
    read_fields: Callable[[Cursor, int], Fields] | None = None
    """Takes the version of the file."""


def _height_and_width(cursor: Cursor, what: str, least: int = 1) -> tuple[int, ...]:
    values = cursor.numbers(what, (2, 4), least)
    if len(values) == 4 and max(values[0], values[3]) > least:
        raise cursor.refuse(what, f"are {list(values)}, and must be {least} for the batch and the channels")
    return values if len(values) == 2 else values[1:3]


def _pads(cursor: Cursor) -> tuple[int, ...]:
    """Top, left, bottom and right."""
    values = cursor.numbers("pads", (2, 4), least=0)
    return values if len(values) == 4 else values * 2


def _constant(cursor: Cursor, version: int) -> Fields:
    return {"value": read_constant(cursor, version)}


def _placeholder(cursor: Cursor, version: int) -> Fields:
    dims = cursor.numbers("sizes", RANKS, least=0)
    if len(dims) == 4 and max(dims) > LARGEST_SIDE:
        raise cursor.refuse("sizes", f"include {max(dims)}, and those of an image end at {LARGEST_SIDE}")
    return {"dims": dims if len(dims) > 1 else (1, *dims), **_quantizer(cursor, version)}


def _quantizer(cursor: Cursor, version: int) -> Fields:
    cursor.skip(4, "quantizer")  # A shift of the result, which changes no figure.
    return {}


def _pool(cursor: Cursor, version: int) -> Fields:
    strides, kernel = _height_and_width(cursor, "strides"), _height_and_width(cursor, "kernel sizes")
    return {"strides": strides, "kernel_shape": kernel, "pads": _pads(cursor)}


def _convolution(cursor: Cursor, version: int) -> Fields:
    strides, pads = _height_and_width(cursor, "strides"), _pads(cursor)
    groups = cursor.number("group count", 1) if version >= 3 else 1
    return {"strides": strides, "pads": pads, "group": groups, **_quantizer(cursor, version)}


def _transposed_convolution(cursor: Cursor, version: int) -> Fields:
    strides, pads = _height_and_width(cursor, "strides"), _pads(cursor)
    extra = cursor.numbers("output pads", (2,), least=0)
    return {"strides": strides, "pads": pads, "output_padding": extra, **_quantizer(cursor, version)}


def _flatten(cursor: Cursor, version: int) -> Fields:
    return {"axis": cursor.number("axis", 1, MOST_AXES)}


def _slice(cursor: Cursor, version: int) -> Fields:
    bounds = [cursor.number("bounds") for _ in range(6 if version >= 4 else 2)]
    bounds = [0, LARGEST_INT, 0, LARGEST_INT, *bounds][-6:]
    return {"starts": tuple(bounds[::2]), "ends": tuple(bounds[1::2])}


def _grid_sample(cursor: Cursor, version: int) -> Fields:
    return {
        "align_corners": cursor.number("corner alignment", 0, 1),
        "mode": cursor.choice("mode", ("nearest", "linear", "cubic")),
        "padding_mode": cursor.choice("padding mode", ("border",)),
    }


def _resize(cursor: Cursor, version: int) -> Fields:
    return {
        "operand": cursor.choice("operand kind", ("sizes", "scales"), first=1),
        "coordinate_transformation_mode": cursor.choice("coordinate mode", ("half_pixel", "asymmetric")),
        "mode": cursor.choice("mode", ("linear", "nearest", "cubic")),
        "nearest_mode": cursor.choice("nearest mode", ("floor", "round_prefer_ceil")),
    }


def _compare(cursor: Cursor, version: int) -> Fields:
    return {"test": cursor.choice("mode", ("Less", "Greater", "Equal"))}


def _reduce_mean(cursor: Cursor, version: int) -> Fields:
    return {"axes": cursor.numbers("axes", range(MOST_AXES + 1)), "keepdims": cursor.flag("keep flag")}


def _pad(cursor: Cursor, version: int) -> Fields:
    mode = cursor.choice("mode", ("constant", "reflect", "edge"))
    top, left, bottom, right = (cursor.number("pad width") for _ in range(4))
    return {"mode": mode, "pads": (0, top, left, 0, 0, bottom, right, 0)}


def _depth_to_space(cursor: Cursor, version: int) -> Fields:
    return {"blocksize": cursor.number("block size", 1, LARGEST_SIDE)}


def _axis(cursor: Cursor, version: int) -> Fields:
    return {"axis": cursor.number("axis", -MOST_AXES, MOST_AXES - 1)}


def _gather(cursor: Cursor, version: int) -> Fields:
    return {**_axis(cursor, version), "has_scalar_index": cursor.flag("scalar flag")}


def _bit_shift(cursor: Cursor, version: int) -> Fields:
    return {"direction": "RIGHT" if cursor.number("direction") == 1 else "LEFT"}


def _fused_product(cursor: Cursor, version: int) -> Fields:
    """All that it adds to a MatMul is done by shifts, its leaky ReLU included, and so changes no figure."""
    _quantizer(cursor, version)
    cursor.skip(1, "leaky ReLU flag")
    for shifts in ("input shifts", "output shifts", "weight shifts"):
        cursor.skip(2 * cursor.number(f"count of {shifts}", 0), shifts)
    return {}


KINDS = {
    1: Kind("Const", (0,), _constant),
    2: Kind("Placeholder", (0,), _placeholder),
    3: Kind("Identity", (1,)),
    4: Kind("BiasAdd", (2,)),
    5: Kind("MaxPool", (1,), _pool),
    6: Kind("MatMul", (2,), _quantizer),
    7: Kind("Reshape", (2,)),
    8: Kind("Relu", (1,)),
    9: Kind("Conv2D", (2,), _convolution),
    10: Kind("Add", (2,)),
    11: Kind("Concat", range(2, MOST_LAYERS + 1)),
    12: Kind("Mul", (2,), _quantizer),
    13: Kind("Maximum", (2,)),
    14: Kind("LeakyRelu", (2,)),
    15: Kind("Transpose", (2,)),
    16: Kind("Flatten", (1,), _flatten),
    17: Kind("Shape", (1,)),
    18: Kind("Expand", (2,)),
    19: Kind("Conv2DTranspose", (2,), _transposed_convolution),
    20: Kind("Slice", (1,), _slice),
    21: Kind("PReLU", (2,)),
    22: Kind("ScatterND", (3,)),
    23: Kind("GridSample", (2,), _grid_sample),
    24: Kind("Resize", (2,), _resize),
    25: Kind("Compare", (2,), _compare),
    26: Kind("Where", (3,)),
    27: Kind("Minimum", (2,)),
    28: Kind("AveragePool", (1,), _pool),
    29: Kind("ReduceMean", (1,), _reduce_mean),
    30: Kind("Tile", (2,)),
    31: Kind("Pad", (1, 2), _pad),
    32: Kind("Floor", (1,)),
    33: Kind("Sub", (2,)),
    34: Kind("Abs", (1,)),
    35: Kind("Depth2Space", (1,), _depth_to_space),
    36: Kind("Gather", (2,), _gather),
    37: Kind("GatherElements", (2,), _axis),
    38: Kind("GlobalAveragePool", (1,)),
    39: Kind("BitShift", (2,), _bit_shift),
    40: Kind("Clip", (3,)),
    32768: Kind("FusedMatMulAdaptQuant", (2,), _fused_product),
}
PRODUCTS = ("MatMul", "FusedMatMulAdaptQuant")
