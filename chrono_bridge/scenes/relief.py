"""Heights of the ground, as (x, y) arrays over a square `axis` by `axis`. All lengths are in m."""

import math

import numpy as np

STEEPEST_START = 8.0  # degrees; a vehicle is set down level, and its brakes must hold it
LEVEL_START = 3.0
TRIED_STARTS = 1000


def centred_axis(size: float, grid: float) -> np.ndarray:
    return grid * np.arange(-(size // (2 * grid)), size // (2 * grid) + 1)


def random_field(axis: np.ndarray, wavelengths: tuple[float, float], seed: int) -> np.ndarray:
    """Isotropic, Gaussian and periodic. Along a line its power falls with the square of frequency,
    as that of a road does."""
    if not 0 < 2 * (axis[1] - axis[0]) <= wavelengths[0] < min(wavelengths[1], np.ptp(axis)):
        raise ValueError("the wavelengths must rise, from twice the grid to at most the size")
    frequencies = np.fft.fftfreq(len(axis), axis[1] - axis[0])
    radial = np.hypot(frequencies[:, None], frequencies)
    band = (radial >= 1 / wavelengths[1]) & (radial <= 1 / wavelengths[0])
    noise = np.fft.fft2(np.random.default_rng(seed).standard_normal(radial.shape))
    return np.fft.ifft2(noise * band * np.where(band, radial, 1) ** -1.5).real


def bumps(axis: np.ndarray, wavelengths: tuple[float, float], seed: int) -> np.ndarray:
    """Level at the origin, and with a peak of 1."""
    rising = np.clip((np.hypot(axis[:, None], axis) - 4) / 8, 0, 1)  # from 4 m to 12 m out
    heights = random_field(axis, wavelengths, seed) * (rising**2 * (3 - 2 * rising))
    return heights / np.abs(heights).max()


def hills(
    axis: np.ndarray, wavelengths: tuple[float, float], steepest: float, seed: int
) -> np.ndarray:
    """Their steepest slope has so many degrees, and the origin is a nearly level place."""
    heights = _with_even_flanks(random_field(axis, wavelengths, seed))
    slopes = abs(_gradient(heights)) / (axis[1] - axis[0])
    scale = _rise(steepest) / slopes.max()
    level = np.argwhere(scale * slopes <= max(_rise(LEVEL_START), scale * slopes.min()))
    start = tuple(np.random.default_rng(seed).choice(level))
    return np.roll(scale * (heights - heights[start]), len(axis) // 2 - np.array(start), (0, 1))


def _with_even_flanks(heights: np.ndarray) -> np.ndarray:
    """A Gaussian field is seldom near its steepest. This one is, over much of each flank."""
    waves = 2j * np.pi * np.fft.fftfreq(len(heights))
    x, y = waves[:, None], waves
    laplacian = np.minimum((x**2 + y**2).real, -1e-12)
    most = 1.2 * np.median(abs(_gradient(heights)))
    for _ in range(10):  # cut the gradient down, and find the heights that fit it best
        gradient = _gradient(heights)
        gradient /= np.maximum(abs(gradient) / most, 1)
        divergence = x * np.fft.fft2(gradient.real) + y * np.fft.fft2(gradient.imag)
        heights = np.fft.ifft2(divergence / laplacian).real
    return heights


def _gradient(heights: np.ndarray) -> np.ndarray:
    """Of periodic heights, per cell, as x + iy."""
    x, y = (np.roll(heights, -1, axis) - np.roll(heights, 1, axis) for axis in (0, 1))
    return (x + 1j * y) / 2


class Survey:
    """A user's heights, as rows from the top. The lower left one is at x = y = 0."""

    def __init__(self, rows: list[list[float]], spacing: float, scale: float) -> None:
        self.heights, self.spacing = scale * np.array(rows, float)[::-1].T, spacing
        self.extent = spacing * (np.array(self.heights.shape) - 1)

    def height(self, places: np.ndarray) -> np.ndarray:
        """At places x + iy. Beyond the edge it is that of the edge."""
        last = np.array(self.heights.shape) - 1
        cell = np.clip(np.stack([places.real, places.imag], -1) / self.spacing, 0, last)
        corner = np.minimum(cell.astype(int), last - 1)
        (i, j), (u, v) = np.moveaxis(corner, -1, 0), np.moveaxis(cell - corner, -1, 0)
        near, far = ((1 - v) * self.heights[k, j] + v * self.heights[k, j + 1] for k in (i, i + 1))
        return (1 - u) * near + u * far

    def slope(self, places: np.ndarray) -> np.ndarray:
        """In degrees, over a vehicle's length."""
        x, y = (self.height(places + step) - self.height(places - step) for step in (2, 2j))
        return np.degrees(np.arctan(np.hypot(x, y) / 4))

    def holds(self, place: complex) -> bool:
        return bool(0 <= place.real <= self.extent[0] and 0 <= place.imag <= self.extent[1])

    def start(self, given: list[float] | None, seed: int) -> tuple[complex, float]:
        """A place and a heading in rad: those given, or level ground in the middle of the map."""
        if given is None:
            rng = np.random.default_rng(seed)
            places = (rng.uniform(0.2, 0.8, (TRIED_STARTS, 2)) * self.extent) @ np.array([1, 1j])
            place = places[np.maximum(self.slope(places), LEVEL_START).argmin()]
            heading = rng.uniform(-math.pi, math.pi)
        elif len(given) == 3 and self.holds(place := complex(*given[:2])):
            heading = math.radians(given[2])
        else:
            x, y = self.extent
            raise ValueError(f"start must be [x, y, degrees], within the map's {x:g} by {y:g} m")
        if (slope := self.slope(np.array(place))) > STEEPEST_START:
            raise ValueError(
                f"the ground slopes by {slope:.0f} degrees at the start, and {STEEPEST_START:g} is "
                "the most. Check spacing and scale, or give another start"
            )
        return place, heading


def _rise(degrees: float) -> float:
    return math.tan(math.radians(degrees))


def tilted(axis: np.ndarray, heights: np.ndarray, angle: float) -> np.ndarray:
    """The same ground, turned about the y axis so that it rises along x by an angle in rad."""
    cos, sin = math.cos(angle), math.sin(angle)
    level = [np.interp(axis, cos * axis - sin * line, line) for line in heights.T]
    return np.stack(level, axis=1) / cos + axis[:, None] * math.tan(angle)


def as_mesh(axis: np.ndarray, heights: np.ndarray) -> str:
    """In Wavefront's OBJ format, which Chrono reads far faster than a height map."""
    n = len(axis)
    lines = [f"v {axis[i]} {axis[j]} {z:.4f}" for (i, j), z in np.ndenumerate(heights)]
    corners = [i * n + j + 1 for i in range(n - 1) for j in range(n - 1)]
    # In order, the faces would make Bullet's search tree lopsided and slow.
    for corner in np.random.default_rng(0).permutation(corners).tolist():
        lines.append(f"f {corner} {corner + n} {corner + n + 1}")
        lines.append(f"f {corner} {corner + n + 1} {corner + 1}")
    return "\n".join(lines) + "\n"
