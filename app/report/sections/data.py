"""The episodes that the model learned from, and what was wrong with them."""

from collections import Counter

from ....datamodules.store import SPLITS
from ..page import Section
from ..reading import Entry, Results
from ..text import Table, number

COMMONEST = 3
LABELS = {"episodes": "episodes", "seconds": "duration (s)", "failures": "failures (episodes)"}


def section(run: Results) -> Section | None:
    if not (store := run.data):
        return None
    splits = {split: store.select(split) for split in SPLITS}
    content: Entry = {
        "episodes": {split: len(episodes) for split, episodes in splits.items()},
        "seconds": {
            k: sum(e.rows for e in episodes) / store.rate for k, episodes in splits.items()
        },
        "failures": {k: sum(bool(e.failure) for e in episodes) for k, episodes in splits.items()},
    }
    rows = [[LABELS[key], *map(number, counts.values())] for key, counts in content.items()]
    result = Section("The data", [Table(["", *SPLITS], rows)], keys={"data": content})

    causes = Counter(episode.failure for episode in store.select() if episode.failure)
    if causes:
        told = "; ".join(f"{cause} ({count})" for cause, count in causes.most_common(COMMONEST))
        result.remarks.append(
            f"Warning: {causes.total()} of {len(store.episodes)} recorded episodes failed, and "
            f"hold only their rows up to then: {told}."
        )
    fit = run.read("model", "history.json")
    if "episodes" in fit:
        used = fit["episodes"]
        content["fitted_on"] = used["train"]
        result.blocks.append(f"The model was trained on {used['train']} episodes.")
        if used["too_short"]:
            result.remarks.append(
                f"The fit left out {used['too_short']} training episodes with fewer than "
                f"{used['rows_needed']} rows."
            )
    if store.source.excerpt_of:
        content["excerpt"] = True
        result.blocks.append("These episodes are the shipped excerpt of a larger dataset.")
    if notes := store.source.notes:
        content["notes"] = notes
        result.blocks += ["The import noted:", *notes]
        result.remarks += [note for note in notes if note.startswith("WARNING: ")]
    return result
