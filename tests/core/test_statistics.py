import numpy as np
import pytest

from nrd.core.statistics import estimate, summarise


def test_wilsons_interval_is_newcombes():
    """Newcombe (1998) works out 81 of 263, and 0 of 20."""
    count, ends = estimate("count", np.arange(263) < 81)
    assert count == 81 and np.divide(ends, 263) == pytest.approx([0.2553, 0.3662], abs=1e-4)
    assert np.divide(estimate("count", [False] * 20).ci95, 20) == pytest.approx(
        [0, 0.1611], abs=1e-4
    )


def test_students_interval_of_three_values():
    """The table's t for two degrees of freedom is 4.303."""
    reach = 4.303 / np.sqrt(3)
    assert estimate("student", [1, 2, 3]).ci95 == pytest.approx([2 - reach, 2 + reach], abs=1e-3)
    assert estimate("student", [1, 2, 3], lowest=0).ci95[0] == 0
    assert estimate("student", [1.0]) == (1.0, None)


@pytest.mark.parametrize(
    ("kind", "deviation"),
    # The standard errors for values that are uniform in [0, 1], times the root of their number.
    [("mean", (1 / 12) ** 0.5), ("median", 0.5), ("interquartile_mean", (1 / 6) ** 0.5)],
)
def test_a_bootstrap_of_many_values_gives_the_normal_interval(kind, deviation):
    value, ends = estimate(kind, np.linspace(0, 1, 400))
    assert value == pytest.approx(0.5)
    assert np.subtract(ends, 0.5) == pytest.approx(
        np.array([-1.96, 1.96]) * deviation / 20, rel=0.12
    )


def test_the_interquartile_mean_leaves_out_the_outer_quarters():
    assert estimate("interquartile_mean", [-50, 0, 1, 2, 3, 6, 7, 900]).value == 3


def test_a_function_of_whole_rows_gets_an_interval_for_each_figure():
    counts = np.arange(1.0, 9.0)
    sums = np.stack([2 * counts, counts**2], axis=1)
    value, (constant, varying) = estimate(
        lambda rows: sums[rows].sum(0) / counts[rows].sum(), np.arange(8)
    )
    assert value == pytest.approx([2, 204 / 36]) and constant == [2, 2]
    assert 1 < varying[0] < value[1] < varying[1] < 8


def test_a_diverged_episode_leaves_the_interval_open_above():
    low, high = estimate("mean", [1, 2, 3, 4, np.nan]).ci95
    assert 1 <= low <= 4 and high == np.inf


def test_few_episodes_give_no_bootstrap_interval():
    figures, ci95 = summarise({"few": ("mean", [1, 2, 3, 6]), "worst": ("max", range(9))})
    assert figures == {"few": 3, "worst": 8} and not ci95
