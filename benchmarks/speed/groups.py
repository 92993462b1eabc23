"""The groups of figures. Each imports only what it needs, in a process of its own."""

from importlib import import_module

from .timing import Figure

GROUPS = {  # module, function, arguments
    **{name: ("chrono", "against_chrono", name) for name in ("flat", "soil", "m113", "arm")},
    **{
        f"release-{name}": ("release", name.replace("-", "_"))
        for name in ("environment", "mppi", "cold-start", "policy", "fit", "demo")
    },
    "ppo-scores": ("scores", "ppo_scores"),
    "collection": ("chrono", "collection"),
    "model": ("model", "model_step"),
    "breakdown": ("environment", "breakdown"),
    "batches": ("environment", "batches"),
    "export": ("exports", "exported_policy"),
    "growth": ("growth", "growth"),
    "memory": ("growth", "beyond_memory"),
    "rsl-rl": ("peer_ppo", "against_rsl_rl"),
    "pytorch-mppi": ("peer_mppi", "against_pytorch_mppi"),
    "soromox": ("peer_pcs", "against_soromox"),
}


def measure(group: str) -> list[Figure]:
    module, function, *arguments = GROUPS[group]
    return list(getattr(import_module(f".{module}", __package__), function)(*arguments))
