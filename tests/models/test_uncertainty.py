import re

import numpy as np
import pytest
import torch
from scipy.stats import norm

from nrd.core.code import ROOT
from nrd.datamodules.abstraction import Abstraction
from nrd.datamodules.episodes import Episodes
from nrd.datamodules.store import Episode
from nrd.models.dynamics import Architecture, Dynamics
from nrd.models.ridge import start_from_ridge
from nrd.models.uncertainty import Uncertainty

ROLES = Abstraction(state=["v"], action=["u"])
DECAY, STEPS = 0.8, 10


def episodes(count, noise):
    """v' = DECAY v + u + noise(u) e, with each episode's u held, and e standard normal."""
    u = torch.linspace(-1, 1, count)
    rows = [u / (1 - DECAY)]
    for _ in range(199):
        rows.append(DECAY * rows[-1] + u + noise(u) * torch.randn(count))
    table = torch.stack([torch.stack(rows, 1), u[:, None].expand(-1, 200)], -1).flatten(0, 1)
    return Episodes(ROLES, 10.0, [Episode(str(i), "", rows=200) for i in range(count)], table)


def estimate(noise):
    model = Dynamics(ROLES, 10.0, Architecture(1, 0, 1, 1, 1)).requires_grad_(False)
    train, validation = episodes(100, noise), episodes(50, noise)
    start_from_ridge(model, train, validation, STEPS)
    return Uncertainty.fit(model, train, validation, STEPS)


def test_bands_are_those_of_the_true_noise():
    errors, bands = estimate(lambda u: 0.1).errors_and_bands(episodes(60, lambda u: 0.1), STEPS)
    deviation = 0.1 * np.sqrt(np.cumsum(DECAY ** (2 * np.arange(STEPS))))
    np.testing.assert_allclose(bands.mean(0)[:, 0], norm.ppf(0.95) * deviation, rtol=0.15)
    np.testing.assert_allclose((errors <= bands).float().mean(0), 0.9, atol=0.03)


def test_bands_widen_where_the_system_is_noisy():
    def noise(u):
        return 0.1 * (1.5 * u).exp()

    errors, bands = estimate(noise).errors_and_bands(episodes(60, noise), STEPS)
    for half, half_bands in zip(errors.chunk(2), bands.chunk(2), strict=True):
        assert (half <= half_bands).float().mean() == pytest.approx(0.9, abs=0.04)


def test_a_new_pairing_of_known_values_is_outside_the_data():
    novelty = estimate(lambda u: 0.1).novelty(torch.tensor([[2.5, 0.5], [2.5, -0.5], [0.0, 9.0]]))
    assert (novelty > 1).tolist() == [False, True, True]


def test_the_guides_example_gives_a_band_around_a_plausible_speed():
    names = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/improving.md").read_text(), re.S)[1], names
    )
    assert abs(names["speed"] - names["model"].state_scale()[0, 0]) < 3
    assert 0 < names["band"] < 1
