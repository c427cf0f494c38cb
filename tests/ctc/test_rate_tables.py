import re
from pathlib import Path

import pytest

from fixtures.results.build import QPS, pictures, write
from nncomplexity.ctc.results import compare_results
from nncomplexity.support.errors import InputError

SAMPLES = Path(__file__).parents[2] / "fixtures" / "results"
TEST = (SAMPLES / "test.csv").read_text()


@pytest.fixture
def against_sample(tmp_path):
    def compare(text, anchor="anchor.csv", **options):
        write(tmp_path / "test.csv", text)
        return compare_results(SAMPLES / anchor, tmp_path / "test.csv", **{"configuration": "RA", **options})

    return compare


def with_column(title, cell):
    lines = TEST.splitlines()
    return "\n".join([f"{lines[0]},{title}", *(f"{line},{cell}" for line in lines[1:])])


FORMS = {
    "clean": TEST,
    "tabs": TEST.replace(",", "\t"),
    "decimal commas": TEST.replace(",", ";").replace(".", ","),
    "title and footer": f"Results, 2025\n,,,,,\n{TEST}\nAverage,,1,2,3,4\nMade by hand\n",
    "full width": TEST.replace("BQSquare,27", "\uff22\uff31Square,\uff12\uff17"),
    "capitals": TEST.upper(),
    "spreadsheet titles": TEST.replace("kbps,y_psnr", "Bitrate (kbit/s),Y-PSNR [dB]"),
    "merged cells": re.sub(r"(?m)^\w+(?=,(27|32|37|42),)", "", TEST),
    "subheading": TEST.replace("BQSquare,22", "Class D,,,,,\nBQSquare,22"),
    "file names": TEST.replace("BQSquare", "D-BQSquare_416x240_60p_yuv420_8b"),
    "configuration column": with_column("Config", "random access"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("anchor", ["anchor.csv", "anchor"])
def test_forms_of_one_table(against_sample, form, anchor):
    results = against_sample(FORMS[form], anchor)
    mean = results.configurations["RA"].classes["D"]
    assert results.complete and mean.sequences == ["BQSquare", "BasketballPass"]
    assert mean.bd_rate == pytest.approx(dict.fromkeys("yuv", -5), abs=1e-4)


@pytest.mark.parametrize("configuration", ["RA", "AI"])
@pytest.mark.parametrize(
    ("title", "columns", "divisor"),
    [("rate_bpp", "", 9 * 832 * 480), ("r", "bpp=r", 9 * 832 * 480), ("size_bytes", "rate=size_bytes", 8)],
)
def test_rates_in_another_unit_than_the_logs(experiment, configuration, title, columns, divisor):
    experiment.run("anchor", "BQMall", configuration, log={"fps": 7.5 if configuration == "AI" else 60})
    rows = [f"name,{title},psnr,ms_ssim_db"]
    for coded in (pictures(configuration, qp, share=75) for qp in QPS):
        bits, psnr = sum(p.bits for p in coded), sum(p.psnr[0] for p in coded) / 9
        rows.append(f"BQMall,{bits / divisor},{psnr},{psnr - 20}")
    write(experiment.root / "codec.csv", "\n".join(rows))
    results = compare_results(
        experiment.anchor, experiment.root / "codec.csv", configuration=configuration, columns=columns
    )
    row = results.configurations[configuration].sequences["BQMall"]
    assert row.bd_rate["y"] == pytest.approx(-25, abs=1e-4)
    assert row.test[0].values["ms_ssim_y"] == pytest.approx(1 - 10 ** ((20 - row.test[0].values["y"]) / 10))


def test_gpu_time_environment_and_parallel_coding(against_sample):
    results = against_sample(
        with_column("dec_time_gpu_ms,environment,parallel", "500,One H100,Yes"), "anchor"
    )
    anchor_seconds = (0.42 * 0.37 * 0.32 * 0.27 * 0.22) ** (1 / 5)
    assert results.configurations["RA"].classes["D"].time["gpu_dec_time"] == pytest.approx(
        50 / anchor_seconds
    )
    assert "DecT GPU is relative to the anchor's time on the CPU." in results.notes
    assert (results.test.environment, results.test.parallel_coding) == ("One H100", True)
    assert results.test.gpu_time.startswith("decoder 0.5 s")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (re.sub(r"(BQSquare,27,)[\d.]+", r"\1", TEST), "line 3 has no kbps"),
        (re.sub(r"(BQSquare,27,[\d.]+,)[\d.]+", r"\1nan", TEST), "line 3 has no y_psnr"),
        (re.sub(r"BQSquare,27.*\n", "", TEST), "no point at QP 27"),
        (re.sub(r"BQSquare,27.*\n", "", TEST).replace("qp", "level"), "a point is missing"),
        (re.sub(r"(,\d\d,\d+)\.(\d{3})", r"\1\2.", TEST).replace("kbps", "rate"), "units must differ"),
    ],
    ids=range(5),
)
def test_holes(against_sample, text, words):
    results = against_sample(text)
    assert words in results.gaps[0]
    assert results.configurations["RA"].classes["D"].bd_rate["y"] is None


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (TEST, {"configuration": None}, "--configuration"),
        (TEST, {"columns": "y=y_psnrr"}, "Did you mean 'y_psnr'"),
        (TEST, {"columns": "seqence=sequence"}, "Did you mean 'sequence'"),
        (TEST, {"columns": "y"}, "FIELD=COLUMN"),
        (TEST.replace("kbps", "speed"), {}, "no column for rate"),
        (TEST.replace("BQSquare,27", "BQSquare,22"), {}, "line 2 and in line 3"),
        (TEST.replace("BQSquare,27,", "BQSquare,27,-"), {}, "line 3.*not a rate"),
        (TEST.replace("BQSquare,27,", "BQSquare,27,x"), {}, "line 3.*not a number"),
        (TEST.replace("BasketballPass", "Basketball"), {}, "ambiguous.*BasketballDrive"),
        (TEST.replace("BasketballPass", "BQSquare_crop"), {}, "both mean BQSquare"),
        (with_column("ms_ssim", "17.5"), {}, "from 0 to 1"),
        (with_column("parallel", "maybe"), {}, "yes or no"),
    ],
    ids=range(12),
)
def test_bad_tables(against_sample, text, options, words):
    with pytest.raises(InputError, match=words):
        against_sample(text, **options)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("DecTime", 1.8),
        ("DecTimeMs", 1800),
        ("DECTIMEMS", 1800),
        ("Decoding time [msec]", 1800),
        ("dec_ms_total", 1800),
        ("t (milliseconds)", 1800),
        ("t_us", 1_800_000),
        ("t (µs)", 1_800_000),
        ("tMins", 0.03),
        ("t (hrs)", 0.0005),
        ("min_dec_time", 1.8),
        ("all_streams", 1.8),
    ],
)
def test_a_time_has_the_unit_of_its_columns_name(against_sample, title, cell):
    results = against_sample(with_column(title, cell), "anchor", columns={"dec_time": title})
    point = results.configurations["RA"].sequences["BQSquare"].test[0]
    assert point.values["dec_time"] == pytest.approx(1.8)


