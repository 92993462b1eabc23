"""A reservoir study's figures, from what its cells have stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.files import read_json
from ...core.runs import Stamp
from ...core.statistics import student_interval
from . import paper
from .cell import STAGES, VARIANTS, Cell

Entry = dict[str, Any]


@dataclass(frozen=True)
class CellResults:
    cell: Cell
    reference: Entry
    matching: Entry
    starts: dict[str, list[Entry]]

    @classmethod
    def read(cls, cell: Cell) -> "CellResults":
        folder, numbers = cell.folder, range(cell.study.starts)
        return cls(
            cell,
            read_json(folder / "reference" / "reference.json"),
            read_json(folder / "matching" / "matching.json"),
            {
                v: [read_json(folder / "evaluation" / f"{v}-{i}.json") for i in numbers]
                for v in VARIANTS
            },
        )

    @property
    def title(self) -> str:
        return f"{self.cell.label} at size {self.cell.size}"

    @property
    def seconds(self) -> float:
        return sum(stamp.seconds for s in STAGES if (stamp := Stamp.read(self.cell.folder / s)))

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
        scores = paper.SCORES.get((self.cell.label, self.cell.size), ())
        return dict(zip(paper.VARIANTS, scores, strict=False))

    def entries(self) -> list[Entry]:
        alone = {
            name: [{"score": s, "diverged": False}] for name, s in self.reference["scores"].items()
        }
        entries = []
        for variant, starts in (alone | self.starts).items():
            scores = [start["score"] for start in starts]
            entry = {
                **{"task": self.cell.label, "size": self.cell.size, "variant": variant},
                **{"metric": self.reference["metric"], "scores": scores, "mean": np.mean(scores)},
                "diverged": sum(start["diverged"] for start in starts),
            }
            if len(scores) > 1:
                entry["ci95"] = student_interval(np.array(scores))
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
        "starts": len(starts),
        "diverged": len(starts) - len(changes),
        "unconverged": sum(change > cells[0].cell.study.evaluation.tolerance for change in changes),
        "largest_change_on_halving": max(changes, default=0.0),
    }
    if all(cell.published for cell in cells):
        figures["paper"] = mean([ratios(c.published, c.reference["metric"]) for c in cells])
    return figures
