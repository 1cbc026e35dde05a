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
    plural_forms: str | None = None
    """The target language's, as gettext writes them."""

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


def language_parts(code: str | None) -> tuple[str, str]:
    """fr and ca for fr_CA or FR-ca."""
    base, _, region = (code or "").lower().replace("_", "-").replace("@", "-").partition("-")
    return base, region


def base_language(name: str | None) -> str | None:
    """Of a column's name, if that is a code of two letters. Three may as well be src or tgt."""
    base = language_parts(name)[0]
    return base if len(base) == 2 and base.isascii() and base.isalpha() else None


def format_of(suffix: str) -> type[Bilingual]:
    from seqflow.jobs.translator.gettext_files import Po
    from seqflow.jobs.translator.xml_files import Tmx, Xliff

    return Po if suffix in (".po", ".pot") else Tmx if suffix == ".tmx" else Xliff
