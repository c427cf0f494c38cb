"""Which work belongs to which side, and what is withheld."""

import json
import os
import queue
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from torch import nn

import nncomplexity
from nncomplexity.cli.main import main

PIXELS = 32 * 16
PICTURE = torch.rand(1, 3, 16, 32)


class Video(nn.Module):
    """For each pixel, an intra frame costs 12 to encode and 12 to decode, and an inter frame 9 more."""

    def __init__(self, width=4):
        super().__init__()
        self.analysis, self.synthesis = nn.Conv2d(3, width, 1), nn.Conv2d(width, 3, 1)
        self.context = nn.Sequential(nn.Conv2d(3, 3, 1))

    def compress(self, x, reference=None):
        return self.analysis(x if reference is None else x - self.context(reference))

    def decompress(self, latent, reference=None):
        return self.synthesis(latent) + (0 if reference is None else self.context(reference))

    def encode(self, x):
        return self.decompress(self.compress(x))

    def refresh(self, x):
        return self.context(x)


def sequence(width=4, inter=3, **options):
    codec, reference = Video(width), None
    with nncomplexity.watch(**{"input": "32x16", "frames": 1 + inter, **options}) as watch, torch.no_grad():
        for _ in range(1 + inter):
            reference = codec.decompress(codec.compress(PICTURE, reference), reference)
        codec.refresh(reference)
        codec.context[0](reference)
    return watch.report


def once(work, **options):
    with nncomplexity.watch(input="32x16", frames=1, **options) as watch, torch.no_grad():
        work(PICTURE)
    return watch.report


def test_kinds_of_call_the_worst_the_mean_and_the_rest():
    report = sequence()
    for side in (report.watched.encoder, report.watched.decoder):
        assert [(kind.calls, kind.macs) for kind in side.kinds] == [(1, 12 * PIXELS), (3, 21 * PIXELS)]
        assert (side.worst_kmac_per_pixel, side.mean_kmac_per_pixel) == (0.021, (12 + 3 * 21) / 4000)
    assert [side.parameters for side in report.watched.sides.values()] == [16 + 12, 15 + 12]
    assert (report.complete, report.parameters, report.conv_layers) == (True, 16 + 15 + 12, 3)
    assert report.to_dict()["watched"]["outside"] == [
        {"function": function, "module": "Video.context.0", "macs": 9 * PIXELS}
        for function in ("Video.refresh", "Conv2d.forward")
    ]


def test_only_the_outermost_call_counts():
    watched = once(Video().encode).watched
    assert (watched.encoder.calls, watched.encoder.macs, watched.decoder) == (1, 24 * PIXELS, None)


@pytest.mark.parametrize(
    "name", ["refresh", "Video.refresh", "Module.refresh", " Video.refresh() ", Video.refresh]
)
def test_a_name_replaces_the_defaults_of_its_side(name):
    codec = Video()
    watched = once(lambda x: codec.compress(codec.refresh(x)), encoder=name).watched
    assert (watched.encoder.macs, watched.outside_macs) == (9 * PIXELS, 12 * PIXELS)


def test_the_defaults_are_methods_of_modules_and_an_owner_must_match():
    def compress(x):
        return Video().refresh(x)

    for options in ({}, {"encoder": "Audio.refresh"}, {"encoder": "ideo.refresh"}):
        with pytest.raises(
            nncomplexity.InputError, match=r"No call was watched.* in Video\.refresh.*--encoder"
        ):
            once(compress, **options)


def test_a_method_need_not_call_its_module_self():
    class Terse(nn.Conv2d):
        def forward(net, x):
            return nn.functional.conv2d(x, net.weight)

        def compress(net, x):
            return net(x)

    (kind,) = once(Terse(3, 5, 1).compress).watched.encoder.kinds
    assert (kind.function, kind.macs_by_module) == ("Terse.compress", {"Terse": 15 * PIXELS})


def test_a_named_side_that_never_runs_is_a_gap():
    assert once(Video().compress).complete
    assert "--decoder" in once(Video().compress, decoder="decod").gaps[0]


