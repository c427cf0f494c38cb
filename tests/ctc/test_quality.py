import json
import math
import tracemalloc
from statistics import fmean

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from fixtures.results.build import frame_pair
from nncomplexity.ctc import metrics
from nncomplexity.ctc.quality import measure_quality
from nncomplexity.support.errors import InputError

WEIGHTS = {
    22: [1.0],
    44: [0.1356, 0.8644],
    88: [0.0711, 0.4530, 0.4760],
    176: [0.0517, 0.3295, 0.3462, 0.2726],
    math.inf: [0.0448, 0.2856, 0.3001, 0.2363, 0.1333],
}


def direct_ms_ssim(x, y, depth):
    """The definition, with the whole 11×11 window and five moments."""
    offsets = np.arange(-5, 6) ** 2
    window = np.exp(-(offsets[:, None] + offsets) / 4.5)
    c1, c2 = (0.01 * (2**depth - 1)) ** 2, (0.03 * (2**depth - 1)) ** 2
    weights = next(weights for limit, weights in WEIGHTS.items() if min(x.shape) < limit)
    x, y, result = x.astype(float), y.astype(float), 1.0
    for scale, weight in enumerate(weights, 1):
        mx, my, xx, yy, xy = (
            np.einsum("ijkl,kl->ij", sliding_window_view(plane, (11, 11)), window / window.sum())
            for plane in (x, y, x * x, y * y, x * y)
        )
        value = (2 * (xy - mx * my) + c2) / (xx - mx**2 + yy - my**2 + c2)
        if scale == len(weights):
            value *= (2 * mx * my + c1) / (mx**2 + my**2 + c1)
        result *= value.mean() ** weight
        h, w = x.shape[0] // 2, x.shape[1] // 2
        x, y = (plane.ravel()[: 4 * h * w].reshape(h, 2, w, 2).mean((1, 3)) for plane in (x, y))
    return result


def direct_psnr(x, y, peak):
    return 10 * math.log10(peak**2 / np.mean((x.astype(float) - y) ** 2))


@pytest.mark.parametrize("depth", [8, 10, 16])
@pytest.mark.parametrize(
    "size", [(11, 11), (21, 40), (22, 23), (45, 43), (87, 44), (266, 27), (267, 88), (175, 180), (531, 177)]
)
def test_metrics_follow_the_definition(size, depth):
    x, y = frame_pair(*size, depth, seed=sum(size), noise=9)
    assert metrics.ms_ssim(x, y, depth) == pytest.approx(direct_ms_ssim(x, y, depth), abs=1e-12)
    assert metrics.psnr(x, y, depth) == pytest.approx(direct_psnr(x, y, 255 * 2 ** (depth - 8)), abs=1e-12)


def test_one_scale_is_scikit_images_ssim():
    from skimage.metrics import structural_similarity

    x, y = frame_pair(300, 21, 10, seed=1)
    expected = structural_similarity(
        x, y, data_range=1023, gaussian_weights=True, use_sample_covariance=False
    )
    assert metrics.ms_ssim(x, y, 10) == pytest.approx(expected, abs=1e-12)


@pytest.fixture
def clip(tmp_path):
    """Writes an 8-bit original and a 10-bit decoded file, and gives their planes at 10 bits."""

    def write(
        original="a_48x32_8bit.yuv", decoded="b_10bit.yuv", frames=3, chroma=(24, 16), kept=slice(None)
    ):
        sizes = [(48, 32), chroma, chroma] if chroma else [(48, 32)]
        made = [[frame_pair(*s, 10, 3 * f + i, 2 + f) for i, s in enumerate(sizes)] for f in range(frames)]
        made = [[(x & 0x3FC, y) for x, y in frame] for frame in made]
        (tmp_path / original).write_bytes(
            b"".join((x >> 2).astype("u1").tobytes() for f in made for x, _ in f)
        )
        (tmp_path / decoded).write_bytes(b"".join(y.tobytes() for frame in made[kept] for _, y in frame))
        return (tmp_path / original, tmp_path / decoded), made

    return write


