"""Which files, and which of their rows, the command line gives to each split."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from ...core.errors import require
from .formats import log_files

ROWS = re.compile(r"(.+)@(\d*):(\d*)")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass
class Selection:
    path: Path
    name: str = ""
    """The path from the folder that all logs share, so that it says nothing of this machine."""
    wanted: list[tuple[str, slice]] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return all(rows == slice(None) for _, rows in self.wanted)

    def blocks(self, rows: int) -> list[tuple[str, range]]:
        """Each split's rows. What is named for validation or test leaves training."""
        for _, part in self.wanted:
            require(
                (part.start or 0) < (rows if part.stop is None else part.stop) <= rows,
                f"{self.name} has {rows} rows, so @{part.start or 0}:{part.stop or ''} is not "
                "within it. Rows count from 0, without the header, and STOP is left out.",
            )
        blocks = list(dict.fromkeys((split, range(rows)[part]) for split, part in self.wanted))
        held_out = [block for block in blocks if block[0] != "train"]
        for (first, a), (second, b) in combinations(blocks, 2):
            require(
                max(a.start, b.start) >= min(a.stop, b.stop) or [first, second].count("train") == 1,
                f"{self.name} has rows that are named twice, for {first} and for {second}. "
                "Name each row once, with LOG@START:STOP.",
            )
        train = [block for split, block in blocks if split == "train"]
        for _, cut in held_out:
            before = [range(block.start, min(block.stop, cut.start)) for block in train]
            after = [range(max(block.start, cut.stop), block.stop) for block in train]
            train = [block for block in before + after if block]
        return sorted([("train", block) for block in train] + held_out, key=lambda b: b[1].start)


def select(arguments: Mapping[str, Sequence[str]]) -> list[Selection]:
    """From each split's LOG arguments. Sorted by name, with run_2 before run_10."""
    found: dict[Path, Selection] = {}
    for split, texts in arguments.items():
        for text in texts:
            path, rows = _parse(text)
            for file, own_split in shards(path).items() or [(path, split)]:
                selection = found.setdefault(file.resolve(), Selection(file))
                selection.wanted.append((own_split if split == "train" else split, rows))
    shared = os.path.commonpath([selection.path.parent for selection in found.values()])
    for selection in found.values():
        selection.name = selection.path.relative_to(shared).as_posix()
    return sorted(found.values(), key=lambda s: re.sub(r"\d+", lambda n: n[0].zfill(24), s.name))


def _parse(text: str) -> tuple[Path, slice]:
    rows, match = slice(None), ROWS.fullmatch(text)
    if match and not Path(text).exists():
        text, rows = match[1], slice(*(int(end) if end else None for end in match.groups()[1:]))
    path = Path(text).expanduser()
    require(path.exists(), f"{text} does not exist. A log is a file, a folder or LOG@START:STOP.")
    return path.absolute().parent.resolve() / path.name if path.is_file() else path.resolve(), rows


def shards(path: Path) -> dict[Path, str]:
    """The files and splits of a LeRobot dataset, or of one with train/ and val/ folders."""
    if (path / "meta" / "info.json").is_file():
        return dict.fromkeys(sorted((path / "data").rglob("*.parquet")), "train")
    if not (path / "train").is_dir():
        return {}
    folders = [folder for folder in path.iterdir() if folder.name in SPLIT_NAMES]
    return {file: SPLIT_NAMES[folder.name] for folder in folders for file in log_files(folder)}
