"""Which columns of a table hold the text and the label."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from seqflow.base.errors import InputError
from seqflow.base.settings import FileReading
from seqflow.sources.headers import is_number_or_date, name_key
from seqflow.sources.table_formats import Asked, parts_of
from seqflow.sources.table_parts import PART_CHARACTERS
from seqflow.sources.tables import Table, as_text
from seqflow.sources.text import Document
from seqflow.text.segmentation import spans

_SAMPLE_ROWS = 2000
_CODE = re.compile(r"\S*[\d@/_]\S*", re.ASCII)
_DATE = re.compile(r"\d{1,4}[./-]\d{1,2}[./-]\d{1,4}")


@dataclass
class _Profile:
    place: int
    name: str
    filled: int
    distinct: int
    words: float
    """The mean number in a cell."""
    is_date: bool
    is_code: bool
    """A number, an id or an address: no text to learn from."""


def _profiles(table: Table) -> list[_Profile]:
    """Of the columns that most rows fill."""
    rows = [row for row in table.rows if any(row)]
    rows = rows[:: len(rows) // _SAMPLE_ROWS + 1]
    profiles = []
    for place, title in enumerate(table.titles[: table.declared_width]):
        cells = [cell for row in rows if (cell := as_text(row[place]).strip()[:200])]
        if cells and (table.names[place].strip() or len(cells) > len(rows) / 2):
            words = len(spans(re.sub(r"[^\w\s]", "", " ".join(cells)), "word")[0]) / len(cells)
            is_date = fmean(bool(_DATE.match(cell)) and len(cell) < 36 for cell in cells) > 0.8
            is_code = (
                fmean(is_number_or_date(cell) or bool(cell.isascii() and _CODE.fullmatch(cell)) for cell in cells) > 0.8
            )
            distinct = len({cell.casefold() for cell in cells})
            profiles.append(_Profile(place, name_key(title), len(cells), distinct, words, is_date, is_code or is_date))
    return profiles


def text_column(table: Table, taken: set[int]) -> int:
    free = [profile for profile in _profiles(table) if profile.place not in taken]
    lettered = [profile for profile in free if not profile.is_code]
    most = max((profile.distinct for profile in lettered), default=0)
    varied = [profile for profile in lettered if profile.distinct > min(most / 2, 100)]
    candidates = (
        [profile for profile in free if profile.name == "text"]
        or [profile for profile in varied if profile.words >= 2.5]
        or varied
    )
    if len(candidates) == 1:
        return candidates[0].place
    if len(table.names) == 1 and not taken:
        return 0
    raise _undecided(table, candidates, "text")


def label_column(table: Table, taken: set[int]) -> int:
    free = [profile for profile in _profiles(table) if profile.place not in taken and not profile.is_date]
    named = [profile for profile in free if profile.name in ("label", "labels")]
    repeating = [profile for profile in free if 1 < profile.distinct <= 0.6 * profile.filled]
    # A lone column is taken even if it is unfit, so that the message can say what is wrong with it.
    candidates = named or repeating or (free if len(free) == 1 else [])
    if len(candidates) == 1:
        return candidates[0].place
    raise _undecided(table, candidates, "label")


def _undecided(table: Table, candidates: list[_Profile], role: str) -> InputError:
    together = role == "text"
    advice = f"Choose {'one or more' if together else 'one'} with --{role}"
    titles = [table.titles[profile.place] for profile in candidates]
    if not titles:
        return InputError(f"No column of {table.source} looks like the {role}. {table.listing()}\n{advice}.")
    example = " ".join(map(shlex.quote, titles[: 2 if together else 1]))
    rivals = " or ".join(f'"{title}"' for title in titles[:6])
    return InputError(
        f"In {table.source}, the {role} could be {rivals}. {table.listing()}\n{advice}, for example: --{role} {example}"
    )


def texts_in(table: Table, places: list[int]) -> tuple[list[str], int]:
    """Each row's text columns together, and how many rows had to be mended.

    An unquoted separator spills the rest of a text into the unnamed columns to its right. Those are joined again.
    A spill after any other column means that the cells are out of step, which cannot be mended.
    """
    first_spare = table.declared_width
    while table.has_header and first_spare > 1 and not table.names[first_spare - 1].strip():
        first_spare -= 1
    spills = {
        row: table.separator.join(map(as_text, cells[first_spare:])).rstrip(table.separator + " ")
        for row, cells in enumerate(table.rows)
        if any(as_text(cell).strip() for cell in cells[first_spare:])
    }
    columns = {place: table.column(place) for place in places}
    # An unnamed column that many rows fill is a column in its own right.
    is_spill = first_spare == table.declared_width or len(spills) < len(table.rows) / 10
    if first_spare - 1 in columns and is_spill:
        for row, rest in spills.items():
            columns[first_spare - 1][row] += table.separator + rest
    else:
        for row in spills:
            if any(as_text(cell).strip() for cell in table.rows[row][table.declared_width :]):
                raise table.overflow(table.places[row], "text")
        spills = {}
    return ["\n".join(filter(None, cells)) for cells in zip(*columns.values(), strict=True)], len(spills)


def text_places(table: Table, named: list[str], trained_on: list[str], taken: set[int]) -> list[int]:
    """The columns that were named, or those of training if this table has any of them, or the one that fits."""
    wanted = named or (trained_on if any(table.find(name) is not None for name in trained_on) else [])
    return [table.require(name, "--text") for name in wanted] or [text_column(table, taken)]


def column_of_texts(document: Document, reading: FileReading) -> Iterator[str]:
    """A table's texts, for a job that has no use for its other columns."""
    places: list[int] = []
    for table, *_ in parts_of(document, Asked(reading, reading.text, lines=True, size=PART_CHARACTERS)):
        if table.rows:
            places = places or text_places(table, reading.text, [], set())
            yield from texts_in(table, places)[0]
