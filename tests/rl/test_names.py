"""Channels are found by their names, in whatever order a study lists them."""

import json
import shutil
from dataclasses import replace

import pytest
import torch

from nrd.core.errors import UserError
from nrd.core.remembered import stored_study
from nrd.models import load_dynamics
from nrd.models.dynamics import Architecture, Dynamics
from nrd.rl import Setup
from nrd.rl.controllers.policy import Actor
from nrd.rl.migrations import migrated_weights, misses_the_context
from nrd.rl.task.task import build_task
from nrd.rl.tasks.reach import InverseKinematics
from nrd.rl.tasks.tracking import PathFollower

LINEAR = Architecture(1, 0, 1, 1, 1)


def untrained(study, **roles):
    shipped = load_dynamics(study)
    return Dynamics(replace(shipped.abstraction, **roles), 1 / shipped.dt, LINEAR)


def first_state(task, named, reference):
    readings = torch.stack([named[name] for name in task.abstraction.readings], dim=-1)
    controls = torch.zeros(len(readings), len(task.interface.controls))
    return task.interface.begin(
        task.interface.reference.cases(reference, readings, controls), readings
    )


@pytest.mark.parametrize(
    ("study", "law", "shape"),
    [("hmmwv", PathFollower, (64, 9, 2)), ("arm", InverseKinematics, (64, 3))],
)
def test_any_order_gives_the_same_commands_behind_the_same_shield(study, law, shape):
    roles, found = load_dynamics(study).abstraction, []
    named = dict(zip(roles.readings, torch.randn(len(roles.readings), 64), strict=True))
    reference = 3 * torch.rand(shape)
    for order in {}, {"state": roles.state[::-1], "action": roles.action[::-1]}:
        task = build_task(stored_study(study)["task"], model := untrained(study, **order))
        state = first_state(task, named, reference)
        applied, command = task.send(state, law(Setup(model, task)).act(state))
        by_name = dict(zip(task.abstraction.action, command.T, strict=True))
        found.append(by_name | {"shielded": applied.get("shielded", 0)})
    torch.testing.assert_close(*found)


def with_payload(study, mean, std):
    model = untrained(study, context=["payload"])
    model.token_scale.mean[-1], model.token_scale.std[-1] = mean, std
    return model


@pytest.mark.parametrize("study", ["hmmwv", "m113", "arm"])
def test_every_task_sees_the_context_scaled_by_its_data(study):
    task = build_task(stored_study(study)["task"], with_payload(study, 750, 250))
    named = dict.fromkeys(task.abstraction.readings, torch.zeros(2))
    state = first_state(
        task, named | {"payload": torch.tensor([500.0, 1000])}, task.interface.example(2)[1]
    )
    assert task.interface.observe(state)[:, -1].tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("study", "mean", "saw", "is_wrong"),
    [("hmmwv", 0.65, [0.9], False), ("hmmwv", 750.0, [10.0], True), ("m113", 0.65, [], True)],
)
def test_a_policy_of_format_1_acts_on_its_context_as_it_did(
    cart_run, tmp_path, study, mean, saw, is_wrong
):
    folder, model = (
        shutil.copytree(cart_run / "policy", tmp_path / "policy"),
        with_payload(study, mean, 0.25),
    )
    stamp = json.loads((folder / "stage.json").read_text())
    stamp["settings"]["task"] = stored_study(study)["task"]
    (folder / "stage.json").write_text(json.dumps(stamp))
    actor, seen = Actor([3 + len(saw), 8, 2]), torch.randn(3)
    before = actor(torch.cat([seen, torch.tensor(saw)]))[0]
    stored = {"sizes": actor.sizes, "actor": actor.state_dict()}
    assert misses_the_context(stored, folder, model) == is_wrong
    migrated = Actor.of(migrated_weights(stored, folder, model))
    torch.testing.assert_close(
        migrated(torch.cat([seen, torch.ones(1)]))[0], before, atol=1e-6, rtol=0
    )


def test_a_driver_asks_which_control_steers_where_nothing_tells():
    roles = replace(load_dynamics("m113").abstraction, action=["u", "w"], mirror=None)
    model, limits = Dynamics(roles, 10, LINEAR), {"low": -1, "high": 1}
    spec = stored_study("hmmwv")["task"] | {"init_args": {"controls": {"u": limits, "w": limits}}}
    setup = Setup(model, build_task(spec, model))
    with pytest.raises(UserError, match=r"classical\.init_args\.steering"):
        PathFollower(setup)
    assert PathFollower(setup, steering="w").pedal == "u"