@pytest.mark.parametrize(
    ("original", "decoded", "chroma", "options"),
    [
        ("a_48x32_8bit.yuv", "b_10bit.yuv", (24, 16), {}),
        ("a_48x32_8bit.yuv", "a_48x32_8bit_rec_400kbps.yuv", (24, 16), {}),
        ("a.yuv", "b_48x32_yuv444p10le.yuv", (48, 32), {}),
        ("a_422_8b.yuv", "b.yuv", (24, 32), {"size": (48, 32), "bit_depth": 10, "threads": 1}),
        ("a.yuv", "b.yuv", None, {"size": "48x32", "bit_depth": 10, "original_bit_depth": 8, "chroma": 400}),
    ],
)
def test_an_8_bit_original_against_10_bit_output(clip, original, decoded, chroma, options):
    paths, made = clip(original, decoded, chroma=chroma)
    quality = measure_quality(*paths, **options)
    assert list(quality.psnr) == (["y", "u", "v"] if chroma else ["y"])
    for index, plane in enumerate(quality.psnr):
        psnr = [direct_psnr(*frame[index], 1020) for frame in made]
        assert [frame.psnr[plane] for frame in quality.per_frame] == pytest.approx(psnr, abs=1e-12)
        assert quality.psnr[plane] == pytest.approx(fmean(psnr), abs=1e-12)
        assert quality.ms_ssim[plane] == pytest.approx(
            fmean(direct_ms_ssim(*f[index], 10) for f in made), abs=1e-12
        )


@pytest.mark.parametrize(
    ("kept", "options", "frames"),
    [
        (slice(4, 6), {"skip": 4, "frames": 2}, [4, 5]),
        (slice(None, None, 8), {"subsample": 8}, [0, 8]),
        (slice(None), {"skip": 8, "skip_decoded": 8}, [8, 9]),
    ],
)
def test_choosing_frames(clip, kept, options, frames):
    paths, made = clip(frames=10, kept=kept)
    found = {frame.frame: frame.psnr["v"] for frame in measure_quality(*paths, **options).per_frame}
    assert found == pytest.approx({frame: direct_psnr(*made[frame][2], 1020) for frame in frames})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "give --frames 2.*--subsample 8"),
        ({"frames": 3}, "asks for 3"),
        ({"skip": 10}, "Skip fewer"),
        ({"skip": -1}, "at least 0"),
        ({"frames": 0}, "at least 1"),
        ({"size": "50x32"}, "Check --size"),
        ({"size": "47x32"}, "cannot be 4:2:0"),
        ({"chroma": "411"}, "not a chroma format"),
        ({"bit_depth": 7}, "8 to 16"),
        ({"bit_depth": 8}, "Give --bit-depth 10"),
        ({"original_bit_depth": 10, "frames": 1}, "does not fit in 10 bits.*--original-bit-depth"),
    ],
)
def test_bad_options(clip, options, words):
    paths, _ = clip(frames=10, kept=slice(2))
    with pytest.raises(InputError, match=words):
        measure_quality(*paths, **options)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("c.yuv", None, "Cannot read"),
        ("c.yuv", b"", "empty"),
        ("c.yuv", b"YUV4MPEG2 W48 H32", "Y4M"),
        ("c_24x16.yuv", b"\x80" * 576, "differ in size"),
    ],
)
def test_bad_files(clip, cli, name, content, words):
    (original, _), _ = clip()
    if content is not None:
        original.with_name(name).write_bytes(content)
    done = cli("quality", original, original.with_name(name))
    assert done.exit_code == 2 and words in done.stderr


def test_lossless(clip, cli):
    (original, _), _ = clip()
    done = cli("quality", original, original)
    assert done.exit_code == 0 and "999.9900" in done.stdout and "1.0000000" in done.stdout


def test_an_undefined_ms_ssim_is_no_number(tmp_path, cli):
    noise = np.random.default_rng(0).integers(0, 256, 20 * 20 * 3 // 2, dtype="u1")
    noise.tofile(tmp_path / "a_20x20_8bit.yuv")
    (noise // 2).tofile(tmp_path / "b.yuv")
    done = cli("quality", tmp_path / "a_20x20_8bit.yuv", tmp_path / "b.yuv", "--format", "json")
    assert (done.exit_code, json.loads(done.stdout)["ms_ssim"]["u"]) == (3, None)
    assert "smaller than the 11×11 window" in done.stderr
    x, _ = frame_pair(44, 44, 8, seed=0)
    assert metrics.ms_ssim(x, 255 - x, 8) is None


def test_frames_are_streamed(tmp_path):
    path = tmp_path / "a_256x256_400_10bit.yuv"
    path.write_bytes(frame_pair(256, 256, 10, seed=0)[0].tobytes() * 60)
    measure_quality(path, path, frames=1)
    tracemalloc.start()
    measure_quality(path, path, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_a_name_gives_a_size_only_if_it_states_one(tmp_path):
    paths = [tmp_path / name for name in ("RaceHorses.yuv", "park_720p50_8bit.yuv")]
    for path in paths:
        path.write_bytes(bytes([100]) * (1280 * 720 * 3 // 2))
    with pytest.raises(InputError, match="holds the picture size"):
        measure_quality(paths[0], paths[0])
    quality = measure_quality(*paths)
    assert (quality.width, quality.height, quality.frames) == (1280, 720, 1)
