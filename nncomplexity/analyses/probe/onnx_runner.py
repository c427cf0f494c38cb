"""Running an ONNX model in onnxruntime, with its CPU or CUDA provider."""

import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from nncomplexity.analyses.probe import onnx_profile
from nncomplexity.analyses.probe.guard import size_text
from nncomplexity.analyses.probe.job import LOG_FILE, Cause, Job, Peak, ProbeError
from nncomplexity.analyses.probe.onnx_profile import CPU, CUDA, Event
from nncomplexity.frontends.tasks import Feed, OnnxTask
from nncomplexity.report.measured import LayerTime
from nncomplexity.support.errors import install_command

VERSION = str(ort.__version__)
ERRORS_ONLY = 3
COMPLAINTS = (
    r"(?:Failed to load library|CUDA failure|LoadLibrary failed|Error loading)[^\n\x1b]{0,300}",
    r"Require cuDNN[^\n\x1b]{0,100}?(?=\. Please|[\n\x1b])",
)
OVERFLOW = "one call runs more nodes than onnxruntime's profiler can record"


def require_cuda() -> None:
    if CUDA not in ort.get_available_providers():
        raise ProbeError(
            "This onnxruntime has no CUDA provider, which comes with the 'gpu' extra. "
            f"Uninstall onnxruntime, then run: {install_command('gpu')}",
            Cause.NO_DEVICE,
        )
    ort.preload_dlls()  # Finds CUDA and cuDNN where pip has put them.


def start(job: Job, folder: Path) -> "OnnxRunner":
    assert isinstance(job.task, OnnxTask)
    return OnnxRunner(job.task, job.threads, job.device == "gpu", folder)


def _values(feed: Feed, random: np.random.Generator) -> NDArray[Any]:
    """Noise from 0 to 1. Other integers than bytes are often indices, for which only 0 is safe."""
    if feed.dtype == "uint8":
        return random.integers(0, 256, feed.shape, np.uint8)
    if feed.dtype not in ("float16", "float32", "float64"):
        if "float" in feed.dtype or feed.dtype.endswith(("int4", "int2", "object")):
            kind = feed.dtype.replace("object", "string")
            raise ProbeError(
                f"Inputs of type {kind} cannot be generated. Export the model with float inputs."
            )
        return np.zeros(feed.shape, feed.dtype)
    values = random.random(feed.shape, np.float32)
    if feed.is_weight:
        values /= math.prod(feed.shape[1:]) or 1  # Activations then neither overflow nor vanish.
    return values.astype(feed.dtype, copy=False)


class _OnHost:
    def __init__(self, session: Any, arrays: dict[str, NDArray[Any]]) -> None:
        self._session, self._arrays = session, arrays

    def timed_call(self) -> float:
        run, arrays = self._session.run, self._arrays
        begin = time.perf_counter()
        run(None, arrays)
        return time.perf_counter() - begin


class _OnGpu:
    """Inputs and outputs are bound on the device, so that a call copies nothing."""

    def __init__(self, session: Any, arrays: dict[str, NDArray[Any]]) -> None:
        self._session, self._arrays, self._binding = session, arrays, session.io_binding()
        self._values = {name: ort.OrtValue.ortvalue_from_numpy(a, "cuda", 0) for name, a in arrays.items()}
        for name, value in self._values.items():
            self._binding.bind_ortvalue_input(name, value)
        for output in session.get_outputs():
            self._binding.bind_output(output.name, "cuda", 0)
        self._binding.synchronize_inputs()

    def timed_call(self) -> float:
        begin = time.perf_counter()
        self._session.run_with_iobinding(self._binding)
        self._binding.synchronize_outputs()
        return time.perf_counter() - begin

    def timed_copies(self, names: list[str]) -> float:
        begin = time.perf_counter()
        for name in names:
            self._values[name].update_inplace(self._arrays[name])
        self._binding.synchronize_inputs()
        self._binding.copy_outputs_to_cpu()
        return time.perf_counter() - begin


