"""A few steps of DDFlow's schedule."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from examples.ddflow import data, training
from examples.ddflow.model import ddflow_small
from nncomplexity import InputError
from nncomplexity.training import TrainingSpec, describe_training

RECIPE = training.Recipe("small", 16, 12, 1, 1, 1, 2, epoch_steps=2, first_rate=1e-4, later_rate=5e-5)


class Watched(data.GeneratedMotion):
    """Keeps each batch that is drawn, and is interrupted after `most` of them."""

    def __init__(self, most=None):
        super().__init__(["text"], RECIPE.patch)
        self.batches, self.most = [], most

    def pairs(self, count, random):
        if len(self.batches) == self.most:
            raise KeyboardInterrupt
        self.batches.append(super().pairs(count, random))
        return self.batches[-1]


def trainer(folder, source):
    return training.Trainer(RECIPE, source, Watched(), 0, folder)


def recorded(folder):
    return describe_training(TrainingSpec(record="training.jsonl"), folder)


@pytest.fixture
def unbroken(tmp_path):
    run = trainer(tmp_path / "unbroken", Watched())
    return run, run.run()


def test_the_control_sees_the_student_s_batches_and_stays_out_of_its_record(unbroken):
    run, _ = unbroken
    teacher, student, control = torch.stack(run.training.batches).split([6, 4, 4])
    assert torch.equal(student, control)
    assert not torch.equal(student, teacher[:4])
    stages = [(stage.name, stage.iterations) for stage in recorded(run.folder).stages]
    assert stages == [("RGB", 2), ("Census", 2), ("Masked", 2), ("Student", 4)]


def test_each_stage_starts_adam_anew(unbroken):
    saved = torch.load(unbroken[0].folder / "teacher.pt", weights_only=True)
    assert {int(state["step"]) for state in saved["optimizer"]["state"].values()} == {RECIPE.epoch_steps}


def test_a_run_that_masks_everything_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(training.losses, "occlusion", lambda flows: torch.ones_like(flows[:, :1]))
    with pytest.warns(UserWarning, match="every pixel counts as occluded"):
        trainer(tmp_path, Watched()).run()


@pytest.mark.parametrize("steps", [3, 9])
def test_an_interrupted_run_ends_as_the_unbroken_one(tmp_path, unbroken, steps):
    run, networks = unbroken
    with pytest.raises(KeyboardInterrupt):
        trainer(tmp_path, Watched(steps)).run()
    source = Watched()
    for name, network in trainer(tmp_path, source).run().items():
        torch.testing.assert_close(network.state_dict(), networks[name].state_dict(), rtol=0, atol=0)
    assert len(source.batches) == 14 - (steps - 1)
    assert recorded(tmp_path).curves == recorded(run.folder).curves


def test_a_finished_run_is_only_loaded_and_other_settings_are_refused(unbroken):
    run, _ = unbroken
    before = {path: path.read_bytes() for path in run.folder.iterdir()}
    trainer(run.folder, Watched(0)).run()
    with pytest.raises(InputError, match="epoch_steps is 2, not 3"):
        replace(run, recipe=replace(RECIPE, epoch_steps=3)).run()
    assert before == {path: path.read_bytes() for path in run.folder.iterdir()}


def test_both_ways_is_the_network_on_the_pair_and_on_its_reverse():
    torch.manual_seed(0)
    model, (first, second) = ddflow_small(), torch.rand(2, 2, 3, 21, 30)
    expected = torch.cat([model(first, second), model(second, first)])
    torch.testing.assert_close(model.both_ways(torch.cat([first, second])), expected)


def test_the_photometric_loss_alone_teaches_a_shift():
    torch.manual_seed(0)
    model = ddflow_small()
    optimizer = torch.optim.Adam(model.parameters(), 3e-4)
    picture = torch.nn.functional.interpolate(torch.rand(1, 3, 5, 5), (32, 33), mode="bilinear")
    frames = torch.cat([picture[..., 1:], picture[..., :-1]])
    for _ in range(60):
        optimizer.zero_grad()
        loss = training.teacher_objective(
            model, frames, np.random.default_rng(0), census=False, masked=False, smoothness=0.01
        )
        loss.backward()
        optimizer.step()
    assert model.both_ways(frames)[:, 0].flatten(1).median(1).values.tolist() == pytest.approx(
        [1, -1], abs=0.3
    )
