"""Answers "can I trust this?" from what was measured. `docs/report.md` states the rules."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from ...core.statistics import FEWEST_EPISODES, estimate
from .reading import DEFAULT, Entry, Results, Trial, shared_rows, shared_scores
from .text import number

LEVELS = ("bad", "unchecked", "caution", "good")
TOLERATED_FAILURES = 0.05
EPISODES_FOR_GOOD = 10
LARGE_GAP = 3.0


def judge(run: Results, controller: str | None = None) -> Entry:
    """The verdict's `level`, `controller`, `headline` and `reasons`, by default of the lead.

    Only test cases in the simulator count: validation cases chose the controller, and a sweep is
    meant to find failures.
    """
    tested = [trial for trial in run.unswept if trial.split == "test"]
    listed = [controller] if controller else run.study.transfer.controllers
    simulated = [t for t in tested if t.simulated and controller in (None, t.controller)]
    if not simulated:
        which = controller or "a controller of this run"
        headline = f"Unproven: no simulator has checked {which} on test cases."
        if run.trials:
            headline += " A controller can exploit the errors of the model that it was made in."
        reasons = [summary(trial, None) for trial in tested]
        reasons += [chatter(trial) for trial in tested if trial.chatters]
        named = {"controller": listed[0]} if run.study.task.class_path else {}
        return {"level": "unchecked", **named, "headline": headline, "reasons": reasons}

    replayed = [trial.controller for trial in simulated]
    lead = next(name for name in [*listed, *replayed] if name in replayed)
    judged = [trial for trial in simulated if trial.controller == lead]
    reasons = []
    if lead != listed[0]:
        reasons.append(f"This is about {lead}: no simulator has checked {listed[0]} on test cases.")
    for trial in judged:
        reasons.append(summary(trial, run.mark(trial)))
        for other in (other for other in tested if other.cases == trial.cases):
            if other.controller == lead and not other.simulated:
                reasons += promise(trial, other)
            elif other.controller != lead and other.simulated:
                reasons += comparison(trial, other)
    reasons += [chatter(trial) for trial in simulated if trial.chatters]

    if missed := [trial.title for trial in judged if misses(trial, run.mark(trial))]:
        level = "bad"
        headline = f"No: in the simulator, {lead} fails or misses its mark in {', '.join(missed)}."
    elif found := list(dict.fromkeys(doubts(run, judged))):
        level, headline, reasons = "caution", found[0], found[1:] + reasons
    else:
        level = "good"
        headline = f"Yes, under the conditions tested: {lead} holds up in the simulator."
    return {"level": level, "controller": lead, "headline": headline, "reasons": reasons}


def misses(trial: Trial, mark: float | None) -> bool:
    """Whether too many episodes failed, or the median score is worse than the mark."""
    if trial.unsuccessful > TOLERATED_FAILURES * len(trial.episodes):
        return True
    return mark is not None and bool(trial.score.sign * (np.median(trial.scores) - mark) > 0)


def too_slow(trial: Trial) -> bool:
    """Whether a controller that times its steps overran the control period."""
    metrics = trial.scored["metrics"]
    return "step_p99_ms" in metrics and metrics["step_p99_ms"] > metrics["control_period_ms"]


def chatter(trial: Trial) -> str:
    """In which episodes a controller chatters, with which controls, and how fast."""
    found = dict(zip(trial.episodes, trial.scored["chatter"], strict=True))
    episodes, rates = [name for name in found if len(found[name])], defaultdict(list)
    for episode in episodes:
        for control, rate in found[episode].items():
            rates[control].append(rate)
    where = ", ".join(episodes) if trial.paths else f"{len(episodes)} of {len(found)} episodes"
    how = " and ".join(f"{name} {np.median(each):.1f} times" for name, each in rates.items())
    return f"{trial.title}: {trial.label} chatters in {where}. It reverses {how} a second."


def doubts(run: Results, judged: list[Trial]) -> Iterator[str]:
    """All that keeps a controller that missed nothing from being called good."""
    lead, transfer = judged[0].controller, run.study.transfer
    if any(map(too_slow, judged)):
        yield f"Not in real time: {lead} holds up only since the simulator waits for it."
    if any(trial.chatters for trial in judged):
        yield f"Not smooth: {lead} chatters in the simulator, which would wear out an actuator."
    for trial in judged:
        count, title = len(trial.episodes), trial.title
        if missed := trial.unsuccessful:
            yield f"Mostly: {lead} did not succeed in {missed} of {count} episodes of {title}."
        if not trial.stamp.complete:
            yield f"Too early to say: the replays of {lead} in {title} are unfinished."
        elif (distinct := trial.scored["distinct"]) < EPISODES_FOR_GOOD and not trial.paths:
            which = "episodes" if distinct == count else "episodes that differ"
            yield f"Too early to say: {title} has only {distinct} of {EPISODES_FOR_GOOD} {which}."
        if known := trial.scored["trained_on"]:
            yield f"No proof for new paths: {lead} was trained on {', '.join(known)}."
    replayed = {
        (trial.task, trial.condition)
        for trial in run.trials
        if trial.controller == lead and trial.simulated and trial.split == "test"
    }
    for task, condition in product(transfer.tasks, transfer.conditions):
        is_asked_for = run.study.episodes_of(task, condition, lead, "simulator")
        if is_asked_for and (task, condition) not in replayed:
            where = condition if task == DEFAULT else f"{condition} with the task {task}"
            yield f"Too early to say: no simulator has checked {lead} on {where}."
    marks = [run.mark(trial) for trial in judged if trial.task == DEFAULT]
    if not marks or None in marks:
        yield f"Unmarked: no transfer.pass_score says what score {lead} must reach."


def summary(trial: Trial, mark: float | None) -> str:
    count, score = len(trial.episodes), trial.score
    place = "the simulator" if trial.simulated else "the model alone"
    line = (
        f"{trial.title}: {trial.controller} succeeded in {count - trial.unsuccessful} of {count} "
        f"test episodes in {place}, with a median {score.name} of "
        f"{score.text(np.median(trial.scores))}"
    )
    if mark is None:
        return f"{line}."
    asked = f"{score.text(mark)} or {'more' if score.higher_is_better else 'less'}"
    ends = estimate("median", trial.scores).ci95
    close = ", which is within the median's interval" if ends and ends[0] < mark < ends[1] else ""
    return f"{line} (the study asks for {asked}{close})."


def promise(trial: Trial, in_model: Trial) -> Iterator[str]:
    """The model's median beside the simulator's, on the episodes that both ran."""
    scores, score = shared_scores([trial, in_model]), trial.score
    if scores.shape[1] < FEWEST_EPISODES:
        return
    real, promised = np.median(scores, axis=1)
    worse = score.sign * (real - promised)
    large = worse > (LARGE_GAP - 1) * min(abs(real), abs(promised))
    yield (
        f"On the same {scores.shape[1]} episodes, the model promised {score.text(promised)} and "
        f"the simulator gave {score.text(real)}{', so trust only the simulator' if large else ''}."
    )


def comparison(trial: Trial, other: Trial) -> Iterator[str]:
    """With another controller, on the episodes that both ran. Any metric that it wins is named."""
    (ours, theirs), score = shared_rows([trial, other]), trial.score
    rival = f"the {other.controller} controller"
    if (count := min(len(ours), trial.scored["distinct"])) < FEWEST_EPISODES:
        yield f"It shares too few distinct episodes with {rival} to be compared: {count}."
        return

    losses = []
    failed = [
        len(rows) - sum(each.scored["successes"][row] for row in rows)
        for each, rows in ((trial, ours), (other, theirs))
    ]
    if failed[0] > failed[1]:
        losses.append(f"successes ({len(ours) - failed[0]} against {len(ours) - failed[1]})")
    for name, metric in trial.scored["medians"].items():
        own = np.median(np.array(metric["values"], dtype=float)[ours])
        rivals = np.median(np.array(other.scored["medians"][name]["values"], dtype=float)[theirs])
        if own < rivals if metric["higher_is_better"] else own > rivals:
            shown = trial.metric(name)
            losses.append(f"{shown.name} ({shown.text(own)} against {shown.text(rivals)})")

    scores = shared_scores([trial, other])
    ends = estimate("student", scores[0] - scores[1]).ci95
    if ends and all(score.sign * end < 0 for end in ends):
        outcome = "has mixed results against" if losses else "beats"
    elif ends and all(score.sign * end > 0 for end in ends):
        outcome = "loses to"
    else:
        outcome = "cannot be told apart from"
    line = (
        f"It {outcome} {rival} on the same {len(ours)} episodes: mean {score.name} "
        f"{number(scores[0].mean())} against {score.text(scores[1].mean())}"
    )
    if ends:
        line += f" (95% interval of the difference: {number(ends[0])} to {score.text(ends[1])})"
    yield f"{line}. It is worse in {', '.join(losses)}." if losses else f"{line}."
