"""Results as learned codecs write them: JSON, averaged curves, workbooks and other metrics."""

import json
import math
import random

import bjontegaard
import pytest
import xlsxwriter

from nncomplexity import InputError, bd_rate, compare_results
from nncomplexity.ctc.schema import load_results

RATES, PSNR = [100, 200, 400, 800], [30, 33, 36, 39]
SAVED = [90, 180, 360, 720]


def table(**columns):
    return "\n".join(",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)])


def oracle(*curves):
    return bjontegaard.bd_rate(*curves, "pchip", require_matching_points=False, min_overlap=0)


@pytest.fixture
def compare(tmp_path):
    def run(anchor, test, **options):
        paths = []
        for side, content in (("anchor", anchor), ("test", test)):
            is_text = isinstance(content, str)
            paths.append(tmp_path / f"{side}.{'csv' if is_text else 'json'}")
            paths[-1].write_text(content if is_text else json.dumps(content), encoding="utf-8")
        return compare_results(*paths, **{"configuration": "AI", **options})

    return run


def row_of(results):
    (found,) = (row for each in results.configurations.values() for row in each.sequences.values())
    return found


def compressai(**lists):
    return {"name": "codec", "description": "Inference (ans)", "results": lists}


def test_compressai_curves_give_the_bjontegaard_packages_figures(compare):
    rates = [0.11, 0.19, 0.33, 0.52, 0.81]
    psnr, similarity = [29.1, 31.2, 33.9, 36.1, 38.2], [0.91, 0.95, 0.975, 0.986, 0.993]
    anchor_rates, anchor_db = [0.1, 0.2, 0.4, 0.8], [10, 13.5, 17, 21]
    results = compare(
        compressai(**{"bpp": anchor_rates, "psnr": PSNR, "ms-ssim-db-rgb": anchor_db}),
        compressai(**{"psnr-rgb": psnr, "ms-ssim-rgb": similarity, "bpp": rates, "q": list("abcde")}),
        configuration=None,
    )
    overall = results.configurations["AI"].overall
    in_db = [-10 * math.log10(1 - value) for value in similarity]
    assert results.complete and overall.bd_rate["y"] is None
    assert overall.bd_rate["psnr_rgb"] == pytest.approx(oracle(anchor_rates, PSNR, rates, psnr))
    assert overall.bd_rate["ms_ssim_rgb"] == pytest.approx(oracle(anchor_rates, anchor_db, rates, in_db))


def test_averaged_curves_need_not_share_their_qps(compare):
    wider = compressai(qp=[42, 37, 32, 27, 17], bitrate=[*RATES, 1600], psnr=[*PSNR, 42])
    results = compare(wider, compressai(qp=[42, 37, 32, 27], bitrate=SAVED, psnr=PSNR), configuration=None)
    assert results.configurations["LB"].overall.bd_rate["psnr_rgb"] == pytest.approx(-10)


def dcvc(share, planes=True, predicted=95):
    def point(rate, psnr):
        means = {"bpp": share * rate / 1e4, "psnr": psnr + 0.5 * planes, "msssim": 0}
        means |= {"psnr_y": psnr, "psnr_u": psnr + 2, "psnr_v": psnr + 2} if planes else {}
        return {
            "i_frame_num": 1,
            "p_frame_num": predicted,
            "ave_i_frame_bpp": math.nan,
            "frame_bpp": [0.1, 0.2],
            "avg_frame_decoding_time": 0.01 / share,
            **{f"ave_all_frame_{key}": value for key, value in means.items()},
        }

    curve = {f"{i:03d}": point(*pair) for i, pair in enumerate(zip(RATES, PSNR, strict=True))}
    return {
        "HEVC_B": {"Cactus_1920x1080_50.yuv": curve, "Kimono1_1920x1080_24": curve},
        "UVG": {"Beauty": curve},
    }


@pytest.mark.parametrize(("planes", "measures"), [(True, ["y", "u", "v", "psnr_yuv"]), (False, ["psnr_rgb"])])
def test_dcvc_data_sets_are_classes(compare, planes, measures):
    results = compare(dcvc(1, planes), dcvc(0.8, planes), configuration=None)
    found = results.configurations["LB"]
    assert results.complete and found.measures == [*measures, "gpu_dec_time"]
    assert found.classes["HEVC_B"].sequences == ["Cactus", "Kimono1_1920x1080_24"]
    assert [found.overall.bd_rate[each] for each in measures] == pytest.approx([-20] * len(measures))
    assert found.overall.time["gpu_dec_time"] == pytest.approx(125)


def test_dcvc_runs_of_other_lengths_are_not_compared(compare):
    assert "unequal frame counts" in compare(dcvc(1), dcvc(0.8, predicted=599)).gaps[0]


POINTS = [{"kbps": rate, "y_psnr": psnr} for rate, psnr in zip(SAVED, PSNR, strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        [{"sequence": "clip", **point} for point in POINTS],
        {"clip": POINTS},
        {"results": {"clip": {"KBPS": SAVED, "Y-PSNR": list(map(str, PSNR))}}},
        [{"sequence": "clip", "points": POINTS}],
        {"clip": dict(zip("abcd", POINTS, strict=True))},
    ],
)
def test_other_layouts_of_json(compare, content):
    anchor = table(sequence=["clip"] * 4, kbps=RATES, y_psnr=PSNR)
    assert row_of(compare(anchor, content)).bd_rate["y"] == pytest.approx(-10)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (compressai(bpp=SAVED, psnr=PSNR[:3]), "4 values of bpp, but another number of psnr"),
        ({"accuracy": [1, 2]}, "no rate points"),
        ({"schema": 1, "configurations": {}}, "saved results"),
        (compressai(bpp=SAVED, vmaf=PSNR), "no quality metric in common.*RGB-PSNR.*VMAF"),
        (table(bpp=SAVED, psnr=PSNR), "--columns psnr_rgb=psnr"),
        (table(image=["kodim01"] * 4, bpp=SAVED, psnr_rgb=PSNR), "both as one averaged curve"),
        (table(content=list("aabb"), bpp=SAVED, psnr_rgb=PSNR), "sequence=content"),
    ],
    ids=range(7),
)
def test_what_cannot_be_compared(compare, content, words):
    with pytest.raises(InputError, match=words):
        compare(compressai(bpp=RATES, psnr=PSNR), content)


