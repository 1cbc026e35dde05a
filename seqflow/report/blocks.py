"""What a report is made of. All text in these is plain, and the page escapes it."""

from dataclasses import dataclass


@dataclass
class Paragraph:
    text: str


@dataclass
class Table:
    """Columns after the first are set as numbers, unless `numeric` is off."""

    headings: list[str]
    rows: list[list[str]]
    caption: str = ""
    numeric: bool = True
    verbatim: bool = False
    """Whether the first column is users' text, to be shown space for space."""


@dataclass
class SideBySide:
    tables: list[Table]


@dataclass
class Picture:
    name: str
    svg: str
    caption: str


@dataclass
class Sample:
    caption: str
    prompt: str
    continuation: str


@dataclass
class Shaded:
    words: list[tuple[str, float]]
    """Each with its weight."""
    caption: str


Block = Paragraph | Table | SideBySide | Picture | Sample | Shaded


@dataclass
class Section:
    title: str
    blocks: list[Block]
