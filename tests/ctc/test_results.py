import json
import math
import subprocess
import sys
from pathlib import Path

import bjontegaard
import msgspec
import pytest
import tomli

from fixtures.results.build import BANNER, QPS, write
from nncomplexity.ctc.results import describe_results
from nncomplexity.ctc.schema import ResultsSpec, load_results
from nncomplexity.ctc.sequences import CLASSES
from nncomplexity.document import Figure, Table
from nncomplexity.report.results import Results
from nncomplexity.support.errors import InputError
from nncomplexity.views.results import conditions_blocks, results_blocks
from nncomplexity.writers import FORMAT_OF_ENDING

SAMPLES = Path(__file__).parents[2] / "fixtures" / "results"
SAMPLE_LOGS = ("results", "--anchor", SAMPLES / "anchor", "--test", SAMPLES / "test")


def test_means_by_class_and_overall(experiment):
    shares = dict(zip([*CLASSES["C"], "Cactus", "BQSquare"], (90, 92, 94, 96, 80, 50), strict=True))
    for index, (sequence, share) in enumerate(shares.items()):
        experiment.run("anchor", sequence, decoding=2.0)
        experiment.run("test", sequence, share=share, decoding=6.0, log={"seconds": 100 * 2**index})
    table = experiment.results().configurations["RA"]
    assert table.classes["C"].bd_rate["u"] == pytest.approx(-7, abs=1e-4)
    assert table.classes["C"].time["enc_time"] == pytest.approx(100 * 2**1.5)
    assert [(name, mean.partial) for name, mean in table.classes.items()] == [
        ("B", True),
        ("C", False),
        ("D", True),
    ]
    # Class D is not in the overall mean, and classes weigh by their sequences.
    assert table.overall.bd_rate_ms_ssim["y"] == pytest.approx((-28 - 20) / 5, abs=1e-4)
    assert (table.overall.time["enc_time"], table.overall.time["dec_time"]) == pytest.approx((400, 300))
    assert (table.overall.partial, len(table.overall.absent)) == (True, 10)
    changed = experiment.results(classes={"Mine": ["bq_square", "Cactus"]}, overall="Mine").configurations[
        "RA"
    ]
    assert (changed.overall.bd_rate["y"], changed.overall.partial) == (pytest.approx(-35, abs=1e-4), False)


@pytest.mark.parametrize("scale", ["db", "linear"])
def test_ms_ssim_scale(experiment, scale):
    experiment.run("anchor")
    experiment.run("test", shift=0.7)
    row = experiment.results(ms_ssim_scale=scale).configurations["RA"].sequences["BQMall"]
    convert = (lambda x: -10 * math.log10(1 - x)) if scale == "db" else float
    anchor, test = (
        ([point.rate for point in curve], [convert(point.values["ms_ssim_u"]) for point in curve])
        for curve in (row.anchor, row.test)
    )
    assert row.bd_rate_ms_ssim["u"] == pytest.approx(bjontegaard.bd_rate(*anchor, *test, "pchip"), abs=1e-8)


def cut(path):
    path.write_bytes(path.read_bytes()[:400])


HOLES = {
    "unfinished": lambda e: cut(e.test / "RA/BQMall_QP37.log"),
    "BQMall_QP37.dec is unfinished": lambda e: cut(e.test / "RA/BQMall_QP37.dec"),
    "no encoder's": lambda e: (e.test / "RA/BQMall_QP37.log").write_text(""),
    "anchor has no point at QP 22": lambda e: [p.unlink() for p in e.anchor.glob("RA/BQMall_QP22.*")],
    "test has no point at QP 42": lambda e: [p.unlink() for p in e.root.glob("*/RA/BQMall_QP42.*")],
    "test has no point of it": lambda e: [p.unlink() for p in e.test.glob("RA/BQMall*")],
    "anchor has no point of it": lambda e: [p.unlink() for p in e.anchor.glob("RA/BQMall*")],
    "unequal frame counts: 9 in the": lambda e: e.run("test", qps=[27], frames=17, decoding=1),
    "unequal frame counts: 9 in RA": lambda e: e.run("test", qps=[27], frames=17),
    "unequal luma sample counts": lambda e: [
        e.run(side, log={"header": f"Real     Format    : {size} 60Hz"})
        for side, size in (("anchor", "832x480"), ("test", "416x240"))
    ],
    "unequal frame rates": lambda e: e.run("test", log={"fps": 30}),
    "do not overlap": lambda e: e.run("test", shift=20),
    "does not rise": lambda e: e.run("test", qps=[27], shift=-4),
}


