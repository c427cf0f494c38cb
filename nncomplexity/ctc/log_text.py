"""A log's text as the codec printed it, whatever a shell or a job scheduler made of it."""

import json
import re

COLOUR = re.compile(rb"\x1b\[[0-9;]{0,30}[mK]")
VVENC_PREFIX = re.compile(rb"vvenc(?:FFapp|app)? ?\[[a-z]+\]: ?")


def as_printed(content: bytes) -> bytes:
    """In UTF-8, with \\n for each line end and without colours. Windows PowerShell's > writes UTF-16."""
    encoding = json.detect_encoding(content)
    if encoding in ("utf-16", "utf-32"):
        content = content.decode(encoding, "replace").encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return COLOUR.sub(b"", content) if b"\x1b" in content else content


def without_prefixes(run: bytes) -> bytes:
    """Removes what stands before every line, such as a time, a node's name or VVenC's level of detail.

    The line with the total time shows what a prefix looks like. Its words may change from line to line.
    """
    if b"vvenc" in run[:4096] or b"vvenc" in run[-4096:]:
        run = VVENC_PREFIX.sub(b"", run)
    end = run.rfind(b"Total Time")
    example = run[run.rfind(b"\n", 0, end) + 1 : end].removesuffix(b"Encoding Time (").strip()
    if end < 0 or not 0 < len(example) <= 200:
        return run
    shape = re.sub(rb"\w+|\s+|.", _any_like, example)
    if not re.search(rb"(?m)^[ \t]*%b[ \t]*(?:POC +\d|Total Frames)" % shape, run):
        return run
    return re.sub(rb"\n[ \t]*%b ?" % shape, b"\n", run)


def _any_like(piece: re.Match[bytes]) -> bytes:
    if piece[0].isspace():
        return rb"[ \t]+"
    return rb"\w+\b" if re.match(rb"\w", piece[0]) else re.escape(piece[0])
