import numpy as np
import pytest

from nrd.chrono_bridge.budget import Budget, RefineSettings
from nrd.core.studies import defaults


@pytest.mark.parametrize("growth", [None, 0.15])
@pytest.mark.parametrize("seed", range(40))
def test_rounds_end_with_a_check_and_within_the_budget_however_long_episodes_are(growth, seed):
    rng = np.random.default_rng(seed)
    steps, episode, conditions = (
        int(rng.integers(*ends)) for ends in [(4000, 10**5), (5, 300), (1, 3)]
    )
    given = {"steps": steps, "growth": growth, "rounds": None, "patience": None}
    budget = Budget(RefineSettings(**defaults()["refine"] | given), 20.0, episode, conditions)
    budget.check(spent := 400)
    entries = []
    while not entries or not budget.why_stop(entries):
        if entries:
            most = budget.cost(budget.settings.episodes, episode)
            spent += budget.allowance(spent) if growth else int(rng.choice([most, most // 3]))
        is_checked = budget.allows_checks(entries, spent)
        checks = is_checked * int(budget.cost(*budget.checks) * rng.choice([1, 0.2]))
        spent += checks
        entries.append({"steps": spent, "check_steps": checks, "gap": 1.0 if is_checked else None})
        assert spent <= steps
    assert entries[-1]["gap"] and (not growth or spent > 0.7 * steps)
