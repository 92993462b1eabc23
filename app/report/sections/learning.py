"""The learning curves of the model and of the policy."""

import numpy as np

from .. import plots
from ..page import Picture, Section
from ..reading import Results


def section(run: Results) -> Section | None:
    fit = run.read("model", "history.json")
    policy = run.read(str(run.study.lead_policy.folder), "history.json")
    if not (fit and fit["history"]):
        return None
    figure, (model_axes, *policy_axes) = plots.panels(3 if policy else 1, 3)
    points = plots.numbers([[row["step"], row["rollout_error"]] for row in fit["history"]])
    model_axes.plot(*points.T, color=plots.BLUE, marker=".")
    model_axes.set(title="Model: validation rollout error", xlabel="training step")
    plots.log_scale(model_axes)

    score = run.score.label if run.score else "score"
    panels = [("reward", "mean reward per step", ""), ("validation", f"validation {score}", ".")]
    for axes, (key, title, marker) in zip(policy_axes, panels, strict=False):
        values = plots.numbers([row.get(key) for row in policy["history"]])
        (known,) = np.isfinite(values).nonzero()
        axes.plot(
            (known + 1) * policy["frames"] / 1e6, values[known], color=plots.BLUE, marker=marker
        )
        axes.set(title=f"Policy: {title}", xlabel="environment steps (millions)")
        axes.locator_params(axis="x", nbins=5)
        if key == "validation" and plots.spans_decades(values):
            plots.log_scale(axes)
    caption = "The best validation points select the model and the policy."
    return Section("Learning", [Picture.of("learning-curves", caption, figure)])
