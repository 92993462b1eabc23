"""Reads the points of a GPX file's track or route."""

from datetime import UTC
from pathlib import Path

import gpxpy
import numpy as np
from charset_normalizer import from_bytes
from gpxpy.gpx import GPXException

from ...core.errors import UserError, require
from ..logs.single import LARGEST_FILE


def is_gpx(file: Path) -> bool:
    """By its name, or by how it begins."""
    with file.open("rb") as stream:
        return file.suffix.lower() == ".gpx" or b"<gpx" in stream.read(4096)


def read_gpx(file: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """Latitudes and longitudes in degrees, elevations in m or NaN, and any times in s from 0.

    A track comes before a route, and that before loose waypoints. A track's segments are joined.
    """
    require(file.stat().st_size <= LARGEST_FILE, f"{file} is over 100 MB. Thin it out.")
    try:
        gpx = gpxpy.parse(str(from_bytes(file.read_bytes()).best() or "").strip())
    except (GPXException, ValueError) as error:
        raise UserError(f"{file} is not valid GPX: {error}. Export it again.") from None
    tracks = [[point for part in track.segments for point in part.points] for track in gpx.tracks]
    routes = [route.points for route in gpx.routes]
    found: list = [*filter(None, tracks)] or [*filter(None, routes)] or [gpx.waypoints]
    require(
        len(found) == 1,
        f"{file} holds {len(found)} {'tracks' if any(tracks) else 'routes'}. "
        "Save each in a file of its own.",
    )
    (points,) = found
    latitudes, longitudes = np.reshape([(p.latitude, p.longitude) for p in points], (-1, 2)).T
    elevations = np.array([point.elevation for point in points], dtype=float)
    # The times of a route or of waypoints say when someone drew them.
    if not any(tracks) or not any(point.time for point in points):
        return latitudes, longitudes, elevations, None
    for number in (n for n, point in enumerate(points, 1) if not point.time):
        raise UserError(f"{file}, point {number} has no valid time. Give all points one, or none.")
    stamps = [point.time.replace(tzinfo=point.time.tzinfo or UTC) for point in points]
    times = np.array([(stamp - stamps[0]).total_seconds() for stamp in stamps])
    for row in np.flatnonzero(np.diff(times) <= 0)[:1]:
        raise UserError(
            f"{file}, point {row + 2}: time does not advance. Mend it, or export the track "
            "without times."
        )
    return latitudes, longitudes, elevations, times
