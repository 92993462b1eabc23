"""Validation and test data, where the user named none."""

from dataclasses import replace
from itertools import accumulate, pairwise

from ...core.errors import require
from .notes import Notes
from .runs import Run
from .segments import Segment
from .signals import FEWEST_ROWS

SHARE = 0.15
FEWEST_RUNS = 4


def complete_splits(segments: list[Segment], notes: Notes) -> list[Segment]:
    """Take each missing split from training: whole runs if there are enough, or else the end."""
    present = {segment.split for segment in segments}
    require("train" in present, "Nothing is left for training. Name fewer logs for the others.")
    missing = [split for split in ("validation", "test") if split not in present]
    if not missing:
        return segments
    train = [segment for segment in segments if segment.split == "train"]
    by_run = _by_run(train, missing)
    way = "whole runs" if by_run else "blocks from the end"
    for split in missing:
        notes.add(f"Held out {way}, for lack of", f"--{split}")
    named = [segment for segment in segments if segment.split != "train"]
    return (by_run or _by_time(train, missing)) + named


def _by_run(segments: list[Segment], splits: list[str]) -> list[Segment] | None:
    runs = list(dict.fromkeys(segment.run for segment in segments))
    if len(runs) < FEWEST_RUNS:
        return None
    count = max(round(SHARE * len(runs)), 1)
    chosen: dict[Run, str] = {}
    for part in range(1, count + 1):  # spread evenly, since robots drift over a day
        stop = part * len(runs) // count
        chosen |= zip(runs[stop - len(splits) : stop], splits, strict=True)
    result = [replace(segment, split=chosen.get(segment.run, "train")) for segment in segments]
    total = sum(map(len, segments))
    shares = [sum(len(s) for s in result if s.split == split) / total for split in splits]
    return result if all(SHARE / 4 < share < 2.2 * SHARE for share in shares) else None


def _by_time(segments: list[Segment], splits: list[str]) -> list[Segment]:
    starts = [0, *accumulate(map(len, segments))]
    total = starts[-1]
    cuts = [round(total * (1 - SHARE * later)) for later in range(len(splits), 0, -1)]
    # A cut close to the end of a segment moves there, so that no scrap is left.
    cuts = [next((s for s in starts if abs(s - cut) < FEWEST_ROWS), cut) for cut in cuts]
    result = []
    for split, (first, stop) in zip(["train", *splits], pairwise([0, *cuts, total]), strict=True):
        require(
            stop - first >= FEWEST_ROWS,
            f"{total} rows are too few to hold some out for {split}. Record more, raise --rate, "
            "or name logs with --validation and --test.",
        )
        for segment, start in zip(segments, starts, strict=False):
            if ticks := segment.ticks[max(first - start, 0) : max(stop - start, 0)]:
                result.append(replace(segment, ticks=ticks, split=split))
    return result
