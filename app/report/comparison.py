"""From `Run`s to the comparison, until `nrd compare` calls `variants.write_comparison`."""

from ..run import Run
from ..stages.transfer import planned_trials
from . import variants
from .reading import Results
from .write import folders


def write_comparison(whole: Run, runs: dict[str, list[Run]]) -> None:
    results = {name: [own_results(run) for run in seeds] for name, seeds in runs.items()}
    variants.write_comparison(whole.folder, whole.study, results, whole.tracker)


def own_results(run: Run) -> Results:
    """Without the replays that its folder took from a peer and does not plan itself."""
    planned = {trial.name for trial in planned_trials(run)}
    own = {k: v for k, v in folders(run).items() if k in planned or not k.startswith("transfer/")}
    return Results(run.folder, run.study, own)
