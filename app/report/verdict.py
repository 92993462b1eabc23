"""Answers "can I trust this policy?" from what was measured."""

from typing import Any

import numpy as np

from ..settings import DEFAULT
from .results import Replays
from .statistics import interval, resamples
from .text import number

LEVELS = ("bad", "caution", "good")
TOLERATED_FAILURES = 0.05
FEW_EPISODES = 10
LARGE_GAP = 3.0


def judge(
    report: dict[str, Any], replays: list[Replays], pass_score: float | None
) -> dict[str, Any]:
    """The worst level of the policy's trials on test cases: `bad`, `caution` or `good`.

    With no such trial it is `unchecked`. Validation cases chose the policy, so they prove nothing.
    """
    findings, reasons = [], []
    for each in replays:
        if (each.trial.controller, each.trial.plant, each.trial.split) != (
            "ppo",
            "simulator",
            "test",
        ):
            continue
        count, failures = len(each.replays), sum(r.failure is not None for r in each.replays)
        median, (name, unit) = float(np.median(each.scores)), each.task.score
        limit = pass_score if each.trial.task == DEFAULT else None
        title = f"{each.task_name} on {each.trial.condition}"
        reasons.append(
            f"{title}: {count - failures} of {count} test episodes succeeded in the simulator, "
            f"with a median {name} of {number(median)} {unit}"
            + (f" (the study asks for {limit:g} {unit} or less)." if limit else ".")
        )
        peers = [other for other in replays if other.cases == each.cases and other is not each]
        reasons += [line for other in peers if (line := comparison(each, other))]
        if failures > TOLERATED_FAILURES * count or (limit and median > limit):
            findings.append(("bad", f"No: in the simulator, {title} fails or misses its mark."))
        elif not each.stamp.complete:
            findings.append(
                ("caution", f"Too early to say: the replays of {title} are unfinished.")
            )
        elif failures:
            findings.append(
                ("caution", f"Mostly: {failures} of {count} episodes of {title} failed.")
            )
        elif count < FEW_EPISODES:
            findings.append(("caution", f"Too early to say: {title} has only {count} episodes."))
        elif pass_score is None:
            findings.append(
                ("caution", "It never failed, but transfer.pass_score sets it no mark.")
            )
        else:
            findings.append(
                ("good", "Yes, under the conditions tested: it holds up in the simulator.")
            )
    unchecked = (
        "unchecked",
        "Unproven: no simulator has checked a policy of this run on test cases.",
    )
    level, headline = min(findings, key=lambda finding: LEVELS.index(finding[0]), default=unchecked)
    return {"level": level, "headline": headline, "reasons": reasons + model_losses(report)}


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
