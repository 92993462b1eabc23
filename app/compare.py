"""`nrd compare`: named variants of a study over several seeds, sharing all that they can."""

import json
from dataclasses import replace

from ..core.console import notice
from ..core.errors import require
from ..core.files import Config
from ..core.remembered import with_copies
from ..core.studies import check_keys, expanded, merge, nested, resolve
from ..core.trust import LIGHTNING_KEYS, require_trust
from .checks import check_study
from .commands import run_all
from .report.reading import Results
from .report.variants import write_comparison
from .request import Resolved, with_overrides
from .run import Run
from .session import opened, save_settings
from .stages import readable

VARIANTS = "variants"
WRITTEN = (VARIANTS, "comparison.html", "comparison.json")


def compare(request: Resolved) -> None:
    whole = Run(request)
    names, seeds = list(whole.study.compare.variants), whole.study.compare.seeds
    require(
        names,
        "There is nothing to compare. Name variants in the study, as in "
        "`compare: {variants: {wide: {model.width: 96}, narrow: {model.width: 24}}}`.",
    )
    require_trust({"compare": request.config["compare"]}, request.source or request.folder)
    # Seed by seed, so that fewer compare.seeds give a table from an interrupted comparison.
    asked = [(name, _variant(whole, name, seed)) for seed in seeds for name in names]
    variants = {variant.folder: (name, variant) for name, variant in asked}
    for _, variant in variants.values():
        check_study(Run(variant), [], with_task=True, dry_run=True)
    with opened(request, whole.tracker, WRITTEN):
        save_settings(request)
        results: dict[str, list[Results]] = {name: [] for name in names}
        for number, (folder, (name, variant)) in enumerate(variants.items(), start=1):
            notice(f"\nRun {number} of {len(variants)}: {name}, seed {variant.config['seed']}")
            peers = request.folder, *(other for other in variants if other != folder)
            results[name].append(_own(run_all(replace(variant, peers=peers), takes_refined=False)))
        write_comparison(request.folder, whole.study, results, whole.tracker)


def _variant(whole: Run, name: str, seed: int) -> Resolved:
    """Its settings act as overrides on `nrd run` do. One that sets its own seed runs only once."""
    request, study = whole.request, whole.study
    settings = request.remembered["compare"]["variants"]
    settings = settings if isinstance(settings, dict) else study.compare.variants
    settings = {str(key): value for key, value in settings.items()}[name] or {}
    ours = {expanded(k): v for k, v in settings.items() if k.split(".")[0] not in LIGHTNING_KEYS}
    check_keys(nested(ours), f"compare.variants.{name}")
    own: Config = {"study": f"{study.study}-{name}", "compare": {"variants": {}, "seeds": [0]}}
    base = merge(request.remembered, {"seed": seed, "wandb": {"group": whole.tracker.group}}) | own
    if isinstance(settings.get("trainer"), dict):
        trainer = {f"trainer.{key}": value for key, value in settings["trainer"].items()}
        settings = {key: value for key, value in settings.items() if key != "trainer"} | trainer
    overrides = [(key, _as_typed(key, value)) for key, value in settings.items()]
    runs = [request.folder, *filter(None, [request.source])]
    remembered = with_overrides(base, overrides, runs)
    config = with_copies(resolve(remembered), runs)
    folder = request.folder / VARIANTS / f"{name}-seed{config['seed']}"
    return replace(request, folder=folder, config=config, lasting=config, remembered=remembered)


def _as_typed(key: str, value: object) -> str:
    is_bare = isinstance(value, str) and key.partition(".")[0] in LIGHTNING_KEYS
    return str(value) if is_bare else json.dumps(value, ensure_ascii=False)


def _own(run: Run) -> Results:
    """A variant's results, without the replays that it took from its source and does not plan."""
    results, planned = readable(run), {trial.name for trial in run.study.trials()}
    unplanned = {trial.name for trial in run.held_trials()} - planned
    return replace(
        results, folders={k: v for k, v in results.folders.items() if k not in unplanned}
    )
