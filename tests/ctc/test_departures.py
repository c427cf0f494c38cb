import json

import pytest

from fixtures.results.build import write
from nncomplexity.ctc.results import compare_results
from nncomplexity.ctc.sequences import CLASSES

FAST = {"exact": False, "ms_ssim": False}


def test_a_run_that_follows_the_conditions_departs_only_by_its_sequences(experiment):
    experiment.both("RaceHorses", frames=300, period=32, gop=32, log=FAST)
    experiment.both("RaceHorses", "AI", frames=38, log={**FAST, "fps": 3.75})
    assert [line.split(":")[1] for line in experiment.results().departures] == [" not tested"] * 2


@pytest.mark.parametrize(
    ("configuration", "options", "words"),
    [
        ("RA", {"qps": (22, 27, 32, 37)}, "QPs 22, 27, 32, 37 instead of"),
        ("RA", {}, "9 frames instead of 600"),
        ("RA", {"frames": 33, "period": 16}, "intra period 16 instead of 64"),
        ("RA", {"frames": 70, "period": 999}, "no intra picture after 64 frames"),
        ("RA", {"frames": 129, "period": 128}, "2.13 s between random-access points"),
        ("RA", {"frames": 129, "period": 128, "gop": 128}, "a delay of 127 frames"),
        ("RA", {"name": "LB/{sequence}_{qp}.log"}, "pictures are reordered"),
        ("LB", {"name": "LP/{sequence}_{qp}.log"}, "no bi-prediction"),
        ("LP", {"name": "AI/{sequence}_{qp}.log"}, "predicted from other pictures"),
        ("AI", {}, "Neither random access nor low delay"),
        ("AI", {}, "instead of every eighth"),
        ("LB", {"log": {"fps": 30}}, "30 fps instead of 60"),
        ("LB", {"log": {"header": "Internal bit depth   : (Y:8, C:8)\n"}}, "coded at 8 bits"),
        ("LB", {"log": {"header": "Real     Format  : 416x240 60Hz\n"}}, "416×240 instead of 832×480"),
    ],
)
def test_departures_are_listed_and_withhold_nothing(experiment, configuration, options, words):
    experiment.both("BQMall", configuration, **{"log": FAST, **options})
    results = experiment.results()
    assert results.complete
    assert sum(words in line for line in results.departures) == 1


@pytest.mark.parametrize(("factor", "departs"), [(1.1, False), (0.9, False), (1.11, True), (0.89, True)])
def test_rates_within_ten_percent(tmp_path, factor, departs):
    for name, scale in (("anchor", 1), ("test", factor)):
        rows = [f"{s},{100 * scale * 2**i},{30 + i}" for s in [*CLASSES["C"], "Beauty"] for i in range(5)]
        write(tmp_path / f"{name}_ra.csv", "\n".join(["sequence,kbps,psnr", *rows]))
    options = {"environment": "A", "anchor_environment": "B"}
    found = "\n".join(
        compare_results(tmp_path / "anchor_ra.csv", tmp_path / "test_ra.csv", **options).departures
    )
    assert ("5 of 5 rates are not within 10%" in found) == departs
    assert "not among the test sequences: Beauty" in found
    assert "not tested: class A1, class A2, class B." in found
    assert "different environments" in found


@pytest.mark.parametrize(
    ("configuration", "sequence", "frames", "period", "subsampling"),
    [
        ("RA", "Tango2", 294, 64, 1),
        ("random access", "SlideShow", 500, 32, 1),
        ("LB", "Campfire", 90, -1, 1),
        ("lp", "ParkRunning3", 150, -1, 1),
        ("LB", "Cactus", 500, -1, 1),
        ("AI", "Cactus", 500, 1, 8),
    ],
)
def test_encoder_parameters(cli, configuration, sequence, frames, period, subsampling):
    data = json.loads(cli("sequences", "--configuration", configuration, "--format", "json").stdout)
    found = data["sequences"][sequence]
    assert len(data["sequences"]) == 30
    assert [found[key] for key in ("FramesToBeEncoded", "IntraPeriod", "TemporalSubsampleRatio")] == [
        frames,
        period,
        subsampling,
    ]


def test_encoder_parameters_of_a_class_as_options(cli):
    printed = cli("sequences", "e", "cactus").stdout
    assert printed.count("--SourceWidth=1280 --SourceHeight=720 --FrameRate=60 --InputBitDepth=8") == 3
    assert printed.count("--SourceWidth") == 4
