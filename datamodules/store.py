"""The episode store: `dataset.json` and one Parquet file per episode."""

import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict

from ..core.errors import UserError, check_known
from ..core.files import (
    FORMAT,
    check_format,
    damaged,
    digest,
    read_json,
    write_bytes,
    write_json,
)
from .grids import Grids, pack_grids, unpack_grids

INDEX = "dataset.json"
JOURNAL = "dataset.journal"
"""While episodes are being recorded, one line of JSON for each that the index lacks."""
RESERVED = ("episode", "time")
"""Columns of every episode's file, beside its channels."""
SPLITS = ("train", "validation", "test")

Columns = dict[str, np.ndarray]
"""One array per channel. Row t holds the state at t and the action applied from t to t + 1."""


@dataclass(frozen=True)
class Episode:
    """An episode's entry in the index."""

    id: str
    split: str
    condition: str = "default"
    family: str = ""
    seed: int = 0
    failure: str | None = None
    """Why it ended early. The rows before that moment are kept."""
    rows: int = 0
    checksum: str = ""
    crashed: bool = False
    """Whether the failure is the simulator's (an error, a hang, a NaN), and not the robot's."""


class Source(BaseModel):
    """Where a store's episodes came from. Keys that this version does not know are kept."""

    model_config = ConfigDict(extra="allow")

    actions: list[str] = []
    """The channels that are commands."""
    excerpt_of: str | None = None
    """If this is a shipped part of a dataset, the fingerprint of the whole."""
    asked_for: int = 0
    """The episodes per condition that were asked for, if it holds fewer."""

    # Recorded in a simulator
    simulator: str | None = None
    versions: dict[str, str] = {}
    """Of the scene's Python, and of each package that it imported."""

    # Imported from logs
    controls: dict[str, dict[str, float]] | None = None
    """Per action, the `low`, `high` and `rate` (per second) that the logs reach."""
    origin: dict[str, float] = {}
    """Per channel, the offset that was taken off before it was stored as float32."""
    episodes: dict[str, dict[str, Any]] = {}
    """Per episode, its `log` and its `start_s` there."""
    pose_check: dict[str, Any] = {}
    notes: list[str] = []
    accepted: list[str] = []
    """The channels that `nrd import --accept` vouched for."""
    feedthrough: bool = False
    """Whether the import moved the actions one row earlier."""

    # Replays and predictions
    warnings: list[str] = []
    paths: list[str] = []
    reading: int = 0
    """The version of the rules by which those paths were read."""
    doubles: list[str] = []
    """Columns that are kept as float64. Those that are no channel are only in some episodes."""
    predicted_from: str | None = None