@pytest.mark.parametrize("words", HOLES)
def test_a_hole_withholds_its_row_and_the_means_above(experiment, cli, words):
    for sequence in ("BQMall", "PartyScene", "Cactus"):
        experiment.both(sequence, decoding=1.0)
    HOLES[words](experiment)
    done = cli("results", "--anchor", experiment.anchor, "--test", experiment.test, "--format", "json")
    data = json.loads(done.stdout)
    table = data["configurations"]["RA"]
    assert (done.exit_code, data["complete"]) == (3, False)
    assert words in done.stderr and "RA BQMall" in done.stderr
    for row in (table["sequences"]["BQMall"], table["classes"]["C"], table["overall"]):
        assert {*row["bd_rate"].values(), *row["bd_rate_ms_ssim"].values(), *row["time"].values()} == {None}
        assert "y" in row["withheld"]
    for row in (table["sequences"]["PartyScene"], table["classes"]["B"]):
        assert row["bd_rate"]["y"] == pytest.approx(-10, abs=1e-4)


def test_one_missing_decoder_log_withholds_the_decoding_time(experiment):
    experiment.both(decoding=1.0)
    (experiment.test / "RA/BQMall_QP37.dec").unlink()
    results = experiment.results()
    overall = results.configurations["RA"].overall
    assert (results.complete, overall.withheld, overall.time["dec_time"]) == (False, ["dec_time"], None)
    assert overall.bd_rate["y"] == pytest.approx(-10, abs=1e-4)


def test_a_run_that_failed_before_it_said_anything_is_named(experiment):
    experiment.both()
    write(experiment.test / "job17.out", BANNER.format("En"))
    assert "job17.out is unfinished" in experiment.results().gaps[0]


@pytest.mark.parametrize("name", ["RA/{sequence}_QP{qp}.log", "{sequence}_{qp}.log"])
@pytest.mark.parametrize("text", ["", "Segmentation fault\n"])
def test_a_class_whose_jobs_all_died_silently_is_a_hole(experiment, name, text):
    experiment.both(name=name)
    experiment.run("anchor", "Cactus", name=name)
    write(experiment.test / "BQMall_QP22_stderr.log", "")
    assert experiment.results().complete
    for qp in (22, 27, 32, 37, 42):
        write(experiment.test / name.format(sequence="Cactus", qp=qp), text)
    results = experiment.results()
    assert len(results.gaps) == 5 and "22.log is unfinished" in results.gaps[0]
    assert results.configurations["RA"].overall.bd_rate["y"] is None


def test_each_side_lost_another_point(experiment):
    experiment.run("anchor", qps=[22, 27, 32, 37])
    experiment.run("test", qps=[22, 27, 32, 42])
    assert experiment.results().gaps == [
        "RA BQMall: the anchor has no point at QP 42.",
        "RA BQMall: the test has no point at QP 37.",
    ]


def test_a_test_may_use_qps_of_its_own(experiment):
    experiment.run("anchor")
    experiment.run("test", qps=[20, 26, 32, 38, 44])
    assert experiment.results().complete


def test_an_anchor_may_cover_more(experiment):
    experiment.both()
    experiment.run("anchor", "Cactus")
    experiment.run("anchor", configuration="AI")
    write(experiment.test / "notes.txt", "BQMall at QP 22 was slow")
    results = experiment.results()
    assert results.complete and list(results.configurations) == ["RA"]
    assert {"Only the anchor has AI.", "Only the anchor has RA of Cactus."} <= set(results.notes)


def test_selection(experiment):
    experiment.run("anchor")
    experiment.run("anchor", "PartyScene")
    experiment.run("test", qps=QPS[:4], share=90)
    assert not experiment.results(qps=QPS[:4]).complete
    assert not experiment.results(sequences="bqmall").complete
    assert experiment.results(qps=QPS[:4], sequences="bqmall").complete


def test_monochrome_and_the_elapsed_clock(experiment):
    experiment.both(log={"planes": "Y"})
    path = experiment.test / "RA/BQMall_QP22.log"
    path.write_text(path.read_text().replace("200.000 sec", "6400.000 sec"))
    results = experiment.results(clock="elapsed")
    assert results.configurations["RA"].measures == ["y", "ms_ssim_y", "enc_time"]
    assert results.configurations["RA"].overall.time["enc_time"] == pytest.approx(200)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"configuration": "XY"}, "not a configuration"),
        ({"configuration": "AI"}, "no sequence in common"),
        ({"sequences": "BQMal"}, "Did you mean 'BQMall'"),
        ({"qps": [23]}, "has QP 23"),
        ({"overall": "Z"}, "not a class"),
        ({"pattern": "{sequence}.txt"}, "fits no log"),
        ({"columns": "y=psnr"}, "is for tables"),
        ({"clok": "user"}, "Did you mean 'clock'"),
        ({"clock": "wall"}, "clock"),
    ],
)
def test_bad_options(experiment, options, words):
    experiment.both()
    with pytest.raises(InputError, match=words):
        experiment.results(**options)


