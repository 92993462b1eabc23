"""A reservoir study's figures, from what its cells have stored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.files import read_json
from ..core.statistics import estimate
from . import paper
from .settings import VARIANTS, ScoredCell

REFERENCE, MATCHING = "reference.json", "matching.json"
BASELINES = ("trivial", "input alone")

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
        """The baselines without a reservoir that score as well as the full designs, or better."""
        means, sign = self.means, 1 if self.reference["metric"] == "accuracy" else -1
        # Starts are stored with six digits, so a tie is known no better.
        full = sign * means["full"] - 1e-5 * means["full"]
        return [name for name in BASELINES if name in means and sign * means[name] >= full]

    def matched(self, figure: str, variant: str) -> np.ndarray:
        """Per start, NaN where it is not finite."""
        values = np.array(self.matching[figure], dtype=float).reshape(2, -1)
        return values[int(variant == "full")]

    @property
    def chosen(self) -> Entry | None:
        """The full start to build: the closest match on validation samples that did not diverge."""
        ranked = (self.starts["full"][i] for i in self.matched("validation_rmse", "full").argsort())
        return next((start for start in ranked if not start["diverged"]), None)

    @property
    def means(self) -> dict[str, float]:
        return {entry["variant"]: entry["mean"] for entry in self.entries()}

    @property
    def published(self) -> dict[str, float]:
        scores = paper.SCORES.get((self.cell.task, self.cell.size), ())
        return dict(zip(paper.VARIANTS, scores, strict=False))

    def entries(self) -> list[Entry]:
        """One for each baseline and variant, as `report.json` has them."""
        alone = {
            name: [{"score": s, "diverged": False}] for name, s in self.reference["scores"].items()
        }
        entries = []
        for variant, starts in (alone | self.starts).items():
            scores = [start["score"] for start in starts]
            entry = {
                **{"task": self.cell.task, "size": self.cell.size, "variant": variant},
                **{"metric": self.reference["metric"], "scores": scores, "mean": np.mean(scores)},
                "diverged": sum(start["diverged"] for start in starts),
            }
            # Diverged starts all have the same score, which is no sign of certainty.
            if np.ptp(scores) > 0:
                entry["ci95"] = estimate("student", scores, lowest=0).ci95
            if variant in VARIANTS:
                for key in ("step_s", "change_on_halving", "needs"):
                    entry[key] = [start.get(key) for start in starts]
            if variant in VARIANTS[1:]:
                entry["acceleration_rmse"] = self.matched("rmse", variant)
                entry["additive_floor"] = self.matching["floor"]
            entries.append(entry)
        return entries


def ratios(means: dict[str, float], metric: str, variant: str = "full") -> dict[str, float]:
    """The paper's two measures of a cell."""
    score, reference, as_is = (np.float64(means[name]) for name in (variant, "reference", "as-is"))
    with np.errstate(divide="ignore", invalid="ignore"):
        if metric == "accuracy":
            return {"kept": score / reference, "improvement": score / as_is - 1}
        return {"kept": reference / score, "improvement": 1 - score / as_is}


def summary(cells: list[CellResults]) -> Entry:
    """Means over the cells, and the paper's over the same ones if it has them all."""

    def mean(rows: list[dict[str, float]]) -> dict[str, float]:
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def measures(cell: CellResults) -> dict[str, float]:
        metric, full, partial = (
            cell.reference["metric"],
            *(cell.matched("rmse", v).mean() for v in ("full", "partial")),
        )
        return ratios(cell.means, metric) | {
            "kept_by_partial": ratios(cell.means, metric, "partial")["kept"],
            "rmse_cut": 1 - full / partial,
        }

    ours = [measures(cell) for cell in cells]
    starts = [start for cell in cells for variant in cell.starts.values() for start in variant]
    changes = [start["change_on_halving"] for start in starts if not start["diverged"]]
    figures: Entry = mean(ours) | {
        "cells": len(cells),
        "unbeaten": {each.cell.name: each.unbeaten for each in cells if each.unbeaten},
        "starts": len(starts),
        "diverged": len(starts) - len(changes),
        "unconverged": sum(change > cells[0].cell.evaluation.tolerance for change in changes),
        "largest_change_on_halving": max(changes, default=0.0),
    }
    if all(cell.published for cell in cells):
        figures["paper"] = mean([ratios(c.published, c.reference["metric"]) for c in cells])
    return figures
