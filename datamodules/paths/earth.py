"""Between latitude and longitude on WGS 84, and metres in a plane."""

from dataclasses import dataclass

import numpy as np
from pyproj import Proj

COLUMNS = ("latitude", "longitude")


@dataclass(frozen=True)
class LocalPlane:
    """The plane about a place, given in degrees: x is east of it, and y is north."""

    latitude: float
    longitude: float

    def metres(self, latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
        """The positions of some places."""
        x, y = self._projection(longitudes, latitudes)
        return x + 1j * y

    def degrees(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The `latitude` and `longitude` of some positions."""
        longitudes, latitudes = self._projection(points.real, points.imag, inverse=True)
        return dict(zip(COLUMNS, (latitudes, longitudes), strict=True))

    @property
    def _projection(self) -> Proj:
        return Proj(proj="tmerc", lat_0=self.latitude, lon_0=self.longitude, ellps="WGS84")
