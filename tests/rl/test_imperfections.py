import numpy as np
import pytest
import torch

from nrd.core.errors import UserError
from nrd.datamodules.store import EpisodeStore
from nrd.rl.task.imperfections import Imperfections


def replay(nrd, run, condition, plant=""):
    options = (
        f"--conditions.odd={condition}",
        "--transfer.conditions=[odd]",
        "--transfer.episodes=1",
    )
    nrd("transfer", "--out", run, "--transfer.controllers=[classical]", *options)
    store = EpisodeStore.open(run / f"transfer/classical-odd-test-0{plant}")
    return store.read(store.select()[0])


@pytest.mark.parametrize("plant", ["", "-surrogate"])
def test_a_delayed_command_arrives_that_many_steps_late(nrd, run, plant):
    prompt = EpisodeStore.open(run / f"transfer/classical-default-test-0{plant}")
    first = prompt.read(prompt.select()[0])["throttle"][0]
    late = replay(nrd, run, "{command_delay: 0.3, references: default}", plant)
    assert first > 0 and late["throttle"][:4].tolist() == pytest.approx([0, 0, 0, first])


def test_noise_reaches_the_controller_but_not_the_record(nrd, run):
    clean = EpisodeStore.open(run / "transfer/classical-default-test-0")
    clean = clean.read(clean.select()[0])
    noisy = replay(nrd, run, "{sensor_noise: {vy: 0.5}, references: default}")
    assert np.abs(noisy["steering"] - clean["steering"]).max() > 0.05
    assert not noisy["vy"].any()  # the cart cannot slide
    np.testing.assert_array_equal(noisy["target_x"], clean["target_x"])


def test_noise_has_the_stated_level_on_the_named_channel_alone():
    imperfections = Imperfections(["a", "b"], 0.1, {"b": 0.3})
    memory = imperfections.prepare({"controls": torch.zeros(4000, 1), "steps": torch.tensor(7)})
    sensed = imperfections.sense(memory, torch.ones(4000, 2))
    assert sensed.mean(0).tolist() == pytest.approx([1, 1], abs=0.02)
    assert sensed.std(0).tolist() == pytest.approx([0, 0.3], abs=0.02)


def test_a_delay_between_steps_is_refused():
    with pytest.raises(UserError, match=r"multiple of the step, 0\.05 s"):
        Imperfections(["a"], 0.05, command_delay=0.12)


def test_each_case_has_its_own_delay_and_noise_from_the_ranges():
    imperfections = Imperfections(["a"], 0.05, {"a": 1.0}, [0.05, 0.15], [0, 2])
    start = {"controls": torch.zeros(3000, 1), "steps": torch.tensor(7)}
    memory, arrived = imperfections.prepare(start), []
    for _ in range(5):
        queue, now = imperfections.arriving(memory, torch.ones(3000, 1))
        memory |= queue
        arrived.append(now)
    waited = (torch.cat(arrived, dim=1) == 0).sum(1)
    torch.testing.assert_close(0.05 * waited, memory["command_delay"])
    assert waited.bincount().tolist() == pytest.approx([0, 1000, 1000, 1000], rel=0.1)
    noise = imperfections.sense(memory, torch.zeros(3000, 1))[:, 0]
    assert (noise / memory["noise_scale"]).std() == pytest.approx(1, abs=0.05)
    assert memory["noise_scale"].mean() == pytest.approx(1, abs=0.05)

    fewer = imperfections.prepare(start | {"controls": torch.zeros(7, 1)})
    assert all(torch.equal(fewer[name], memory[name][:7]) for name in imperfections.drawn)
    steady = Imperfections(["a"], 0.05, {"a": 0.5}, 0.1)
    fixed = {"command_delay": 0.1, "noise_scale": 0.5}
    assert imperfections.fixed_by(steady) == pytest.approx(fixed)
    assert not imperfections.fixed_by(imperfections)
