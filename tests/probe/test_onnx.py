import json

import numpy as np
import onnx
import onnxruntime
import pytest

from nncomplexity.analyses.probe import onnx_profile
from tests.probe.models import CHANNELS, fan_out, fan_out_bytes, filter_model, parse, probed
from tests.versions import needs


@needs("onnxruntime", 1, 28)
def test_time_memory_and_environment_of_a_picture():
    measured = probed(fan_out(), input="640x360", probe={"time_layers": True})
    cpu, environment = measured.cpu, measured.environment
    assert measured.gaps == [] and measured.gpu is None
    assert cpu.peak_bytes == pytest.approx(fan_out_bytes(640, 360), rel=0.01)
    assert cpu.process_bytes == pytest.approx(fan_out_bytes(640, 360), rel=0.25)
    assert cpu.quartiles_ms[0] <= cpu.call_ms == cpu.picture_ms <= cpu.quartiles_ms[1]
    assert cpu.gmac_per_second == pytest.approx(640 * 360 * CHANNELS / 1e9 / (cpu.call_ms / 1000))
    assert [(layer.name, layer.operator) for layer in cpu.layers] == [
        ("spread", "Mul"),
        ("reduce", "ReduceMax"),
    ]
    assert (environment.framework, environment.framework_version) == ("onnxruntime", onnxruntime.__version__)
    assert (environment.threads, environment.patch, environment.batch) == (1, (640, 360), 1)


@needs("onnxruntime", 1, 28)
def test_blocks_run_in_batches_with_their_extension():
    measured = probed(fan_out(), input="4K", block="128x128", extension=8, batch=4)
    assert measured.cpu.peak_bytes == pytest.approx(4 * fan_out_bytes(144, 144), rel=0.01)
    assert measured.cpu.picture_ms == pytest.approx(measured.cpu.call_ms * 128)  # 30 × 17 blocks, in fours.


@needs("onnxruntime", 1, 28)
def test_weights_are_not_temporary_memory():
    model = parse(
        "fc (float[8, 1024] x) => (float[8, 1024] y) { y = MatMul (x, w) }",
        w=np.ones((1024, 1024), np.float32),
    )
    cpu = probed(model).cpu
    assert cpu.peak_bytes == 2 * 8 * 1024 * 4
    assert cpu.process_bytes < 1024 * 1024 * 4 / 2
    assert cpu.picture_ms is None


@needs("onnxruntime", 1, 28)
def test_a_fixed_model_with_external_weights_is_resized_and_left_unchanged(tmp_path):
    path = tmp_path / "ordner mit ü" / "fan.onnx"
    path.parent.mkdir()
    model = onnx.shape_inference.infer_shapes(fan_out("16, 16"))
    onnx.save(model, path, save_as_external_data=True, location="fan.weights", size_threshold=0)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert probed(path, input="256x128").cpu.peak_bytes == pytest.approx(fan_out_bytes(256, 128), rel=0.01)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before

    (path.parent / "fan.weights").unlink()
    measured = probed(path, input="256x128")
    assert measured.cpu is None and "fan.weights" in measured.gaps[0]


def test_declared_precision_and_sparsity_do_not_change_what_ran():
    measured = probed(filter_model(), input="64x64", precision="8 (I)", sparse=True)
    assert measured.computed_bytes == 4 * 64 * 64 * (1 + 8)
    assert measured.cpu.gmac_per_second * measured.cpu.call_ms * 1e6 == pytest.approx(144 * 64 * 64)
    assert any("8 (I)" in note for note in measured.notes)


def test_work_that_needs_no_input_is_not_folded_away():
    model = parse(
        "synthesis () => (float[1, 1, 64, 64] y) { y = Conv <pads = [1, 1, 1, 1]> (latents, w) }",
        latents=np.random.default_rng(0).random((1, 4, 64, 64), np.float32),
        w=np.random.default_rng(1).random((1, 4, 3, 3), np.float32),
    )
    assert "Conv" in [layer.operator for layer in probed(model, probe={"time_layers": True}).cpu.layers]


def test_a_branch_has_no_rate_and_its_body_is_not_timed_twice():
    model = parse(
        """choice (float[64, 64] x, bool cheap) => (float[64, 64] y) {
            [choose] y = If (cheap) <
                then_branch = a () => (float[64, 64] p) { p = MatMul (x, x) },
                else_branch = b () => (float[64, 64] q) { r = Neg (x) q = Exp (r) }
            >
        }"""
    )
    cpu = probed(model, probe={"time_layers": True}).cpu
    assert cpu.gmac_per_second is None
    assert [layer.name for layer in cpu.layers] == ["choose"]


@needs("onnxruntime", 1, 28)
def test_weights_that_the_export_left_out_are_fed_and_not_counted():
    model = parse(
        """bare (float[1, 3, 4, 4] x, float[64, 3, 1, 1] w, float[4096, 64, 4, 4] v)
        => (float[1, 4096, 1, 1] y) {
            a = Conv (x, w)
            y = Conv (a, v)
        }"""
    )
    assert probed(model).cpu.peak_bytes < 4096 * 64 * 16 * 4 / 10


def test_a_model_that_the_runtime_refuses_gives_its_message():
    model = parse("odd (float[4] x) => (float[4] y) { y = my.Magic (x) }")
    model.opset_import.add(domain="my", version=1)
    measured = probed(model)
    assert measured.cpu is None
    assert "while loading the model" in measured.gaps[0] and "Magic" in measured.gaps[0]


@needs("onnxruntime", 1, 28)
def test_a_file_in_the_working_folder_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "statistics.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    assert probed(fan_out(), input="16x16").gaps == []
    assert [file.name for file in tmp_path.iterdir()] == ["statistics.py"]


def _call(*nodes, provider=onnx_profile.CPU, finished=True):
    """Each node is (requested after it, its own part of that, in use with padding, high-water mark)."""
    keys = ("mem_bytes_requested_in_use", "mem_requested_in_use_delta", "mem_bytes_in_use", "mem_in_use_peak")
    keys += ("mem_arena_held", "mem_arena_held_delta")
    events = [
        {
            "cat": "Node",
            "name": f"n{ts}_kernel_time",
            "ts": ts,
            "args": {"provider": provider, **dict(zip(keys, map(str, sizes), strict=False))},
        }
        for ts, sizes in enumerate(nodes)
    ]
    return onnx_profile.read_calls(json.dumps(events + [{"name": "model_run"}] * finished).encode())


def test_scratch_space_counts_and_padding_does_not():
    (call,) = _call((1100, 100, 1128, 1128), (1300, 200, 1384, 1884), (1250, 50, 1300, 1884))
    assert onnx_profile.arena_rise(call, onnx_profile.CPU) == 100 + 200 + 500


@pytest.mark.parametrize(("grown", "rise", "unseen"), [(0, 300, 7700), (1, 8000, 0)])
def test_a_first_mark_on_the_gpu_is_the_calls_if_the_arena_grew_for_it(grown, rise, unseen):
    nodes = (1100, 100, 1100, 9000, 9000, grown), (1300, 200, 1300, 9000, 9000, 0)
    (call,) = _call(*nodes, provider=onnx_profile.CUDA)
    assert onnx_profile.arena_rise(call, onnx_profile.CUDA) == rise
    assert onnx_profile.unseen_scratch(call) == unseen


def test_a_profile_without_sizes_or_without_an_end_is_unknown_not_zero():
    assert onnx_profile.arena_rise(_call(())[0], onnx_profile.CPU) is None
    assert _call((1, 1, 1, 1), finished=False) == []
