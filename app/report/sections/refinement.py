"""The rounds of `nrd refine`."""

from matplotlib.figure import Figure

from .. import names, plots
from ..page import Picture, Section
from ..reading import Entry, Results
from ..text import Table, with_interval

PLANTS = {"simulator": plots.BLUE, "surrogate": plots.GREY}


def section(run: Results) -> Section | None:
    if not (refinement := adopted(run)):
        return None
    rows = []
    for entry in refinement["rounds"]:
        name = f"{entry['round']}{' (kept)' if entry['round'] == refinement['best'] else ''}"
        scores = [with_interval(entry[key], entry["ci95"].get(key)) for key in (*PLANTS, "gap")]
        spent = str(entry["episodes"]), f"{entry['simulator_s']:,.0f}"
        rows.append([name, *spent, *scores, str(entry["failures"])])
    score = run.score.label if run.score else "score"
    scored = [f"{score} in the simulator", f"{score} in the model", f"gap in {score}"]
    table = Table(["round", "episodes", "simulated (s)", *scored, "failures"], rows)
    note = (
        f"The rounds stopped since {refinement['stopped']}. The checks chose the round, so only "
        "the test cases above prove it."
    )
    caption = "The interquartile mean of each round on the same checks, with 95% intervals."
    return Section(
        "Refinement",
        [note, table, Picture.of("rounds", caption, rounds_figure(run, refinement))],
        keys={"refinement": refinement},
        printed={"Refinement: each round's interquartile mean on the same checks": table},
    )


def adopted(run: Results) -> Entry:
    """The account of the rounds, if the run's results are those of the best one."""
    found = run.read("rounds", "rounds.json")
    return found if found and run.data and found["dataset"] == run.data.fingerprint() else {}


def rounds_figure(run: Results, refinement: Entry) -> Figure:
    figure, (axes,) = plots.panels(1, 1, 3.2)
    entries, best = refinement["rounds"], refinement["rounds"][refinement["best"]]
    seconds = [entry["simulator_s"] for entry in entries]
    for plant, colour in PLANTS.items():
        means = plots.numbers([entry[plant] for entry in entries])
        axes.plot(seconds, means, color=colour, marker="o", label=f"in {names.PLANTS[plant]}")
    ring = {"markersize": 14, "fillstyle": "none", "label": "kept"}
    axes.plot(best["simulator_s"], best["simulator"], "o", color=plots.GREEN, **ring)  # type: ignore[arg-type]
    # One bad check can stretch an interval so far that the curves would lie flat.
    low, high = axes.get_ylim()
    axes.set_ylim(min(0, 2 * low), max(0, 2 * high))
    for plant, colour in PLANTS.items():
        ends = plots.numbers([entry["ci95"].get(plant) or [None, None] for entry in entries])
        axes.vlines(seconds, *ends.T, color=colour, linewidth=4, alpha=0.3)
    axes.set(xlabel="simulated in all (s)", ylabel=run.score.label if run.score else "score")
    axes.legend()
    return figure
