"""The JSON results of learned codecs, as a table.

CompressAI writes one averaged curve as parallel lists. DCVC nests data set, sequence and rate point.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from nncomplexity.support.csv_files import Sheet, name_key
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.files import read_text

Record = dict[str, Any]
DCVC_MEAN = "ave_all_frame_"
WRAPPERS = ("results", "points", "data")
"""Keys that hold the results, and name neither a data set nor a sequence."""
COMPRESSAI_NAMES = {"psnr": "psnr-rgb", "ms-ssim": "ms-ssim-rgb", "bitrate": "bitrate (kbit/s)"}


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_json_results(path: Path, rate_names: Sequence[str]) -> tuple[Sheet, str | None]:
    """With the configuration that the content suggests, if it suggests one."""
    rates = {name_key(name) for name in (*rate_names, f"{DCVC_MEAN}bpp")}
    try:
        # Python's own reader, because Python's writer puts NaN and Infinity into these files.
        content = json.loads(read_text(path), object_pairs_hook=lambda pairs: _without_repeats(pairs, path))
        records = list(_records(content, (), rates, path))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON: {error}. Write it again, or correct that place."
        ) from None
    if isinstance(content, dict) and "configurations" in content:
        raise InputError(f"{path} holds saved results. Give it alone: nncomplexity results {path}")
    if not records:
        raise InputError(
            f"{path} holds no rate points. It needs a key for the rate, such as bpp or kbps, as CompressAI "
            "and DCVC write. Name another key like --columns rate=KEY."
        )
    likely = None
    if any(f"{DCVC_MEAN}bpp" in record for record in records):
        likely = "LB" if any(record.get("p_frame_num") for record in records) else "AI"
        records = [_from_dcvc(record) for record in records]
    elif isinstance(content, dict) and {"name", "results"} <= content.keys():
        likely = "LB" if "bitrate" in records[0] else "AI"
        if "description" in content:  # CompressAI itself wrote it, so its short names are understood.
            records = [{COMPRESSAI_NAMES.get(key, key): value for key, value in r.items()} for r in records]
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = [
        ["" if record.get(key) is None else str(record[key]).strip() for key in header] for record in records
    ]
    return Sheet(path, header, rows, range(1, len(rows) + 1), unit="point"), likely


def _without_repeats(pairs: list[tuple[str, Any]], path: Path) -> Record:
    found = dict(pairs)
    if len(found) < len(pairs):
        key = next(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        raise InputError(f"{path} has the key '{key}' twice in one place. Keep one.")
    return found


def _records(node: Any, keys: tuple[str | None, ...], rates: set[str], path: Path) -> Iterator[Record]:
    """`keys` lead to `node`. None stands for a place in a list."""
    if isinstance(node, list):
        for item in node:
            yield from _records(item, (*keys, None), rates, path)
    elif isinstance(node, dict):
        rate = next((key for key in node if name_key(key) in rates and not isinstance(node[key], dict)), None)
        if rate is None:
            named = _sequence_in(node)
            for key, item in node.items():
                inner = (named or ()) if key.lower() in WRAPPERS else (key,)
                yield from _records(item, (*keys, *inner), rates, path)
        elif isinstance(node[rate], list):
            yield from (_placed(record, keys) for record in _points_of_curve(node, rate, path))
        else:
            yield _placed(node, keys[:-1])  # The last key only numbers the point.


def _sequence_in(node: Record) -> tuple[str] | None:
    return next(((value,) for key, value in node.items() if name_key(key) == "sequence"), None)


def _points_of_curve(curve: Record, rate: str, path: Path) -> Iterator[Record]:
    lists = {key: values for key, values in curve.items() if isinstance(values, list) and values}
    if uneven := [key for key, values in lists.items() if len(values) != len(curve[rate])]:
        raise InputError(
            f"{path} has {len(curve[rate])} values of {rate}, but another number of {listing(uneven)}. "
            "Give each list one value for each rate point."
        )
    # A curve's `name` is that of the codec.
    shared = {key: value for key, value in curve.items() if key not in lists and name_key(key) != "name"}
    for values in zip(*lists.values(), strict=True):
        yield shared | dict(zip(lists, values, strict=True))


def _placed(record: Mapping[str, Any], keys: Sequence[str | None]) -> Record:
    """The innermost key above a curve is its sequence, and the next its data set."""
    place = dict(zip(("sequence", "class"), reversed([key for key in keys if key]), strict=False))
    own = {key: value for key, value in record.items() if not isinstance(value, list | dict)}
    return {key: name for key, name in place.items() if key not in map(name_key, own)} | own


def _from_dcvc(record: Record) -> Record:
    """The means over all frames. DCVC writes 0 for what it did not measure."""
    means = {key.removeprefix(DCVC_MEAN): value or None for key, value in record.items() if DCVC_MEAN in key}
    whole = "yuv" if "psnr_y" in means else "rgb"
    found: Record = {key: record[key] for key in ("class", "sequence", "qp") if key in record}
    found |= {f"{key}_{whole}" if key in ("psnr", "msssim") else key: value for key, value in means.items()}
    counts = [record.get(f"{kind}_frame_num") for kind in "ip"]
    if all(isinstance(count, int) for count in counts):
        found["frames"] = frames = sum(filter(None, counts))
        for step in ("enc", "dec"):
            if isinstance(seconds := record.get(f"avg_frame_{step}oding_time"), float):
                found[f"gpu_{step}_time"] = seconds * frames
    return found
