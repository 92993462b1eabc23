"""A round's episodes in the simulator, on cases that have nothing to do with the test ones."""

from ...core.errors import require
from ...core.seeds import derive_seed
from ...models.checkpoint import load_dynamics
from ...models.devices import one_torch_thread
from ...models.dynamics import Dynamics
from ...rl.evaluation import run_in_model
from ...rl.task import Cases, Replay, Task, build_task
from ..run import Run
from ..stages.cases import recorded, simulator_store
from ..stages.transfer import load_controller, record_replays
from .data import planned, replay_folder
from .imagination import imagined

IMAGINED_PER_CASE = 8


def fresh_cases(
    run: Run, model: Dynamics, task: Task, condition: str, count: int, seed: int
) -> Cases:
    """Goals drawn anew, or imagined references."""
    if task.reference_seconds is None:
        episodes = recorded(run, task, "train", condition)
    else:
        episodes = imagined(run, model, task, condition, IMAGINED_PER_CASE * count, seed)
        require(
            len(episodes),
            "The model breaks down on every new manoeuvre, so there is nothing to replay. "
            "Fit it for longer, or raise collect.episodes.",
        )
    return task.prepared(task.evaluation_cases(episodes, count, seed))


def replay(run: Run, first: Run, split: str, count: int, seed: int) -> dict[str, list[float]]:
    """Replay a round's policy into `replays/<split>-<condition>`. Gives its scores by plant.

    The cases are drawn in the model of `first`, so equal arguments give every round the same.
    """
    model, drawn_in = (load_dynamics(each.folder, run.study.compile) for each in (run, first))
    policy, conditions = load_controller(run, model, "ppo"), run.study.collect.conditions
    share = -(-count // len(conditions))
    scores: dict[str, list[float]] = {"simulator": [], "surrogate": []}
    for condition in conditions:
        task = build_task(run.study.task_spec(condition=condition), model)
        own_seed = derive_seed("refine", split, seed, condition)
        cases = fresh_cases(first, drawn_in, task, condition, share, own_seed)
        episodes = planned(condition, split, ["policy"] * len(cases), own_seed)
        folder = replay_folder(run, split, condition)
        with one_torch_thread():
            store = simulator_store(run, folder, condition, task.channels)
            record_replays(run, store, task, policy, episodes, cases)
            expected = run_in_model(model, task, cases, policy)
        seen = [Replay(store.read(entry), entry.failure) for entry in store.select()]
        scores["simulator"] += map(task.episode_score, seen)
        scores["surrogate"] += map(task.episode_score, expected)
    return scores
