"""Answers "can I trust this?" from what was measured."""

from typing import Any

import numpy as np

from ...core.statistics import interval, resamples
from ..settings import DEFAULT
from .results import Replays
from .text import number
from .uncertainty import warnings_of

LEVELS = ("bad", "caution", "good")
TOLERATED_FAILURES = 0.05
FEW_EPISODES = 10
LARGE_GAP = 3.0


def judge(
    report: dict[str, Any], replays: list[Replays], pass_score: float | None
) -> dict[str, Any]:
    """The worst level of the policy's trials on test cases: `bad`, `caution` or `good`.

    Without a policy's trials, MPPI's count, and with neither it is `unchecked`. Validation cases
    chose the policy, so they prove nothing. A robustness sweep is meant to find failures, so it is
    described, but sets no level.
    """
    tested = [each for each in replays if each.trial.split == "test"]
    simulated = [each for each in tested if each.trial.plant == "simulator"]
    lead = "ppo" if any(each.trial.controller == "ppo" for each in simulated) else "mppi"
    judged = [each for each in simulated if each.trial.controller == lead]
    findings, reasons = [], warnings_of(report.get("uncertainty", {}).get("outside_data", []))
    reasons += model_losses(report) + trust_lines(report)
    for each in (each for each in judged if not each.swept):
        mark = mark_for(each, pass_score)
        reasons.append(summary(each, mark))
        peers = [other for other in replays if other.cases == each.cases and other is not each]
        reasons += [line for other in peers if (line := comparison(each, other))]
        findings.append(finding(each, mark, bool(each.pass_score or pass_score)))
    reasons += robustness_lines(judged, pass_score)
    reasons += [summary(each, None) for each in tested if not judged]
    reasons += dict.fromkeys(line for each in replays for line in each.warnings)
    reasons += planning_lines(report)
    headline = "Unproven: no simulator has checked a controller of this run on test cases."
    if replays and not judged:
        headline += " A controller can exploit the errors of the model that it was made in."
    level, headline = min(
        findings, key=lambda found: LEVELS.index(found[0]), default=("unchecked", headline)
    )
    return {"level": level, "headline": headline, "reasons": reasons}


def mark_for(each: Replays, pass_score: float | None) -> float | None:
    return (each.pass_score or pass_score) if each.trial.task == DEFAULT else None


def failures(each: Replays) -> int:
    return sum(replay.failure is not None for replay in each.replays)


def misses(each: Replays, mark: float | None) -> bool:
    too_many = failures(each) > TOLERATED_FAILURES * len(each.replays)
    return too_many or bool(mark and np.median(each.scores) > mark)


def finding(each: Replays, mark: float | None, marked: bool) -> tuple[str, str]:
    count, title = len(each.replays), each.title
    if misses(each, mark):
        return "bad", f"No: in the simulator, {title} fails or misses its mark."
    if not each.stamp.complete:
        return "caution", f"Too early to say: the replays of {title} are unfinished."
    if failures(each):
        return "caution", f"Mostly: {failures(each)} of {count} episodes of {title} failed."
    if count < FEW_EPISODES and not each.trial.paths:
        return "caution", f"Too early to say: {title} has only {count} episodes."
    if not marked:
        return "caution", "It never failed, but transfer.pass_score sets it no mark."
    return "good", "Yes, under the conditions tested: it holds up in the simulator."


def summary(each: Replays, mark: float | None) -> str:
    count, (name, unit) = len(each.replays), each.task.score
    place = "the simulator" if each.trial.plant == "simulator" else "the model alone"
    return (
        f"{each.title}: {each.trial.controller} succeeded in {count - failures(each)} of {count} "
        f"test episodes in {place}, with a median {name} of {number(np.median(each.scores))} {unit}"
        + (f" (the study asks for {mark:g} {unit} or less)." if mark else ".")
    )


