import json

import numpy as np
import onnxruntime
import pytest
import torch

from nrd.models import load_dynamics
from nrd.rl import load_controller
from nrd.rl.plant import predict_readings
from nrd.rl.surrogate import training_episodes

TIME = np.arange(121) * 0.05
REFERENCES = {
    "hmmwv": np.stack([0.6 * TIME**2, 0.004 * TIME**4], axis=1),
    "m113": np.array([20.0, 8.0]),
    "arm": np.array([4.0, 2.0, 2.5]),
}


def batch(row):
    return torch.from_numpy(row)[None]


class Session:
    def __init__(self, file):
        self.session = onnxruntime.InferenceSession(file.read_bytes())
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
    policy, plant = (Session(tmp_path / f"export/{name}.onnx") for name in ("policy", "model"))
    model, controller = load_dynamics(study), load_controller(study)
    assert policy.metadata["readings"] == controller.readings
    assert plant.metadata["rate_hz"] == 1 / model.dt
    assert plant.metadata["units"][model.abstraction.state[0]] in ("m/s", "rad")

    # The loop closes in ONNX Runtime. PyTorch, with memories of its own, meets the same readings.
    readings = training_episodes(study, model).table[0, : len(controller.readings)].numpy()
    command, cache, steps = np.zeros(len(controller.actions)), model.empty_cache(1), 0
    controller.set_reference(REFERENCES[study])
    while not controller.finished:
        command = policy(readings=readings, reference=REFERENCES[study], last_command=command)
        np.testing.assert_allclose(command, controller.act(readings), atol=1e-3)
        expected, cache = predict_readings(model, *map(batch, (readings, command)), cache)
        readings, steps = plant(readings=readings, command=command), steps + 1
        np.testing.assert_allclose(readings, expected[0], rtol=1e-4, atol=1e-3)
    position = readings[model.abstraction.indices(controller.task.position_names)]
    assert steps > 20 and np.linalg.norm(position - np.atleast_2d(REFERENCES[study])[-1]) < 1.5


def test_a_set_point_policy_exports_too(nrd, slider_run, tmp_path):
    nrd("export", "--from", slider_run, "--out", tmp_path)
    policy, controller = Session(tmp_path / "export/policy.onnx"), load_controller(slider_run)
    controller.set_reference([0.7])
    command = [0.0]
    for readings in np.random.default_rng(0).normal(size=(5, 2)):
        command = policy(readings=readings, reference=[0.7], last_command=command)
        assert command == pytest.approx(controller.act(readings), abs=1e-5)
