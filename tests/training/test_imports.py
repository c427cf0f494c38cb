import subprocess
import sys

SCRIPT = """
import sys
import nncomplexity.report.training
print(*sorted(name for name in sys.modules if name.startswith("nncomplexity.training.")))
from nncomplexity.training import Recorder, Training, TrainingSpec, describe_training
print(*(each.__name__ for each in (Recorder, Training, TrainingSpec, describe_training)))
"""


def test_the_schema_is_imported_without_the_recorder_and_the_summary():
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
    assert lines == ["", "Recorder Training TrainingSpec describe_training"]
