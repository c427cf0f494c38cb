import re
from statistics import fmean

import pytest

from fixtures.results.build import decoder_log, encoder_log, pictures, write
from nncomplexity.ctc.logs import is_log, read_logs

CODED = pictures("RA", 27, 17)
PSNR_U = fmean(picture.psnr[1] for picture in CODED)
MS_SSIM_V = fmean(picture.ms_ssim[2] for picture in CODED)
PLAIN = encoder_log(CODED, exact=False, ms_ssim=False)


@pytest.fixture
def read(tmp_path):
    def parsed(text):
        write(tmp_path / "run.log", text)
        assert is_log(tmp_path / "run.log")
        (log,) = read_logs(tmp_path / "run.log", "run.log")
        return log

    return parsed


@pytest.mark.parametrize("exact_summary", [True, False])
@pytest.mark.parametrize(
    "label", ["[xMS-SSIM Y {} U {} V {}]", "[xY {} xU {} xV {}]", "[MSSSIM xY {} xU {} xV {}]"]
)
def test_hexadecimal_values_are_preferred(read, exact_summary, label):
    text = encoder_log(CODED, exact_summary=exact_summary)
    log = read(re.sub(r"\[xMS-SSIM Y (\w+) U (\w+) V (\w+)\]", lambda m: label.format(*m.groups()), text))
    assert log.means["u"] == pytest.approx(PSNR_U, abs=1e-13)
    assert log.means["ms_ssim_v"] == pytest.approx(MS_SSIM_V, abs=1e-15)
    assert log.rate == pytest.approx(sum(picture.bits for picture in CODED) * 60 / 17_000, abs=1e-4)


def test_without_hexadecimal_values_the_summary_counts(read):
    log = read(encoder_log(CODED, exact=False))
    assert (log.means["u"], log.means["ms_ssim_v"]) == (round(PSNR_U, 4), round(MS_SSIM_V, 7))


def test_ms_ssim_that_only_the_pictures_hold(read):
    text = encoder_log(CODED, exact=False).replace("-MS-SSIM", "-OTHER")
    assert read(text).means["ms_ssim_v"] == pytest.approx(MS_SSIM_V, abs=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "module load gcc\nQP is set below\n" + text + "job done\n",
        lambda text: text.replace(" [ET", " [Y MSE 1.5000  U MSE 0.9000  V MSE 0.8000] [WY 9.0000 dB] [ET"),
        lambda text: text.replace("\t17 ", "Average: \t17 "),
        lambda text: text.replace(
            " Total Time", "\tTotal Frames | Bitrate Y-PSNR\n\t0 p -nan -nan\n Total Time"
        ),
        lambda text: re.sub(r"POC.*\n", "", text),
        lambda text: text.replace("LId:  0 ", "").replace("TRAIL, ", ""),
    ],
)
def test_forms_of_one_log(read, change):
    text = encoder_log(CODED, exact_summary=False)
    log = read(change(text))
    assert (log.fault, log.frames, log.decoder) == ("", 17, False)
    assert log.means["u"] == pytest.approx(PSNR_U, abs=1e-4)


def test_summary_columns_are_mapped_by_header(read):
    summary = "\tTotal Frames | Y-MSE Y-PSNR Bitrate\n\t17 a 3.5000 41.2500 800.5000\n"
    log = read(re.sub(r"\tTotal Frames.*\n.*\n", summary, PLAIN))
    assert (log.rate, log.means) == (800.5, {"y": 41.25})


@pytest.mark.parametrize(
    "summary",
    [
        "\tTotal Frames | Bitrate Y-PSNR Y-PSNR1 Y-PSNR2\n\t17 a 800.5000 45.0000 44.0000 33.2500\n",
        "\tTotal Frames | Bitrate Y-PSNR\n\t17 a 800.5000 45.0000\nPSNR2 Y-PSNR U-PSNR\n     33.2500\n",
    ],
)
def test_resampled_coding_is_judged_at_the_original_size(read, summary):
    text = encoder_log(CODED).replace(" [ET", " [Y2 33.2500 dB  U2 34.0000 dB  V2 35.0000 dB] [ET")
    log = read(re.sub(r"\tTotal Frames.*\n.*\n", summary, text))
    assert (log.means, log.first, log.upscaled) == ({"y": 33.25}, {"y": 33.25}, True)


@pytest.mark.parametrize(
    "line",
    [
        " Total Time:       12.500 sec. [user]       14.000 sec. [elapsed]",
        " Encoding Time (Total Time):   12.500 (   99.000 ) sec. [user]   14.000 (   98.000 ) sec. [elapsed]",
        " Encoding Time (Total Time):   12.500 sec. [user]   14.000 sec. [elapsed]",
    ],
)
def test_times(read, line):
    assert read(re.sub(" Total Time.*", line, PLAIN)).seconds == {"user": 12.5, "elapsed": 14.0}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLAIN[: PLAIN.index("POC    8")], "unfinished"),
        (PLAIN[: PLAIN.index(" Total Time")], "unfinished"),
        (PLAIN[: PLAIN.index("POC")], "unfinished"),
        (re.sub(r" a  .*", " a -nan -nan -nan -nan", PLAIN), "no frames, bit rate"),
        (re.sub(r"( a  \S+ +)\S+", r"\1-nan", PLAIN), "cannot be one"),
        (re.sub(r"\tTotal Frames.*\n.*\n", r"\g<0>\g<0>", PLAIN), "several layers"),
        (decoder_log(CODED).replace("(unk)", "(***ERROR***)"), "mismatch"),
    ],
    ids=range(7),
)
def test_faults(read, text, words):
    assert words in read(text).fault


def test_an_encoder_and_a_decoder_in_one_file(tmp_path):
    write(tmp_path / "job.out", encoder_log(CODED, seconds=7) + decoder_log(CODED, 0.25))
    logs = read_logs(tmp_path / "job.out", "job.out")
    assert [(log.decoder, log.frames, log.seconds["user"]) for log in logs] == [
        (False, 17, 7),
        (True, 17, 0.25),
    ]


@pytest.mark.parametrize("configuration", ["AI", "RA", "LB", "LP"])
def test_the_pictures_show_the_configuration(read, configuration):
    structure = read(encoder_log(pictures(configuration, frames=33, gop=32))).structure
    assert (structure.configuration, structure.delay) == (configuration, 31 if configuration == "RA" else 0)
