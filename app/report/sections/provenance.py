"""How the run was made."""

from collections import defaultdict
from importlib.metadata import version

from ....core.console import duration
from ....core.machine import hardware
from ....core.stamps import Stamp
from ..page import Section
from ..reading import Results
from .refinement import adopted

STAGES = {
    "collect": ["data"],
    "abstract": ["abstractions"],
    "fit": ["model"],
    "evaluate": ["evaluation", "uncertainty"],
    "train-policy": ["throughput"],
    "refine": ["rounds"],
    "transfer": ["references", "transfer"],
}
"""The kinds of result whose time each stage counts, beside the learners' own."""


def section(run: Results) -> Section:
    # The time of a later round that was kept is part of that of all rounds.
    lead = run.lead_policy.folder
    in_rounds = ("data", "model", lead) if adopted(run).get("best") else ()
    learners = [spec.folder.partition("/")[0] for spec in run.study.specs.values() if spec.folder]
    stages = STAGES | {"train-policy": [*STAGES["train-policy"], *learners]}
    seconds: dict[str, float] = defaultdict(float)
    commands = []
    for stage, kinds in stages.items():
        for name, folder in run.folders.items():
            counts = name.partition("/")[0] in kinds and name not in in_rounds
            if counts and (stamp := Stamp.read(folder)):
                seconds[stage] += stamp.seconds
                commands.append(stamp.command)
    provenance = {
        "simulator": run.data.source.simulator if run.data else None,
        "version": version("neural-reduced-dynamics"),
        "hardware": hardware(),
        "command": " && ".join(dict.fromkeys(commands)),
    }
    abstraction = run.study.abstraction
    roles = {role: getattr(abstraction, role) for role in ("state", "action", "context")}
    roles["recovered"] = abstraction.recovered_channels
    facts = {role: ", ".join(channels) for role, channels in roles.items()} | provenance
    facts["time"] = ", ".join(f"{stage} {duration(spent)}" for stage, spent in seconds.items())
    return Section(
        "How this was made",
        [{term: text for term, text in facts.items() if text}],
        keys={"abstraction": roles, "provenance": provenance | {"seconds": seconds}},
    )
