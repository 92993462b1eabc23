"""A study in its run folder: all of its results, each joined to those that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..chrono_bridge.trials import Trial
from ..core.errors import require
from ..core.files import Config
from ..core.graph import Graph, Job, Result, stamped
from ..core.machine import usable_cores
from ..core.runs import locate_run
from ..core.stamps import Stamp
from ..core.tracking import Tracker
from ..datamodules.store import EpisodeStore
from ..models.checkpoint import BEST
from ..rl.learners.base import Learner
from .request import Resolved
from .results import (
    abstractions,
    adapted,
    controllers,
    data,
    export,
    model,
    rounds,
    scores,
    transfer,
)
from .results.resources import Resources
from .study import parse_study


@dataclass(frozen=True)
class Parent:
    """The round that a run goes on from."""

    folder: Path
    grow: Callable[[Job], None]
    """Writes the run's dataset."""
    practice: controllers.Amend
    """Gives further episodes for its policy."""


class Run:
    """Declares the results. Its `graph` says which are current, and makes the others.

    Args:
        takes_refined: Whether what `nrd refine` made may stand for the plain results.
        own_replays: Whether to make replays anew, even though the source has them.
    """

    def __init__(
        self,
        request: Resolved,
        takes_refined: bool = True,
        own_replays: bool = False,
        parent: Parent | None = None,
        tracker: Tracker | None = None,
    ) -> None:
        self.request, self.folder, self.parent = request, request.folder, parent
        self.takes_refined, self.own_replays = takes_refined, own_replays
        self.study = study = parse_study(request.lasting | {"transfer": request.config["transfer"]})
        # The lead is the one that was trained and refined, whichever this call replays.
        listed = replace(study.transfer, controllers=request.lasting["transfer"]["controllers"])
        self.trained = replace(study, transfer=listed)
        for source in filter(
            None, [study.model.init_from, study.lead_policy.init_from, study.adapt.base]
        ):
            is_itself = locate_run(source).resolve() == self.folder.resolve()
            require(not is_itself, f"{source} cannot start from itself. Choose another --out.")
        self.graph = Graph(self.folder, request.source, self._peers)
        self.tracker = tracker or Tracker(self.folder, study.wandb, request.config)
        workers, timeout_s = study.workers or usable_cores(), study.scene.timeout_s
        pool = request.cluster or workers
        self.resources = Resources(
            study.device, study.compile, workers, pool, timeout_s, self.tracker
        )

    def results(self) -> list[Result]:
        """All that the run may hold, in the order in which they build on each other."""
        found = [self.data, self.abstractions, self.model, self.evaluation, self.uncertainty]
        found += [*self.controllers.values(), *filter(None, [self.throughput])]
        found += [model.predictions(self.model, self.data), self.held_export()]
        found.append(rounds.rounds(self.trained, self.plain_data))
        for folder, stamp in stamped([self.folder], "references/*"):
            name = folder.relative_to(self.folder).as_posix()
            found.append(transfer.references(self.study, name, stamp.settings["identity"]))
        return [*found, *self.held_trials().values()]

    def refresh(self) -> None:
        """Set stale results aside, and bring in the current ones that lie elsewhere."""
        self.graph.refresh(self.results())

    def folders(self) -> dict[str, Path]:
        """Where each current result lies, by its name."""
        found = {r.name: folder for r in self.results() if (folder := self.graph.locate(r))}
        policy = found.get(self.policy.name)  # format 1 has its speeds there
        return ({"throughput": policy} if policy else {}) | found

    def dataset(self) -> EpisodeStore | None:
        folder = self.graph.locate(self.data)
        return EpisodeStore.open(folder) if folder and EpisodeStore.exists(folder) else None

    def require_recording(self) -> None:
        """Refuse a run whose data is not recorded by its own study."""
        require(
            not self.study.adapt.base,
            f"{self.folder} holds the data that it was adapted to. Record more in another run, and "
            "give both to `nrd adapt`.",
        )
        require(self.plain_data.make, "collect.manoeuvres.families is empty. Declare one.")

    @cached_property
    def plain_data(self) -> Result:
        """Recorded by the study's manoeuvres or, if it has none to drive, imported."""
        imported, study = data.imported(), self.study
        has_logs = not study.collect.manoeuvres.families and self.graph.locate(imported)
        if has_logs or study.adapt.base or not study.scene.class_path:
            return imported
        return data.recorded(study, self.resources)

    @cached_property
    def data(self) -> Result:
        """The plain dataset or the refined one, whichever lies nearer at hand."""
        if self.parent:
            return rounds.refined_data(self.trained, self.plain_data, self.parent.grow)
        choices = [self.plain_data]
        if self.takes_refined and self.plain_data.make:
            choices.append(rounds.refined_data(self.trained, self.plain_data))
            for run in filter(None, [self.folder, self.request.source]):
                stamp = Stamp.read(run / "model")
                if stamp and "effort" in stamp.settings and not (run / "data").exists():
                    return choices[1]  # a refined run that was passed on without its data
        places = [place / "data" for place in self.graph.places()]
        found = {places.index(f): each for each in choices if (f := self.graph.locate(each))}
        return found[min(found)] if found else self.plain_data

    @property
    def is_refined(self) -> bool:
        return self.data is not self.plain_data

    @cached_property
    def all_data(self) -> dict[str, Result]:
        return {"data": self.data} | data.extra(self.study.data.extra)

    @cached_property
    def abstractions(self) -> Result:
        return abstractions.abstractions(self.study, self.all_data, self.resources)

    @cached_property
    def model(self) -> Result:
        if self.study.adapt.base:
            return adapted.model(self.study, self.all_data, self.resources)
        return self.refined(model.model(self.study, self.all_data, self.resources), BEST)

    @cached_property
    def evaluation(self) -> Result:
        return model.evaluation(self.study, self.model, self.data, self.resources)

    @cached_property
    def uncertainty(self) -> Result:
        return model.uncertainty(self.study, self.model, self.all_data, self.resources)

    @cached_property
    def controllers(self) -> dict[str, Result]:
        """The result of each controller that has one, by the controller's name."""
        study, found = self.study, {}
        uses = self.all_data | (
            {"uncertainty": self.uncertainty} if study.uncertainty.is_used else {}
        )
        for spec in (spec for spec in study.specs.values() if spec.folder):
            is_lead = spec == self.trained.lead_policy
            if study.adapt.base and spec.is_policy:
                found[spec.name] = adapted.policy(study, spec, self.model, uses, self.resources)
                continue
            practice = self.parent.practice if self.parent and is_lead else None
            result = controllers.controller(study, spec, self.model, uses, self.resources, practice)
            found[spec.name] = self.refined(result, Learner.file) if is_lead else result
        return found

    @property
    def policy(self) -> Result:
        return self.controllers[self.trained.lead_policy.name]

    @cached_property
    def throughput(self) -> Result | None:
        folder = self.graph.locate(self.policy)
        if folder and (folder / controllers.THROUGHPUT).exists():
            return None
        result = controllers.throughput(self.study, self.policy, self.resources)
        return replace(result, settings=result.settings | {"base": self.study.adapt.checksum})

    def refined(self, result: Result, file: str) -> Result:
        """The model or the policy as a round makes it, if the run's data is a round's."""
        if not self.is_refined:
            return result
        start = model.start_from(
            result.name, self.parent.folder if self.parent else None, result.name, file
        )
        return rounds.fine_tuned(result, self.study.refine.effort, start)

    def at_hand(self, with_data: bool = False) -> dict[str, Result]:
        """The data and the uncertainty, as far as the run has them, can make them, or will."""
        found = dict(self.all_data) if with_data or self.graph.finished(self.data) else {}
        if self.study.uncertainty.enabled and (found or self.graph.finished(self.uncertainty)):
            found["uncertainty"] = self.uncertainty
        return found

    def planned_trials(self, with_data: bool = False) -> list[Result]:
        """The replays that the study asks for. `with_data` says that the data will be there."""
        uses = self.at_hand(with_data)
        return [self._replays(trial, count, uses) for trial, count in self.study.trials().items()]

    def held_trials(self) -> dict[Trial, Result]:
        """The replays that the run or its source holds, whether or not the study asks for them."""
        held = stamped(self.graph.own_places(), "transfer/*")
        trials = [Trial(**stamp.settings["identity"]) for _, stamp in held]
        return {trial: self._replays(trial, 0, {}) for trial in dict.fromkeys(trials)}

    def scores(self) -> Result:
        """Of the replays that are current now."""
        located = {trial: self.graph.locate(each) for trial, each in self.held_trials().items()}
        trials = {
            t: folder for t, folder in located.items() if folder and EpisodeStore.exists(folder)
        }
        uses, needs = self.at_hand(), {"model": self.model}
        if "uncertainty" in uses:
            needs["uncertainty"] = uses.pop("uncertainty")
            if uses and not trials and self.graph.finished(self.policy):
                needs["controller"] = self.policy
        return scores.scores(
            self.study, trials, needs, uses if "controller" in needs else {}, self.resources
        )

    def export(self, settings: Config, forms: Sequence[str] = ()) -> Result:
        policy = self.controllers.get(settings["controller"] or "")
        needs = {"model": self.model} | ({"controller": policy} if policy else {})
        return export.export(needs, settings, self.study.study, forms)

    def held_export(self) -> Result:
        """Of the controller that the run last exported."""
        settings = stamp.settings if (stamp := Stamp.read(self.folder / "export")) else {}
        return self.export({"controller": None, "verdict": None} | settings)

    def _replays(self, trial: Trial, count: int, uses: dict[str, Result]) -> Result:
        study, own = self.study, self.controllers.get(trial.controller)
        needs = {"model": self.model} | ({"controller": own} if own else {})
        can_record = bool(study.scene.class_path and study.collect.manoeuvres.families)
        result = transfer.replays(study, trial, count, needs, uses, self.resources, can_record)
        if self.own_replays:
            result = replace(result, outdated=self._or_the_sources(result.outdated))
        # What a simulator did still holds on a machine without one.
        if study.has_simulator or trial.is_simulated or not self.graph.reason(result):
            return result
        return replace(result, settings=result.settings | {"simulated": False})

    def _or_the_sources(
        self, outdated: Callable[[Path], str | None]
    ) -> Callable[[Path], str | None]:
        return lambda folder: outdated(folder) if self.folder in folder.parents else "it is a copy"

    def _peers(self, places: list[Path]) -> list[Path]:
        """The request's, and every first round, which holds the plain results of a refined run."""
        places = [*places, *self.request.peers]
        firsts = [place / "rounds" / "0" for place in places]
        return [*self.request.peers, *filter(Path.is_dir, firsts)]
