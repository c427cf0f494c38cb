"""Several models as one proposal."""

import itertools
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nncomplexity import InputError, profile
from nncomplexity.report.figures import costliest
from tests.onnx_models import FIXTURES, convolution, saved

PIXELS = 3840 * 2160
CASES = '[cases]\nintra = ["small", "small", "small"]\ninter = [["small", "large"], "chroma"]'
names = st.sampled_from("abcd")


@given(
    st.dictionaries(
        st.text("xyz", min_size=1), st.lists(st.lists(names, min_size=1), min_size=1, max_size=3), min_size=1
    ),
    st.fixed_dictionaries({name: st.integers(0, 100) for name in "abcd"}),
)
def test_the_worst_case_is_the_costliest_of_all_that_can_run(cases, costs):
    totals = [sum(map(costs.get, choice)) for items in cases.values() for choice in itertools.product(*items)]
    worst = costliest(cases, costs)
    assert worst.cost == max(totals) == sum(map(costs.get, worst.models))


def test_without_cases_all_models_add(write):
    report = profile(write())
    assert (report.macs_per_pixel, report.parameters, report.conv_layers) == ("29", 8 + 20 + 4, 5)
    assert (report.chroma, report.kmac_per_1000_samples) == ("420", pytest.approx(29 / 1.5))
    assert (report.memory_bytes.total, report.memory_bytes.largest_model) == (
        PIXELS * 4 * 17,
        PIXELS * 4 * 11,
    )


def test_each_figure_has_its_own_worst_case(write):
    report = profile(
        write(CASES.replace('"small", "small", "small"', '"small", "small", "chroma", "chroma", "chroma"'))
    )
    assert (report.macs_per_pixel, report.worst["kmac_per_pixel"].models) == ("21", ["large", "chroma"])
    assert (report.memory_bytes.total, report.worst["memory"].case) == (PIXELS * 4 * 13, "intra")
    assert {part: each.macs_per_pixel for part, each in report.subtotals.items()} == {
        "luma": "20",
        "chroma": "3",
    }


def test_a_model_that_runs_three_times_is_stored_once(write):
    report = profile(write(CASES))
    assert (report.macs_per_pixel, report.parameters) == ("24", 32)


def test_encoder_only_parts_are_left_out_of_the_decoder_subtotal(write):
    report = profile(write("encoder_only = true"))
    assert (report.macs_per_pixel, report.subtotals["decoder"].macs_per_pixel) == ("29", "28")


def test_models_on_the_command_line_add_and_shared_weights_show_once(write):
    Path("copy").mkdir()
    shutil.copy("large.onnx", "copy/large.onnx")
    report = profile(["large.onnx", "copy/large.onnx", "small.onnx"], input="4K")
    assert [model.name for model in report.models] == ["large", "copy_large", "small"]
    assert (report.chroma, report.macs_per_pixel) == ("400", "48")
    assert (report.parameters, report.distinct_parameters) == (48, 28)


def test_onnx_and_pytorch_models_mix(write):
    shutil.copy(FIXTURES / "networks.py", "networks.py")
    report = profile(
        write('[models.extra]\npath = "networks.py:plane_filter"\narguments = { planes = 1, width = 2 }')
    )
    assert report.macs_per_pixel == str(29 + 9 * (2 + 4 + 2))


def test_a_file_cannot_call_a_library_with_arguments(write, tmp_path):
    tail = f'[models.evil]\npath = "os:mkdir"\narguments = {{ path = "{(tmp_path / "made").as_posix()}" }}'
    with pytest.raises(InputError, match="--trust"):
        profile(write(tail))
    with pytest.raises(InputError, match="'trust' is not a known key"):
        profile(write(tail, head="trust = true"))
    assert not (tmp_path / "made").exists()


def test_a_case_is_divided_by_its_largest_picture_unless_per_says_otherwise(write):
    tail = f'[models.up]\npath = "{(FIXTURES / "super_resolution.onnx").as_posix()}"'
    per_input = 3 * 16 * 25 + 16 * 12 * 9
    assert profile(write(tail, 'per = "input"'), convention="core").macs_per_pixel == str(29 + per_input)
    for head in ('per = "output"', ""):
        report = profile(write(tail, head), convention="core")
        assert (report.macs_per_pixel, report.picture) == (f"{29 + per_input}/4", (7680, 4320))
        assert [model.macs_per_pixel for model in report.models] == ["8", "20", "1", str(per_input // 4)]


def test_a_withheld_model_withholds_the_total(write, cli):
    saved(convolution(2, 4), "other.onnx")
    path = write('[models.other]\npath = "other.onnx"')
    assert profile(path).kmac_per_pixel is None
    assert cli("report", path).exit_code == 3


def test_options_on_the_command_line_win(write):
    assert profile(write(), input="1080p").memory_bytes.total == PIXELS * 17


def test_a_numbered_name_never_hides_another_model(write):
    shutil.copy("large.onnx", "small_1.onnx")
    report = profile(["small.onnx", "small.onnx", "small_1.onnx"], input="4K")
    assert report.macs_per_pixel == str(8 + 8 + 20)
    assert [model.name for model in report.models] == ["small_2", "small_3", "small_1"]


def test_the_input_option_wins_over_the_one_picture_of_all_models(write):
    models = '[models.small]\npath = "small.onnx"\ninput = "1080p"'
    report = profile(write(models=models), input="4K")
    assert (report.picture, report.models[0].macs) == ((3840, 2160), 8 * PIXELS)


def test_the_input_option_cannot_resize_only_some_models(write):
    models = '[models.small]\npath = "small.onnx"\n[models.large]\npath = "large.onnx"\ninput = "1080p"'
    path = write(head='input = "4K"\nper = "input"', models=models)
    assert profile(path).macs_per_pixel == profile(path, input="2160p").macs_per_pixel == str(8 + 20 // 4)
    with pytest.raises(InputError, match="large has an input of its own"):
        profile(path, input="1080p")


def test_macs_of_different_pictures_do_not_add():
    small, large = (convolution(1, 1, size) for size in ("8,8", "16,16"))
    assert profile([small, small]).worst["macs_per_picture"].value == 2 * 64
    report = profile([small, large])
    assert report.macs_per_pixel == "2"
    assert "macs_per_picture" not in report.worst
