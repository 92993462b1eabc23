"""jax-sysid on a dataset of `sysid.py`, for a given time. It runs in a Python of its own.

    python sysid_peer.py DATASET WINDOW SECONDS SEED

It fits the library's linear model, and then a residual network that starts from that, by Adam and
L-BFGS on the simulation error. It prints the test episodes' RMSE for the best one on validation.
"""

import json
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pyarrow.parquet as pq
from jax_sysid.models import LinearModel, Model

STATES, UNITS, ITERATIONS = 3, 16, 300


def read(folder: Path, split: str) -> list[np.ndarray]:
    """Each episode's (rows, 2): the input and the output."""
    episodes = json.loads((folder / "dataset.json").read_text())["episodes"]
    tables = [pq.read_table(folder / f"{e['id']}.parquet") for e in episodes if e["split"] == split]
    return [np.c_[table["u"], table["y"]].astype(float) for table in tables]


def following(x: jnp.ndarray, u: jnp.ndarray, params: list) -> jnp.ndarray:
    a, b, _, inner, bias, outer = params
    return a @ x + b @ u + outer @ jnp.tanh(inner @ jnp.concatenate([x, u]) + bias)


def output(x: jnp.ndarray, u: jnp.ndarray, params: list) -> jnp.ndarray:
    return params[2] @ x


if __name__ == "__main__":
    folder, window, seconds = Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    seed = int(sys.argv[4])
    rng, end = np.random.default_rng(seed), time.monotonic() + seconds
    (train,), (validation,), tests = (read(folder, s) for s in ("train", "validation", "test"))
    mean, std = train.mean(0), train.std(0)

    def rmse(model: Model, rows: np.ndarray) -> float:
        u, y = np.hsplit((rows - mean) / std, 2)
        predicted, _ = model.predict(model.learn_x0(u[:window], y[:window], verbosity=False), u)
        error = np.sqrt(np.mean((predicted[window:] - y[window:]) ** 2)) * std[1]
        return float(np.nan_to_num(error, nan=np.inf))

    def fitted(model: Model, adam_epochs: int) -> Model:
        model.loss(rho_x0=1e-8, rho_th=1e-8)
        model.optimization(adam_epochs=adam_epochs, lbfgs_epochs=ITERATIONS, iprint=-1)
        u, y = np.hsplit((train - mean) / std, 2)
        model.fit(y, u)
        return model

    models = [fitted(LinearModel(STATES, 1, 1, seed=seed), 0)]
    network = [
        rng.normal(0, 0.5, (UNITS, STATES + 1)),
        rng.normal(0, 0.5, UNITS),
        np.zeros((STATES, UNITS)),
    ]
    weights = [*models[0].params[:3], *network]
    while time.monotonic() < end:  # the last round may overrun
        model = Model(STATES, 1, 1, state_fcn=following, output_fcn=output)
        model.init(params=weights, x0=models[-1].x0)
        models.append(fitted(model, ITERATIONS * (len(models) == 1)))
        weights = model.params
    best = min(models, key=lambda model: rmse(model, validation))
    print(json.dumps([rmse(best, rows) for rows in tests]))
