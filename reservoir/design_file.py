"""The file from which a designed reservoir can be built, or run on new inputs."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..core.errors import require
from ..core.files import damaged, read_json, write_json
from ..core.runs import supersede
from .bodies import PARAMETERS
from .evaluation import simulate_stably
from .loop import ClosedLoop
from .readouts import answers
from .results import CellResults

DESIGNS = "designs"
SUBSTEPS = 16  # to a sample
UNITS = dict(
    zip(PARAMETERS, ("m", "m", "kg/m^3", "Pa", "Pa", "N m^3 s", "N m s", "N m s"), strict=True)
)
OTHER_UNITS = {"base_angle": "rad", "gravity": "m/s^2", "sample_period": "s", "control_rate": "Hz"}
USE = {
    "q": "Per robot and segment, from the base: curvature (1/m), axial strain, shear strain.",
    "actuation": "tau = feedback([q, q']) + feedforward(u), in N m^2, N m and N m per segment.",
    "mlp": "Each layer is x @ weight + bias, with tanh between layers.",
    "u": "Samples are sample_period s apart, and linear in between. The robots begin at q = rest.",
    "answer": "y = (q - rest) @ inverse(state_map), then y @ readout.weight + readout.bias.",
    "lag": "How many samples ahead the answer forecasts. Without one, it names a series' class.",
    "input_scaling": "If given, u is (sample - mean) / std, and the forecast is answer std + mean.",
    "tolerances": "The share by which each parameter of a segment was off, either way, in the "
    "bodies that gave as_built_scores. Fit the readout again on the robots that you build.",
    "control_rate": "At this rate, tau is computed from the sensors and from u at the middle of "
    "the coming period, and then held. The trials gave that no time.",
    "sensor_noise": "The standard deviation of each reading of q, then of q', in those trials.",
}


@dataclass(frozen=True)
class Design:
    """A design's exact robots, in simulation.

    Inputs are in their own units: one series (T, U), several (B, T, U), or (T,) if U is 1.
    """

    loop: ClosedLoop
    sample_period: float
    readout: dict[str, Any]
    input_mean: np.ndarray
    input_std: np.ndarray

    def __call__(self, inputs: ArrayLike) -> np.ndarray:
        """Each series' class, or at each sample the forecast, in the inputs' shape and units."""
        y = self.loop.features(torch.from_numpy(self.motion(inputs))).numpy()
        if "classes" in self.readout:
            return answers(self.readout, y[..., -1, :])
        forecast = answers(self.readout, y) * self.input_std + self.input_mean
        return forecast.reshape(np.shape(inputs))

    def motion(self, inputs: ArrayLike) -> np.ndarray:
        """q (..., T, n) at each sample, from rest."""
        u, width = np.asarray(inputs, dtype=float), len(self.input_mean)
        u = u[:, None] if u.ndim == 1 and width == 1 else u
        require(
            u.ndim in (2, 3) and u.shape[-1] == width and u.size,
            f"The inputs have the shape {np.shape(inputs)}. Give one series as (samples, {width}), "
            f"or several as (series, samples, {width}).",
        )
        missing = np.argwhere(~np.isfinite(u))
        require(not len(missing), f"The input at {missing[:1].ravel()} is not finite. Fill it in.")
        series = torch.from_numpy((u - self.input_mean) / self.input_std).reshape(-1, *u.shape[-2:])
        substeps = torch.full([len(series)], SUBSTEPS)
        states = simulate_stably(self.loop, series, self.sample_period, substeps, 0, fused=True)
        require(states is not None, "The robots run away on these inputs. Check their units.")
        assert states is not None
        return states[..., : len(self.loop.rest)].reshape(*u.shape[:-1], -1).numpy()


def load_design(file: str | PathLike) -> Design:
    """From one of the files in a reservoir study's `designs/`."""
    path = Path(file).expanduser()
    require(path.is_file(), f"{path} is not a file. Name one in a run's {DESIGNS}/ folder.")
    content = read_json(path)
    try:
        loop, dt = ClosedLoop.from_dict(content), float(content["sample_period"])
        width = len(loop.feedforward[0][0])
        scaling = content["input_scaling"] or {"mean": [0.0] * width, "std": [1.0] * width}
        mean, std = (np.array(scaling[key], dtype=float).reshape(width) for key in ("mean", "std"))
        # The kernel trusts the shapes, so PyTorch tries them first.
        y = loop.rest.new_zeros(1, len(loop.rest))
        y = loop.mapped_acceleration(y, y, y.new_zeros(1, width))
        answers(content["readout"], y.numpy())
        if not (dt > 0 and y.isfinite().all()):
            raise ValueError("its sample period, body or map is not one that could be built")
    except KeyError as error:
        raise damaged(path, f"it has no {error}, as a design would") from None
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise damaged(path, error) from None
    return Design(loop, dt, content["readout"], mean, std)


def write_designs(run: Path, cells: list[CellResults]) -> None:
    """Write each cell's chosen design, and set aside those of the run's other cells."""
    chosen = {each.cell.name: _content(each) for each in cells if each.chosen}
    for name in (folder.name for folder in run.glob("cells/*")):
        file = run / DESIGNS / f"{name}.json"
        if name in chosen:
            write_json(file, chosen[name])
        elif file.exists():
            supersede(run, file)


def _content(results: CellResults) -> dict[str, Any]:
    start, build = results.chosen, results.cell.as_built
    assert start is not None
    content = {"needs": start["needs"], "score": start["score"]}
    if build:
        content |= {
            "as_built_scores": [body["score"] for body in start["as-built"]["bodies"]],
            "tolerances": build.tolerances,
            "control_rate": start["as-built"]["control_rate"],
            "sensor_noise": start["as-built"]["sensor_noise"],
        }
    return {"use": USE, "units": UNITS | OTHER_UNITS} | content | start["design"]
