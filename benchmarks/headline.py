"""Writes the README's table of results from the shipped reports."""

import json
import re
from pathlib import Path

from nrd.core.runs import ASSETS

README = Path(__file__).parent.parent / "README.md"
TABLE = re.compile(r"(?<=<!-- headline -->\n).*?(?=<!-- end -->)", re.DOTALL)
TRACKING, TIME = ("rmse_median_m", "{:.3f} m"), ("time_median_s", "{:.3g} s")
FINE = "rmse_median_m", "{:.4f} m"
ROWS = [  # study, replays, what they are, metric, and the paper's figure
    ("hmmwv", "flat-test-0", "A HMMWV truck follows timed paths", TRACKING, "0.157 m"),
    ("hmmwv-terrain", "soil-test-0", "The same on soft soil", TRACKING, "0.180 m"),
    ("hmmwv-adaptive", "drawn-test-0", "With unknown grip, load, delay and noise", TRACKING, ""),
    ("hmmwv-hills", "hills-test-0", "Over unseen hills, with slopes to 20°", TRACKING, ""),
    ("m113", "flat-test-12345", "A tracked vehicle drives to goals", TIME, "20.2 s"),
    ("arm", "vehicle-test-0", "An arm on that vehicle reaches points", TIME, "0.9 s"),
    ("hexacopter", "default-test-0", "A hexacopter flies paths in space", FINE, ""),
    ("push-t", "default-test-0", "A pusher places a T-shaped block", TIME, ""),
]


def table() -> str:
    lines = [
        "| Study | Task | Successes | Policy | Classical | Paper |",
        "| --- | --- | --- | --- | --- | --- |",
    ]
    for study, replays, task, (metric, form), paper in ROWS:
        report = json.loads((ASSETS / study / "report.json").read_text())
        entries = {entry["path"]: entry for entry in report["transfer"]}
        lead = entries[f"transfer/{report['verdict']['controller']}-{replays}"]
        classical = entries.get(f"transfer/classical-{replays}")
        rival = form.format(classical["metrics"][metric]) if classical else ""
        if classical and classical["episodes"] != lead["episodes"]:
            rival += r"\*"  # on fewer cases
        successes = f"{lead['metrics']['successes']} of {lead['episodes']}"
        cells = [f"`{study}`", task, successes, form.format(lead["metrics"][metric]), rival, paper]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    README.write_text(TABLE.sub(lambda _: table(), README.read_text("utf-8")), "utf-8")
