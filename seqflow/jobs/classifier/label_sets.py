"""Reading several labels a text: from lists, from cells with a separator, or from a 0/1 column a label."""

import json
import re
from collections.abc import Iterable
from typing import Any

from seqflow.base.errors import InputError
from seqflow.jobs.classifier.labels import label_key, quoted
from seqflow.sources.numbers import SPREADSHEET_ERRORS
from seqflow.sources.tables import Table, as_text

LabelSets = list[list[str] | None]
"""None for a row that has not been labelled. An empty list says that no label applies."""

_MARKS = "|;,"
_SPELT_OUT = {"space": " ", "tab": "\t"}
_YES, _NO = {"1", "1.0", "true", "yes", "y", "x"}, {"0", "0.0", "false", "no", "n"}
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def flag_places(table: Table, named: str | None, taken: set[int]) -> list[int]:
    """The 0/1 columns: those named with commas between, or else all. None of them, if one column has the labels."""
    if any(table.find(name) is not None for name in ([named] if named else ["label", "labels"])):
        return []
    if named:
        return [table.require(name.strip(), "--label") for name in named.split(",")] if "," in named else []
    cells = {place: set(_flags(table, place)) - {""} for place in range(table.declared_width) if place not in taken}
    places = [place for place, own in cells.items() if own and own <= _YES | _NO]
    return places if len(places) > 1 else []


def refuse_rival_column(table: Table, flags: list[int], taken: set[int]) -> None:
    """Yes-or-no columns may only describe the rows, beside a column that lists their labels."""
    for place in sorted(set(range(table.declared_width)) - {*flags, *taken}):
        cells = [_as_list(row[place]) or re.split(f"[{_MARKS}]", as_text(row[place])) for row in table.rows]
        parts = [part.strip() for cell in cells for part in cell]
        if sum(len(cell) > 1 for cell in cells) > len(cells) / 20 and len(set(parts)) < len(parts) / 5:
            title, names = table.titles[place], [table.titles[flag] for flag in flags]
            raise InputError(
                f'In {table.source}, the labels could be in "{title}", or be the columns {quoted(names)}.\n'
                f"Choose with --label, for example: --label {title} or --label {','.join(names[:3])}"
            )


def sets_in_flags(table: Table, places: list[int]) -> LabelSets:
    names, rows = (
        [table.titles[place] for place in places],
        list(zip(*(_flags(table, at) for at in places), strict=True)),
    )
    for row, where in zip(rows, table.places, strict=True):
        for name, cell in zip(names, row, strict=True):
            if cell and cell not in _YES and cell not in _NO:
                raise InputError(f'{table.source}, {where}, has "{cell[:40]}" in column "{name}". Write 0 or 1.')
    # Where no is written out, a row of blanks has yet to be labelled.
    says_no = any(cell in _NO for row in rows for cell in row)
    return [
        [name for name, cell in zip(names, row, strict=True) if cell in _YES] if any(row) or not says_no else None
        for row in rows
    ]


def sets_in_column(table: Table, place: int, separator: str | None) -> tuple[LabelSets, str | None]:
    """Also the separator, as it was given or worked out."""
    cells, lists = table.column(place), [_as_list(row[place]) for row in table.rows]
    listed = [own for own in lists if own is not None]
    if len({len(own) for own in listed}) == 1 and len(listed[0]) > 2 and set().union(*listed) <= {"0", "1"}:
        raise InputError(
            f'Column "{table.titles[place]}" of {table.source} has lists of 0 and 1, which name no label.\n'
            "List the labels' names, or give each label a column."
        )
    if not separator and not any(listed):
        separator = _separator({cell.strip() for cell in cells}, table.source)
    mark = _SPELT_OUT.get(separator or "", separator)
    return [
        _tidy(cell.split(mark) if mark else [cell]) or None if own is None else _tidy(own)
        for cell, own in zip(cells, lists, strict=True)
    ], separator


def _flags(table: Table, place: int) -> list[str]:
    return [cell.strip().lower() for cell in table.column(place)]


def _tidy(labels: Iterable[str]) -> list[str]:
    return [own for label in labels if (own := label.strip()) and own.lower() not in SPREADSHEET_ERRORS]


def _as_list(cell: Any) -> list[str] | None:
    """A list, or one written out as JSON, Python or NumPy would."""
    if isinstance(cell, str) and (text := cell.strip()).startswith("[") and text.endswith("]"):
        try:
            cell = json.loads(text)
        except (ValueError, RecursionError):
            inside = text[1:-1]
            in_quotes = [single or double for single, double in _QUOTED.findall(inside)]
            cell = in_quotes or inside.split(None if re.fullmatch(r"[\d\s]+", inside) else ",")
    return list(map(as_text, cell)) if isinstance(cell, list) else None


def _separator(cells: set[str], source: str) -> str | None:
    def parts(labels: set[str], mark: str) -> set[str]:
        return {label_key(part) for label in labels for part in label.split(mark)} - {""}

    def joins_labels(labels: set[str], mark: str) -> bool:
        """Whether most of what it stands between are labels by themselves too."""
        joined = parts({label for label in labels if mark in label}, mark)
        return len(joined & set(map(label_key, labels))) > len(joined) / 2

    marks = [mark for mark in _MARKS if any(mark in cell for cell in cells)]
    if not marks:
        return next((mark for mark in "/+ " if joins_labels(cells, mark)), None)
    # A comma may be part of a name, as in "Shipping, late|Billing".
    if any(joins_labels(parts(cells, marks[0]), other) for other in marks[1:]):
        raise InputError(
            f"In {source}, labels could be separated by {' or '.join(map(repr, marks))}.\n"
            f"Use one throughout, and name it, for example: --label-separator '{marks[0]}'"
        )
    return marks[0]
