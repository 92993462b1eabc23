"""A smoothing spline that learns from its samples how noisy they are, and how rough the truth is.

It is a cubic B-spline on even knots, with a penalty on third differences. The penalty's weight, and
the correlation of the noise, are those under which the samples are most likely (REML).
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import LinAlgError, cho_solve_banded, cholesky_banded
from scipy.ndimage import gaussian_filter1d

DEGREE, ORDER = 3, 3
WEIGHTS = 10 ** np.arange(-4, 9.1, 0.5)  # float64 cannot solve for much more
EVIDENCE = 12.0  # in twice the log likelihood, for a less plain explanation to be believed
FARTHEST_CORRELATED = 8  # knots
PIN = 100.0  # how much more exact a pinned point is than a sample
ADAPTATIONS = 3
CALMEST = 0.01  # the least roughness of a stretch, as a share of the mean


@dataclass(frozen=True)
class Smoothing:
    """A fitted `spline`, and the `noise` about it along each axis."""

    spline: BSpline
    noise: float
    surprise: float
    """Minus twice the log likelihood, but for a constant."""
    correlation: float
    weight: float
    stiffness: np.ndarray
    """Of each third difference, as a factor of `weight`."""


class Samples:
    """Real or complex `values` (N,) at `places` (N,), for a spline with knots `spacing` apart.

    Args:
        pinned: Rows whose values are exact.
    """

    def __init__(
        self, places: np.ndarray, values: np.ndarray, spacing: float, pinned: Sequence[int] = ()
    ) -> None:
        self.places, self.values, self.pinned = places, values, list(pinned)
        intervals = max(int(np.ptp(places) / spacing), ORDER)
        self.spacing = np.ptp(places) / intervals
        self.knots = places.min() + self.spacing * np.arange(-DEGREE, intervals + DEGREE + 1)
        self.basis = BSpline.design_matrix(places, self.knots, DEGREE, extrapolate=True)
        self.differences = sparse.eye_array(self.basis.shape[1], format="csr")
        for _ in range(ORDER):
            self.differences = self.differences[1:] - self.differences[:-1]

    def smoothed(self, correlations: Sequence[float] = (0.0,)) -> Smoothing:
        """The likeliest fit. It is stiffer on calm stretches than on lively ones.

        Args:
            correlations: Those that one sample's noise may have with the next one's.
        """
        even = np.ones(self.differences.shape[0])
        fits = [self._likeliest(correlation, even) for correlation in correlations]
        best = min(fits, key=lambda fit: fit.surprise + EVIDENCE * (fit.correlation > 0))
        for _ in range(ADAPTATIONS):
            adapted = self._likeliest(best.correlation, self._stiffness_for(best))
            if adapted.surprise > best.surprise - EVIDENCE:
                break
            best = adapted
        return best

    def rising(self, fit: Smoothing, level: np.ndarray) -> BSpline:
        """The fit again, but never falling, and constant over the `level` knot intervals."""
        tied = np.convolve(level, np.ones(DEGREE)) > 0  # each coefficient to the next one
        while True:
            groups = np.append(0, np.cumsum(~tied))
            sharing = sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
            (fit,) = self._fits(fit.correlation, fit.stiffness, [fit.weight], sharing)
            falling = np.diff(fit.spline.c) < 0
            if not falling.any():
                return fit.spline
            tied |= falling

    def _stiffness_for(self, fit: Smoothing) -> np.ndarray:
        density = len(self.places) / len(fit.stiffness)
        reach = max((fit.weight / density) ** (1 / (2 * ORDER)), 1.0)  # in knots
        roughness = gaussian_filter1d(np.abs(self.differences @ fit.spline.c) ** 2, 3 * reach)
        stiffness = 1 / (roughness + CALMEST * roughness.mean() + 1e-30)
        return stiffness / stiffness.max()

    def _likeliest(self, correlation: float, stiffness: np.ndarray) -> Smoothing:
        each_alone = sparse.eye_array(self.basis.shape[1], format="csr")
        fits = self._fits(correlation, stiffness, WEIGHTS.tolist(), each_alone)
        return min(fits, key=lambda fit: fit.surprise)

    def _whitening(self, correlation: float) -> sparse.csr_array:
        """The matrix that makes the samples' noise independent, and of one size."""
        carried = correlation * (np.abs(np.diff(self.places)) < FARTHEST_CORRELATED * self.spacing)
        carried = np.append(0, carried)
        carried[self.pinned] = 0
        scale = 1 / np.sqrt(1 - carried**2)
        scale[self.pinned] = PIN
        return sparse.diags_array([scale, -(scale * carried)[1:]], offsets=[0, -1], format="csr")

    def _fits(
        self,
        correlation: float,
        stiffness: np.ndarray,
        weights: Sequence[float],
        sharing: sparse.csr_array,
    ) -> Iterator[Smoothing]:
        """One for each weight. `sharing` gives the coefficients from the free ones."""
        whitening = self._whitening(correlation)
        basis, values = whitening @ self.basis @ sharing, whitening @ self.values
        rough = sparse.diags_array(np.sqrt(stiffness)) @ self.differences @ sharing
        closeness, roughness = _bands(basis.T @ basis, rough.T @ rough)
        axes, freedom = 1 + np.iscomplexobj(values), len(values) - ORDER
        for weight in weights:
            with suppress(LinAlgError):
                factor = cholesky_banded(closeness + weight * roughness, lower=True)
                free = np.zeros(basis.shape[1], values.dtype)
                for _ in range(2):  # the second pass takes out the rounding errors of the first
                    pull = basis.T @ (values - basis @ free) - weight * (rough.T @ (rough @ free))
                    free += cho_solve_banded((factor, True), pull)
                squares = _squares(values - basis @ free) + weight * _squares(rough @ free) + 1e-30
                volume = 2 * (np.log(factor[0]).sum() - np.log(whitening.diagonal()).sum())
                volume -= np.log(weight * stiffness).sum()
                yield Smoothing(
                    BSpline(self.knots, sharing @ free, DEGREE),
                    np.sqrt(squares / (axes * freedom)),
                    axes * (freedom * np.log(squares) + volume),
                    correlation,
                    weight,
                    stiffness,
                )


def _bands(*matrices: sparse.csr_array) -> list[np.ndarray]:
    """Of symmetric matrices: the diagonal, and as many below it as any of them fills."""
    count = 1 + max(np.subtract(*matrix.nonzero()).max(initial=0) for matrix in matrices)
    return [np.stack([np.pad(m.diagonal(k), (0, k)) for k in range(count)]) for m in matrices]


def _squares(values: np.ndarray) -> float:
    return float(np.vdot(values, values).real)
