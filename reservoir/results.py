"""A reservoir study's figures, from what its cells have stored."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.files import read_json
from ..core.statistics import estimate
from . import paper
from .settings import VARIANTS, ScoredCell

REFERENCE, MATCHING = "reference.json", "matching.json"
BASELINES = ("trivial", "input alone", "no-body", "filter-bank", "drawn")

Entry = dict[str, Any]


def start_file(variant: str, start: int) -> str:
    return f"{variant}-{start}.json"


@dataclass(frozen=True)
class CellResults:
    """What the three steps of a cell have stored, and the time that they took."""

    cell: ScoredCell
    reference: Entry
    matching: Entry
    starts: dict[str, list[Entry]]
    seconds: float

    @classmethod
    def read(cls, cell: ScoredCell, folders: list[Path], seconds: float) -> Self:
        """From the folders of the reference, the matching and the evaluation."""
        reference, matching, evaluation = folders
        starts = {
            variant: [read_json(evaluation / start_file(variant, i)) for i in range(cell.starts)]
            for variant in VARIANTS
        }
        stored = read_json(reference / REFERENCE), read_json(matching / MATCHING)
        return cls(cell, *stored, starts, seconds)

    @property
    def title(self) -> str:
        return f"{self.cell.task} at size {self.cell.size}"

    @property
    def unbeaten(self) -> list[str]:
        """The baselines that score as well as the full designs, or better."""
        means, sign = self.means, 1 if self.reference["metric"] == "accuracy" else -1
        # Starts are stored with six digits, so a tie is known no better.
        full = sign * means["full"] - 1e-5 * means["full"]
        return [name for name in BASELINES if name in means and sign * means[name] >= full]

    def matched(self, figure: str, variant: str) -> np.ndarray:
        """Per start, NaN where it is not finite."""
        values = np.array(self.matching[figure], dtype=float).reshape(2, -1)
        return values[int(variant == "full")]

    @cached_property
    def chosen_index(self) -> int | None:
        """Of the full start to build: the best on validation data that did not diverge."""
        errors = self.matched("validation_error" if self.cell.tuning else "validation_rmse", "full")
        return next((i for i in errors.argsort() if not self.starts["full"][i]["diverged"]), None)

    @property
    def chosen(self) -> Entry | None:
        return None if self.chosen_index is None else self.starts["full"][self.chosen_index]

    @property
    def wanted_trajectory(self) -> list:
        """That of the chosen start's reference."""
        if self.cell.tuning:
            return self.matching["trajectories"][self.chosen_index]
        return self.reference["trajectory"]

    @property
    def full_beats_partial(self) -> bool:
        gain = self.means["full"] - self.means["partial"]
        return bool(gain > 0 if self.reference["metric"] == "accuracy" else gain < 0)

    @property
    def feedback_shares(self) -> list[float]:
        """Each full start's largest over its coordinates, where it was measured."""
        needed = (start.get("needs", {}) for start in self.starts["full"])
        return [needs["feedback_share"] for needs in needed if "feedback_share" in needs]

    @cached_property
    def runs(self) -> dict[str, list[Entry]]:
        """For each baseline and variant, the `score` of each of its runs, and if it `diverged`."""
        scores = {name: [score] for name, score in self.reference["scores"].items()}
        if self.cell.tuning:
            scores |= {"drawn": scores["reference"]} | self.matching["scores"]
        lost = {"score": scores["trivial"][0], "diverged": True}
        runs = {
            name: [
                lost if score is None else {"score": score, "diverged": False} for score in values
            ]
            for name, values in scores.items()
        } | self.starts
        full = self.starts["full"]
        if self.cell.as_built:
            runs["as-built"] = [body for start in full for body in start["as-built"]["bodies"]]
        for name in "feedback-off", "no-body":
            if found := [start[name] for start in full if name in start]:
                runs[name] = found
        return runs

    @cached_property
    def means(self) -> dict[str, float]:
        return {
            name: float(np.mean([r["score"] for r in runs])) for name, runs in self.runs.items()
        }

    @property
    def published(self) -> dict[str, float]:
        scores = paper.SCORES.get((self.cell.task, self.cell.size), ())
        names = ["drawn" if self.cell.tuning else "reference", *VARIANTS]
        return dict(zip(names, scores, strict=False))

    def entries(self) -> list[Entry]:
        """One for each baseline and variant, as `report.json` has them."""
        entries = []
        for variant, starts in self.runs.items():
            scores = [start["score"] for start in starts]
            entry = {
                **{"task": self.cell.task, "size": self.cell.size, "variant": variant},
                **{"metric": self.reference["metric"], "scores": scores, "mean": np.mean(scores)},
                "diverged": sum(start["diverged"] for start in starts),
            }
            if variant == "as-built":  # the bodies of one start are not independent
                scores = np.reshape(scores, (self.cell.starts, -1)).mean(1).tolist()
            # Diverged starts all have the same score, which is no sign of certainty.
            if np.ptp(scores) > 0:
                entry["ci95"] = estimate("student", scores, lowest=0).ci95
            if variant in VARIANTS:
                for key in ("step_s", "change_on_halving", "needs"):
                    entry[key] = [start.get(key) for start in starts]
            if variant in VARIANTS[1:]:
                entry["acceleration_rmse"] = self.matched("rmse", variant)
                entry["additive_floor"] = self.matching.get("floor", 0.0)
            if variant == "as-built":
                rates = (start["as-built"].get("control_rate") for start in self.starts["full"])
                entry["control_rate"] = list(rates)
            if variant == "feedback-off":
                entry["same_readout"] = [start.get("same_readout") for start in starts]
            entries.append(entry)
        return entries


