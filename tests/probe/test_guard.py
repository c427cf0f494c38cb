import re
from types import SimpleNamespace

import numpy as np
import pytest

from nncomplexity.analyses.probe import measure
from nncomplexity.support import machine
from tests.probe.models import fan_out, fan_out_bytes, parse, probed

MB = 10**6


@pytest.fixture
def room(monkeypatch):
    """Sets the free memory, and fails the test if anything runs."""

    def leave(size):
        monkeypatch.setattr(machine, "available_memory", lambda: machine.Room(size, "here"))

    monkeypatch.setattr(measure, "run_job", lambda *_: pytest.fail("The model was run."))
    return leave


@pytest.mark.parametrize("free", [MB, 20 * MB, 500 * MB])
def test_the_suggested_block_fits_and_is_not_needlessly_small(room, free):
    room(free)
    measured = probed(fan_out(), input="4K", extension=8)
    side = int(re.search(r"--block (\d+)x\1", measured.gaps[0])[1])
    assert measured.cpu is None and "are free here" in measured.not_measured["cpu"]
    assert free / 16 < fan_out_bytes(side + 16, side + 16) < free


def test_the_guard_uses_real_element_sizes(room):
    room(fan_out_bytes(1920, 1080) // 2)
    assert "was not run" in probed(fan_out(), input="1080p", precision="8 (I)").gaps[0]


def test_weights_count_towards_the_guard(room):
    room(MB // 2)
    model = parse(
        "fc (float[1, 512] x) => (float[1, 512] y) { y = MatMul (x, w) }", w=np.ones((512, 512), np.float32)
    )
    assert "weights alone take 1.0 MB" in probed(model).gaps[0]


def test_no_block_is_suggested_that_the_model_cannot_run(room):
    room(MB)
    model = parse(
        """baked (float[1, 1, 1024, 1024] x) => (float[1, 1, 1024, 1024] y) { y = Add (x, offsets) }""",
        offsets=np.ones((1024, 1), np.float32),
    )
    assert "No --block was found" in probed(model).gaps[0]


def test_a_part_is_never_given_the_time_of_the_whole(room):
    model = fan_out()
    model.graph.node[0].name, model.graph.node[1].name = "/head/Mul", "/tail/ReduceMax"
    measured = probed(model, input="64x64", scope="head")
    assert measured.cpu is None and measured.computed_bytes is None
    assert "--scope" in measured.gaps[0]


def test_a_missing_runtime_gives_the_install_command(room, monkeypatch):
    monkeypatch.setattr("nncomplexity.frontends.onnx.task.find_spec", lambda _: None)
    assert 'pip install "onnxruntime>=' in probed(fan_out(), input="64x64").gaps[0]


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine with 8 cores and 900 MB, inside the given control groups."""

    def lay_out(listing, files):
        for name, content in {"list": listing, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(machine, "CGROUP_LIST", tmp_path / "list")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: SimpleNamespace(available=900 * MB))
    monkeypatch.setattr(machine, "physical_cores", lambda: 8)
    monkeypatch.setattr(machine, "usable_cores", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return lay_out


def test_without_control_groups_the_machine_is_the_limit(cgroups, monkeypatch):
    assert machine.available_memory() == (900 * MB, "in this machine")
    assert machine.default_threads() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert machine.default_threads() == 3


def test_a_limit_on_a_group_above_holds_and_cached_files_give_way(cgroups):
    cgroups(
        "0::/job/step",
        {
            "job/step/memory.max": "max",
            "job/step/memory.current": 10 * MB,
            "job/step/cpu.max": "max 100000",
            "job/memory.max": 500 * MB,
            "job/memory.current": 300 * MB,
            "job/memory.stat": f"anon 5\ninactive_file {70 * MB}\nactive_file {30 * MB}",
            "job/cpu.max": "250000 100000",
        },
    )
    assert machine.available_memory().bytes == (500 - 300 + 70 + 30) * MB
    assert machine.default_threads() == 2


@pytest.mark.parametrize(
    ("limit", "quota", "free", "threads"), [(200 * MB, 50000, 150 * MB, 1), (2**63 - 4096, -1, 900 * MB, 8)]
)
def test_a_container_shows_only_its_own_version_1_group(cgroups, limit, quota, free, threads):
    cgroups(
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
        {
            "memory/memory.limit_in_bytes": limit,
            "memory/memory.usage_in_bytes": 50 * MB,
            "cpu/cpu.cfs_quota_us": quota,
            "cpu/cpu.cfs_period_us": 100000,
        },
    )
    assert (machine.available_memory().bytes, machine.default_threads()) == (free, threads)
