"""An entropy coder gets zeros, so the length of its stream says nothing, and is an unknown number too."""

import re
import sys
from typing import Any

import numpy as np

from nncomplexity.frontends.torch.bytecode import position_of
from nncomplexity.frontends.torch.decisions import Decisions
from nncomplexity.frontends.torch.source_lines import is_users, model_frames
from nncomplexity.frontends.unknowns import ANY, Term

MEASURES = re.compile(
    r"(num|n|get|total)_?(bits|bytes|words)$|getsize|st_size|filesize|^tell$|get_\w*(size|length)"
)
"""Other ways than `len` to ask how long a stream is."""


class Streams:
    def __init__(self) -> None:
        self.are_possible = False
        self._terms: dict[int, tuple[Any, Term]] = {}
        self.lengths: dict[Term, int] = {}
        """With the zeros. A coder that writes a header gets these."""

    def expect(self, tracer: Decisions) -> None:
        """Values of the data are leaving for what may be a coder."""
        if not tracer.lessons.has_streams and tracer.can_restart:
            tracer.lessons.has_streams = True
            raise tracer.restart()
        self.are_possible = True
        for frame in filter(is_users, model_frames(sys._getframe())):
            listing, position = position_of(frame)
            if listing.compares_after(position, MEASURES):
                tracer.add_gap(
                    "symbols go to a coder, and the size of its stream may decide something later. "
                    "Measure it with `len`, or count the encoder with `nncomplexity watch`"
                )
                return

    def length_of(self, value: Any) -> Term | None:
        """None for anything but a stream."""
        is_words = type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "u"
        if not self.are_possible or not (is_words or type(value) in (bytes, bytearray)):
            return None
        _, term = self._terms.get(id(value), (None, None))
        if term is None or self.lengths[term] != len(value):
            term = Term(True, (0, ANY[1]))
            self._terms[id(value)], self.lengths[term] = (value, term), len(value)
        return term
