"""Reading little-endian fields. Every count is checked against the file before anything is made of it."""

import struct
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncomplexity.support.errors import InputError

INT32, INT16, BYTE = struct.Struct("<i"), struct.Struct("<h"), struct.Struct("B")
LARGEST_INT = (1 << 31) - 1
REMEDY = "Copy it again, in binary mode, or convert the model again."
Choice = TypeVar("Choice")


def damaged(file: str, offset: int, problem: str) -> InputError:
    return InputError(f"{file} is damaged at byte {offset}: {problem}. {REMEDY}")


class Cursor:
    def __init__(self, content: bytes, file: str) -> None:
        self.content, self.file = content, file
        self.offset = 0
        self.last = 0
        """Where the latest field, or list, began."""
        self.owner = "the header"
        """What the fields belong to, for messages."""

    def refuse(self, what: str, problem: str) -> InputError:
        """The error for the latest field."""
        return damaged(self.file, self.last, f"the {what} of {self.owner} {problem}")

    def skip(self, size: int, what: str) -> int:
        """Passes over `size` bytes, and returns where they begin."""
        self.last = self.offset
        if size > len(self.content) - self.offset:
            raise InputError(
                f"{self.file} is truncated or damaged: it ends at byte {len(self.content)}, inside "
                f"the {what} of {self.owner} ({size:,} bytes from byte {self.offset}). {REMEDY}"
            )
        self.offset += size
        return self.last

    def number(
        self, what: str, least: int = ~LARGEST_INT, most: int = LARGEST_INT, form: struct.Struct = INT32
    ) -> int:
        value: int = form.unpack_from(self.content, self.skip(form.size, what))[0]
        if not least <= value <= most:
            allowed = f"at least {least}" if most == LARGEST_INT else f"from {least} to {most}"
            raise self.refuse(what, f"is {value}, and must be {allowed}")
        return value

    def flag(self, what: str) -> bool:
        return self.number(what, 0, 1, BYTE) == 1

    def choice(self, what: str, choices: Sequence[Choice], first: int = 0) -> Choice:
        return choices[self.number(what, first, first + len(choices) - 1) - first]

    def numbers(self, what: str, lengths: Sequence[int], least: int = ~LARGEST_INT) -> tuple[int, ...]:
        """A count, which is one of `lengths`, and that many numbers."""
        start, count = self.offset, self.number(what)
        if count not in lengths:
            joint = " or " if len(lengths) == 2 else " to "
            allowed = joint.join(map(str, sorted({lengths[0], lengths[-1]})))
            raise self.refuse(what, f"are {count} in number, and must be {allowed}")
        values = struct.unpack_from(f"<{count}i", self.content, self.skip(4 * count, what))
        self.last = start
        if values and min(values) < least:
            raise self.refuse(what, f"include {min(values)}, and must be at least {least}")
        return values

    def text(self, size: int, what: str) -> str:
        start = self.skip(size, what)
        text = self.content[start : start + size].partition(b"\0")[0].decode(errors="replace")
        return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)

    def array(self, count: int, element: np.dtype[Any], what: str) -> NDArray[Any]:
        """A read-only view of the file's bytes."""
        return np.frombuffer(self.content, element, count, self.skip(count * element.itemsize, what))
