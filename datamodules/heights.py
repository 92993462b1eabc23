"""Reads a user's height map, for a scene that has no means to."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from ..core.errors import UserError, require
from ..core.files import decode

LONGEST_SIDE = 2049
LARGEST_FILE = 1 << 27
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WHITE = {"I;16": 65535, "I;16B": 65535, "I": 1, "F": 1}
"""By an image's mode. One of 32 bits holds heights, and any other is read as 8 bits of grey."""


def read_heights(file: Path) -> np.ndarray:
    """Its rows as they are seen, the top one first. In an image, black is 0 and white is 1."""
    require(file.is_file(), f"The height map {file} does not exist. Check the path.")
    require(file.stat().st_size <= LARGEST_FILE, f"{file} is over 128 MB. Crop it.")
    suffix = file.suffix.lower()
    read = _text if suffix in TEXT_SUFFIXES else _array if suffix == ".npy" else _image
    heights = read(file)
    _check_size(file, heights.shape)
    for row, column in np.argwhere(~np.isfinite(heights))[:1] + 1:
        raise UserError(f"{file} has no height in row {row}, column {column}. Fill it in.")
    return heights


def _check_size(file: Path, shape: tuple[int, ...]) -> None:
    require(
        len(shape) == 2 and 2 <= min(shape) <= max(shape) <= LONGEST_SIDE,
        f"{file} has the shape {shape}. Give a grid of 2 to {LONGEST_SIDE:,} heights each way.",
    )


def _image(file: Path) -> np.ndarray:
    try:
        with Image.open(file) as image:
            _check_size(file, image.size[::-1])
            if image.mode in WHITE:
                return np.asarray(image, float) / WHITE[image.mode]
            colours = np.asarray(image.convert("RGB"), float)
    except (UnidentifiedImageError, Image.DecompressionBombError, OSError) as error:
        raise UserError(
            f"{file} cannot be read: {error}. Save it as a grey PNG, as CSV, or with numpy.save."
        ) from None
    require(
        np.ptp(colours, axis=-1).max() <= 8,
        f"{file} is in colour, which does not say how high a place is. Export it in grey.",
    )
    return colours.mean(-1) / 255


def _array(file: Path) -> np.ndarray:
    try:
        return np.load(file).astype(float, casting="same_kind")
    except (ValueError, TypeError, EOFError, AttributeError) as error:
        raise UserError(f"{file} cannot be read: {error}. Save numbers with numpy.save.") from None


def _text(file: Path) -> np.ndarray:
    """Where semicolons or tabs part the cells, a comma is a decimal mark."""
    text = re.sub(r'(?m)^# .*|"', "", decode(file.read_bytes(), file))  # #N/A is no comment
    rows: list[list[float]] = []
    separator = next((mark for mark in ";\t," if mark in text), None)
    for number, line in enumerate(text.splitlines(), start=1):
        line = line.rstrip(f" {separator or ''}")
        try:
            row = [float(cell.replace(",", ".")) for cell in line.split(separator) if line]
        except ValueError as error:
            raise UserError(
                f"{file}, line {number}: {error}. Give heights alone, with no header or gap."
            ) from None
        require(
            not (row and rows) or len(row) == len(rows[0]),
            f"{file}, line {number} has another number of heights than the first. Fill it up.",
        )
        rows += [row] if row else []
    return np.array(rows)
