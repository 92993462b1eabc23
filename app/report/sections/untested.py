"""What the run did not test, from what it did."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..page import Section
from ..reading import Results, Trial
from ..text import number, quantity
from ..verdict import judge

ON_THE_PATH = 0.05  # m
ROLLING_BACK = 0.1  # of the top speed, up to which a vehicle is not reversing


def section(run: Results) -> Section:
    lead = judge(run).get("controller")
    trials = [trial for trial in run.trials if trial.controller == lead and trial.split == "test"]
    trials = [trial for trial in trials if trial.simulated] or trials
    found = {"real robot": "No controller of this run has been checked on one."}
    if not trials:
        found["closed loop"] = (
            "The lead controller has met no test case."
            if lead
            else "There is no task, and so no controller."
        )
    else:
        if not trials[0].simulated:
            found["simulator"] = f"{lead} was tested in the learned model alone."
        found |= dict([*conditions(run, trials), *cases(trials)])
    if entries := run.read("evaluation", "rollout.json").get("rollout"):
        longest = max(entry["horizon_s"] for entry in entries)
        found["predictions"] = (
            f"Further ahead than {longest:g} s, or under commands unlike the recorded ones."
        )
    return Section("Not tested", [found], keys={"not_tested": found})


def conditions(run: Results, trials: Sequence[Trial]) -> Iterator[tuple[str, str]]:
    yield "conditions", f"Any but {', '.join(dict.fromkeys(t.condition for t in trials))}."
    plants = [run.study.task_spec(trial.task, trial.condition)["plant"] for trial in trials]
    noise = sorted(
        (float(np.max(plant.get("noise_scale") or 1)) * std, name)
        for plant in plants
        for name, std in plant["sensor_noise"].items()
        if std
    )
    most = {name: quantity(std, trials[0].store.channels[name]) for std, name in noise}
    told = ", ".join(f"{std} on {name}" for name, std in sorted(most.items()))
    yield (
        "sensor noise",
        f"Bias, drift, or white noise beyond {told}." if most else "Any: every reading was exact.",
    )
    delay = max(np.max(plant["command_delay"] or 0) for plant in plants)
    yield (
        "command delay",
        f"More than {delay:g} s." if delay else "Any: every command acted at once.",
    )


def cases(trials: Sequence[Trial]) -> Iterator[tuple[str, str]]:
    def covered(name: str) -> list[float]:
        return [end for trial in trials for end in trial.scored["covered"].get(name, [])]

    if speeds := covered("speed"):
        slowest, fastest = min(speeds), max(speeds)
        reverses = -slowest > ROLLING_BACK * fastest
        backwards = f"reversing faster than {number(-slowest)} m/s" if reverses else "reversing"
        yield "speeds", f"Above {number(fastest)} m/s, and {backwards}."
    if errors := covered("start_error"):
        further = f"More than {number(max(errors))} m from the target."
        yield (
            "starts",
            further if max(errors) > ON_THE_PATH else "Off the path: every episode began on it.",
        )
        if not any(trial.paths for trial in trials):
            yield "your own paths", "Every reference was a recorded drive."
    yield "episodes", f"Longer than {number(max(covered('seconds')))} s."
