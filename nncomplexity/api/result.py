"""One way to show and save any result."""

import os
from functools import partial
from typing import Any

from nncomplexity import writers
from nncomplexity.document import Document
from nncomplexity.support.errors import InputError


class Shown:
    """As a string or in a notebook, a result shows its tables."""

    __slots__ = ()

    def _data(self) -> object:
        """What the JSON holds."""
        return self

    def _document(self, format: str, **layout: Any) -> Document:
        raise NotImplementedError

    def render(self, format: str = "text", **layout: Any) -> str:
        """The result in a text format. `layout` takes the command's options for what is shown."""
        formats = [each for each in writers.FORMATS if each not in writers.BINARY_FORMATS]
        if format not in formats:
            raise InputError(
                f"'{format}' is not a text format. Choose from {', '.join(formats)}, or use save()."
            )
        return writers.content(format, self._data(), partial(self._document, **layout)).decode()

    def save(self, *paths: str | os.PathLike[str], **layout: Any) -> None:
        """Write a file for each path, in the format that its ending names."""
        with writers.Drawings() as drawings:
            for path in paths:
                writers.save(path, self._data(), partial(self._document, **layout), drawings)

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return writers.html.fragment(self._document("text"))
