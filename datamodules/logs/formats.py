"""Which files are logs, and what a file seems to be if it is none."""

import re
from pathlib import Path

from ...core.errors import UserError

BAGS = (".bag", ".mcap", ".db3", ".db3.zstd", ".mcap.zstd")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")
TEXT = (".csv", ".tsv", ".txt", ".dat", ".log", ".gz", *JSON_LINES)
SUFFIXES = (*TEXT, ".npz", ".mat", ".ulg", *PARQUET, *BAGS)
PAPERS = ("readme", "license", "licence", "notes")
GIVE_A_LOG = "Give CSV, JSON lines, Parquet, .npz, .mat, a ROS bag or a ULog."
CONVERT = "Convert it to CSV or Parquet"
FOREIGN = [
    (rb'\s*\[\s*(\{\s*"|\[)', "a JSON array", "Write one object to a line, as jq -c '.[]' does"),
    (rb"\s*<(?s:.{0,1000})gpx", "a GPX track", CONVERT),
    (rb"\s*<(\?xml|!DOCTYPE|html)", "XML or HTML", CONVERT),
    (rb"\w+:(?s:.{0,4000})\n---\r?\n\w+:", "YAML, as a topic is echoed", "Echo it as CSV"),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with git lfs pull"),
    (rb"PK\x03\x04", "an Excel workbook or a ZIP archive", "Save it as CSV, or unpack it"),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", "Save it as CSV"),
    (rb"MATLAB \d\.\d MAT", "a MATLAB file", "End its name with .mat"),
    (rb"\x89HDF", "HDF5", CONVERT),
    (rb"ULog\x01", "a PX4 ULog", "End its name with .ulg"),
    (rb"\xa3\x95\x80", "an ArduPilot log", CONVERT),
    (rb"MDF {5}", "an ASAM MDF file", CONVERT),
    (rb"ARROW1", "an Arrow or Feather file", CONVERT),
    (rb"\x93NUMPY", "one NumPy array", "Save named arrays with numpy.savez"),
    (rb"\x80[\x02-\x05]", "a Python pickle", CONVERT),
    (rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ", "compressed", "Unpack it"),
    (rb"\x1f\x8b", "compressed with gzip", "End its name with .gz"),
    (rb"PAR1\x15", "Parquet", "End its name with .parquet"),
    (rb"#ROSBAG V", "a ROS 1 bag", "End its name with .bag"),
    (rb"\x89MCAP", "MCAP", "End its name with .mcap"),
    (rb"SQLite format 3", "an SQLite database", "If it is a ROS 2 bag, end its name with .db3"),
]
"""How such a file begins, what it is, and what to do."""


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(
            has_suffix(file, BAGS) for file in path.iterdir()
        )
    return has_suffix(path, BAGS)


def is_json_lines(path: Path, first_line: str) -> bool:
    """Loggers also write them to .json, .log and .txt."""
    return has_suffix(path, JSON_LINES) or bool(re.match(r'\s*\{\s*("|$)', first_line))


def is_log_file(path: Path) -> bool:
    is_paper = path.name.startswith(".") or path.stem.lower() in PAPERS
    return path.is_file() and has_suffix(path, SUFFIXES) and not is_paper


def log_files(folder: Path) -> list[Path]:
    return sorted(filter(is_log_file, folder.iterdir()))


def refuse_foreign(head: bytes, origin: str) -> None:
    """Say what a file seems to be, if its first bytes are those of a format that is not read."""
    for start, kind, fix in FOREIGN:
        if re.match(start, head.removeprefix(b"\xef\xbb\xbf")):
            raise UserError(f"{origin} seems to be {kind}, not a table of text. {fix}.")
