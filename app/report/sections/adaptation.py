"""`nrd adapt`: the model before and after, on the new robot's test episodes."""

from ..page import Section
from ..reading import Results
from ..text import Table, with_interval
from .rollout import OVER_DISTANCE, measure_label, measures


def section(run: Results) -> Section | None:
    if not (found := run.read("model", "adaptation.json")):
        return None
    rows, entries = [], found["rollout"]
    for before, after in zip(entries[::2], entries[1::2], strict=True):
        both = [measures(each, False) | measures(each, True) for each in (before, after)]
        for name in (name for name in both[0] if name != OVER_DISTANCE[1]):
            figures = [with_interval(*each[name], name in OVER_DISTANCE) for each in both]
            rows.append([f"{before['horizon_s']:g}", measure_label(run, name), *figures])
    table = Table(["horizon (s)", "error", "before", "after"], rows)
    outcome = (
        "Adapting made the model better on the new validation episodes, so the adapted one is kept."
        if found["kept"] == "after"
        else "Adapting made the model worse on the new validation episodes, so the old one is kept."
    )
    notes = [outcome]
    if found["dropped"]:
        notes.append(
            f"The new data lacks {', '.join(found['dropped'])}. Both models do without, and "
            "“before” takes them to be at their old means."
        )
    first = table._replace(rows=[row for row in rows if row[0] == rows[0][0]])
    return Section(
        "Adaptation: the model before and after",
        [*notes, "The errors are on test episodes of the new data.", table],
        keys={"adaptation": found},
        printed={"The model before and after, on new test episodes": first},
        remarks=[outcome],
    )
