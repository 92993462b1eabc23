"""The speed of the model beside the simulator's."""

from ..page import Section
from ..reading import Results
from ..text import Table, number


def section(run: Results) -> Section | None:
    stored = run.read("throughput", "throughput.json")
    if not (stored and (entries := stored["throughput"])):
        return None
    rows = []
    for entry in entries:
        simulator, speeds = entry.get("simulator"), (entry["surrogate"], entry["training"])
        if simulator:
            cells = [number(simulator), *(f"{number(s)} ({s / simulator:,.0f}x)" for s in speeds)]
        else:
            cells = ["not measured", *map(number, speeds)]
        rows.append([entry["condition"], *cells])
    loop = f"whole training loop of {run.lead_policy.name}"
    header = ["condition", "one simulator", "the model's environment", loop]
    table, title = Table(header, rows), "Simulated seconds per second, measured side by side"
    note = f"{title} on {entries[0]['hardware']}."
    return Section("Speed", [note, table], keys={"throughput": entries}, printed={title: table})