@pytest.mark.parametrize(
    ("anchor", "words"),
    [("nowhere", "does not exist"), ("anchor/RA/BQSquare_QP22.log", "is one log"), ("build.py", "build.py")],
)
def test_bad_paths(cli, anchor, words):
    done = cli("results", "--anchor", SAMPLES / anchor, "--test", SAMPLES / "test")
    assert done.exit_code == 2 and words in done.stderr


def test_a_log_is_never_overwritten(experiment, cli):
    experiment.both(name="RA/{sequence}_{qp}.txt")
    log = experiment.test / "RA/BQMall_22.txt"
    done = cli("results", "--anchor", experiment.anchor, "--test", experiment.test, "-o", log)
    assert done.exit_code == 2 and "Total Time" in log.read_text()


def test_the_samples_as_text(cli):
    done = cli(*SAMPLE_LOGS, "--points", "--environment", "Xeon 6230, one core", "--no-parallel-coding")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.exit_code == 0
    assert any(row.endswith(f"Mean (partial: 2 of 4) {'-5.00% ' * 6}150% 4,000%") for row in rows)
    assert "Timing environment Xeon 6230, one core Xeon 6230, one core" in rows
    assert "Parallel coding not stated no" in rows


def test_every_format(cli, tmp_path):
    files = [tmp_path / f"results{ending}" for ending in FORMAT_OF_ENDING if ending != ".dot"]
    done = cli(*SAMPLE_LOGS, "--sequences", "BQSquare", *(part for file in files for part in ("-o", file)))
    assert done.exit_code == 0
    assert all(file.stat().st_size > 500 for file in files)


def test_a_proposals_table_gives_data_that_can_be_stored():
    table = tomli.loads('anchor = "anchor"\ntest = "test"\ngpu_time = "3 ms a frame"\nparallel_coding = true')
    results = describe_results(msgspec.convert(table, ResultsSpec), SAMPLES)
    assert (results.test.gpu_time, results.test.parallel_coding, results.anchor.source) == (
        "3 ms a frame",
        True,
        "anchor",
    )
    stored = msgspec.json.decode(msgspec.json.encode(results), type=Results)
    assert stored == results
    figures = [block for block in results_blocks(stored) if isinstance(block, Figure)]
    assert len(figures) == 2 and figures[0].draw("png").startswith(b"\x89PNG")


def test_a_contribution_marks_what_nobody_stated():
    results = describe_results(ResultsSpec(anchor="anchor", test=".\\test", parallel_coding=False), SAMPLES)
    tables = [block for block in conditions_blocks(results, required=True) if isinstance(block, Table)]
    marked = [row[0] for row in tables[-1].rows if getattr(row[2], "required", False)]
    assert marked == ["Timing environment", "GPU time"]


def test_the_schema_loads_no_heavy_library():
    code = "import sys, nncomplexity.ctc.schema; sys.exit(bool({'numpy', 'numba'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_saved_results_are_laid_out_again(experiment, cli):
    experiment.both()
    cut(experiment.test / "RA/BQMall_QP37.log")
    saved, sides = experiment.root / "saved.json", ("--anchor", experiment.anchor, "--test", experiment.test)
    first = cli("results", *sides, "-o", saved, "--format", "text")
    again = cli("results", saved)
    assert (again.exit_code, again.stdout) == (3, first.stdout) and "withheld" in again.stdout
    assert "no option can change" in cli("results", saved, "--qps", "22").stderr
    assert "both --anchor and --test" in cli("results", *sides[:2]).stderr


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"schema": 1', '"schema": 2', "schema 2.*Upgrade"),
        ('"RA"', '"XY"', "no saved results"),
        ('"enc_time"', '"time"', "no saved results"),
        ('"BQSquare": {', '"Other": {', "no saved results"),
        ("{", "", "no saved results"),
    ],
)
def test_newer_or_damaged_saved_results_are_refused(cli, tmp_path, old, new, words):
    write(tmp_path / "saved.json", cli(*SAMPLE_LOGS, "--format", "json").stdout.replace(old, new))
    with pytest.raises(InputError, match=words):
        load_results(tmp_path / "saved.json")


def test_an_intra_tool_is_not_the_all_intra_configuration(experiment):
    experiment.both(name="nn_intra_{sequence}_qp{qp}.log")
    assert list(experiment.results().configurations) == ["RA"]


def test_what_a_table_cannot_show_is_not_taken_as_checked():
    results = describe_results(ResultsSpec(anchor="anchor", test="test.csv", configuration="RA"), SAMPLES)
    assert [note for note in results.notes if note.startswith("Not checked")] == [
        "Not checked, because the test does not show them: frame counts, intra period, delay and reordering."
    ]


def test_accents_match_in_either_unicode_form(experiment):
    experiment.run("anchor", "Cafe\N{COMBINING ACUTE ACCENT}")
    experiment.run("test", "Café")
    results = experiment.results(pattern="{sequence}_QP{qp}.log")
    assert results.complete and list(results.configurations["RA"].sequences) == ["Café"]
