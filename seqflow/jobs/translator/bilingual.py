"""Files that hold sources beside their translations: gettext PO, TMX and XLIFF."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from seqflow.sources.text import Document

SUFFIXES = (".po", ".pot", ".tmx", ".xliff", ".xlf")


@dataclass
class Unit:
    source: str
    target: str
    """Empty if it has none, or only one that awaits review."""
    context: str = ""
    is_open: bool = False
    """Whether it is to be translated."""
    place: Any = None
    """Where it stands in its file."""


@dataclass
class Bilingual(ABC):
    tree: Any
    source_language: str | None
    target_language: str | None

    @classmethod
    @abstractmethod
    def read(cls, document: Document, source: str | None, target: str | None) -> Self:
        """The languages are for a file that has several."""

    @classmethod
    @abstractmethod
    def of_sources(cls, units: list[Unit], source: str | None, target: str | None) -> Self:
        """A new one, with nothing translated."""

    @abstractmethod
    def units(self) -> list[Unit]: ...

    @abstractmethod
    def fill(self, unit: Unit, translation: str) -> None:
        """And mark it for review."""

    @abstractmethod
    def save(self, path: Path) -> None: ...


def base_language(code: str | None) -> str | None:
    """fr for fr, fr_CA and FR-ca; None for what is no code."""
    base = (code or "").lower().replace("_", "-").partition("-")[0].partition("@")[0]
    return base if len(base) == 2 and base.isascii() and base.isalpha() else None


def format_of(suffix: str) -> type[Bilingual]:
    from seqflow.jobs.translator.gettext_files import Po
    from seqflow.jobs.translator.xml_files import Tmx, Xliff

    return Po if suffix in (".po", ".pot") else Tmx if suffix == ".tmx" else Xliff
