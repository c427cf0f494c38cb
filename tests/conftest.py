import os

import pytest
from click.testing import CliRunner
from hypothesis import settings

from nncomplexity.cli.main import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture
def cli():
    """Runs the command in this process, and fails on any fault that it reports as its own."""

    def run(*arguments):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert "fault in nncomplexity" not in result.stderr, result.stderr
        return result

    return run