def test_a_row_of_averages_without_a_label_is_no_rate_point(against_sample):
    rows = [line.split(",") for line in TEST.splitlines()[-5:]]
    means = [str(sum(float(row[column]) for row in rows) / 5) for column in range(2, 6)]
    with pytest.raises(InputError, match=r"line 12.*neither a sequence nor a QP"):
        against_sample(f"{TEST.rstrip()}\n,,{','.join(means)}\n")


def test_names_with_spaces_do_not_shift_columns_that_spaces_separate(against_sample):
    body = TEST.partition("\n")[2].replace(",", " ")
    assert against_sample(f"Sequence QP kbps Y U V \n{body}").complete
    with pytest.raises(InputError, match=r"line 2 has 6 cells, but the header has 9.*commas"):
        against_sample(f"Sequence QP kbps Y PSNR U PSNR V PSNR\n{body}")


@pytest.mark.parametrize(
    ("title", "kilobits"), [("kB/s", 8), ("kBps", 8), ("Rate (MB/s)", 8000), ("kb/s", 1), ("KB/S", 1)]
)
def test_a_rate_in_bytes_is_not_read_as_bits(against_sample, title, kilobits):
    def bd_rate(text, **options):
        return against_sample(text, **options).configurations["RA"].sequences["BQSquare"].bd_rate["y"]

    header, *rows = (line.split(",") for line in TEST.splitlines())
    column = header.index("kbps")
    header[column] = title
    for row in rows:
        row[column] = repr(float(row[column]) / kilobits)
    text = "\n".join(map(",".join, [header, *rows]))
    assert bd_rate(text, columns={"rate": title}) == pytest.approx(bd_rate(TEST))
