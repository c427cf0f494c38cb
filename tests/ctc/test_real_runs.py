"""What real jobs do to logs: prefixes, decoders that fail, and SEI messages that the rate leaves out."""

import re

import pytest

from fixtures.results.build import QPS, decoder_log, encoder_log, pictures, write
from nncomplexity.ctc.logs import read_logs
from nncomplexity.support.errors import InputError

CODED = pictures("RA", 27, 17)
SETTINGS = "Input  File : /in/BQMall.yuv\nReal   Format : 832x480 60Hz\nFrame index : 64 - 80\nQP   : 27\n"
JOB = encoder_log(CODED, header=SETTINGS, exact_summary=False) + decoder_log(CODED)


def parsed(tmp_path, text, encoding="utf-8"):
    (tmp_path / "run.log").write_bytes(text.encode(encoding))
    return read_logs(tmp_path / "run.log", "run.log")


@pytest.mark.parametrize(
    "prefix",
    [
        "0: ",
        "[2026-01-{:02d} 12:00:07.120] ",
        "node{}|",
        "[1,0]<stdout>:",
        "Jan {:2d} 09:15:00 job[7]: ",
        "{} ",
    ],
)
def test_a_prefix_on_each_line_changes_nothing(tmp_path, prefix):
    text = "".join(prefix.format(number % 30) + line for number, line in enumerate(JOB.splitlines(True)))
    clean = parsed(tmp_path, JOB)
    assert (clean[0].start, clean[0].qp, clean[0].frames, clean[1].frames) == (64, 27, 17, 17)
    assert parsed(tmp_path, text) == clean


def test_words_before_the_time_alone_are_not_a_prefix(tmp_path):
    assert parsed(tmp_path, JOB.replace(" Total Time", "done Total Time")) == parsed(tmp_path, JOB)


@pytest.mark.parametrize("line_end", ["\r", "\r\r\n", "\x1b[0m\n\x1b[32m"])
def test_line_ends_and_colours_change_nothing(tmp_path, line_end):
    assert parsed(tmp_path, JOB.replace("\n", line_end)) == parsed(tmp_path, JOB)


