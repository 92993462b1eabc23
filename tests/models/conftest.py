from dataclasses import replace

import numpy as np
import pytest

from nrd.datamodules.abstraction import Abstraction
from nrd.datamodules.datamodule import DataSettings
from nrd.datamodules.store import Episode, EpisodeStore
from nrd.models.fit import Fit, FitSettings
from nrd.models.module import ModelSettings

MODEL = ModelSettings(
    **{"width": 8, "layers": 1, "heads": 2, "window": 3, "lags": 1, "unroll": 4},
    **{"learning_rate": 0.01, "weight_decay": 0.05, "input_noise": 0.1, "unroll_from": 0.4},
    **dict.fromkeys(["linear_rate", "cold_starts", "jitter", "dropout"]),
)


@pytest.fixture(scope="session")
def pendulums(tmp_path_factory):
    """Makes a store of a pushed pendulum, from the lengths of each split's episodes."""

    def make(train=(40,) * 8, held_out=(40,) * 5, rate=10.0, seed=0):
        folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(seed)
        store = EpisodeStore(folder, rate, {"angle": "rad", "speed": "rad/s", "push": "N m"})
        for split, lengths in {"train": train, "validation": held_out, "test": held_out}.items():
            for index, rows in enumerate(lengths):
                angle, speed, push = [rng.uniform(-2, 2)], [0.0], rng.normal(0, 3, rows)
                for each in push[:-1]:
                    speed.append(speed[-1] + (each - 9 * np.sin(angle[-1]) - speed[-1]) / rate)
                    angle.append(angle[-1] + speed[-1] / rate)
                columns = {"angle": angle, "speed": speed, "push": push}
                store.add(Episode(f"{split}{index}", split), columns, index=False)
        store.save_index()
        return store

    return make


@pytest.fixture(scope="session")
def fit_with(pendulums):
    """Makes a tiny fit. A mapping for `model` or `data` changes only those of their settings."""
    usual, roles = pendulums(), Abstraction(["angle", "speed"], ["push"])
    trainer = {"max_epochs": 2, "gradient_clip_val": 1.0}
    base = FitSettings(0, roles, DataSettings(16, 10, 4), MODEL, trainer, None, None, 1.0, 15, None)

    def make(store=usual, extra=(), init_from=None, **changes):
        for key in {"model", "data"} & {*changes}:
            changes[key] = replace(getattr(base, key), **changes[key])
        return Fit(replace(base, **changes), store, extra, init_from, "cpu", fused=False)

    return make
