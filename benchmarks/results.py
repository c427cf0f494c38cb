"""PSNR and MS-SSIM beside pytorch-msssim, and BD-rate tables from many logs."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import NNCOMPLEXITY, Row, installed, peak_megabytes, run, seconds, show
from fixtures.results.build import QPS, encoder_log, frame_pair, pictures, write
from nncomplexity.ctc.quality import measure_quality
from nncomplexity.ctc.results import compare_results
from nncomplexity.ctc.sequences import CLIPS
from nncomplexity.support.machine import usable_cores

SPEED_UP = 3
LOG_SECONDS = 5


def write_clip(folder: Path, width: int, height: int, frames: int) -> list[Path]:
    """An original and a decoded file, 4:2:0 at 10 bits."""
    luma, chroma = frame_pair(width, height, 10, seed=1), frame_pair(width // 2, height // 2, 10, seed=2)
    paths = [folder / f"{name}_{width}x{height}_10bit.yuv" for name in ("original", "decoded")]
    for path, y, u in zip(paths, luma, chroma, strict=True):
        with path.open("wb") as file:
            file.writelines([y.tobytes() + u.tobytes() * 2] * frames)
    return paths


def peer_quality(paths: list[str], width: int, height: int, frames: int) -> float:
    """The same work in float32, which is the peer's faster precision. Returns the mean luma MS-SSIM."""
    import torch
    from pytorch_msssim import ms_ssim

    shapes = [(height, width), *[(height // 2, width // 2)] * 2] * frames
    scores = []
    with Path(paths[0]).open("rb") as original, Path(paths[1]).open("rb") as decoded, torch.inference_mode():
        for rows, columns in shapes:
            x, y = (
                torch.from_numpy(np.fromfile(file, "<u2", rows * columns).astype("f4")).view(1, 1, rows, -1)
                for file in (original, decoded)
            )
            psnr = 10 * torch.log10(1020**2 / (x - y).square().mean())
            scores.append((float(psnr), float(ms_ssim(x, y, data_range=1023))))
    return float(np.mean([similarity for _, similarity in scores[::3]]))


def beside_peer(what: str, ours: float, peer: float | None) -> Row:
    if peer is None:
        return Row(what, f"{ours:.3f} s", "pytorch-msssim is not installed")
    against = f"pytorch-msssim {peer:.2f} s ({peer / ours:.1f}×)"
    return Row(what, f"{ours:.3f} s", against, f"≥ {SPEED_UP}×", peer >= SPEED_UP * ours)


def quality_rows(folder: Path, width: int, height: int, frames: int) -> Iterator[Row]:
    paths = write_clip(folder, width, height, frames)
    job = ([str(path) for path in paths], width, height, frames)
    ours = measure_quality(*paths, frames=1).ms_ssim["y"]  # Also compiles, the first time.
    api = command = None
    if installed("pytorch_msssim"):
        # The peer pads odd sizes, which VTM does not.
        if ours is None or abs(peer_quality(*job[:3], 1) - ours) > 1e-3:
            raise SystemExit("The peer measures something else.")
        api = seconds(lambda: peer_quality(*job), 1)
        script = f"from benchmarks.results import peer_quality; peer_quality(*{job!r})"
        command = seconds(lambda: run(sys.executable, "-c", script), 1)
    what = f"{frames} frames of {width}×{height}"
    yield beside_peer(f"{what}, Python", seconds(lambda: measure_quality(*paths)), api)
    yield beside_peer(f"{what}, command", seconds(lambda: run(*NNCOMPLEXITY, "quality", *paths)), command)


def growth_rows(folder: Path) -> Iterator[Row]:
    command = (*NNCOMPLEXITY, "quality", *write_clip(folder, 1920, 1080, 80), "--frames")
    few, many = (peak_megabytes(*command, frames) for frames in (8, 80))
    yield Row(
        "Peak memory, 8 and 80 frames of 1920×1080",
        f"{few:.0f} and {many:.0f} MB",
        "",
        "≤ 1.1×",
        many <= 1.1 * few,
    )
    yield Row("80 frames of 1920×1080, command", f"{seconds(lambda: run(*command, 80), 1):.2f} s")
    small = write_clip(folder, 416, 240, 1)
    yield Row(
        "1 frame of 416×240, command", f"{seconds(lambda: run(*NNCOMPLEXITY, 'quality', *small)):.2f} s"
    )


def write_logs(folder: Path, count: int, frames: int) -> tuple[Path, Path]:
    """The slowest kind to read: hexadecimal PSNR and MS-SSIM that only the picture lines hold."""
    names = [*CLIPS, *(f"Clip{number}" for number in range(count))][: count // (2 * len(QPS))]
    for side, share in (("anchor", 100), ("test", 95)):
        for qp in QPS:
            text = encoder_log(pictures("RA", qp, frames, share=share, gop=32), exact_summary=False)
            for index, name in enumerate(names):
                header = f"Input          File    : {name}.yuv\n"
                write(folder / side / "RA" / f"job{index}_QP{qp}.log", header + text)
    return folder / "anchor", folder / "test"


def log_rows(folder: Path, count: int, frames: int, limit: float | None) -> Iterator[Row]:
    anchor, test = write_logs(folder, count, frames)
    command = (*NNCOMPLEXITY, "results", "--anchor", anchor, "--test", test, "--format", "json")

    def check(data: dict) -> None:
        rows = data["configurations"]["RA"]["sequences"].values()
        if len(rows) * 2 * len(QPS) != count or any(abs(row["bd_rate"]["y"] + 5) > 1e-3 for row in rows):
            raise SystemExit("The logs were built for a BD-rate of −5%.")

    for way, work in (
        ("Python", lambda: check(compare_results(anchor, test).to_dict())),
        ("command", lambda: check(json.loads(run(*command)))),
    ):
        taken = seconds(work, 1)
        goal, holds = (f"< {limit} s", taken < limit) if limit else ("", None)
        yield Row(f"{count:,} logs of {frames} pictures, {way}", f"{taken:.2f} s", "", goal, holds)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [
            *quality_rows(folder, 1920, 1080, 8),
            *quality_rows(folder, 3840, 2160, 2),
            *growth_rows(folder),
        ]
        show(f"PSNR and MS-SSIM of Y, U and V on {usable_cores()} cores", rows)
        jobs = (10, 600, None), (1_000, 600, LOG_SECONDS), (10_000, 65, None)
        show("BD-rate from logs", [row for job in jobs for row in log_rows(folder / str(job[0]), *job)])


if __name__ == "__main__":
    main()
