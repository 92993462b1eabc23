"""`nrd compare`: named variants of a study over several seeds, sharing all that they can."""

from dataclasses import replace

from ..core.console import notice
from ..core.errors import require
from ..core.runs import hold
from ..core.studies import Config, check_keys, merge, nested, resolve, save_config
from .checks import check_settings
from .folders import check_folder
from .pipeline import execute
from .report.comparison import write_comparison
from .request import Resolved
from .run import Run

VARIANTS = "variants"


def compare(request: Resolved) -> None:
    whole = Run(request)
    variants = whole.study.compare.variants
    require(
        variants,
        "There is nothing to compare. Name variants in the study, as in "
        "`compare: {variants: {wide: {model.width: 96}, narrow: {model.width: 24}}}`.",
    )
    # Seed by seed, so that fewer compare.seeds give a table from an interrupted comparison.
    configs = {
        (name, config["seed"]): config
        for seed in whole.study.compare.seeds
        for name, settings in variants.items()
        for config in [variant_config(whole, name, settings or {}, seed)]
    }
    folders = {(n, seed): request.folder / VARIANTS / f"{n}-seed{seed}" for n, seed in configs}
    requests = {}
    for key, config in configs.items():
        peers = request.folder, *(folder for folder in folders.values() if folder != folders[key])
        requests[key] = replace(
            request,
            folder=folders[key],
            config=config,
            remembered=config,
            peers=peers,
            takes_refined=False,
        )
        check_settings(Run(requests[key]), will_record=False)
    check_folder(request.folder)
    with hold(request.folder):
        save_config(request.folder, request.remembered)
        runs: dict[str, list[Run]] = {name: [] for name in variants}
        for number, ((name, seed), variant) in enumerate(requests.items(), start=1):
            notice(f"\nRun {number} of {len(requests)}: {name}, seed {seed}")
            execute("run", variant, None, dry_run=False)
            runs[name].append(run := Run(variant))
            run.survey()
        try:
            write_comparison(whole, runs)
        finally:
            whole.tracker.finish(0)


def variant_config(whole: Run, name: str, settings: Config, seed: int) -> Config:
    """A variant that sets its own seed runs only once."""
    layer = nested(settings)
    check_keys(layer, f"compare.variants.{name}")
    config = merge(whole.config, {"seed": seed, "wandb": {"group": whole.tracker.group}})
    own = {"study": f"{whole.study.study}-{name}", "compare": {"variants": {}, "seeds": [0]}}
    return resolve(merge(config | own, layer))
