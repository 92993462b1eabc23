"""The search itself: add the groups that help, drop those that do not, then shorten the window."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .screen import Screen

STANDARD_ERRORS = 1.5
LEAST_MARGIN = 0.03
ADDING_ENDS = 0.7  # of the time
RETRIED_TOGETHER = 4


class Candidate(NamedTuple):
    """An abstraction to try: the groups of channels that it adds, and its window."""

    groups: frozenset[str]
    window: int

    def toggled(self, group: str) -> "Candidate":
        """The same with the group added or, if it has it, dropped."""
        return self._replace(groups=self.groups ^ {group})


Measure = Callable[[Sequence[Candidate], float], dict[Candidate, list[float]]]
"""Gives each candidate's error for every seed. It leaves out those that it cannot begin before the
given share of the time is spent."""


class Search:
    """A greedy search over groups of channels.

    Scores are mean logarithms of the error, so a difference between two is a ratio.

    Args:
        sizes: The number of channels in each group.
    """

    def __init__(self, sizes: dict[str, int], measure: Measure) -> None:
        self.sizes, self.measure = sizes, measure
        self.errors: dict[Candidate, list[float]] = {}
        self.cut_short = False

    def run(self, own: Candidate, windows: Iterable[int]) -> None:
        """Score candidates, starting with the study's `own`. `suggested` is then the answer."""
        bare = own._replace(groups=frozenset())
        self._try([own, bare], math.inf)
        self._try([own._replace(groups=frozenset(self.sizes))], ADDING_ENDS)
        gains = self._add(bare)
        self._try([self.suggested._replace(window=window) for window in windows])
        self._drop(sorted(self.sizes, key=lambda group: gains.get(group, 0.0)))
        self._try([self.suggested._replace(window=window) for window in windows])

    def score(self, candidate: Candidate) -> float:
        """The mean logarithm of its errors; infinite if it was not tried."""
        return float(np.log(self.errors.get(candidate, math.inf)).mean())

    def size(self, candidate: Candidate) -> tuple[int, int]:
        """What makes one candidate smaller than another: its channels, and then its window."""
        return sum(self.sizes[group] for group in candidate.groups), candidate.window

    @property
    def margin(self) -> float:
        """The difference of two scores that the seeds alone could make."""
        logs = [np.log(e) for e in self.errors.values() if len(e) > 1 and np.isfinite(e).all()]
        # The median, since a few poor candidates scatter far more than the good ones.
        variance = np.median([2 * each.var(ddof=1) / len(each) for each in logs] or [0.0])
        return max(LEAST_MARGIN, STANDARD_ERRORS * math.sqrt(variance))

    @property
    def best(self) -> Candidate:
        return min(self.errors, key=self.score)

    @property
    def suggested(self) -> Candidate:
        """The smallest that is within noise of the best."""
        limit = min(map(self.score, self.contenders())) + self.margin
        close = [candidate for candidate in self.contenders() if self.score(candidate) <= limit]
        return min(close, key=lambda candidate: (self.size(candidate), self.score(candidate)))

    def contenders(self) -> list[Candidate]:
        """Those that may be suggested."""
        return list(self.errors)

    def change(self, group: str, beside: frozenset[str], window: int) -> float:
        """The share by which a group changes the error; NaN if it was not tried both ways."""
        pair = Candidate(beside | {group}, window), Candidate(beside - {group}, window)
        tried = all(each in self.errors for each in pair)
        return math.expm1(self.score(pair[0]) - self.score(pair[1])) if tried else math.nan

    def _add(self, current: Candidate) -> dict[str, float]:
        """Take the most helpful group while any helps. Gives what each was worth at first.

        After the first round, only the groups that last helped most are tried again.
        """
        first = gains = self._gains(current, list(self.sizes))
        fresh = set(gains)
        while ranked := sorted(gains, key=gains.__getitem__, reverse=True):
            if stale := [group for group in ranked[:RETRIED_TOGETHER] if group not in fresh]:
                gains = {g: gains[g] for g in gains if g not in stale} | self._gains(current, stale)
                fresh |= set(stale)
            elif gains[ranked[0]] > self.margin:
                current, fresh = current.toggled(ranked[0]), set()
                gains = {group: gains[group] for group in ranked[1:]}
            else:
                break
        return first

    def _gains(self, current: Candidate, groups: list[str]) -> dict[str, float]:
        self._try([current.toggled(group) for group in groups], ADDING_ENDS)
        scores = {g: self.score(current.toggled(g)) for g in groups}
        return {g: self.score(current) - score for g, score in scores.items() if score < math.inf}

    def _drop(self, groups: list[str]) -> None:
        """Try the suggestion without each of its groups in turn, until none can be dropped."""
        while True:
            current = self.suggested
            held = (group for group in groups if group in current.groups)
            group = next((g for g in held if current.toggled(g) not in self.errors), None)
            if group is None or not self._try([current.toggled(group)]):
                return
            groups = [*(other for other in groups if other != group), group]

    def _try(self, candidates: list[Candidate], until: float = 1.0) -> bool:
        """Score the candidates that are new. Gives whether there was time for all of them."""
        new = [each for each in dict.fromkeys(candidates) if each not in self.errors]
        measured = self.measure(new, until)
        self.errors |= measured
        self.cut_short |= len(measured) < len(new)
        return len(measured) == len(new)


class Confirmation(Search):
    """Scores the groups that a `Screen` chooses beside the study's own, and finds their window."""

    def __init__(self, sizes: dict[str, int], measure: Measure, screen: Screen) -> None:
        super().__init__(sizes, measure)
        self.screen, self.chosen = screen, screen.chosen()

    def run(self, own: Candidate, windows: Iterable[int]) -> None:
        self._try([own, own._replace(groups=self.chosen)], math.inf)
        self._try([Candidate(self.chosen, window) for window in windows])

    def contenders(self) -> list[Candidate]:
        return [candidate for candidate in self.errors if candidate.groups == self.chosen]

    def change(self, group: str, beside: frozenset[str], window: int) -> float:
        return self.screen.change(group, beside)