@dataclass
class EpisodeStore:
    """Every recorded channel of a set of episodes, at one rate in Hz."""

    folder: Path
    rate: float
    channels: dict[str, str]
    """The unit of each channel."""
    source: Source = field(default_factory=Source)
    episodes: dict[str, Episode] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The store in `folder`. Only its index is read."""
        if not cls.exists(folder):
            raise UserError(f"{folder} holds no {INDEX}. Record episodes with `nrd collect` first.")
        try:  # before the index, which a recording may replace by one that includes it
            journal = (folder / JOURNAL).read_bytes().split(b"\n")[:-1]  # a kill may tear the last
        except FileNotFoundError:
            journal = []
        index = read_json(folder / INDEX)
        try:
            entries = [*index["episodes"], *map(json.loads, journal)]
            episodes = {entry["id"]: Episode(**entry) for entry in entries}
            source = Source.model_validate(index["source"])
            return cls(folder, index["rate"], index["channels"], source, episodes)
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(folder / INDEX, f"bad or missing field {error}") from None

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / INDEX).is_file()

    @property
    def logged(self) -> bool:
        """Whether `nrd import` made it."""
        return self.source.controls is not None

    def path(self, episode: Episode) -> Path:
        return self.folder / f"{episode.id}.parquet"

    def add(
        self,
        episode: Episode,
        columns: Mapping[str, np.ndarray],
        index: bool = True,
        maps: Grids | None = None,
    ) -> None:
        """Write an episode, then list it. With `index=False` the caller saves the index later."""
        values = {name: np.asarray(columns[name], dtype=np.float32) for name in self.channels}
        values |= {n: np.asarray(columns[n], float) for n in self.source.doubles if n in columns}
        for name, column in values.items():
            if not np.isfinite(column).all():
                raise ValueError(f"Episode {episode.id}: channel '{name}' is not finite.")
        rows = len(next(iter(values.values())))
        table = pa.table(
            {
                "episode": pa.array([episode.id] * rows, pa.string()),
                "time": np.arange(rows) / self.rate,
                **values,
            },
            metadata={"format": str(FORMAT)},
        )
        content = io.BytesIO()
        with pq.ParquetWriter(
            content,
            table.schema,
            compression="zstd",
            use_dictionary=["episode"],
            use_byte_stream_split=["time", *values],
            write_statistics=False,
        ) as writer:
            writer.write_table(table)
            if maps:  # not in the schema, which is stored twice
                writer.add_key_value_metadata({"maps": pack_grids(maps)})
        write_bytes(self.path(episode), content.getbuffer())
        self.episodes[episode.id] = replace(episode, rows=rows, checksum=_checksum(values))
        if index:
            self.save_index()

    @contextmanager
    def adding(self) -> Iterator[Callable[..., None]]:
        """Yield an `add` for many episodes: each outlasts a kill, yet costs one line of writing."""
        started = False

        def add(episode: Episode, columns: Columns, maps: Grids | None = None) -> None:
            nonlocal started
            self.add(episode, columns, not started, maps)
            started = True
            with (self.folder / JOURNAL).open("a") as journal:
                journal.write(json.dumps(asdict(self.episodes[episode.id])) + "\n")

        try:
            yield add
        finally:
            if started:
                self.save_index()

    def save_index(self) -> None:
        """Write `dataset.json`, which then lists every episode."""
        source = self.source.model_dump(exclude_defaults=True)
        index = {"rate": self.rate, "channels": self.channels, "source": source}
        write_json(self.folder / INDEX, {**index, "episodes": [asdict(e) for e in self.select()]})
        (self.folder / JOURNAL).unlink(missing_ok=True)

    def select(self, split: str | None = None, condition: str | None = None) -> list[Episode]:
        """Episodes in the order of their ids, so that the order of recording never matters."""
        return [
            episode
            for _, episode in sorted(self.episodes.items())
            if split in (None, episode.split) and condition in (None, episode.condition)
        ]

    def read(self, episode: Episode, channels: Sequence[str] | None = None) -> Columns:
        """An episode's channels, by default all of them, once they match its checksum."""
        channels = list(self.channels if channels is None else channels)
        check_known("channel", channels, self.channels, str(self.folder))
        path, episode = self.path(episode), self.episodes.get(episode.id, episode)
        try:
            with pq.ParquetFile(path) as file:
                version = (file.schema_arrow.metadata or {}).get(b"format", FORMAT)
                table = file.read(use_threads=False)
            check_format(int(version), path)
            stored = {n: table[n].to_numpy() for n in table.column_names if n not in RESERVED}
            columns = {name: stored[name] for name in channels}
        except (OSError, KeyError, ValueError, pa.ArrowException) as error:
            raise damaged(path, error) from None
        if table.num_rows != episode.rows:
            raise damaged(path, f"it has {table.num_rows} rows, and {INDEX} says {episode.rows}")
        if episode.checksum and _checksum(stored) != episode.checksum:
            raise damaged(path, f"its values do not match their checksum in {INDEX}")
        return columns

    def read_maps(self, episode: Episode) -> Grids:
        """Those that its scene gave, by their names."""
        try:
            packed = (pq.read_metadata(self.path(episode)).metadata or {}).get(b"maps")
            return unpack_grids(packed) if packed else {}
        except (OSError, ValueError, zlib.error, pa.ArrowException) as error:
            raise damaged(self.path(episode), error) from None

    def read_array(self, episode: Episode, channels: Sequence[str]) -> np.ndarray:
        """The channels side by side, as finite float32 (rows, channels)."""
        columns = self.read(episode, channels)
        array = np.stack([columns[name] for name in channels], axis=1, dtype=np.float32)
        for row, column in np.argwhere(~np.isfinite(array))[:1]:
            raise damaged(self.path(episode), f"'{channels[column]}' is not finite in row {row}")
        return array

    def fingerprint(self) -> str:
        """A checksum of all the episodes and their splits."""
        return digest([self.rate, [(e.id, e.split, e.checksum) for e in self.select()]])


def _checksum(columns: Columns) -> str:
    return digest(b"".join(column.tobytes() for column in columns.values()))


def units_of(store: EpisodeStore | None, names: Iterable[str]) -> dict[str, str]:
    """The units of some channels. They are blank for a run that was copied without its data."""
    return {name: store.channels[name] if store else "" for name in names}
