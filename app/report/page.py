"""What a page is made of, and how it reaches its files, the terminal and W&B."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from ...core.files import plain, write_json, write_text
from ...core.studies import flatten
from ...core.tracking import Tracker
from . import plots
from .text import Table, format_table


class Picture(NamedTuple):
    key: str
    """Its name in W&B."""
    caption: str
    frames: list[Image.Image]
    frame_ms: int = 0

    @classmethod
    def of(cls, key: str, caption: str, figure: Figure) -> "Picture":
        return cls(key, caption, [plots.to_image(figure)])

    @property
    def url(self) -> str:
        media_type, content = plots.encode(self.frames, self.frame_ms)
        return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


class Details(NamedTuple):
    """Blocks that fold away under a title."""

    title: str
    blocks: Sequence["Block"]
    open: bool = False


class Link(NamedTuple):
    """To a file, by its path from the page's folder."""

    path: str


Block = str | Table | Picture | Details | Link | dict[str, Any]
"""A string is a note. A dict is a list of terms, each with a text or a list of links."""


@dataclass
class Section:
    """All that one subject adds to a report. Without blocks it does not appear on the page."""

    title: str = ""
    blocks: list[Block] = field(default_factory=list)
    keys: dict[str, Any] = field(default_factory=dict)
    """Of the JSON file. A list of entries also becomes a table in W&B."""
    printed: dict[str, Table] = field(default_factory=dict)
    """The tables for the terminal, by their titles."""
    remarks: list[str] = field(default_factory=list)
    """They join the verdict's reasons."""
    metrics: dict[str, float] = field(default_factory=dict)
    """For W&B."""


class Banner(NamedTuple):
    """The box that heads a page. `level` gives it its colour."""

    headline: str
    reasons: Sequence[str] = ()
    question: str = ""
    level: str = ""


def render(title: str, sections: Sequence[Section], banner: Banner | None = None) -> str:
    """A self-contained HTML page, in which all text is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["kind"] = lambda block: type(block).__name__
    template = environment.get_template("page.html")
    return template.render(title=title, sections=sections, banner=banner)


def publish(
    page: Path,
    title: str,
    sections: Sequence[Section],
    tracker: Tracker,
    banner: Banner | None = None,
) -> None:
    """Write the page and the JSON file beside it, log to W&B, and print a summary."""
    content = plain({key: value for each in sections for key, value in each.keys.items()})
    write_json(page.with_suffix(".json"), content)
    write_text(page, render(title, sections, banner))

    tables = {
        name: [flatten({k: v for k, v in row.items() if k != "per_episode"}) for row in rows]
        for name, rows in content.items()
        if isinstance(rows, list)
    }
    metrics = {name: value for each in sections for name, value in each.metrics.items()}
    images = {p.key: p.frames[-1] for each in sections for p in _pictures(each.blocks)}
    tracker.log_results(metrics, tables, images)

    if banner:
        print("", banner.headline, *(f"- {reason}" for reason in banner.reasons), sep="\n")
    for section in sections:
        for heading, table in section.printed.items():
            print(f"\n{heading}\n{format_table(*table)}")
    print(f"\n{page.stem.capitalize()}: {page}")


def _pictures(blocks: Sequence[Block]) -> Iterator[Picture]:
    for block in blocks:
        if isinstance(block, Details):
            yield from _pictures(block.blocks)
        elif isinstance(block, Picture):
            yield block
