"""Chooses a log's channels by regression, cross-validated over all but its test rows.

On minutes of noisy data, a short fit's validation error varies more than a useful channel changes
it. Here every row is held out in turn, and two candidates are compared on the very same rows.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, islice, pairwise, product

import torch
from torch import Tensor

from ...datamodules.episodes import Episodes
from ..normaliser import Normaliser
from ..rollout import lead_in

FOLDS = 10
MOST_ROWS = 20_000
PAST = 15  # rows
AGES = [(0, 1), (1, 2), (2, 4), (4, 8), (8, 16)]  # of the rows in each mean
MOST_PRODUCTS = 600
PENALTIES = 1e-6, 1e-4, 1e-3, 1e-2
STANDARD_ERRORS = 3.0
NEGLIGIBLE = 0.03  # an error, as a share of the change to predict
LEAST_GAIN = 0.02  # of the RMSE

Groups = frozenset[str]
Mean = Callable[[str, range], Tensor]
"""For each row, a channel's mean over the rows of some ages. Later rows have ages below 0."""


class Screen:
    """Predicts the `need`ed channels a few numbers of steps ahead, from the past and the actions.

    Args:
        episodes: With every candidate among their channels.
        groups: The candidates. Every other channel but the recovered ones is always given.
        steps: The most to predict ahead.
    """

    def __init__(
        self, episodes: Episodes, need: list[str], groups: Mapping[str, Sequence[str]], steps: int
    ) -> None:
        roles, self.groups = episodes.abstraction, list(groups)
        rows = episodes.starts(lead_in(episodes, PAST), steps).spread(MOST_ROWS)
        table, first = (
            _standardised(episodes.table),
            episodes.first_rows[episodes.episode_of(rows), None],
        )
        group_of = {name: group for group, names in groups.items() for name in names}

        def over(name: str, ages: range) -> Tensor:
            places = (rows[:, None] - torch.tensor(ages)).maximum(first)
            return table[places, roles.channels.index(name)].mean(1)

        aheads = sorted({1, math.ceil(steps**0.33), math.ceil(steps**0.67), steps})
        self.regressions = []
        for ahead in aheads:
            terms = [*_terms(over, roles.state + roles.context, roles.action, ahead)]
            changes = [over(n, range(-ahead, 1 - ahead)) - over(n, range(1)) for n in need]
            needs = [frozenset(group_of[n] for n in names if n in group_of) for names, _ in terms]
            table_of_terms = torch.stack([*(values for _, values in terms), *changes], dim=1)
            folds = _standardised(table_of_terms).double().tensor_split(min(FOLDS, len(rows)))
            self.regressions.append((needs, torch.stack([fold.T @ fold for fold in folds])))
        self.rows, self.known = len(rows), dict[Groups, Tensor]()

    def chosen(self) -> Groups:
        """It adds the group that helps most while any does, and then drops those that do not."""
        current: Groups = frozenset()
        while gains := {
            g: gain for g in self.groups if g not in current and (gain := self._gain(g, current))
        }:
            current |= {max(gains, key=gains.__getitem__)}
        for group in sorted(current, key=lambda group: -self.change(group, current)):
            current -= set() if self._gain(group, current - {group}) else {group}
        return current

    def change(self, group: str, beside: Groups) -> float:
        """The share by which the group changes the RMSE where it helps most, beside some others."""
        with_it, without = self._errors(beside | {group}), self._errors(beside - {group})
        return float((with_it.sum(0) / without.sum(0)).min().sqrt() - 1)

    def _gain(self, group: str, others: Groups) -> float:
        """The log of that ratio, negated; or 0 where chance could explain it."""
        gains = (self._errors(others) / self._errors(others | {group})).log() / 2
        std, mean = torch.std_mean(gains, dim=0)
        is_real = (mean > LEAST_GAIN) & (mean > STANDARD_ERRORS * std / len(gains) ** 0.5)
        return float(mean.where(is_real, 0.0).max())

    def _errors(self, groups: Groups) -> Tensor:
        """The squared errors (folds, targets) on each fold, after a ridge fit on the others."""
        if groups not in self.known:
            parts = []
            for needs, grams in self.regressions:
                used = [column for column, own in enumerate(needs) if own <= groups]
                inputs, targets = grams[:, used][..., used], grams[:, used, len(needs) :]
                spread, tried = grams.diagonal(dim1=1, dim2=2)[:, len(needs) :], []
                for penalty in PENALTIES:
                    ridge = penalty * self.rows * torch.eye(len(used))
                    weights = torch.linalg.solve(
                        inputs.sum(0) - inputs + ridge, targets.sum(0) - targets
                    )
                    tried.append(spread + (weights * (inputs @ weights - 2 * targets)).sum(1))
                errors = torch.stack(tried) + NEGLIGIBLE**2 * spread + 1e-8
                parts.append(
                    errors.take_along_dim(errors.sum(1, keepdim=True).argmin(0)[None], 0)[0]
                )
            self.known[groups] = torch.cat(parts, dim=1)
        return self.known[groups]


def _terms(
    over: Mean, told: list[str], actions: list[str], ahead: int
) -> Iterator[tuple[list[str], Tensor]]:
    """Each regressor, with the channels that it is made of."""
    usual = {}
    for name in told + actions:
        yield from (([name], over(name, range(*ages))) for ages in AGES)
        usual[name] = over(name, range(1 - ahead, 1) if name in actions else range(2))
        for bent in usual[name].abs(), usual[name].square(), (2 * usual[name]).tanh():
            yield [name], bent
    edges = sorted({1, *(math.ceil(ahead * part / 6) for part in range(1, 7))})
    for name, (first, stop) in product(actions, pairwise(edges)):
        yield [name], over(name, range(1 - stop, 1 - first))
    for pair in islice(combinations(actions + told, 2), MOST_PRODUCTS):
        yield list(pair), usual[pair[0]] * usual[pair[1]]


def _standardised(table: Tensor) -> Tensor:
    return Normaliser(table.shape[1]).fit(table)(table)
