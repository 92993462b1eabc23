import json

import numpy as np
import onnxruntime
import pytest
import torch

from nrd.models import load_dynamics
from nrd.rl import load_controller
from nrd.rl.plant import LearnedPlant
from nrd.rl.surrogate import training_episodes

TIME = np.arange(121) * 0.05
REFERENCES = {
    "hmmwv": np.stack([0.6 * TIME**2, 0.004 * TIME**4], axis=1),
    "m113": np.array([20.0, 8.0]),
    "arm": np.array([4.0, 2.0, 2.5]),
}


class Session:
    def __init__(self, file):
        self.session = onnxruntime.InferenceSession(file.read_bytes())
        stored = self.session.get_modelmeta().custom_metadata_map
        self.metadata = {key: json.loads(value) for key, value in stored.items()}
        self.memory = np.zeros((1, self.metadata["memory_size"]), np.float32)

    def __call__(self, **inputs):
        batch = {name: np.float32(value)[None] for name, value in inputs.items()}
        output, self.memory = self.session.run(None, batch | {"memory": self.memory})
        return output[0]


@pytest.mark.parametrize("study", REFERENCES)
def test_a_closed_loop_in_onnx_runtime_equals_that_in_pytorch(nrd, tmp_path, study):
    nrd("export", "--from", study, "--out", tmp_path, "--wandb.mode=disabled")
    policy, plant = (Session(tmp_path / f"export/{name}.onnx") for name in ("policy", "model"))
    model, controller = load_dynamics(study), load_controller(study)
    assert policy.metadata["readings"] == controller.readings
    assert plant.metadata["rate_hz"] == 1 / model.dt
    assert plant.metadata["units"][model.abstraction.state[0]] in ("m/s", "rad")

    start = training_episodes(study, model).table[:1, : len(controller.readings)]
    theirs, command = start[0].numpy(), np.zeros(len(controller.actions))
    reference, rows = REFERENCES[study], []
    controller.set_reference(reference)
    torch_plant = LearnedPlant(model, 1)
    ours = torch_plant.reset(torch.tensor([True]), start)
    with torch.no_grad():
        while not controller.finished:
            ours, _ = torch_plant.step(torch.from_numpy(controller.act(ours[0]))[None])
            command = policy(readings=theirs, reference=reference, last_command=command)
            theirs = plant(readings=theirs, command=command)
            rows.append([theirs, ours[0].numpy()])
    theirs, ours = np.swapaxes(rows, 0, 1)
    assert len(rows) > 20
    assert (np.abs(theirs - ours).max(0) <= 1e-2 * np.ptp(ours, axis=0)).all()


def test_a_set_point_policy_exports_too(nrd, slider_run, tmp_path):
    nrd("export", "--from", slider_run, "--out", tmp_path)
    policy, controller = Session(tmp_path / "export/policy.onnx"), load_controller(slider_run)
    controller.set_reference([0.7])
    for readings in np.random.default_rng(0).normal(size=(5, 2)):
        command = policy(readings=readings, reference=[0.7], last_command=[0.0])
        assert command == pytest.approx(controller.act(readings), abs=1e-5)
