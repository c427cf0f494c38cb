"""The codec's own test script. It knows nothing of nncomplexity."""

import torch
from networks import Codec

STEP = 0.05

torch.manual_seed(0)
codec, dpb = Codec().eval(), {"reference": None}
with torch.no_grad():
    for number, frame in enumerate(torch.rand(4, 1, 3, 240, 416)):
        stream, shape = codec.compress(frame, dpb, STEP)
        dpb = {"reference": codec.decompress(stream, shape, dpb, STEP)}
        print(f"Frame {number}: {len(stream)} bytes")
