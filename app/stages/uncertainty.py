"""Wires a run to the estimate of its model's uncertainty."""

from ...models.bands import estimate_bands
from ...models.checkpoint import load_dynamics
from ...models.dynamics import Dynamics
from ...models.uncertainty import Uncertainty, load_uncertainty
from ...rl.caution import Caution, load_caution
from ..run import Run


def estimated(run: Run, model: Dynamics) -> Uncertainty | None:
    """Made on first need. None if it is turned off, or if the data was left behind."""
    if not run.study.uncertainty.enabled:
        return None
    if not run.is_complete("uncertainty"):
        if not run.dataset():
            return None
        estimate(run)
    return load_uncertainty(run.folder, model)


def caution_of(run: Run, model: Dynamics) -> Caution | None:
    if run.study.uncertainty.cautious:
        estimated(run, model)
    return load_caution(run.folder, model, run.study.uncertainty)


def estimate(run: Run) -> None:
    model, store = load_dynamics(run.folder, run.study.compile), run.learning_dataset()
    with run.working_on("uncertainty"):
        estimate_bands(model, store, run.study.rollout.horizons_s, run.folder / "uncertainty")
