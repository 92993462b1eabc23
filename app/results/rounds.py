"""`rounds/`: the run folder of each round of `nrd refine`, and the results that they refine."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ...core.errors import UserError
from ...core.files import Config, plain, read_json
from ...core.graph import Job, Result, nothing
from ...core.runs import command_for
from ..study import Study
from .controllers import learning_settings
from .model import fit_settings

FILE = "rounds.json"
DECIDING = ("episodes", "growth", "noise", "checks", "effort", "source")
"""Of the section `refine`. The `LIMITS` only say when to stop."""
LIMITS = ("rounds", "steps", "simulator_seconds", "patience")


def refinement(study: Study) -> Config:
    """All of a study that decides its rounds, beside the recipe of its data."""
    return {
        "model": fit_settings(study),
        "policy": learning_settings(study, study.lead_policy),
        "refine": {key: study.config["refine"][key] for key in DECIDING},
        "episodes": study.collect.episodes,
        "extra": study.data.extra,
        "init_from": {"model": study.model.init_from, "policy": study.lead_policy.init_from},
    }


def only_by_refining(job: Job) -> None:
    raise UserError(f"{job.folder} is made by `{command_for('refine', job.graph.folder)}`. Run it.")


def rounds(study: Study, data: Result, make: Callable[[Job], None] = only_by_refining) -> Result:
    """The rounds that begin from the recorded `data`."""
    settings = refinement(study) | {"data": data.settings}
    limits = {key: study.config["refine"][key] for key in LIMITS}

    def lacks(folder: Path) -> str | None:
        held = read_json(folder / FILE).get("limits")
        return None if held == plain(limits) else "their limits changed"

    return Result(
        "rounds", make, settings, files=[FILE], command="refine", extent=limits, lacks=lacks
    )


def refined_data(
    study: Study, data: Result, make: Callable[[Job], None] = only_by_refining
) -> Result:
    """The recorded `data`, with the replays of some rounds."""
    settings = data.settings | {"refined": refinement(study)}
    return replace(data, make=make, settings=settings, lacks=nothing, outdated=nothing)


def fine_tuned(result: Result, effort: float, start: dict[str, Result]) -> Result:
    """A model or a policy of refined data. That data says which round's it started from."""
    needs = {role: need for role, need in result.needs.items() if role != "init_from"}
    settings = result.settings | {"effort": effort}
    return replace(result, settings=settings, needs=needs, uses={**result.uses, **start})