def ratios(means: dict[str, float], metric: str, variant: str = "full") -> dict[str, float]:
    """The paper's two measures of a cell."""
    score, reference, as_is = (np.float64(means[name]) for name in (variant, "reference", "as-is"))
    with np.errstate(divide="ignore", invalid="ignore"):
        if metric == "accuracy":
            return {"kept": score / reference, "improvement": score / as_is - 1}
        return {"kept": reference / score, "improvement": 1 - score / as_is}


def of_drawn(means: dict[str, float]) -> dict[str, float]:
    """With the best random network as the reference, as the paper has it."""
    return means | {"reference": means["drawn"]} if "drawn" in means else means


def summary(cells: list[CellResults]) -> Entry:
    """Means over the cells, and the paper's over the same ones if it has them all."""

    def mean(rows: list[dict[str, float]]) -> dict[str, float]:
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def measures(cell: CellResults) -> dict[str, float]:
        means, metric = cell.means, cell.reference["metric"]
        found = ratios(means, metric) | {
            "kept_by_partial": ratios(means, metric, "partial")["kept"]
        }
        if cell.cell.as_built:
            found["kept_as_built"] = ratios(means, metric, "as-built")["kept"]
        if cell.cell.tuning:
            found["kept_of_drawn"] = ratios(of_drawn(means), metric)["kept"]
        else:
            full, partial = (cell.matched("rmse", v).mean() for v in ("full", "partial"))
            found["rmse_cut"] = 1 - full / partial
        return found

    ours = [measures(cell) for cell in cells]
    starts = [start for cell in cells for variant in cell.starts.values() for start in variant]
    changes = [change for start in starts if (change := start.get("change_on_halving")) is not None]
    figures: Entry = mean(ours) | {
        "cells": len(cells),
        "unbeaten": {each.cell.name: each.unbeaten for each in cells if each.unbeaten},
        "full_beats_partial": sum(each.full_beats_partial for each in cells),
        "starts": len(starts),
        "diverged": sum(start["diverged"] for start in starts),
        "unconverged": sum(change > cells[0].cell.evaluation.tolerance for change in changes),
        "largest_change_on_halving": max(changes, default=0.0),
    }
    if shares := [share for each in cells for share in each.feedback_shares]:
        figures |= {"feedback_share": np.mean(shares), "largest_feedback_share": max(shares)}
    if bodies := [body for each in cells for body in each.runs.get("as-built", [])]:
        figures |= {"bodies": len(bodies), "bodies_diverged": sum(b["diverged"] for b in bodies)}
    if all(cell.published for cell in cells):
        figures["paper"] = mean(
            [ratios(of_drawn(c.published), c.reference["metric"]) for c in cells]
        )
    return figures
