"""Runs a search within its time, keeping every fit's score so that it can go on."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ...core.console import duration, notice
from ...core.errors import require
from ...core.files import FORMAT, plain, read_json, write_json, write_text
from ...core.runs import CONFIG
from ...core.statistics import student_interval
from ...core.studies import to_yaml
from ..run import Run
from .fits import Fit, parallel_map, run_fit
from .search import Candidate, Search
from .space import Space, space_of, unmirrored

RESULT = "abstractions"
SUGGESTION = "suggested.yaml"


class Scores:
    """The time that counts is that of the fits asked for, stored ones too. So a resumed search
    takes the same turns as an unbroken one."""

    def __init__(self, run: Run, space: Space, map: Callable[..., Iterator[Any]]) -> None:
        self.run, self.space, self.map = run, space, map
        self.file = run.folder / RESULT / "fits.json"
        self.fits: dict[str, dict] = read_json(self.file)["fits"] if self.file.exists() else {}
        self.seeds = range(run.study.seed, run.study.seed + run.study.abstract.seeds)
        self.spent_s, self.budget_s = 0.0, 60 * run.study.abstract.minutes

    def __call__(
        self, candidates: Sequence[Candidate], until: float
    ) -> dict[Candidate, list[float]]:
        errors = {}
        together = math.lcm(len(self.seeds), self.run.workers) // len(self.seeds)  # no core idles
        for first in range(0, len(candidates), together):
            if self.spent_s >= until * self.budget_s:
                break
            batch = candidates[first : first + together]
            self._fit_missing(batch)
            for candidate in batch:
                self.spent_s += self.of(candidate, "seconds").sum()
                errors[candidate] = np.nan_to_num(self.of(candidate, "error"), nan=np.inf).tolist()
                notice(
                    f"{duration(self.spent_s)} of {duration(self.budget_s)}: error "
                    f"{np.mean(errors[candidate]):.4g} with {self._name(candidate)}"
                )
        return errors

    def of(self, candidate: Candidate, figure: str) -> np.ndarray:
        """For each seed; NaN where the fit diverged."""
        return np.array([self.fits[self._key(candidate, s)][figure] for s in self.seeds], float)

    def _fit_missing(self, candidates: Sequence[Candidate]) -> None:
        study, folder = self.run.study, str(self.run.need_dataset().folder)
        missing = {
            key: Fit(
                study, folder, self.space.abstraction(each), each.window, self.space.need, seed
            )
            for each in candidates
            for seed in self.seeds
            if (key := self._key(each, seed)) not in self.fits
        }
        last = time.monotonic()
        for key, figures in zip(missing, self.map(run_fit, missing.values()), strict=True):
            now = time.monotonic()
            self.fits[key], last = plain(figures | {"seconds": now - last}), now
            write_json(self.file, {"fits": self.fits})

    def _name(self, candidate: Candidate) -> str:
        groups = ", ".join(sorted(candidate.groups)) or "only what is needed"
        return f"{groups}; window {candidate.window}"

    def _key(self, candidate: Candidate, seed: int) -> str:
        return f"{sorted(candidate.groups)}, window {candidate.window}, seed {seed}"


def abstract(run: Run) -> None:
    study, space = run.study, space_of(run.study, run.learning_dataset())
    count = sum(space.sizes.values())
    notice(f"Needed: {', '.join(space.need)}. Candidates: {count} in {len(space.groups)} groups.")
    for line in space.warnings:
        notice(line)
    with run.working_on(RESULT), parallel_map(run.workers) as map:
        scores, own = Scores(run, space, map), Candidate(space.own_groups, study.model.window)
        search = Search(space.sizes, scores)
        search.run(own, study.abstract.windows)
        require(
            math.isfinite(search.score(search.best)),
            "Every fit of the search diverged. Lower model.learning_rate or record more data.",
        )
        write_json(run.folder / RESULT / "search.json", plain(findings(search, scores, own)))
        write_text(run.folder / RESULT / SUGGESTION, study_file(run, space, search.suggested))
    if search.cut_short:
        notice("The time ran out. With more abstract.minutes, the search goes on from here.")


def findings(search: Search, scores: Scores, own: Candidate) -> dict[str, Any]:
    """The keys that a search adds to `report.json`."""
    space, suggested = scores.space, search.suggested
    bare = own._replace(groups=frozenset())
    marks = {"suggested": suggested, "best": search.best, "study": own, "needed only": bare}

    def described(candidate: Candidate) -> dict[str, Any]:
        errors, roles = np.array(search.errors[candidate]), space.abstraction(candidate)
        return {
            **{role: getattr(roles, role) for role in ("state", "action", "context")},
            "window": candidate.window,
            "groups": [group for group in space.groups if group in candidate.groups],
            "marks": [name for name, marked in marks.items() if marked == candidate],
            "error": math.exp(search.score(candidate)),
            "errors": errors,
            "ci95": student_interval(errors)
            if len(errors) > 1 and np.isfinite(errors).all()
            else None,
            "step_us": np.fmin.reduce(scores.of(candidate, "step_us")),
        }

    def change(group: str, beside: Candidate) -> float:
        """That the group makes to the error; NaN if it was not tried both ways."""
        without = beside._replace(groups=beside.groups - {group})
        pair = without.toggled(group), without
        tried = all(each in search.errors for each in pair)
        return math.expm1(search.score(pair[0]) - search.score(pair[1])) if tried else math.nan

    groups = [
        {"group": group, "channels": channels, "suggested": group in suggested.groups}
        | {"change_alone": change(group, bare), "change_in_suggested": change(group, suggested)}
        for group, channels in space.groups.items()
    ]
    return {
        "suggested_abstraction": described(suggested) | {"study_file": f"{RESULT}/{SUGGESTION}"},
        "abstraction_search": {
            "need": space.need,
            "noise": math.expm1(search.margin),
            "seconds": scores.spent_s,
            "cut_short": search.cut_short,
            "warnings": space.warnings,
            "groups": groups,
            "candidates": [described(each) for each in sorted(search.errors, key=search.score)],
        },
    }


def study_file(run: Run, space: Space, suggested: Candidate) -> str:
    chosen = space.abstraction(suggested)
    if not unmirrored(space.own, chosen.readings):
        chosen = replace(chosen, mirror=space.own.mirror)
    roles = asdict(chosen)
    settings = {
        "format": FORMAT,
        "extends": f"../{CONFIG}",
        "study": f"{run.study.study}-suggested",
        "abstraction": {role: roles[role] for role in ("state", "context", "mirror")},
        "model": {"window": suggested.window},
    }
    return "# Written by `nrd abstract`.\n" + to_yaml(settings)
