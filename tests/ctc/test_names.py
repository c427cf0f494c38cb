from pathlib import Path

import pytest

from nncomplexity.ctc.identify import Patterns, identify
from nncomplexity.ctc.logs import Log, Structure
from nncomplexity.ctc.names import sequence_named
from nncomplexity.ctc.sequences import CLIPS
from nncomplexity.support.errors import InputError
from nncomplexity.support.sizes import Size

REORDERED = Structure(frozenset("IB"), 7, frozenset(), 9)


def identity(name, pattern="", root="/data/anchor", **facts):
    found = identify(Log(name, **facts), Path(root), Patterns(pattern), None)
    return found.configuration, found.sequence, found.qp


@pytest.mark.parametrize("name", CLIPS)
def test_every_test_sequence_in_any_letter_case(name):
    for spelling in (name, name.lower(), name.upper(), f"enc_{name}_{CLIPS[name].size}_60.yuv"):
        assert sequence_named(spelling, "") == name


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("randomaccess/CampFire_qp22.log", ("RA", "Campfire", 22)),
        ("FoodMarket/intra/QP-37/enc.txt", ("AI", "FoodMarket4", 37)),
        ("encoder_lowdelay_P_vtm/CatRobot1_3840x2160p_60_10_709_420_q27.out", ("LP", "CatRobot", 27)),
        ("low_delay/Kristen_and_Sara_1280x720_60_32.log", ("LB", "KristenAndSara", 32)),
        ("LDB_BasketballDrillText_QP42.log", ("LB", "BasketballDrillText", 42)),
        ("LDP/basketball_drill/22/log", ("LP", "BasketballDrill", 22)),
        ("raTango2QP22.log", ("RA", "Tango2", 22)),
        ("RA/ParkRunning_qp22.log", ("RA", "ParkRunning3", 22)),
        ("RA/RaceHorses_qp22.log", ("RA", "RaceHorses", 22)),
        ("RA/RaceHorsesD_qp22.log", ("RA", "RaceHorses", 22)),
        ("RA/RaceHorses_832x480_30_qp22.log", ("RA", "RaceHorsesC", 22)),
        ("RA/ClassC/RaceHorses_qp22.log", ("RA", "RaceHorsesC", 22)),
        ("RA/C/RaceHorses/qp22.log", ("RA", "RaceHorsesC", 22)),
        ("RA/C_RaceHorses_qp22.log", ("RA", "RaceHorsesC", 22)),
        ("RA/RaceHorses_qp22_dec.log", ("RA", "RaceHorses", 22)),
        ("AI/seq01_Johnny_qp27.log", ("AI", "Johnny", 27)),
    ],
)
def test_paths(path, expected):
    assert identity(path) == expected


def test_the_log_tells_what_the_path_does_not():
    facts = {"input_file": "D:\\yuv\\RaceHorses.yuv", "size": Size(832, 480), "structure": REORDERED}
    assert identity("slurm-17.out", qp=27.0, **facts) == ("RA", "RaceHorsesC", 27)
    assert identity("slurm-17.out", first_qp=29, **facts) == ("RA", "RaceHorsesC", 32)
    assert identity("RA/qp22.log", input_file="/yuv/FoodMarket2.yuv") == ("RA", "FoodMarket2", 22)
    assert identity("RA/nn_intra_BQMall_qp22.log", structure=REORDERED)[0] == "RA"


def test_the_folder_that_is_named_can_tell():
    assert identity("qp22.log", root="/runs/BQMall/LB") == ("LB", "BQMall", 22)
    assert identity("BQMall_qp22.log", root="/home/ai/my_ai_filter", structure=REORDERED)[0] == "RA"


@pytest.mark.parametrize(
    ("path", "facts"),
    [
        ("RA/Basketball_qp22.log", {}),
        ("RA/BQMall/Cactus_qp22.log", {}),
        ("RA/BQMall_qp22.log", {"input_file": "Cactus.yuv"}),
        ("RA/BQMall_qp22.log", {"qp": 27.0}),
        ("RA/qp22/BQMall_qp27.log", {}),
        ("RA/BQMall_LB_qp22.log", {}),
        ("RA/RaceHorsesC_416x240_qp22.log", {}),
    ],
)
def test_ambiguous_names_are_errors(path, facts):
    with pytest.raises(InputError, match="ambiguous"):
        identity(path, **facts)


@pytest.mark.parametrize("pattern", ["{configuration}/*-{sequence}@{qp}", r"(?P<sequence>\w+)@(?P<qp>\d+)"])
def test_patterns(pattern):
    with pytest.raises(InputError, match="--pattern"):
        identity("ra/try-My_Clip@17.log", first_qp=14)
    assert identity("ra/try-My_Clip@17.log", pattern) == ("RA", "My_Clip", 17)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("{sequnce}", "Did you mean 'sequence'"), ("*.log", "has no"), ("(?P<qp>", "not valid")],
)
def test_bad_patterns(pattern, words):
    with pytest.raises(InputError, match=words):
        Patterns(pattern)
