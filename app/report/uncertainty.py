"""The report's account of the model's uncertainty, and of controllers that leave the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...core.statistics import summarise
from ...models.checkpoint import load_dynamics
from ...models.uncertainty import LEVEL, Uncertainty
from ...rl.caution import share_outside
from ...rl.evaluation import run_in_model
from ...rl.policy import load_policy, policy_controller
from ...rl.task import Replay
from ..run import Run
from ..stages.selection import validation_cases
from ..stages.uncertainty import estimated
from . import plots
from .results import Replays, stored

TOLERATED_SHARE = 0.1
SHOWN_EXAMPLES = 4


def gather_uncertainty(run: Run, replays: list[Replays]) -> dict[str, Any]:
    uncertainty = estimated(run, load_dynamics(run.folder)) if run.is_complete("model") else None
    if uncertainty is None:
        return {}
    entries = [
        time_outside(uncertainty, e.trial.controller, e.title, e.trial.plant, e.replays)
        for e in replays
        if not e.swept
    ]
    if run.is_complete("policy") and run.dataset() and not entries:
        model, policy = uncertainty.model, policy_controller(load_policy(run.folder))
        cases = validation_cases(run, model, run.study.ppo.validation_cases)
        tried = [replay for pair in cases for replay in run_in_model(model, *pair, policy)]
        entries = [time_outside(uncertainty, "ppo", "validation cases", "surrogate", tried)]
    coverage = stored(run, "uncertainty", "bands.json")["coverage"]
    return {"uncertainty": {"level": LEVEL, "coverage": coverage, "outside_data": entries}}


def time_outside(
    uncertainty: Uncertainty, controller: str, cases: str, plant: str, replays: Sequence[Replay]
) -> dict[str, Any]:
    shares = [share_outside(uncertainty, replay) for replay in replays]
    metrics, ci95 = summarise({"share": ("mean", shares)})
    return {"controller": controller, "cases": cases, "plant": plant, **metrics, "ci95": ci95}


def warnings_of(entries: Sequence[dict[str, Any]]) -> list[str]:
    """From the model alone, so they come before any replay in the simulator."""
    return [
        f"Warning: in the model, the policy spends {entry['share']:.0%} of its time outside the "
        f"recorded data ({entry['cases']}), where the model's figures cannot be trusted. Record "
        "such motion, run `nrd refine`, or set uncertainty.penalty."
        for entry in entries
        if (entry["controller"], entry["plant"]) == ("ppo", "surrogate")
        and entry.get("share", 0) > TOLERATED_SHARE
    ]


def bands_figure(examples: list[dict[str, Any]], units: dict[str, str]) -> Figure:
    examples, names = examples[:SHOWN_EXAMPLES], list(units)
    figure, all_axes = plots.panels(len(examples) * len(names), len(names), 1.9)
    cells = ((example, name) for example in examples for name in names)
    for axes, (example, name) in zip(all_axes, cells, strict=True):
        true, predicted, half = (
            plots.numbers(example[key][name]) for key in ("true", "predicted", "half_width")
        )
        time = example["dt"] * np.arange(1, len(true) + 1)
        style: Any = {"color": plots.BLUE, "alpha": 0.2, "linewidth": 0}
        axes.fill_between(
            time, predicted - half, predicted + half, label=f"{LEVEL:.0%} band", **style
        )
        axes.plot(time, predicted, color=plots.BLUE, linewidth=1, label="predicted")
        axes.plot(time, true, color="black", linewidth=1, linestyle="--", label="true")
        axes.set(
            title=example["episode"][:32], ylabel=name + f" ({units[name]})" * bool(units[name])
        )
    for axes in all_axes[-len(names) :]:
        axes.set_xlabel("horizon (s)")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