class OnnxRunner:
    """Times come from a session with default settings, and memory and layers from profiled ones."""

    def __init__(self, task: OnnxTask, threads: int, on_gpu: bool, folder: Path) -> None:
        self._task, self._threads, self._folder = task, threads, folder
        self._provider = CUDA if on_gpu else CPU
        random = np.random.default_rng(0)
        self._arrays = {name: _values(feed, random) for name, feed in task.feeds.items()}
        self._inputs = [name for name, feed in task.feeds.items() if not feed.is_weight]
        self.input_bytes = sum(self._arrays[name].nbytes for name in self._inputs)
        session = self._session(self._options())
        self._bound: _OnHost | _OnGpu | None = self._bind(session)
        self.notes: list[str] = []
        if on_gpu:
            allowed = session.get_provider_options()[CUDA].get("use_tf32", "1") != "0"
            self.notes.append(
                f"TF32 is {'allowed' if allowed else 'off'} in convolutions and matrix products."
            )

    def _options(self) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = ERRORS_ONLY
        if self._task.folder and isinstance(self._task.model, bytes):
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", self._task.folder
            )
        return options

    def _session(self, options: Any, **provider_options: str) -> Any:
        session = ort.InferenceSession(
            self._task.model,
            options,
            providers=[self._provider],
            provider_options=[provider_options],
            enable_fallback=False,
            disabled_optimizers=[] if self._task.fold_constants else ["ConstantFolding"],
        )
        session.disable_fallback()  # Older releases ignore the keyword.
        if session.get_providers()[0] != self._provider:
            raise ProbeError(
                "onnxruntime could not start its CUDA provider, and would have run on the CPU. "
                f"{_complaints(self._folder / LOG_FILE)}The 'gpu' extra brings the CUDA and cuDNN libraries "
                f"that it needs: {install_command('gpu')}",
                Cause.NO_DEVICE,
            )
        return session

    def _bind(self, session: Any) -> _OnHost | _OnGpu:
        return (_OnGpu if self._provider == CUDA else _OnHost)(session, self._arrays)

    def settle(self) -> None:
        """Nothing may run here: the arena never gives back what a call has taken."""

    def timed_call(self) -> float:
        assert self._bound
        return self._bound.timed_call()

    def timed_copies(self) -> float:
        assert isinstance(self._bound, _OnGpu)
        return self._bound.timed_copies(self._inputs)

    def _profiled(
        self, options: Any, calls: int, beat: Callable[[], None], **provider_options: str
    ) -> list[list[Event]]:
        self._bound = None  # Two sessions at once would need twice the memory.
        options.enable_profiling = True
        options.profile_file_prefix = str(self._folder / "profile")
        session = self._session(options, **provider_options)
        bound = self._bind(session)
        for _ in range(calls):
            beat()
            bound.timed_call()
        return onnx_profile.read_calls(Path(session.end_profiling()).read_bytes())

    def peak(self) -> Peak:
        options = self._options()
        options.enable_mem_pattern = False
        if self._provider == CPU:
            _use_tight_arena(options)
            calls = self._profiled(options, 1, lambda: None)
        else:
            # An arena with no room to spare must grow for scratch space, which tells that from the weights.
            calls = self._profiled(options, 1, lambda: None, arena_extend_strategy="kSameAsRequested")
            if not calls:
                raise ProbeError(f"It cannot be shown that the GPU did the work, because {OVERFLOW}.")
            self.notes += onnx_profile.require_on_gpu(calls[0])
            if (unseen := onnx_profile.unseen_scratch(calls[0])) > 0:
                self.notes.append(
                    f"The GPU's peak may be up to {size_text(unseen)} higher: loading the weights took more "
                    "memory than the call, and hides its scratch space."
                )
        if not calls:
            return Peak(None, f"{OVERFLOW}.")
        rise = onnx_profile.arena_rise(calls[0], self._provider)
        if rise is None:
            return Peak(None, f"onnxruntime {VERSION} tells no memory. Upgrade to 1.28 (Python 3.11).")
        return Peak(
            self.input_bytes + rise,
            "the inputs, plus the peak in use in onnxruntime's arena above the weights.",
        )

    def layers(self, calls: int, beat: Callable[[], None]) -> list[LayerTime]:
        profiled = self._profiled(self._options(), 1 + calls, beat)
        return onnx_profile.layer_times(profiled[1:])  # The first call is the warm-up.


def _complaints(log: Path) -> str:
    """onnxruntime names the library that it lacks and the versions that it needs only on standard error."""
    text = log.read_bytes().replace(b"\0", b"").decode(errors="replace") if log.exists() else ""
    found = (re.search(pattern, text) for pattern in COMPLAINTS)
    said = " ".join(f"{match[0].strip().rstrip('.')}." for match in found if match)
    return f'It says: "{said}" ' if said else ""


def _use_tight_arena(options: Any) -> None:
    """The default arena hands out up to twice the size asked for, and counts all of it as in use."""
    arena = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(arena, ort.OrtArenaCfg({"max_dead_bytes_per_chunk": 256}))
    options.add_session_config_entry("session.use_env_allocators", "1")
