import pytest
import torch

from nncomplexity.training import TrainingSpec, describe_training


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my run" / "training.jsonl"


@pytest.fixture
def described(path):
    """Reads the record at `path`, with further keys of the `[training]` table."""
    return lambda **keys: describe_training(TrainingSpec(record=path.name, **keys), path.parent)


@pytest.fixture
def optimizer():
    return torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=0.5)


@pytest.fixture(autouse=True)
def one_thread():
    """Tiny tensors are far slower on several threads when test processes share the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
