"""Turns a folder of logs, in any layout, into rate points."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from nncomplexity.ctc.bitstreams import ENDINGS, measure_bitstreams
from nncomplexity.ctc.identify import Patterns, identify
from nncomplexity.ctc.logs import Log, is_log, read_logs
from nncomplexity.ctc.points import KBPS, Experiment
from nncomplexity.ctc.segments import Numbered, joined_point
from nncomplexity.support.errors import InputError, listing
from nncomplexity.support.files import unreadable
from nncomplexity.support.progress import track

Key = tuple[str, str, float]
"""A point's configuration, sequence and QP."""
Runs = dict[Key, list[Numbered]]


def read_folder(
    root: Path, patterns: Patterns, configuration: str | None, clock: str, bitstreams: Path | None = None
) -> Experiment:
    side = Experiment(KBPS)
    runs: Runs = {}
    guessed = []
    every, others = _logs(root)
    for log in every:
        try:
            found = identify(log, root, patterns, configuration)
        except InputError:
            if not log.fault:
                raise
            side.strays.append(f"{root / log.name} {log.fault}, and does not tell which point it is.")
            continue
        runs.setdefault((found.configuration, found.sequence, found.qp), []).append((found.segment, log))
        if found.qp_guessed:
            guessed.append(log.name)
    if all(log.decoder for run in runs.values() for _, log in run):
        raise InputError(
            f"{root} holds no usable VTM encoder log. {' '.join(side.strays[:1])}".strip()
            + " Name a folder with the encoder's standard output as text, or a table."
        )
    runs |= _silent_runs(others, runs, root, patterns, configuration)
    coded = _bitstreams(bitstreams, runs, patterns, configuration) if bitstreams else None
    logs = []
    for (chosen, sequence, qp), run in track(runs.items(), "Joining rate points", "point"):
        if configuration in (None, chosen):
            what = f"{sequence} {chosen} QP {qp:g} in {root}"
            files = None if coded is None else measure_bitstreams(coded[chosen, sequence, qp])
            side.add(chosen, sequence, point := joined_point(qp, run, chosen, clock, what, files))
            if not point.fault and sum(not log.decoder for _, log in run) > 1:
                side.parallel_coding = True
            logs += [log for _, log in run]
    side.software = sorted({log.software for log in logs} - {""})
    if bitstreams:
        side.notes.append("Rates are those of the bitstreams, with SEI messages but without picture hashes.")
    with_sei = [point.sources[0] for point in side.points() if point.sei_bits]
    for note, concerned in (
        ("Rates include SEI messages, by the bitstream's size in the log", with_sei),
        ("The QP is taken from the first picture, by VTM's intra QP offsets", guessed),
        ("Quality is that of the upscaled pictures (PSNR2)", [log.name for log in logs if log.upscaled]),
        ("Lossless pictures count as 999.99 dB, as in VTM", [log.name for log in logs if log.lossless]),
    ):
        if concerned:
            side.notes.append(f"{note}: {listing(concerned, most=2)}.")
    return side


def _logs(root: Path) -> tuple[list[Log], list[str]]:
    """The runs below `root`, and the names of the other files."""
    logs, others = [], []
    for path in track(list(_files(root)), f"Reading {root.name}", "file"):
        # JSON cannot hold a name that is not UTF-8.
        name = path.relative_to(root).as_posix().encode(errors="replace").decode()
        if is_log(path):
            logs += read_logs(path, name)
        else:
            others.append(name)
    return logs, others


def _silent_runs(others: list[str], runs: Runs, root: Path, patterns: Patterns, stated: str | None) -> Runs:
    """Files that are named like logs, of points that have none. A killed job often leaves an empty file."""
    endings = {PurePosixPath(log.name).suffix for run in runs.values() for _, log in run}
    silent: Runs = {}
    for name in others:
        if PurePosixPath(name).suffix in endings:
            log = Log(name, fault="is unfinished: it holds no VTM output")
            with suppress(InputError):  # Then it is not named like a log.
                found = identify(log, root, patterns, stated or _only_configuration(runs))
                if (key := (found.configuration, found.sequence, found.qp)) not in runs:
                    silent[key] = [(found.segment, log)]
    return silent


def _only_configuration(runs: Runs) -> str | None:
    configurations = {configuration for configuration, _, _ in runs}
    return configurations.pop() if len(configurations) == 1 else None


def _bitstreams(root: Path, runs: Runs, patterns: Patterns, stated: str | None) -> dict[Key, list[Path]]:
    """The files whose paths name each point, or else those that have the names which its logs give."""
    files = [path for path in _files(root) if path.suffix.lower() in ENDINGS]
    if not files:
        raise InputError(
            f"{root} holds no bitstream. Name a folder with files that end in {listing(ENDINGS, 10)}."
        )
    by_point, by_name, usual = defaultdict(list), defaultdict(list), stated or _only_configuration(runs)
    for path in files:
        by_name[path.stem].append(path)
        with suppress(InputError):  # Then only a log can tell which point it is.
            found = identify(Log(path.relative_to(root).as_posix()), root, patterns, usual)
            by_point[found.configuration, found.sequence, found.qp].append(path)
    for key, run in runs.items():
        if not by_point[key]:
            named = (log.bitstream_file or log.name for _, log in run if not log.decoder)
            by_point[key] = [path for name in named for path in by_name[PureWindowsPath(name).stem]]
    uses = Counter(path for key in runs for path in by_point[key])  # Runs may all write to str.bin.
    return {key: [path for path in by_point[key] if uses[path] == 1] for key in runs}


def _files(root: Path) -> Iterator[Path]:
    """Follows links, once each. Hidden files and editors' backups are no runs."""

    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    seen = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        folders[:] = sorted(name for name in folders if not name.startswith(".") and real not in seen)
        if real not in seen:
            paths = (Path(folder, name) for name in sorted(files) if name[0] != "." and name[-1] != "~")
            yield from filter(Path.is_file, paths)
        seen.add(real)
