"""What a reservoir is scored on: series to classify or to forecast, through a linear readout.

Shapes: B series, T samples, U inputs, n features. An example is one series at one scored sample.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from .readouts import answers
from .series import split_in_time

FOLDS, ENOUGH_HELD_OUT = 4, 1000

Split = tuple[np.ndarray, np.ndarray]
"""The examples that a readout learns from, and those on which it is scored."""


@dataclass(frozen=True)
class Task:
    inputs: Tensor  # (B, T, U)
    first: int
    """The samples from this one on are scored."""
    targets: np.ndarray  # per example, a class or (outputs,) values
    test: Split
    validation: list[Split]
    training_inputs: Tensor
    """Those that scales and ranges come from."""
    input_scaling: dict[str, list[float]] | None = None
    """The `mean` and `std` by which a user's own series was standardised."""
    notes: Sequence[str] = ()
    """What a reader of its scores should know about the data."""
    lag: int | None = None
    """How many samples ahead it forecasts."""

    @property
    def classifies(self) -> bool:
        return self.targets.ndim == 1

    @property
    def metric(self) -> str:
        return "accuracy" if self.classifies else "nrmse"

    def readout(self, features: Tensor, rows: np.ndarray) -> Pipeline:
        """Fitted to those examples of the features (B, T - first, n)."""
        linear = LogisticRegression(max_iter=1000) if self.classifies else Ridge()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the protocol caps the iterations
            return make_pipeline(StandardScaler(), linear).fit(
                examples(features)[rows], self.targets[rows]
            )

    def score(self, features: Tensor, split: Split | None = None) -> float:
        train, held_out = split or self.test
        return self._score(
            self.readout(features, train).predict(examples(features)[held_out]), held_out
        )

    def score_of(self, readout: dict[str, Any], features: Tensor) -> float:
        """With that affine readout, as it is."""
        return self._score(answers(readout, examples(features)[self.test[1]]), self.test[1])

    def validation_score(self, features: Tensor) -> float:
        return float(np.mean([self.score(features, split) for split in self.validation]))

    def trivial_score(self) -> float:
        """Of always answering with the commonest class, or the mean."""
        constant = DummyClassifier() if self.classifies else DummyRegressor()
        train, test = self.test
        return self._score(constant.fit(train, self.targets[train]).predict(test), test)

    def _score(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        """Accuracy in %, or the RMSE over the targets' root mean square."""
        true = self.targets[rows]
        predicted = predicted.reshape(true.shape)
        if self.classifies:
            return 100 * float(np.mean(predicted == true))
        return float(np.sqrt(np.mean((predicted - true) ** 2) / np.mean(true**2)))


def examples(features: Tensor) -> np.ndarray:
    return features.flatten(0, 1).numpy()


def classification(series: np.ndarray, labels: np.ndarray, training: int) -> Task:
    """By the final state. The first `training` of the series (B, T) train, and the others test."""
    inputs, train = torch.from_numpy(series).double()[..., None], np.arange(training)
    by_class = train[np.argsort(labels[:training], kind="stable")]
    folds = [(np.setdiff1d(train, by_class[k::FOLDS]), by_class[k::FOLDS]) for k in range(FOLDS)]
    folds = folds[: 1 if training >= FOLDS * ENOUGH_HELD_OUT else FOLDS]
    test = train, np.arange(training, len(series))
    return Task(inputs, inputs.shape[1] - 1, labels, test, folds, inputs[:training])


def forecasting(
    train: np.ndarray, validation: np.ndarray, test: np.ndarray, lag: int, washout: int
) -> Task:
    """The state at one sample predicts the input `lag` later. Each part is (series, T + lag, U)."""
    series = np.concatenate([train, validation, test])
    inputs, targets = torch.from_numpy(series[:, :-lag]), series[:, washout + lag :]
    ends = np.cumsum([len(train), len(validation)]) * targets.shape[1]
    targets = targets.reshape(-1, series.shape[2])
    rows = np.split(np.arange(len(targets)), ends)
    return Task(
        inputs,
        washout,
        targets,
        (rows[0], rows[2]),
        [(rows[0], rows[1])],
        inputs[: len(train)],
        lag=lag,
    )


def own_series(series: np.ndarray, lag: int, washout: int, notes: Sequence[str] = ()) -> Task:
    """One unbroken series (T, U): 60% to train, 20% to validate and 20% to test, `lag` apart.

    Inputs and targets are standardised, so that no offset or unit decides the score.
    """
    train, validation, test = split_in_time(len(series), lag, washout)
    seen = series[: washout + len(train)]
    mean, std = seen.mean(0), np.where(np.ptp(seen, axis=0) > 0, seen.std(0), 1.0)
    series, scaling = (series - mean) / std, {"mean": mean.tolist(), "std": std.tolist()}
    inputs, targets = torch.from_numpy(series[None, :-lag]), series[washout + lag :]
    splits = (train, test), [(train, validation)]
    return Task(inputs, washout, targets, *splits, inputs[:, : len(seen)], scaling, notes, lag)
