from statistics import fmean

import pytest

from fixtures.results.build import QPS, decoder_log, encoder_log, pictures, write
from nncomplexity.support.errors import InputError

FRAMES, PERIOD = 44, 16


def write_segments(experiment, name, overlap=1, header=False):
    experiment.run("anchor", frames=FRAMES, period=PERIOD, decoding=1.0)
    for qp in QPS:
        for index, start in enumerate(range(0, FRAMES, PERIOD)):
            frames = min(PERIOD + overlap, FRAMES - start)
            coded = pictures("RA", qp, frames, start=start, period=PERIOD, share=80)
            settings = f"Frame index    : {start} - {start + frames - 1} ({frames} frames)\n" * header
            path = name.format(qp=qp, index=index, start=start, job="zyx"[index])
            write(experiment.test / "RA" / path, encoder_log(coded, header=settings, exact_summary=False))
        write(experiment.test / f"RA/BQMall_qp{qp}_dec.log", decoder_log(pictures("RA", qp, FRAMES), 2.0))


@pytest.mark.parametrize(
    ("name", "overlap", "header"),
    [
        ("BQMall_qp{qp}_seg{index}.log", 1, False),
        ("BQMall_qp{qp}_seg{index}.log", 0, False),
        ("BQMall/QP{qp}/RAS_{index}/enc.log", 1, False),
        ("BQMall_qp{qp}_skip{start}.log", 1, False),
        ("BQMall_qp{qp}_{index}.log", 1, False),
        ("BQMall_qp{qp}_{job}.log", 1, True),
        ("BQMall_qp{qp}_{job}.log", 0, True),
    ],
)
def test_segments_equal_one_run(experiment, name, overlap, header):
    write_segments(experiment, name, overlap, header)
    results = experiment.results()
    row = results.configurations["RA"].sequences["BQMall"]
    whole = pictures("RA", 22, FRAMES, period=PERIOD, share=80)
    point = row.test[-1]
    assert (results.complete, results.test.parallel_coding, point.frames) == (True, True, FRAMES)
    assert point.rate == pytest.approx(sum(picture.bits for picture in whole) * 60 / FRAMES / 1000, rel=1e-12)
    assert point.values["v"] == pytest.approx(fmean(picture.psnr[2] for picture in whole), abs=1e-12)
    assert point.values["ms_ssim_y"] == pytest.approx(fmean(p.ms_ssim[0] for p in whole), abs=1e-14)
    assert row.bd_rate["y"] == pytest.approx(-20, abs=1e-4)
    assert (row.time["enc_time"], row.time["dec_time"]) == pytest.approx((300, 200))


@pytest.mark.parametrize("name", ["BQMall_qp{qp}_seg{index}.log", "BQMall_qp{qp}_skip{start}.log"])
@pytest.mark.parametrize("lost", [0, 1, 2])
def test_a_lost_segment_is_a_hole(experiment, name, lost):
    write_segments(experiment, name)
    (experiment.test / "RA" / name.format(qp=27, index=lost, start=lost * PERIOD)).unlink()
    results = experiment.results()
    assert results.configurations["RA"].sequences["BQMall"].bd_rate["y"] is None
    assert "QP 27" in results.gaps[0]


def test_a_second_run_is_not_a_segment(experiment):
    experiment.both(frames=17, period=16)
    experiment.run("test", frames=17, period=16, share=91, name="RA/{sequence}_QP{qp}_2.log")
    with pytest.raises(InputError, match=r"ambiguous.*2 runs"):
        experiment.results()


def test_parallel_coding_cannot_be_denied(experiment):
    write_segments(experiment, "BQMall_qp{qp}_seg{index}.log")
    with pytest.raises(InputError, match="shows parallel coding"):
        experiment.results(parallel_coding=False)