@pytest.mark.parametrize(
    ("options", "remedy"), [({"frames": 2}, "--frames"), ({"input": "64x33"}, "--input")]
)
def test_a_call_that_is_no_frame_gives_no_worst_frame(options, remedy):
    report = sequence(**options)
    assert report.kmac_per_pixel is report.watched.encoder.worst_kmac_per_pixel is None
    assert {kind.kmac_per_pixel for kind in report.watched.decoder.kinds} == {None}
    assert "--encoder" in report.gaps[0]
    assert "--decoder" in report.gaps[1]
    assert remedy in report.gaps[0]


def test_a_picture_that_the_largest_tensor_can_hold_is_believed():
    assert sequence(input="64x32").complete


@pytest.mark.parametrize(
    ("beside", "options", "is_withheld"), [(4, {}, False), (5, {}, True), (5, {"encoder": "compress"}, False)]
)
def test_a_default_that_finds_only_a_small_part_of_the_codec_is_not_believed(beside, options, is_withheld):
    codec = Video()
    report = once(lambda x: [codec.compress(x), *map(codec.refresh, [x] * beside)], **options)
    assert (report.kmac_per_pixel is None, report.exact) == (is_withheld, not is_withheld)
    assert not is_withheld or "but in Video.refresh" in report.gaps[0]


def test_threads_that_code_side_by_side_keep_their_calls_apart():
    codec = Video()
    with nncomplexity.watch(input="32x16", frames=40) as watch, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: codec.refresh(codec.decompress(codec.compress(PICTURE))), range(40)))
    watched = watch.report.watched
    assert [(kind.calls, kind.macs) for kind in watched.encoder.kinds] == [(40, 12 * PIXELS)]
    assert (watch.report.gaps, watched.outside_macs) == ([], 40 * 9 * PIXELS)


def test_threads_that_work_for_a_call_are_charged_to_it():
    codec, tasks = Video(), queue.Queue()

    def serve():
        codec.refresh(tasks.get())

    def code_frame(x):
        pool.submit(codec.refresh, x).result()
        own = threading.Thread(target=codec.refresh, args=(x,))
        own.start()
        tasks.put(x + 1)
        for thread in (own, server):
            thread.join()

    with (
        nncomplexity.watch(input="32x16", frames=1, encoder=code_frame) as watch,
        ThreadPoolExecutor(1) as pool,
    ):
        server = threading.Thread(target=serve)
        server.start()
        code_frame(PICTURE)
        pool.submit(codec.refresh, PICTURE).result()
    assert (watch.report.watched.encoder.macs, watch.report.watched.outside_macs) == (27 * PIXELS, 9 * PIXELS)


def test_a_thread_from_before_is_noticed():
    codec, go = Video(), threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and codec.refresh(PICTURE))
    thread.start()
    report = once(lambda x: (codec.compress(x), go.set(), thread.join()))
    assert "started before" in report.gaps[0]
    assert not report.exact


def through_numpy(x):
    return torch.from_numpy(x.numpy() @ np.ones((32, 32), np.float32) / 3)


def into_shared_memory(x):
    result = torch.zeros_like(x)
    np.matmul(x.numpy(), np.ones((32, 32), np.float32) / 3, out=result.numpy())
    return result


def differentiated(x):
    with torch.enable_grad():
        (x.clone().requires_grad_() ** 2).sum().backward()


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (through_numpy, "real numbers come back"),
        (lambda x: torch.tensor((x.numpy() / 3).tolist()), "real numbers come back"),
        (into_shared_memory, "real numbers come back"),
        (lambda x: x.data_ptr(), "native code"),
        (differentiated, "backward pass"),
        (lambda x: torch.vmap(lambda row: row @ row.T)(x[0]), "vmap"),
        (lambda x: torch.from_numpy(np.rint(9 * x.numpy())), None),
        (lambda x: torch.from_numpy(np.linspace(0, 1, 99)) + x.int().numpy().sum(), None),
        (lambda x: x.int().data_ptr(), None),
        (lambda x: torch.nested.nested_tensor([x[0, 0], x[0, 1, :4]]) * 2, "cannot be followed"),
    ],
)
def test_work_that_cannot_be_seen_is_a_gap_and_an_entropy_coder_is_not(work, cause):
    def code_frame(x):
        return work(x + 0)

    report = once(code_frame, encoder=code_frame)
    assert report.exact == report.complete == (cause is None)
    assert cause is None or cause in report.gaps[0]


