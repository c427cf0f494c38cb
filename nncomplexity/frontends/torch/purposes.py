"""What native code wants a plain number for, judged from the call that asks for it."""

import re
import sys
from enum import Enum, auto
from functools import lru_cache
from types import FrameType
from typing import Any

import torch

from nncomplexity.frontends.torch.bytecode import Listing, position_of
from nncomplexity.frontends.torch.source_lines import is_users, model_frames

AS_OPERAND = re.compile(
    r"_*(i|r)?(add|sub|mul|div|addcmul|addcdiv|addmm|baddbmm|pow|lerp|clamp(_min|_max)?|clip|hardtanh"
    r"|(masked_|index_)?fill|(new_)?full(_like)?|scalar_tensor|where|scatter|nan_to_num|leaky_relu|elu|celu"
    r"|softplus|softshrink|hardshrink|threshold|roll|uniform|normal|bernoulli|dropout|quantile|select"
    r"|(fake_)?quantize_per_tensor(_affine)?|scaled_dot_product_attention|(line|log)space|(as_|new_)?tensor)_*"
)
"""PyTorch's functions in which a number changes values only. Their sizes are tuples, or are not numbers."""
CODER = re.compile("code|compress|pack|rans|bytes|stream|entropy|huffman|write|^array$", re.IGNORECASE)
LOG = re.compile(r"print|log|logger|logging|info|debug|warning|warn|format|add_scalar|dumps?|set_postfix")
STEERING = {"range", "int", "float", "index", "pop", "islice", "math", "getitem", "__getitem__"}


class Purpose(Enum):
    OPERAND = auto()
    SIZE = auto()
    CODER = auto()
    LOG = auto()
    OTHER = auto()


def asking_frame() -> FrameType:
    return (model_frames(sys._getframe(), most=1) or [sys._getframe()])[0]


def torch_call() -> tuple[str, Any]:
    """The name and the arguments of the function of PyTorch's that is running, if there is one."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_users(frame):
        if frame.f_code.co_name == "__torch_function__":
            name = getattr(frame.f_locals["func"], "__name__", "").strip("_")
            name = {"item_of": "getitem", "int": "", "float": "", "index": ""}.get(name, name)
            return name, frame.f_locals["args"]
        frame = frame.f_back
    return "", ()


def slice_with(tensor: torch.Tensor, index: Any) -> slice | None:
    parts = index if type(index) is tuple else (index,)
    slices = (part for part in parts if type(part) is slice)
    return next((each for each in slices if tensor is each.start or tensor is each.stop), None)


def is_coders_call(frame: FrameType) -> bool:
    listing, position = position_of(frame)
    return any(map(CODER.search, listing.names_before(position)))


def is_coder(frame: FrameType) -> bool:
    """Whether this function belongs to an entropy coder that is written in Python."""
    owner = frame.f_locals.get("self")
    words = f"{frame.f_code.co_name} {type(owner).__name__} {frame.f_globals.get('__name__')}"
    return not isinstance(owner, torch.nn.Module) and bool(CODER.search(words))


def purpose_of(frame: FrameType) -> Purpose:
    """For a request that does not come through a function of PyTorch's."""
    if str(frame.f_globals.get("__name__")).partition(".")[0] in ("logging", "json"):
        return Purpose.LOG
    return _purpose(*position_of(frame))


@lru_cache(maxsize=256)
def _purpose(listing: Listing, position: int) -> Purpose:
    names = listing.names_before(position)
    if listing.formats(position):
        return Purpose.LOG
    if "CALL" not in listing.word(position):
        return Purpose.OTHER
    if not names.isdisjoint(STEERING):
        return Purpose.SIZE if "range" in names else Purpose.OTHER
    if any(name.endswith("Tensor") for name in names):
        return Purpose.OPERAND
    if any(map(CODER.search, names)):
        return Purpose.CODER
    return Purpose.LOG if any(map(LOG.fullmatch, names)) else Purpose.OTHER
