"""Runs a search within its time, keeping every fit's score so that it can go on."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.console import duration, notice
from ...core.errors import require
from ...core.files import FORMAT, plain, read_json, write_json, write_text
from ...core.statistics import estimate
from ...core.studies import to_yaml
from ...datamodules.datamodule import ENOUGH_ROWS, load_joined
from ...datamodules.episodes import Episodes
from ..fit import Fit
from ..rollout import horizon_steps
from ..workers import process_map
from .fits import short_fit
from .greedy import Candidate, Confirmation, Search
from .screen import Screen
from .space import AbstractSettings, Space, space_of

SUGGESTION = "suggested.yaml"


class Scores:
    """Fits candidates, and keeps their figures in `file`.

    The time that counts is that of the fits asked for, stored ones too. So a resumed search takes
    the same turns as an unbroken one.
    """

    def __init__(
        self,
        settings: AbstractSettings,
        fit: Fit,
        space: Space,
        file: Path,
        workers: int,
        map: Callable[..., Iterator[Any]],
    ) -> None:
        self.fit, self.space, self.file, self.workers, self.map = fit, space, file, workers, map
        self.fits: dict[str, dict] = read_json(file)["fits"] if file.exists() else {}
        self.seeds = range(fit.settings.seed, fit.settings.seed + settings.seeds)
        self.steps, self.spent_s, self.budget_s = settings.steps, 0.0, 60 * settings.minutes

    def __call__(
        self, candidates: Sequence[Candidate], until: float
    ) -> dict[Candidate, list[float]]:
        errors = {}
        together = math.lcm(len(self.seeds), self.workers) // len(self.seeds)  # no core idles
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
        """A stored figure of the candidate, for each seed; NaN where the fit diverged."""
        return np.array([self.fits[self._key(candidate, s)][figure] for s in self.seeds], float)

    def _fit_missing(self, candidates: Sequence[Candidate]) -> None:
        missing = {
            key: self._fit_of(each, seed)
            for each in candidates
            for seed in self.seeds
            if (key := self._key(each, seed)) not in self.fits
        }
        last = time.monotonic()
        results = self.map(partial(short_fit, need=self.space.need), missing.values())
        for key, figures in zip(missing, results, strict=True):
            now = time.monotonic()
            self.fits[key], last = plain(figures | {"seconds": now - last}), now
            write_json(self.file, {"fits": self.fits})

    def _fit_of(self, candidate: Candidate, seed: int) -> Fit:
        own = self.fit.settings
        settings = replace(
            own,
            seed=seed % 2**32,
            abstraction=self.space.abstraction(candidate),
            data=replace(own.data, steps_per_epoch=self.steps),
            model=replace(own.model, window=candidate.window),
        )
        return replace(self.fit, settings=settings, init_from=None)

    def _name(self, candidate: Candidate) -> str:
        groups = ", ".join(sorted(candidate.groups)) or "only what is needed"
        return f"{groups}; window {candidate.window}"

    def _key(self, candidate: Candidate, seed: int) -> str:
        return f"{sorted(candidate.groups)}, window {candidate.window}, seed {seed}"


def search_abstractions(
    settings: AbstractSettings,
    fit: Fit,
    required: list[str],
    folder: Path,
    workers: int,
    study: Mapping[str, Any],
) -> None:
    """Search from the abstraction of `fit`, and write `search.json` and `suggested.yaml`.

    Args:
        required: The states that every candidate keeps, as `required_states` finds them.
        study: The first keys of the suggested study file: its name and what it extends.
    """
    fit.settings.check_memory()
    space = space_of(settings, fit.settings.abstraction, fit.store, required)
    count = sum(space.sizes.values())
    notice(f"Needed: {', '.join(space.need)}. Candidates: {count} in {len(space.groups)} groups.")
    for line in space.warnings:
        notice(line)
    own = Candidate(space.own_groups, fit.settings.model.window)
    with process_map(workers if workers > 1 else 0) as map:
        scores = Scores(settings, fit, space, folder / "fits.json", workers, map)
        search = (
            Confirmation(space.sizes, scores, screen_of(fit, space))
            if fit.store.logged
            else Search(space.sizes, scores)
        )
        search.run(own, settings.windows)
    require(
        math.isfinite(search.score(search.best)),
        "Every fit of the search diverged. Lower model.learning_rate or record more data.",
    )
    write_json(folder / "search.json", plain(findings(search, scores, own)))
    write_text(folder / SUGGESTION, study_file(study, space, search.suggested))
    if search.cut_short:
        notice("The time ran out. With more abstract.minutes, the search goes on from here.")


def screen_of(fit: Fit, space: Space) -> Screen:
    """Of all the candidates, on the training and the validation episodes."""
    roles = space.abstraction(Candidate(frozenset(space.groups), 1))
    splits = [
        load_joined([fit.store, *fit.extra], roles, split, ENOUGH_ROWS)
        for split in ("train", "validation")
    ]
    episodes = Episodes.join(splits)
    return Screen(
        episodes, space.need, space.groups, horizon_steps(episodes, fit.settings.horizon_s)
    )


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
            "ci95": estimate("student", errors, lowest=0).ci95,
            "step_us": np.fmin.reduce(scores.of(candidate, "step_us")),
        }

    file = f"{scores.file.parent.name}/{SUGGESTION}"
    groups = [
        {"group": group, "channels": channels, "suggested": group in suggested.groups}
        | {
            "change_alone": search.change(group, *bare),
            "change_in_suggested": search.change(group, *suggested),
        }
        for group, channels in space.groups.items()
    ]
    return {
        "suggested_abstraction": described(suggested) | {"study_file": file},
        "abstraction_search": {
            "need": space.need,
            "screened": isinstance(search, Confirmation),
            "noise": math.expm1(search.margin),
            "seconds": scores.spent_s,
            "cut_short": search.cut_short,
            "warnings": space.warnings,
            "groups": groups,
            "candidates": [described(each) for each in sorted(search.errors, key=search.score)],
        },
    }


def study_file(study: Mapping[str, Any], space: Space, suggested: Candidate) -> str:
    """The suggestion as the text of a study file."""
    roles = asdict(space.abstraction(suggested))
    settings = {
        "format": FORMAT,
        **study,
        "abstraction": {role: roles[role] for role in ("state", "context", "mirror", "symmetries")},
        "model": {"window": suggested.window},
    }
    return "# Written by `nrd abstract`.\n" + to_yaml(settings)
