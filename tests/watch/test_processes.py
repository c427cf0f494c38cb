"""The command, on scripts whose processes start and end in every way."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch

PIXELS = 32 * 16
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends signals")


def assert_whole(result, frames, sequences):
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    for side in ("encoder", "decoder"):
        (kind,) = report["watched"][side]["kinds"]
        assert (kind["calls"], kind["macs"]) == (frames, 24 * PIXELS)
    assert report["watched"]["outside_macs"] == sequences * 27 * PIXELS
    assert report["parameters"] == 2 * 384 + 8 + 3
    return report


def test_spawned_workers_and_a_script_that_needs_its_own_start(watch_script, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("GREETING = 'from my own sitecustomize'")
    script = """
        import multiprocessing, sys
        import sitecustomize
        if __name__ == "__main__":
            print(sitecustomize.GREETING, "torch" in sys.modules)
            import toy, torch
            torch.cuda.synchronize() if not torch.cuda.is_available() else None
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(toy.code, [2, 1])
    """
    search_path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    result = watch_script(script, "--frames", 3, PYTHONPATH=search_path)
    report = assert_whole(result, frames=3, sequences=2)
    assert "from my own sitecustomize False" in result.stderr
    assert torch.cuda.is_available() or any("no GPU" in note for note in report["watched"]["notes"])


@needs_fork
def test_forked_workers_however_they_end(watch_script):
    script = """
        import multiprocessing, os, pathlib, time
        import toy
        def work(say_done):
            toy.code(1)
            say_done()
            time.sleep(60)
        context, flag = multiprocessing.get_context("fork"), pathlib.Path("done")
        toy.code(1)
        with context.Pool(2) as pool:
            pool.map(toy.code, [1, 1])
        results, event = context.Queue(), context.Event()
        ways = [(lambda: results.put(1), results.get), (event.set, event.wait), (lambda: os._exit(0), None)]
        for say_done, wait in ways:
            worker = context.Process(target=work, args=(say_done,))
            worker.start()
            (wait or worker.join)()
            worker.kill()
        worker = context.Process(target=work, args=(flag.touch,))
        worker.start()
        while not flag.exists():
            time.sleep(0.01)
        worker.terminate()
        worker.join()
        assert worker.exitcode == -15
    """
    assert_whole(watch_script(script, "--frames", 7), frames=7, sequences=7)


@needs_fork
def test_a_worker_that_is_terminated_inside_an_operator_keeps_its_work(watch_script):
    script = """
        import os, signal, time, torch, toy
        if not os.fork():
            toy.code(1)
            torch.ones(1).apply_(lambda value: os.kill(os.getpid(), signal.SIGTERM) or time.sleep(0.05) or 1)
            time.sleep(60)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
    """
    result = watch_script(script, "--frames", 1)
    assert (result.returncode in (0, 3), "was killed" in result.stderr) == (True, False)


@needs_fork
@pytest.mark.parametrize(("ending", "cause"), [("SIGKILL", "was killed"), ("SIGTERM", "before it returned")])
def test_a_worker_that_dies_in_a_call_leaves_lower_bounds(watch_script, ending, cause):
    script = f"""
        import os, signal, time, torch, toy
        class Dying(toy.Codec):
            def compress(self, x):
                self.analysis(x)
                os.kill(os.getpid(), signal.{ending})
                time.sleep(60)
        toy.code(1)
        if not os.fork():
            Dying().compress(torch.rand(1, 3, 16, 32))
        os.wait()
    """
    result = watch_script(script, "--frames", 1)
    assert (result.returncode, cause in result.stderr) == (3, True)
    assert not json.loads(result.stdout)["models"][0]["exact"]


@pytest.mark.parametrize(
    ("script", "message"),
    [("import toy; toy.code(1); exit(7)", "exited with 7"), ("print('nothing')", "No call was watched")],
)
def test_a_failed_or_empty_run_writes_no_report(watch_script, tmp_path, script, message):
    result = watch_script(script, "--frames", 1, "-o", "report.json")
    assert (result.returncode, result.stdout, message in result.stderr) == (2, "", True)
    assert not (tmp_path / "report.json").exists()


def test_compiled_code_runs_as_written(watch_script):
    script = """
        import torch, toy
        toy.Codec.compress = torch.compile(toy.Codec.compress)
        toy.code(2)
    """
    report = assert_whole(watch_script(script, "--frames", 2), frames=2, sequences=1)
    assert any("torch.compile" in note for note in report["watched"]["notes"])


EXTENSION = r"""
#include <Python.h>
void *THPVariableClass;  /* As in a library that is linked to PyTorch's. */
static PyObject *call(PyObject *module, PyObject *arguments) {
    return PyObject_CallOneArg(PyTuple_GET_ITEM(arguments, 0), PyTuple_GET_ITEM(arguments, 1));
}
static PyMethodDef methods[] = {{"kernel", call, METH_VARARGS}, {"coder", call, METH_VARARGS}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", 0, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
"""


@needs_fork
def test_an_extension_is_a_gap_if_it_gives_real_numbers(watch_script, tmp_path):
    include = sysconfig.get_path("include")
    if not shutil.which("cc") or not Path(include, "Python.h").exists():
        pytest.skip("needs a C compiler")
    (tmp_path / "native.c").write_text(EXTENSION)
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{include}", "native.c", "-onative.so"], cwd=tmp_path, check=True
    )
    script = """
        import torch, toy
        from native import coder, kernel
        class Codec(toy.Codec):
            def compress(self, x):
                return coder(torch.round, self.analysis(x))
            def decompress(self, latent):
                kernel(torch.sigmoid_, latent)
                return self.synthesis(latent)
        with torch.no_grad():
            codec = Codec()
            codec.decompress(codec.compress(torch.rand(1, 3, 16, 32)))
    """
    result = watch_script(script, "--frames", 1)
    assert (result.returncode, "native.kernel is native code" in result.stderr) == (3, True)
    assert [model["exact"] for model in json.loads(result.stdout)["models"]] == [True, False]
