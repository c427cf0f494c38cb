import pytest

from nncomplexity.api.counting import count_model
from nncomplexity.options import make_options


@pytest.fixture
def saved(tmp_path):
    """Saves a Writer's file, or bytes, and returns the path."""

    def save(file):
        path = tmp_path / "my model.sadl"
        path.write_bytes(file if isinstance(file, bytes) else file.bytes())
        return path

    return save


@pytest.fixture
def count(saved):
    """The report of a path, a Writer or bytes."""

    def report(model, **options):
        path = model if hasattr(model, "stem") else saved(model)
        return count_model(path, make_options(options)).report()

    return report
