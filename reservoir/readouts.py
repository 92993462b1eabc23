"""A fitted readout as a design file holds it: one affine map from y, and perhaps `classes`."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline


def as_affine(fitted: Pipeline) -> dict[str, Any]:
    """To the forecast, or to a score for each class. Two classes have one, the second's lead."""
    size, classifies = fitted.n_features_in_, hasattr(fitted, "classes_")
    answer = fitted.decision_function if classifies else fitted.predict
    outputs = answer(np.eye(size + 1, size, k=-1)).reshape(size + 1, -1)
    classes = {"classes": fitted.classes_.tolist()} if classifies else {}
    return {"weight": (outputs[1:] - outputs[0]).tolist(), "bias": outputs[0].tolist(), **classes}


def answers(readout: dict[str, Any], y: np.ndarray) -> np.ndarray:
    """From y (..., n), the forecasts (..., outputs) or the classes (...)."""
    outputs = y @ np.array(readout["weight"]) + readout["bias"]
    if "classes" not in readout:
        return outputs
    if outputs.shape[-1] == 1:
        outputs = outputs * [-1, 1]
    return np.array(readout["classes"])[outputs.argmax(-1)]