def test_a_value_that_is_nan_or_null_is_a_hole(compare):
    results = compare(compressai(bpp=RATES, psnr=PSNR), compressai(bpp=SAVED, psnr=[30, math.nan, None, 39]))
    assert len(results.gaps) == 2 and "test.json, point 2 has no psnr-rgb" in results.gaps[0]


@pytest.mark.parametrize(
    ("title", "factor"),
    [("Rate (Mbps)", 1e-3), ("bps", 1e3), ("Bitrate [bit/s]", 1e3), ("Rate (kB/s)", 1 / 8)],
)
def test_units_of_an_averaged_curve(compare, title, factor):
    test = table(**{title: [rate * factor for rate in SAVED]}, psnr=PSNR)
    assert row_of(compare(table(kbps=RATES, psnr=PSNR), test)).bd_rate["y"] == pytest.approx(-10)


@pytest.mark.parametrize(
    ("title", "options", "key", "heading"),
    [
        ("vmaf", {}, "vmaf", "VMAF"),
        ("vmaf", {"columns": "y=vmaf"}, "y", "VMAF"),
        ("psnr", {}, "y", "PSNR"),
        ("PSNR YUV (dB)", {}, "psnr_yuv", "YUV-PSNR"),
        ("Top-1", {"metrics": "Top-1"}, "top1", "Top-1"),
        ("m", {"metrics": "Score", "columns": "score=m"}, "score", "Score"),
    ],
)
def test_a_metric_has_its_own_heading(compare, cli, tmp_path, title, options, key, heading):
    results = compare(table(kbps=RATES, **{title: PSNR}), table(kbps=SAVED, **{title: PSNR}), **options)
    assert row_of(results).bd_rate[key] == pytest.approx(-10)
    (tmp_path / "saved.json").write_text(json.dumps(results.to_dict()))
    assert load_results(tmp_path / "saved.json") == results
    shown = cli("results", tmp_path / "saved.json", "--points").stdout
    assert heading in shown and "Y-PSNR" not in shown


