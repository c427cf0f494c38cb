"""Models whose memory and MACs follow from a formula."""

import numpy as np
import onnx
from onnx import numpy_helper

from nncomplexity.analyses.probe.measure import measure
from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options
from nncomplexity.report.measured import make_probe_options

CHANNELS = 16


def parse(text, **weights):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 17]>' + text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def fan_out(size="H, W", channels=CHANNELS):
    """One plane is spread over `channels`, and reduced again. Input, spread and output are live together."""
    return parse(
        f"""fan (float[N, 1, {size}] x) => (float[N, 1, {size}] y) {{
            [spread] wide = Mul (x, gains)
            [reduce] y = ReduceMax <axes = [1]> (wide)
        }}""",
        gains=np.arange(1, channels + 1, dtype=np.float32).reshape(1, channels, 1, 1),
    )


def fan_out_bytes(width, height, channels=CHANNELS):
    return 4 * width * height * (1 + channels + 1)


def filter_model(size="H, W"):
    """Two 3×3 convolutions, 1 → 8 → 1: 144 MACs a pixel. Half of the weights are zero."""
    halves = (np.arange(72) % 2).astype(np.float32)
    return parse(
        f"""filter (float[1, 1, {size}] x) => (float[1, 1, {size}] y) {{
            a = Conv <pads = [1, 1, 1, 1]> (x, first)
            y = Conv <pads = [1, 1, 1, 1]> (a, second)
        }}""",
        first=halves.reshape(8, 1, 3, 3),
        second=halves.reshape(1, 8, 3, 3),
    )


def counted(source, args=None, **options):
    return count_model(source, make_options(options), args)


def probed(source, args=None, probe=None, **options):
    count = counted(source, args, **options)
    asked = {"device": "cpu", "threads": 1, "time_budget": 0.02, **(probe or {})}
    return measure(count, count.report(), make_probe_options(asked))