def test_a_log_in_utf16(experiment):
    experiment.both(decoding=1.0)
    for path in experiment.test.glob("RA/*"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert experiment.results().configurations["RA"].overall.bd_rate["y"] == pytest.approx(-10, abs=1e-4)


VVENC = """\
vvencapp: VVenC, the Fraunhofer H.266/VVC Encoder, version 1.13.1 [Linux][GCC 12.2.0][64 bit][SIMD=AVX2]
vvenc [info]: Input File                             : BQMall_832x480_60.yuv
vvenc [info]: Real Format                            : 832x480  yuv420p  60 Hz  SDR  600 frames
vvenc [info]: Rate control                           : QP {qp}
vvenc [notice]: Frame index                            : 9 frames
POC     8 TId: 0 (  IDR_W_RADL, I-SLICE, QP 19, TF 0)       9000 bits [Y 41.0000 dB]
POC     0 TId: 1 (        RADL, B-SLICE, QP 25)             9000 bits [Y 41.0000 dB]

vvenc [info]:\tTotal Frames |   Bitrate     Y-PSNR    U-PSNR    V-PSNR    YUV-PSNR
vvenc [info]:\t        9    a   {rate:12.4f}   {psnr:8.4f}   42.0000   43.0000   41.5000
"""
ELAPSED = "vvencapp [info]: Total Time: 50.000 sec. Fps(avg): 0.180 encoded Frames 9\n"
BOTH_CLOCKS = "vvencFFapp [info]: Total Time:      400.000 sec. [cpu]       50.000 sec. [elapsed]\n"


@pytest.mark.parametrize(
    ("end", "clock", "enc_time"),
    [(BOTH_CLOCKS, "user", 400), (ELAPSED, "elapsed", 25), (ELAPSED, "user", None)],
)
def test_vvenc_against_vtm(experiment, end, clock, enc_time):
    experiment.run("anchor", log={"planes": "Y"})
    for number, qp in enumerate(QPS):
        coded = pictures("RA", qp)
        rate, psnr = sum(p.bits for p in coded) * 60 / 9000 * 1.2, sum(p.psnr[0] for p in coded) / 9
        write(experiment.test / f"job{number}.out", VVENC.format(qp=qp, rate=rate, psnr=psnr) + end)
    results = experiment.results(clock=clock)
    row = results.configurations["RA"].sequences["BQMall"]
    assert (row.bd_rate["y"], row.time["enc_time"]) == (pytest.approx(20, abs=1e-2), pytest.approx(enc_time))
    assert ("--clock elapsed" in "".join(results.gaps)) == (enc_time is None)
    assert results.test.software[0].startswith("VVenC 1.13.1") and not any(
        "starts" in d for d in results.departures
    )


@pytest.mark.parametrize(
    ("decoded", "remark", "words"),
    [
        (0, "", "unequal frame counts: 0 in RA/BQMall_QP27.dec, but 9"),
        (8, "", "unequal frame counts: 8"),
        (9, 'ERROR: In function "apply" in Filter.cpp:1: no model\n', "error of the decoder"),
    ],
)
def test_a_decoder_that_stopped_early_is_not_a_fast_one(experiment, decoded, remark, words):
    experiment.both(decoding=1.0)
    log = decoder_log(pictures()[:decoded], 0.01).replace("\n Total", f"{remark}\n Total")
    write(experiment.test / "RA/BQMall_QP27.dec", log)
    results = experiment.results()
    assert words in results.gaps[0] and results.configurations["RA"].overall.time["dec_time"] is None


HASH_UNIT = b"\0\0\x01\x00\xc1\x84\x32\0\0" + bytes(range(1, 49)) + b"\x80"
DIGESTS = f" [MD5:{','.join(['0123456789abcdef' * 2] * 3)}]"


def coded_bytes(qp):
    return sum(picture.bits for picture in pictures("RA", qp, share=80)) // 8


def extra_bytes(results):
    """By rising QP: what the test's rate holds beyond the anchor's."""
    row = results.configurations["RA"].sequences["BQMall"]
    return [(t.rate - a.rate) * 1000 / 60 * 9 / 8 for a, t in zip(row.anchor, row.test, strict=True)][::-1]


@pytest.fixture
def alike(experiment):
    for side in ("anchor", "test"):
        experiment.run(side, share=80)
    return experiment


def edit_logs(experiment, change):
    for qp in QPS:
        path = experiment.test / f"RA/BQMall_QP{qp}.log"
        write(path, change(path.read_text(), qp))


def write_bitstreams(folder, payload, name="BQMall_QP{}.bin"):
    for qp in QPS:
        (folder / name.format(qp)).parent.mkdir(parents=True, exist_ok=True)
        slices = b"\0\0\x01" + b"\x55" * (coded_bytes(qp) + payload - 3)
        (folder / name.format(qp)).write_bytes(HASH_UNIT * 8 + slices + HASH_UNIT)
    return str(folder)


@pytest.mark.parametrize(
    "sign",
    [
        "EncoderApp --SEINNPFCPayloadFilename0=update.nnr",
        "*** Prefix SEI numBytesInNALunit: 20100",
        "nnpfc_payload_byte",
    ],
)
def test_a_payload_needs_a_size_that_covers_it(alike, sign):
    edit_logs(alike, lambda text, _: f"{sign}\n{text}")
    results = alike.results()
    assert (
        "--test-bitstreams" in results.gaps[0] and results.configurations["RA"].overall.bd_rate["y"] is None
    )
    results = alike.results(test_bitstreams=write_bitstreams(alike.root / "bits", 20_000))
    assert results.complete and extra_bytes(results) == pytest.approx([20_000] * 5, abs=0.01)


@pytest.mark.parametrize("line", ['SEINNPFCPayloadFilename0 : ""', "*** Suffix SEI numBytesInNALunit: 55"])
def test_what_is_not_a_payload(alike, line):
    edit_logs(alike, lambda text, _: f"{line}\n{text}")
    assert alike.results().complete


@pytest.mark.parametrize(("payload", "counted"), [(0, 0), (18, 0), (19, 19), (20_000, 20_000)])
def test_the_size_in_the_log_counts_without_the_picture_hashes(alike, payload, counted):
    def with_size(text, qp):
        size = coded_bytes(qp) + 9 * len(HASH_UNIT) + payload
        text = re.sub(r"(?m)^POC.*", rf"\g<0>{DIGESTS}", text)
        return text.replace(" Total Time", f"Bytes written to file: {size} (1.000 kbps)\n Total Time")

    edit_logs(alike, with_size)
    results = alike.results()
    assert extra_bytes(results) == pytest.approx([counted] * 5, abs=0.01)
    assert any("include SEI" in note for note in results.notes) == bool(counted)


def test_a_bitstream_is_found_by_the_name_in_its_log(alike):
    edit_logs(
        alike, lambda text, qp: text.replace("\nPOC", f"\nBitstream   File : C:\\out\\job{qp}x.266\nPOC", 1)
    )
    results = alike.results(test_bitstreams=write_bitstreams(alike.test, 500, "out/job{}x.266"))
    assert extra_bytes(results) == pytest.approx([500] * 5, abs=0.01)


def test_a_bitstream_that_is_absent_cut_or_doubled_is_a_hole(alike):
    folder = alike.root / "bits"
    write_bitstreams(folder, 0)
    (folder / "BQMall_QP22.bin").unlink()
    (folder / "BQMall_QP27.bin").write_bytes(b"\x55" * (coded_bytes(27) * 99 // 100))
    (folder / "BQMall_QP32_old.bin").write_bytes(b"\x55")
    gaps = alike.results(test_bitstreams=str(folder)).gaps
    assert len(gaps) == 3
    assert all(words in gap for words, gap in zip(("no bitstream", "cut", "2 bitstreams"), gaps, strict=True))
    with pytest.raises(InputError, match="holds no bitstream"):
        alike.results(test_bitstreams=str(alike.anchor))


@pytest.mark.parametrize("joined", [True, False])
def test_the_bitstreams_of_segments_count_the_shared_picture_once(experiment, joined):
    experiment.run("anchor", frames=17, period=8, share=80)
    for number in (0, 1):
        name = f"RA/{{sequence}}_QP{{qp}}_seg{number}.log"
        experiment.run("test", name=name, start=8 * number, period=8, share=80)
    for qp in QPS:
        parts = {"": (17, 0)} if joined else {"_seg0": (9, 0), "_seg1": (9, 8)}
        for ending, (frames, start) in parts.items():
            bits = sum(p.bits for p in pictures("RA", qp, frames, start=start, period=8, share=80))
            (experiment.test / f"RA/BQMall_QP{qp}{ending}.bin").write_bytes(b"\x55" * (bits // 8))
    results = experiment.results(test_bitstreams=str(experiment.test))
    assert results.configurations["RA"].overall.bd_rate["y"] == pytest.approx(0, abs=1e-4)
