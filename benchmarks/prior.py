"""What a URDF as a prior is worth, on the Chrono arm of `examples/three_joints.yaml`.

    python benchmarks/prior.py [--out runs/prior]

Every model is judged 0.5 s ahead on the same episodes, by the geometric mean of its channels' RMSE.
The fast ones have three times the torque. Of those, only rollouts count in which some joint turns
faster than it ever does in the training data. The benchmark resumes.
"""

import argparse
from pathlib import Path

import torch
from logs import quietly

from nrd.app.report.text import format_table
from nrd.core.studies import read_yaml
from nrd.datamodules.datamodule import load_split
from nrd.datamodules.episodes import Episodes
from nrd.datamodules.store import EpisodeStore
from nrd.models import load_dynamics
from nrd.models.rollout import rollout_errors, start_points

STUDY = Path(__file__).parent.parent / "examples" / "three_joints.yaml"
STEPS, SPEEDS = 25, slice(3, 6)
FITS = {
    "plain, 60 episodes": ["--model.prior=null", "--trainer.max_epochs=30"],
    "prior, 60 episodes": [],
    "prior, 12 episodes": ["--collect.episodes=12"],
}


def harder() -> list[str]:
    pushes = read_yaml(STUDY)["collect"]["manoeuvres"]["families"]["pushes"]
    return [f"--collect.manoeuvres.families.pushes.{name}.scale=3" for name in pushes]


def measure(out: Path) -> list[list[str]]:
    runs = {name: out / name.replace(", ", "-").replace(" ", "-") for name in FITS}
    quietly("collect", "--config", STUDY, "--out", out / "usual")
    fast = "--collect.episodes=12", "--collect.seed=1", *harder()
    quietly("collect", "--config", STUDY, "--out", out / "fast", *fast)
    for name, options in FITS.items():
        is_smaller = any("episodes" in option for option in options)
        source = [] if is_smaller else ["--from", out / "usual"]
        for command in "collect", "fit":
            quietly(command, "--config", STUDY, *source, "--out", runs[name], *options)

    models = {name: load_dynamics(run) for name, run in runs.items()}
    roles = next(iter(models.values())).abstraction
    store, fast_store = (EpisodeStore.open(out / name / "data") for name in ("usual", "fast"))
    test, quick = (
        load_split(store, roles, "test"),
        Episodes.load(fast_store, roles, fast_store.select()),
    )
    fastest = load_split(store, roles, "train").table[:, SPEEDS].abs().amax(0)
    rows = start_points(quick, STEPS)
    rows = rows[(quick.windows(rows, 0, STEPS)[..., SPEEDS].abs() > fastest).flatten(1).any(1)]
    print(f"{len(test)} test episodes, and {len(rows)} fast rollouts")

    def error(name: str, episodes: Episodes, starts: torch.Tensor) -> str:
        rmse = rollout_errors(models[name], episodes, starts, STEPS).rmse()[-1]
        return f"{rmse.log().mean().exp():.3g}"

    return [[n, error(n, test, start_points(test, STEPS)), error(n, quick, rows)] for n in FITS]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("runs/prior"))
    print(
        format_table(["model", "test episodes", "faster motions"], measure(parser.parse_args().out))
    )
