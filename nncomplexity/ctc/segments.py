"""One rate point from its logs: the encoder's, whole or in parallel segments, and the decoder's."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from nncomplexity.ctc.bitstreams import Bitstream
from nncomplexity.ctc.logs import Log
from nncomplexity.ctc.points import Point
from nncomplexity.ctc.sequences import subsampling
from nncomplexity.support.errors import InputError, listing

Numbered = tuple[int | None, Log]
"""A log, and the segment number in its path."""
SAME_PICTURE_DB = 1e-3
SLACK_BITS = 16
"""For each picture. A log estimates the start codes, so a file may differ from it by this much."""


class HoleError(Exception):
    """A point cannot be used. Other points can."""


def joined_point(
    qp: float,
    run: Sequence[Numbered],
    configuration: str,
    clock: str,
    what: str,
    bitstreams: Sequence[Bitstream] | None = None,
) -> Point:
    """`what` names the point in an error. `bitstreams` is None unless the user pointed at them."""
    point = Point(qp, list(dict.fromkeys(log.name for _, log in run)))
    try:
        for _, log in run:
            if log.fault:
                raise HoleError(f"{log.name} {log.fault}")
        encoders = _in_order([entry for entry in run if not entry[1].decoder], configuration, what)
        if not encoders:
            raise HoleError(f"{point.sources[0]} is a decoder's log, and there is no encoder's")
        repeating = [log for before, log in pairwise(encoders) if _share_a_picture(before, log)]
        frames = sum(log.frames for log in encoders) - len(repeating)
        first = encoders[0]
        point.frames, point.fps = frames, _fps(first)
        point.start, point.bit_depth = first.start, first.bit_depth
        point.size = None if first.upscaled else first.size  # The log's size may be the reduced one.
        point.structures = [log.structure for log in encoders if log.structure]
        point.rate, point.values = _join(encoders, repeating, frames)
        if bitstreams is None:
            point.sei_bits = _logged_sei_bits(encoders, [log for _, log in run if log.shows_payload])
            point.rate += point.sei_bits * (point.fps or 0) / 1000 / frames
        else:
            point.rate = _rate_of_files(bitstreams, encoders, repeating, frames)
        point.elapsed_only = any(clock not in log.seconds for log in encoders)
        point.values["enc_time"] = sum(log.seconds.get(clock, log.seconds["elapsed"]) for log in encoders)
        if decoders := [log for _, log in run if log.decoder]:
            decoded, coded = sum(log.frames for log in decoders), frames + len(repeating)
            if len(decoders) > len(encoders) or (len(decoders) > 1 and decoded > coded):
                raise _duplicates(decoders, what)
            # Only segments that were joined into one bitstream have lost their repeated pictures.
            if decoded != coded and (decoded != frames or len(decoders) > 1):
                logs = listing((log.name for log in decoders), most=2)
                raise HoleError(f"unequal frame counts: {decoded} in {logs}, but {coded} were encoded")
            point.values["dec_time"] = sum(log.seconds[clock] for log in decoders)
    except HoleError as hole:
        point.fault = str(hole)
    return point


def _logged_sei_bits(encoders: Sequence[Log], with_payload: Sequence[Log]) -> int:
    """What the encoder says that it wrote, beyond the pictures that its rate counts."""
    beyond = [(log, 8 * (log.written_bytes or 0) - log.bits) for log in encoders]
    bits = sum(extra for log, extra in beyond if extra > SLACK_BITS * log.frames)
    if with_payload and not (bits and all(log.written_bytes for log in encoders)):
        raise HoleError(
            f"{with_payload[0].name} shows an SEI payload, which the logged bit rate leaves out. "
            "Name the folder of the bitstreams with --test-bitstreams or --anchor-bitstreams"
        )
    return bits


def _rate_of_files(
    files: Sequence[Bitstream], encoders: Sequence[Log], repeating: Sequence[Log], frames: int
) -> float:
    """`files` are one bitstream, or one for each segment."""
    first, names = encoders[0], listing((file.name for file in files), most=3)
    if len(files) not in (1, len(encoders)):
        found = f"{len(files)} bitstreams ({names})" if files else "no bitstream"
        raise HoleError(f"{found} can be found for {first.name}. Keep one, named like its log")
    if not (fps := _fps(first) or first.fps):
        raise HoleError(f"{first.name} does not tell the frame rate, which a bitstream's rate needs")
    repeated = sum(log.first_bits for log in repeating)
    bits = sum(file.bits for file in files) - (repeated if len(files) > 1 else 0)
    logged = sum(log.bits or log.rate * 1000 * log.frames / fps for log in encoders) - repeated
    if bits < logged - SLACK_BITS * frames - 1e-3 * logged:
        raise HoleError(f"{names} has fewer bits than {first.name} counts, so it is cut or of another run")
    return bits * fps / 1000 / frames


def _join(logs: Sequence[Log], repeating: Sequence[Log], frames: int) -> tuple[float, dict[str, float]]:
    """Rate and means of all pictures but the first of each `repeating` log, whose headers are not needed."""
    if len(logs) == 1:
        return logs[0].rate, dict(logs[0].means)
    fps = _fps(logs[0])
    if not fps or any(not math.isclose(_fps(log) or 0, fps, rel_tol=1e-3) for log in logs):
        raise HoleError("its segments differ in frame rate, or do not list every picture")
    means = {
        measure: (
            math.fsum(log.means[measure] * log.frames for log in logs)
            - math.fsum(log.first[measure] for log in repeating)
        )
        / frames
        for measure in logs[0].means
        if all(measure in log.means for log in logs)
        and all(0 <= log.first.get(measure, -1) < 1000 for log in repeating)
    }
    if "y" not in means:
        raise HoleError("the first picture of a segment has no PSNR")
    bits = sum(log.bits for log in logs) - sum(log.first_bits for log in repeating)
    return bits * fps / 1000 / frames, means


def _fps(log: Log) -> float | None:
    """The frame rate that turns the log's bits into its bit rate, freed of the bit rate's rounding."""
    if not log.bits:
        return None
    fps = log.rate * 1000 * log.frames / log.bits
    eighths = round(fps * 8) / 8
    return eighths if abs(fps - eighths) <= fps * 1e-4 / log.rate else fps


def _in_order(run: Sequence[Numbered], configuration: str, what: str) -> list[Log]:
    """One point's encoder logs as consecutive segments. Two runs of the same frames are refused."""
    logs = [log for _, log in run]
    if len(logs) < 2:
        return logs
    by_start = sorted({log.start: log for log in logs if log.start is not None}.items())
    by_number = sorted({number: log for number, log in run if number is not None}.items())
    if len(by_start) == len(logs):
        return _by_first_frame(by_start, configuration, what)
    if len(by_number) < len(logs):
        return _by_shared_pictures(logs, configuration, what)
    if all(later - number >= max(log.frames - 1, 2) for (number, log), (later, _) in pairwise(by_number)):
        return _by_first_frame(by_number, configuration, what)
    if by_number[0][0] > 1:
        raise HoleError(f"a segment is missing before {by_number[0][1].name}")
    for (number, log), (later, next_log) in pairwise(by_number):
        if later != number + 1:
            raise _missing_segment(log, next_log)
    return [log for _, log in by_number]