@pytest.mark.parametrize("other", ["y_psnr", "psnr"])
def test_two_different_metrics_are_never_compared(compare, other):
    with pytest.raises(InputError, match="PSNR would be compared with the test's VMAF"):
        compare(table(kbps=RATES, **{other: PSNR}), table(kbps=SAVED, vmaf=PSNR), columns="y=vmaf")


@pytest.mark.parametrize("seed", range(5))
def test_a_metric_where_lower_is_better(compare, seed):
    chance = random.Random(seed)
    anchor, test = ([value + chance.uniform(0, 0.03) for value in (0.4, 0.3, 0.2, 0.1)] for _ in "at")
    results = compare(table(bpp=RATES, lpips=anchor), table(bpp=SAVED, lpips=test))
    expected = oracle(RATES, [-value for value in anchor], SAVED, [-value for value in test])
    assert row_of(results).bd_rate["lpips"] == pytest.approx(expected)
    assert results.configurations["AI"].heading("lpips").lower_is_better
    curves = (list(zip(*pair, strict=True)) for pair in ((RATES, anchor), (SAVED, test)))
    assert bd_rate(*curves, lower_is_better=True) == pytest.approx(expected)


def test_curves_that_run_in_opposite_directions_have_no_figure(compare):
    assert (
        "does not fall" in compare(table(bpp=RATES, dists=PSNR[::-1]), table(bpp=SAVED, dists=PSNR)).gaps[0]
    )
    assert "does not rise" in compare(*[table(bpp=RATES, psnr=PSNR[::-1])] * 2).gaps[0]


CHROMA = [38, 40, 41, 43]


def planes(rates, luma_weight=None):
    combined = luma_weight and [
        (luma_weight * y + 2 * u) / (luma_weight + 2) for y, u in zip(PSNR, CHROMA, strict=True)
    ]
    return table(kbps=rates, y=PSNR, u=CHROMA, v=CHROMA, **{"yuv_psnr": combined} if combined else {})


@pytest.mark.parametrize(
    ("weights", "stated", "title"),
    [
        ((None, None), "6:1:1", "6:1:1"),
        ((None, 4), None, "4:1:1"),
        ((6, 4), None, "6:1:1"),
        ((6, 6), "2:1:1", "2:1:1"),
    ],
)
def test_both_sides_combine_the_planes_alike(compare, weights, stated, title):
    results = compare(planes(RATES, weights[0]), planes(SAVED, weights[1]), yuv_weights=stated)
    assert results.configurations["AI"].heading("psnr_yuv").title == f"YUV-PSNR ({title})"
    assert row_of(results).bd_rate["psnr_yuv"] == pytest.approx(-10)
    weight = int(title[0])
    assert row_of(results).test[0].values["psnr_yuv"] == pytest.approx((weight * 30 + 76) / (weight + 2))


def test_weights_that_nothing_shows_must_be_stated(compare):
    test = table(kbps=SAVED, yuv_psnr=[(6 * y + 2 * u) / 8 for y, u in zip(PSNR, CHROMA, strict=True)])
    with pytest.raises(InputError, match="--yuv-weights 6:1:1"):
        compare(planes(RATES), test)
    assert row_of(compare(planes(RATES), test, yuv_weights="6:1:1")).bd_rate["psnr_yuv"] == pytest.approx(-10)
    assert compare(planes(RATES), planes(SAVED)).configurations["AI"].measures == ["y", "u", "v"]


