"""Writing the report: one HTML file that needs nothing else to open."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from seqflow import __version__
from seqflow.report.blocks import Picture, Section, Table

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent, encoding="utf-8"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass
class Contents:
    lead: str
    """The finding, in a plain sentence."""
    notes: list[str]
    """What the reader should know before trusting it."""
    sections: list[Section]


def settings_section(settings: dict[str, Any]) -> Section:
    rows = [[name, str(value)] for name, value in settings.items() if value not in (None, [], {})]
    return Section("Settings", [Table(["setting", "value"], rows, numeric=False)])


def render(title: str, contents: Contents) -> str:
    return _TEMPLATES.get_template("page.html").render(title=title, version=__version__, **vars(contents))


def write_report(folder: Path, title: str, contents: Contents) -> None:
    """Write report.html, and each picture as a file of its own too."""
    (folder / "report.html").write_text(render(title, contents), encoding="utf-8")
    for section in contents.sections:
        for picture in section.blocks:
            if isinstance(picture, Picture):
                (folder / f"{picture.name}.svg").write_text(picture.svg, encoding="utf-8")