def comparison(policy: Replays, other: Replays) -> str | None:
    """With the same controller in the model, or another in the simulator, on shared episodes."""
    theirs = other.by_id
    pairs = np.array([(score, theirs[id]) for id, score in policy.by_id.items() if id in theirs])
    if not len(pairs):
        return None
    name, unit = policy.task.score
    medians, means = np.median(pairs, axis=0), pairs.mean(0)
    if other.trial.controller == policy.trial.controller:
        promised = f"The model promised {number(medians[1])} {unit} for the same episodes"
        large = medians[0] > LARGE_GAP * medians[1]
        return promised + (", so trust only the simulator's figure." if large else ".")
    if other.trial.plant != "simulator":
        return None
    low, high = interval((pairs[:, 0] - pairs[:, 1])[resamples(len(pairs))].mean(1))
    outcome = "beats" if high < 0 else "loses to" if low > 0 else "cannot be told apart from"
    return (
        f"It {outcome} the {other.trial.controller} controller on the same {len(pairs)} episodes: "
        f"median {name} {number(medians[0])} against {number(medians[1])} {unit}, and mean "
        f"{number(means[0])} against {number(means[1])} (95% interval of that difference: "
        f"{number(low)} to {number(high)})."
    )


def robustness_lines(judged: list[Replays], pass_score: float | None) -> list[str]:
    outcomes: dict[str, dict[float, str]] = {}
    for each in judged:
        if each.swept and each.trial.task == DEFAULT:
            setting, value = each.swept
            missed = misses(each, mark_for(each, pass_score))
            outcomes.setdefault(setting, {})[value] = "fails" if missed else "passes"
    return [
        f"With {setting} changed, it {', '.join(f'{o} at {v:g}' for v, o in sorted(each.items()))}."
        for setting, each in outcomes.items()
    ]


def planning_lines(report: dict[str, Any]) -> list[str]:
    lines = []
    for entry in (e for e in report.get("transfer", []) if e["controller"] == "mppi"):
        metrics, where = entry["metrics"], f"on {entry['condition']} in the {entry['plant']}"
        if metrics["step_p99_ms"] > metrics["control_period_ms"]:
            lines.append(
                f"Warning: {where}, MPPI is too slow for real time: "
                f"{metrics['step_p99_ms']:.0f} ms (99th percentile) in a period of "
                f"{metrics['control_period_ms']:g} ms. Lower mppi.samples or mppi.steps."
            )
        if (share := metrics["outside_data_share"]) > TOLERATED_FAILURES:
            lines.append(f"Warning: {where}, MPPI spent {share:.0%} of its steps outside the data.")
    return lines


def trust_lines(report: dict[str, Any]) -> list[str]:
    if "trust" not in report:
        return []
    first = min(report["trust"], key=lambda entry: entry["trusted_horizon_s"])
    horizon = first["trusted_horizon_s"]
    if horizon == first["tested_s"]:
        return [f"The model stays within every tolerance for all of the {horizon:g} s tested."]
    return [
        f"The model can be trusted {horizon:g} s ahead. After that, the RMSE of "
        f"{first['channel']} is above its tolerance of {first['tolerance']:g}."
    ]


def model_losses(report: dict[str, Any]) -> list[str]:
    """Where a baseline predicts better than the model, unless the channel just stays constant."""

    def errors(entry: dict[str, Any]) -> dict[str, float]:
        found = {name: entry["rmse"][name] for name in report["abstraction"]["state"]}
        if "error_over_distance" in entry:
            found["the position"] = entry["error_over_distance"]
        return {name: np.inf if value is None else value for name, value in found.items()}

    entries = {
        (e["condition"], e["horizon_s"], e["predictor"]): e for e in report.get("rollout", [])
    }
    lines, several = [], len({condition for condition, *_ in entries}) > 1
    for (condition, horizon_s, predictor), entry in entries.items():
        ours = errors(entries[condition, horizon_s, "model"])
        moves = errors(entries[condition, horizon_s, "hold"])
        if lost := [k for k, error in errors(entry).items() if error < ours[k] and moves[k]]:
            lines.append(
                f"Warning: {f'on {condition}, ' * several}the {predictor} baseline predicts "
                f"{', '.join(lost)} better than the model does, {horizon_s:g} s ahead."
            )
    return lines
