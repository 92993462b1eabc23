import json
import runpy
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from nrd.models import load_dynamics
from nrd.models.loading import Channels
from nrd.rl import Setup, load_controller
from nrd.rl.controllers.policy import Actor, Policy
from nrd.rl.deploy.live import LiveController
from nrd.rl.deploy.onnx import files
from nrd.rl.deploy.subject import Subject
from nrd.rl.loading import load_training
from nrd.rl.plant import predict_readings
from nrd.rl.tasks.channels import ChannelTracking

TIME = np.arange(121) * 0.05
REFERENCES = {
    "hmmwv": np.stack([0.6 * TIME**2, 0.004 * TIME**4], axis=1),
    "m113": np.array([20.0, 8.0]),
    "arm": np.array([4.0, 2.0, 2.5]),
}


def batch(row):
    return torch.from_numpy(row)[None]


class Session:
    def __init__(self, content):
        self.session = onnxruntime.InferenceSession(content)
        stored = self.session.get_modelmeta().custom_metadata_map
        self.metadata = {key: json.loads(value) for key, value in stored.items()}
        self.memory = np.zeros((1, self.metadata["memory_size"]), np.float32)

    def __call__(self, **inputs):
        rows = {name: np.float32(value)[None] for name, value in inputs.items()}
        output, self.memory = self.session.run(None, rows | {"memory": self.memory})
        return output[0]


@pytest.mark.parametrize("study", REFERENCES)
def test_a_closed_loop_in_onnx_runtime_equals_that_in_pytorch(nrd, tmp_path, study):
    nrd("export", "--from", study, "--out", tmp_path, "--wandb.mode=disabled")
    policy, plant = (
        Session((tmp_path / f"export/{name}.onnx").read_bytes()) for name in ("policy", "model")
    )
    model, controller = load_dynamics(study), load_controller(study)
    assert policy.metadata["readings"] == controller.readings
    assert plant.metadata["rate_hz"] == 1 / model.dt
    assert plant.metadata["units"][model.abstraction.state[0]] in ("m/s", "rad")

    # The loop closes in ONNX Runtime. PyTorch, with memories of its own, meets the same readings.
    readings = load_training(study).episodes.table[0, : len(controller.readings)].numpy()
    command, cache, steps = np.zeros(len(controller.actions)), model.empty_cache(1), 0
    controller.reset(last_command=command)
    controller.set_reference(REFERENCES[study])
    while steps < 200 and not controller.finished:
        command = policy(readings=readings, reference=REFERENCES[study], last_command=command)
        np.testing.assert_allclose(command, controller.act(readings), atol=1e-3)
        expected, cache = predict_readings(model, *map(batch, (readings, command)), cache)
        readings, steps = plant(readings=readings, command=command), steps + 1
        np.testing.assert_allclose(readings, expected[0], rtol=1e-4, atol=1e-3)
    position = readings[
        model.abstraction.indices(list(controller.interface.reference.targets.values()))
    ]
    assert steps > 20 and np.linalg.norm(position - np.atleast_2d(REFERENCES[study])[-1]) < 1.5


def test_a_batch_tracks_channels_as_each_row_does_alone(slider_run):
    model, controls = load_dynamics(slider_run), {"force": {"low": -3, "high": 3, "rate": 15}}
    setup = Setup(model, ChannelTracking(model, controls, {"position": 0.1}))
    references, commands = torch.randn(2, 9, 1), np.zeros((2, 1), np.float32)
    acting, channels = Policy(setup, Actor([15, 1]).requires_grad_(False)), Channels({}, {})
    acting.network[0][0].weight *= 100
    controllers = [LiveController(setup, acting, channels) for _ in references]
    for controller, reference in zip(controllers, references, strict=True):
        controller.reset(last_command=[0.0])
        controller.set_reference(reference)
    steps = torch.randn(5, 2, 2).numpy()
    expected = [[c.act(row) for c, row in zip(controllers, rows, strict=True)] for rows in steps]
    policy = Session(files(Subject(model, channels, controllers[0], {"study": "s"}))["policy.onnx"])
    memory = policy.memory.repeat(2, axis=0)
    for readings, wanted in zip(steps, expected, strict=True):
        inputs = {"readings": readings, "reference": references.numpy(), "last_command": commands}
        commands, memory = policy.session.run(None, inputs | {"memory": memory})
        np.testing.assert_allclose(commands, wanted, atol=1e-5)


def test_a_fault_gives_a_safe_command_and_a_flag_and_then_passes(nrd, run):
    nrd("export", "--out", run)
    content = (run / "export/policy.onnx").read_bytes()
    faulty, sound = Session(content), Session(content)
    given = {"reference": REFERENCES["hmmwv"], "last_command": [0.5, 1.0, 0.0]}
    moving = np.array([2.0, 0, 0, 0, 0, 0])
    for policy in faulty, sound:
        policy(readings=moving, **given)
    for readings in [2, np.nan, 0, 0, 0, 0], [2, 0, 0, 5e5, 5.4e6, 0]:
        # The steering returns at its rate limit, and the pedals are let go.
        assert faulty(readings=readings, **given) == pytest.approx([0.3, 0, 0])
        assert faulty.memory[0, faulty.metadata["fault"]] == 1
        sound(readings=moving, **given)
    np.testing.assert_allclose(faulty(readings=moving, **given), sound(readings=moving, **given))
    assert faulty.memory[0, faulty.metadata["fault"]] == 0

    verdict = json.loads((run / "report.json").read_text())["verdict"]
    assert faulty.metadata["verdict"] == verdict | {
        "reasons": faulty.metadata["verdict"]["reasons"]
    }
    runpy.run_path(str(run / "export/try_onnx.py"))
    exported = onnx.load_from_string(content)
    onnx.checker.check_model(exported)
    assert exported.ir_version == 8

    assert "no trained policy" in nrd("export", "--out", run, "--controller=classical", status=2)
    assert (run / "export/policy.onnx").read_bytes() == content


def test_an_export_is_stale_once_its_verdict_flatters(nrd, run):
    shutil.rmtree(run / "transfer")
    assert "Unproven" in nrd("export", "--out", run)
    assert "says unchecked, and the verdict is bad" in nrd("transfer", "--out", run)
    assert not (run / "export").exists() and (run / "report.html").exists()
