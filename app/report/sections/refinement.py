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
    for entry in checked(refinement):
        name = f"{entry['round']}{' (kept)' if entry['round'] == refinement['best'] else ''}"
        scores = [with_interval(entry[key], entry["ci95"].get(key)) for key in (*PLANTS, "gap")]
        spent = str(entry["episodes"]), f"{steps_of(run, entry):,}", f"{entry['simulator_s']:,.0f}"
        rows.append([name, *spent, *scores, str(entry["failures"])])
    score = run.score.label if run.score else "score"
    scored = [f"{score} in the simulator", f"{score} in the model", f"gap in {score}"]
    table = Table(["round", "episodes", "steps", "simulated (s)", *scored, "failures"], rows)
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


def checked(refinement: Entry) -> list[Entry]:
    return [entry for entry in refinement["rounds"] if entry["failures"] is not None]


def steps_of(run: Results, entry: Entry) -> int:
    return round(entry.get("steps", entry["simulator_s"] * run.study.rate))


def adopted(run: Results) -> Entry:
    """The account of the rounds, if the run's results are those of the best one."""
    found = run.read("rounds", "rounds.json")
    return found if found and run.data and found["dataset"] == run.data.fingerprint() else {}


def rounds_figure(run: Results, refinement: Entry) -> Figure:
    figure, (axes,) = plots.panels(1, 1, 3.2)
    entries, best = checked(refinement), refinement["rounds"][refinement["best"]]
    steps = [steps_of(run, entry) for entry in entries]
    explored = [[steps_of(run, e), e.get("explored")] for e in refinement["rounds"]]
    if any(score is not None for _, score in explored):
        style = {"color": plots.BLUE, "alpha": 0.4, "label": "while exploring"}
        axes.plot(*plots.numbers(explored).T, ".", **style)  # type: ignore[arg-type]
    for plant, colour in PLANTS.items():
        means = plots.numbers([entry[plant] for entry in entries])
        axes.plot(steps, means, color=colour, marker="o", label=f"in {names.PLANTS[plant]}")
    ring = {"markersize": 14, "fillstyle": "none", "label": "kept"}
    axes.plot(steps_of(run, best), best["simulator"], "o", color=plots.GREEN, **ring)  # type: ignore[arg-type]
    # One bad check can stretch an interval so far that the curves would lie flat.
    low, high = axes.get_ylim()
    axes.set_ylim(min(0, low - (high - low) / 10), max(0, high + (high - low) / 4))
    for plant, colour in PLANTS.items():
        ends = plots.numbers([entry["ci95"].get(plant) or [None, None] for entry in entries])
        axes.vlines(steps, *ends.T, color=colour, linewidth=4, alpha=0.3)
    axes.set(
        xlabel="real steps, in the simulator", ylabel=run.score.label if run.score else "score"
    )
    axes.legend()
    return figure
