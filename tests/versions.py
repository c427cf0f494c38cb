"""Marks for tests of what the oldest supported versions lack."""

import importlib

import pytest


def is_older(package, *release):
    version = importlib.import_module(package).__version__
    return tuple(map(int, version.split(".")[: len(release)])) < release


def needs(package, *release):
    reason = f"needs {package} {'.'.join(map(str, release))}"
    return pytest.mark.skipif(is_older(package, *release), reason=reason)


DYNAMO = (False,) if is_older("torch", 2, 7) else (False, True)
"""The ONNX exporters that work. The newer one was a preview in older releases."""
