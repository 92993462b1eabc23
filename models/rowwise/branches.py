"""Finds the parts of a graph that count only under a condition, so that code may skip them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from .scalars import Scalar, needed_for

LEAST_SKIPPED = 20  # scalars; fewer are not worth a branch


def branches(results: Sequence[Scalar]) -> Iterator[tuple[Scalar | None, list[Scalar]]]:
    """All that the results need, in order and in runs, each with any condition that it is for."""
    scalars = needed_for(results)
    for condition, group in groupby(scalars, _conditions(scalars, results).get):
        run = list(group)
        yield condition if len(run) >= LEAST_SKIPPED else None, run


def _conditions(scalars: Sequence[Scalar], results: Sequence[Scalar]) -> dict[Scalar, Scalar]:
    """For the scalars that only a `where` on an earlier one chooses, the earliest such one."""
    uses, found = defaultdict(list, {scalar: [frozenset[Scalar]()] for scalar in results}), {}
    for scalar in reversed(scalars):
        required = frozenset.intersection(*uses[scalar])
        if earlier := [each for each in required if each.number < scalar.number]:
            found[scalar] = min(earlier, key=lambda each: each.number)
        for place, arg in enumerate(scalar.args):
            is_chosen = scalar.op == "where" and place == 1
            uses[arg].append(required | {scalar.args[0]} if is_chosen else required)
    return found