@torch.library.custom_op("watched::blur", mutates_args=())
def blur(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() / 3)


def test_an_operator_of_the_users_needs_a_rule(tmp_path):
    rules = tmp_path / "rules.py"
    rules.write_text(
        "import nncomplexity\n"
        "nncomplexity.register_rule('watched::blur')(lambda shapes, _: nncomplexity.Cost(multiply=77))"
    )

    def code_frame(x):
        return blur(x)

    ruled = once(code_frame, encoder=code_frame, rules=rules)
    assert (ruled.gaps, ruled.models[0].macs) == ([], 77)
    assert "watched::blur" in once(code_frame, encoder=code_frame).gaps[0]


def test_the_script_computes_the_same_and_frees_what_it_would():
    class File:
        pass

    def code_frame(x):
        file = File()
        return weakref.ref(file), codec.encode(x + torch.randn_like(x))

    codec, results = Video(), []
    for context in (nncomplexity.watch(input="32x16", frames=2, encoder=code_frame), torch.no_grad()):
        torch.manual_seed(0)
        with context:
            for _ in range(2):
                file, decoded = code_frame(PICTURE)
                assert file() is None
            results.append(decoded + torch.rand(1))
    assert torch.equal(*results)


def test_nothing_outlives_the_block_even_after_an_error():
    def state():
        patched = (threading.Thread.start, os._exit, torch.compile, torch.overrides.has_torch_function)
        modes = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
        return dict(os.environ), patched, modes, signal.getsignal(signal.SIGTERM), sys.gettrace()

    before = state()
    with pytest.raises(ZeroDivisionError), nncomplexity.watch(input="32x16", frames=1) as watch:
        Video().compress(PICTURE).tolist()[0][0][0][0] / 0
    assert state() == before
    with pytest.raises(nncomplexity.InputError, match="no report"):
        _ = watch.report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": None}, "--frames 96"),
        ({"frames": 0}, "frames"),
        ({"input": "large"}, "not a size"),
        ({"encoder": "a, b"}, "repeat the option"),
        ({"encoder": "run", "decoder": "run"}, "both sides"),
        ({"decodr": "run"}, "Did you mean 'decoder'"),
        ({"rules": "absent.py"}, "does not exist"),
    ],
)
def test_bad_options_are_refused_before_the_block_runs(options, message):
    with pytest.raises(nncomplexity.InputError, match=message):
        nncomplexity.watch(**{"input": "32x16", "frames": 1, **options}).__enter__()


def test_a_saved_report_is_shown_checked_and_compared(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    narrow, wide, longer = (tmp_path / f"{name}.json" for name in ("narrow", "wide", "longer"))
    sequence().save(
        narrow, *(tmp_path / f"report.{each}" for each in ("md", "csv", "html", "docx", "xlsx", "tex"))
    )
    sequence(width=8).save(wide)
    sequence(inter=7).save(longer)
    shown = run("report", narrow, "--depth", 1)
    assert all(text in shown.stdout for text in ("worst frame seen", "Video.context ", "Video.refresh"))
    for limit, code in (
        ("encoder.kmac_per_pixel=0.021", 0),
        ("decoder.worst_kmac_per_pixel=0.0209", 1),
        ("decoder.mean_kmac_per_pixel=0.01875", 0),
        ("encoder.mean_kmac_per_pixel=0.0187", 1),
        ("decoder.parameters=27", 0),
        ("encoder.parameters=27", 1),
        (f"parameter_memory={4 * 43}", 0),
    ):
        assert run("check", narrow, "--max", limit).exit_code == code, limit
    assert [run("check", each, "--baseline", narrow).exit_code for each in (narrow, wide, longer)] == [
        0,
        1,
        1,
    ]
    changes = [
        json.loads(run("diff", narrow, each, "--format", "json").stdout) for each in (narrow, wide, longer)
    ]
    assert [each["identical"] for each in changes] == [True, False, False]
    assert changes[1]["totals"]["kmac_per_pixel"]["after"] == 0.033