@pytest.mark.parametrize(
    ("shift", "noted", "withheld"),
    [(1.28, False, False), (1.29, True, False), (5.99, True, False), (6.01, False, True)],
)
def test_overlap_is_noted_below_three_quarters_and_needed_above_a_fifth(compare, shift, noted, withheld):
    results = compare(table(kbps=RATES, y=PSNR), table(kbps=RATES, y=[psnr + shift for psnr in PSNR]))
    assert row_of(results).overlap["y"] == pytest.approx(100 * (9 - shift) / (9 + shift))
    assert any("overlap by less than 75%" in note for note in results.notes) == noted
    assert (row_of(results).bd_rate["y"] is None, "overlap by only" in "".join(results.gaps)) == (
        withheld,
    ) * 2


def test_little_overlap_in_chroma_withholds_only_that_plane(compare):
    row = row_of(compare(table(kbps=RATES, y=PSNR, u=PSNR), table(kbps=SAVED, y=PSNR, u=[38, 39, 40, 41])))
    assert (row.bd_rate["y"], row.withheld) == (pytest.approx(-10), ["u"])


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write("A1", "Runs of week 12")
        for title, rates in sheets.items():
            sheet = book.add_worksheet(title)
            sheet.write("B1", "Results")
            sheet.write_row("B3", ["Sequence", "Rate (kbps)", "Y-PSNR"])
            sheet.merge_range("B4:B7", "clip")
            sheet.write_column("D4", [psnr + 0.125 for psnr in PSNR])
            sheet.write("G5", "a note, 0,5")
            for row, rate in enumerate(rates, 3):
                sheet.write_formula(row, 2, f"={rate}", None, rate)
    return path


def test_a_workbook_with_a_sheet_for_each_configuration(tmp_path):
    anchor = workbook(tmp_path / "a.xlsx", RA=RATES, LDB=RATES)
    results = compare_results(anchor, workbook(tmp_path / "b.XLSX", RA=SAVED, LDB=RATES))
    found = {name: each.sequences["clip"] for name, each in results.configurations.items()}
    assert {name: row.bd_rate["y"] for name, row in found.items()} == pytest.approx({"RA": -10, "LB": 0})
    assert (found["RA"].test[0].values["y"], found["RA"].test[0].sources) == (30.125, ["b.XLSX:RA, row 4"])


def test_one_of_several_sheets_must_be_named(tmp_path, cli):
    book = workbook(tmp_path / "both.xlsx", VTM=RATES, Ours=SAVED)
    sides = "--anchor", f"{book}:vtm", "--test", f"{book}:Ours", "--configuration", "RA"
    assert "-10.00%" in cli("results", *sides).stdout
    assert "is an input" in cli("results", *sides, "-o", book).stderr
    for test, words in (
        (book, "several sheets with a table: VTM, Ours"),
        (f"{book}:Our", "Did you mean 'Ours'"),
    ):
        with pytest.raises(InputError, match=words):
            compare_results(f"{book}:VTM", test, configuration="RA")


@pytest.mark.parametrize(("name", "words"), [("cut.xlsx", "is damaged"), ("old.xls", "Save it as .xlsx")])
def test_a_workbook_that_cannot_be_read(tmp_path, name, words):
    (tmp_path / name).write_bytes(workbook(tmp_path / "a.xlsx", RA=RATES).read_bytes()[:900])
    with pytest.raises(InputError, match=words):
        compare_results(tmp_path / "a.xlsx", tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_table_in_utf16(tmp_path, encoding):
    for name, rates in (("a.txt", RATES), ("b.txt", SAVED)):
        (tmp_path / name).write_bytes(("\ufeff" + table(kbps=rates, y=PSNR)).encode(encoding))
    results = compare_results(tmp_path / "a.txt", tmp_path / "b.txt", configuration="RA")
    assert row_of(results).bd_rate["y"] == pytest.approx(-10)
