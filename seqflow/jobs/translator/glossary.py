"""Terms that a translation must use."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from seqflow.base.errors import InputError
from seqflow.jobs.translator.config import PairColumns
from seqflow.jobs.translator.data import read_pairs
from seqflow.jobs.translator.spans import Span, is_spaced_letter
from seqflow.sources.text import describe

MAX_TERMS = 50_000
TERMS_FILE = "glossary.json"


@dataclass
class Glossary:
    terms: dict[str, str] = field(default_factory=dict)
    """A term in lower case matches any case, and one with a capital only itself."""

    @classmethod
    def read(cls, files: list[Path], encoding: str, like: dict[str, Any]) -> Self:
        rows, terms = read_pairs(files, None, PairColumns(encoding=encoding), like)[0], dict[str, str]()
        for source, target in zip(rows["source"], rows["target"], strict=True):
            if source and terms.setdefault(source, target or source) != (target or source):
                raise InputError(
                    f'{describe(files)} has "{source}" as both "{terms[source]}" and "{target}". Keep one.'
                )
        if not terms:
            raise InputError(f"{describe(files)} has translations and no terms. Fill in its source column.")
        if len(terms) > MAX_TERMS:
            raise InputError(f"{describe(files)} has {len(terms):,} terms; the limit is {MAX_TERMS:,}.")
        return cls(terms)

    @cached_property
    def _by_start(self) -> dict[str, list[str]]:
        """Longest first, by their first two letters."""
        found = dict[str, list[str]]()
        for term in sorted(self.terms, key=len, reverse=True):
            found.setdefault(term[:2].lower(), []).append(term)
        return found

    def find(self, text: str) -> list[Span]:
        """Whole words, or those with a plural's s. Each span has the target term."""
        spans = list[Span]()
        for start in range(len(text)) if self.terms else ():
            is_inside = is_spaced_letter(text[start - 1 : start]) and is_spaced_letter(text[start])
            if not is_inside and not (spans and start < spans[-1].end):
                spans += [span for span in self._starting_at(text, start) if span][:1]
        return spans

    def _starting_at(self, text: str, start: int) -> list[Span | None]:
        keys = dict.fromkeys([text[start : start + 2].lower(), text[start].lower()])
        return [self._match(term, text, start) for key in keys for term in self._by_start.get(key, ())]

    def _match(self, term: str, text: str, start: int) -> Span | None:
        found, target = text[start : (end := start + len(term))], self.terms[term]
        if term not in (found, found.lower()):
            return None
        if is_spaced_letter(term[-1]):
            end += len(plural[0]) if (plural := re.match(r"e?s\b", text[end : end + 3])) and len(term) > 2 else 0
            if is_spaced_letter(text[end : end + 1]):
                return None
        return Span(start, end, "term", target[0].upper() + target[1:] if start == 0 and found != term else target)


def missing(terms: list[Span], translation: str) -> list[Span]:
    """A term with an ending added counts as used."""
    return [
        span
        for span in terms
        if translation.casefold().count(span.text.casefold())
        < sum(own.text.casefold() == span.text.casefold() for own in terms)
    ]
