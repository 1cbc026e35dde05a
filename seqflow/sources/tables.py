"""A table in memory. Every cell reads as the text that the user wrote: "NA" is a word, and 5 is not 5.0."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from seqflow.base.errors import InputError, did_you_mean
from seqflow.sources.headers import name_key

MAX_COLUMNS, MAX_TABLE_BYTES = 2000, 2 * 10**9
TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson", ".json"}


def limit_columns(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{name} has {count:,} columns; the limit is {MAX_COLUMNS:,}. Keep only those that you need.")


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, list) and not value) or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list):
        return as_text(value[0]) if len(value) == 1 else json.dumps(value, ensure_ascii=False, default=str)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass
class Table:
    source: str
    names: list[str]
    """As written. A column without one has ""."""
    rows: list[list[Any]]
    """Of equal length, blank ones included, with the types that the file gave."""
    places: list[str]
    """Where each row is, for messages."""
    declared_width: int
    """Cells past this many belong to no column: a row has them if its text holds an unquoted separator."""
    separator: str = ","
    has_header: bool = True
    skipped: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of_records(
        cls, source: str, records: Sequence[dict[Any, Any]], places: list[str] | None = None, names: Sequence[str] = ()
    ) -> Self:
        names = names or list(dict.fromkeys(name for record in records for name in record))
        limit_columns(source, len(names))
        rows = [[record.get(name) for name in names] for record in records]
        places = places or [f"row {number}" for number in range(1, len(rows) + 1)]
        return cls(source, list(map(str, names)), rows, places, len(names))

    @property
    def titles(self) -> list[str]:
        """Each column's name, or else its number."""
        return [name.strip() or f"column {place}" for place, name in enumerate(self.names, start=1)]

    def find(self, wanted: str) -> int | None:
        """A column by its name, or by its number from 1."""
        titles = self.titles
        exact = [place for place, title in enumerate(titles) if title == wanted]
        found = exact or [place for place, title in enumerate(titles) if name_key(title) == name_key(wanted)]
        if len(found) > 1:
            numbers = " and ".join(str(place + 1) for place in found)
            raise InputError(f'In {self.source}, columns {numbers} are all called "{wanted}". Name one by its number.')
        if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(titles):
            return int(wanted) - 1
        return found[0] if found else None

    def require(self, wanted: str, option: str) -> int:
        if (place := self.find(wanted)) is None:
            raise InputError(
                f'{self.source} has no column "{wanted}".{did_you_mean(wanted, self.titles)} {self.listing()}\n'
                f"Choose one with {option}."
            )
        return place

    def overflow(self, place: str, content: str) -> InputError:
        """For a row in which a text or a number holds an unquoted separator."""
        return InputError(
            f"{self.source}, {place}, has more cells than the table has columns ({self.declared_width}).\n"
            f"Put quotes around a {content} that holds {self.separator!r}."
        )

    def listing(self) -> str:
        shown = ", ".join(f'"{title[:40]}"' for title in self.titles[:20])
        return f"Its columns are {shown}{' and more' * (len(self.names) > 20)}."

    def column(self, place: int) -> list[str]:
        return [as_text(row[place]) for row in self.rows]