def _by_first_frame(starts: Sequence[tuple[int, Log]], configuration: str, what: str) -> list[Log]:
    for (start, log), (later, next_log) in pairwise(starts):
        if later - start < log.frames - 1:
            raise _duplicates([log, next_log], what)
        if later - start not in (log.frames - 1, log.frames, log.frames * subsampling(configuration)):
            raise _missing_segment(log, next_log)
    for start, log in starts:
        log.start = start
    return [log for _, log in starts]


def _by_shared_pictures(logs: Sequence[Log], configuration: str, what: str) -> list[Log]:
    """Nothing calls these logs segments, so each must end with the picture that begins the next."""
    ordered = sorted(logs, key=lambda log: [int(digits) for digits in re.findall(r"[0-9]{1,18}", log.name)])
    joints = [_same_picture(before, log) for before, log in pairwise(ordered)]
    copies = len({(log.bits, log.first_bits) for log in logs}) < len(logs)
    if configuration != "RA" or copies or not any(joints):
        raise _duplicates(ordered, what)
    if not all(joints):
        raise _missing_segment(*ordered[joints.index(False) :][:2])
    return ordered


def _same_picture(before: Log, log: Log) -> bool:
    return bool(before.last) and all(
        abs(value - log.first.get(plane, 0)) < SAME_PICTURE_DB for plane, value in before.last.items()
    )


def _share_a_picture(before: Log, log: Log) -> bool:
    if before.start is not None and log.start:
        return log.start == before.start + before.frames - 1
    return bool(before.last and before.structure and before.structure.configuration != "AI")


def _missing_segment(before: Log, after: Log) -> HoleError:
    return HoleError(f"a segment is missing between {before.name} and {after.name}")


def _duplicates(logs: Sequence[Log], what: str) -> InputError:
    files = listing(dict.fromkeys(log.name for log in logs), most=3)
    return InputError(
        f"{what} is ambiguous: it has {len(logs)} runs, in {files}. Keep one. If they are parallel segments, "
        "number them (seg0, seg1, …) or give a pattern with {segment}."
    )
