"""Answers "can I trust this policy?" from what was measured."""

from typing import Any

import numpy as np

from .results import Replays
from .statistics import interval, resamples
from .text import number

FEW_EPISODES = 10
LARGE_GAP = 3.0


def judge(
    report: dict[str, Any], replays: list[Replays], pass_score: float | None
) -> dict[str, Any]:
    """The level is `good`, `caution`, `bad` or `unchecked`."""
    simulated = [each for each in replays if each.trial.plant == "simulator"]
    policies = [each for each in simulated if each.trial.controller == "ppo"]
    reasons, failed, missed = [], 0, False
    for each in policies:
        failures = sum(replay.failure is not None for replay in each.replays)
        median, (name, unit) = float(np.median(each.scores)), each.task.score
        failed += failures
        limit = pass_score if each.task_name == each.task.name else None
        missed |= limit is not None and median > limit
        reasons.append(
            f"{each.task_name} on {each.trial.condition}: {len(each.replays) - failures} of "
            f"{len(each.replays)} {each.trial.split} episodes succeeded in the simulator, with a "
            f"median {name} of {number(median)} {unit}"
            + (f" (the study asks for {limit:g} {unit} or less)." if limit else ".")
        )
        peers = [other for other in replays if other.cases == each.cases and other is not each]
        reasons += [line for other in peers if (line := comparison(each, other))]
    losses = model_losses(report)
    reasons += losses

    count = sum(len(each.replays) for each in policies)
    if not policies:
        level, headline = "unchecked", "Unproven: no simulator has checked a policy of this run."
    elif missed or failed > 0.05 * count:
        level, headline = "bad", "No: the policy fails or misses its mark in the simulator."
    elif failed:
        level, headline = (
            "caution",
            f"Mostly: {failed} of {count} episodes failed in the simulator.",
        )
    elif count < FEW_EPISODES:
        level, headline = "caution", f"Too early to say: only {count} episodes were replayed."
    elif pass_score is None:
        level, headline = "caution", "It never failed, but transfer.pass_score sets it no mark."
    else:
        level, headline = "good", "Yes, under the conditions tested: it holds up in the simulator."
    return {"level": level, "headline": headline, "reasons": reasons}


def comparison(policy: Replays, other: Replays) -> str | None:
    """With the policy in the model, or a baseline in the simulator, on the episodes of both."""
    by_id = dict(zip([episode.id for episode in other.episodes], other.scores, strict=True))
    pairs = [
        (s, by_id[e.id])
        for e, s in zip(policy.episodes, policy.scores, strict=True)
        if e.id in by_id
    ]
    if not pairs:
        return None
    ours, theirs = np.array(pairs).T
    name, unit = policy.task.score
    if other.trial.controller == "ppo":
        promised = f"The model promised {number(np.median(theirs))} {unit} for the same episodes"
        large = np.median(ours) > LARGE_GAP * np.median(theirs)
        return promised + (", so trust only the simulator's figure." if large else ".")
    if other.trial.plant != "simulator":
        return None
    low, high = interval((ours - theirs)[resamples(len(pairs))].mean(1))
    finding = "beats" if high < 0 else "loses to" if low > 0 else "cannot be told apart from"
    return (
        f"The policy {finding} the {other.trial.controller} controller: mean {name} "
        f"{number(ours.mean())} against {number(theirs.mean())} {unit} on the same {len(pairs)} "
        f"episodes (95% interval of the difference: {number(low)} to {number(high)})."
    )


def model_losses(report: dict[str, Any]) -> list[str]:
    """Where a baseline predicts better than the model, at the longest horizon."""

    def error(entry: dict[str, Any]) -> float:
        values = (
            [entry["error_over_distance"]]
            if "error_over_distance" in entry
            else entry["rmse"].values()
        )
        return float(np.mean([np.inf if v is None else np.log(v + 1e-12) for v in values]))

    longest = {
        (entry["condition"], entry["predictor"]): entry for entry in report.get("rollout", [])
    }
    return [
        f"Warning: on {condition}, the {predictor} baseline predicts {entry['horizon_s']:g} s "
        "ahead better than the model does. Record more data, or fit for longer."
        for (condition, predictor), entry in longest.items()
        if error(entry) < error(longest[condition, "model"])
    ]
