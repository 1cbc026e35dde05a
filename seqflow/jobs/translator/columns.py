"""Which columns of a table are the two sides."""

import re
import shlex
from pathlib import Path
from typing import Any

from seqflow.base.errors import InputError
from seqflow.jobs.translator.config import PairColumns
from seqflow.sources.headers import is_number_or_date, name_key
from seqflow.sources.table_files import read_table
from seqflow.sources.tables import Table

_SIDE_WORDS = {"source": "source|src|input|from|original", "target": "target|tgt|trg|output|to|translation|reference"}
_LANGUAGES = (
    "en|fr|de|es|it|pt|nl|ru|zh|ja|ko|english|french|german|spanish|italian|portuguese|dutch|russian|chinese|"
    "japanese|korean|arabic|hindi|français|anglais|deutsch|englisch|español|latin|cyrillic|name|text|中文|英文|日本語|英語"
)
_HEADING = re.compile(rf"\b({_LANGUAGES}|{'|'.join(_SIDE_WORDS.values())})\b")


def read_pair_table(files: list[Path], columns: PairColumns, like: dict[str, Any]) -> Table:
    """Both sides are free text, so a header shows less by its shape than by naming languages or sides."""
    named = [name for name in (columns.source, columns.target, like.get("source"), like.get("target")) if name]
    table = read_table(files, columns, named)
    if columns.header == "auto" and table.rows:
        first = [name_key(str(cell or "")) for cell in (table.names if table.has_header else table.rows[0])]
        hits = sum(bool(_HEADING.search(cell)) and len(cell.split()) <= 3 and cell[-1] not in ".!?" for cell in first)
        is_a_pair = len(set(filter(None, first))) == 1 < len(first) or table.skipped["above the header"] > 2
        if table.has_header and is_a_pair:  # a glossary has words such as "question" and "source"
            table = read_table(files, columns.model_copy(update={"header": "no"}))
        elif not table.has_header and hits >= 2 and not is_a_pair:
            table = read_table(files, columns.model_copy(update={"header": "yes"}), first)
    return _unnested(table)


def _unnested(table: Table) -> Table:
    """Data sets often keep a pair as {"translation": {"en": ..., "fr": ...}}."""
    for place, cell in enumerate(table.rows[0] if table.rows else []):
        if isinstance(cell, dict):
            return Table.of_records(table.source, [row[place] or {} for row in table.rows], table.places)
    return table


def own_name(name: str | None) -> str | None:
    """None for a column that has only its number, which says nothing of another file."""
    return None if name is None or re.fullmatch(r"(column )?\d+", name) else name


def sentence_columns(table: Table, least_variety: float = 0.1) -> list[int]:
    """Those that could be a side: no ids, dates, labels or credits."""
    rows, found = table.rows[:: len(table.rows) // 500 + 1], []
    for place in range(table.declared_width):
        cells = [cell for row in rows if (cell := str(row[place] or "").strip())]
        is_number = sum(map(is_number_or_date, cells)) > 0.8 * len(cells)
        if len(set(cells)) > len(rows) * least_variety and not (is_number or _is_id(table, place)):
            found.append(place)
    return found


def _is_id(table: Table, place: int) -> bool:
    """Or a credit. The heading alone could be Indonesian's code."""
    if all(re.match("CC[- 0]|https?:", str(row[place])) for row in table.rows[:50] if row[place]):
        return True
    is_spaced = any(" " in str(row[place]).strip() for row in table.rows[:50])
    return name_key(table.names[place]).split()[-1:] == ["id"] and not is_spaced


def pair_columns(table: Table, columns: PairColumns, like: dict[str, Any]) -> list[int]:
    """`like` holds the training table's columns, which are used where this table has them too."""
    is_two = table.declared_width == 2
    candidates = [place for place in (0, 1) if not _is_id(table, place)] if is_two else sentence_columns(table)
    places: list[int | None] = []
    for side, words in _SIDE_WORDS.items():
        trained_on = table.find(own_name(like.get(side)) or "")
        telling = [place for place in candidates if re.search(rf"\b({words})\b", name_key(table.names[place]))]
        if name := getattr(columns, side):
            places.append(table.require(name, f"--{side}"))
        else:
            places.append(trained_on if trained_on is not None else telling[0] if len(telling) == 1 else None)
    if places[0] is not None and places[0] == places[1]:
        if bool(columns.source) == bool(columns.target):
            raise InputError(f"One column of {table.source} would be both sides. Name two with --source and --target.")
        places[bool(columns.source)] = None
    free = [place for place in candidates if place not in places]
    if len(free) == places.count(None):
        for index, side in enumerate(_SIDE_WORDS):
            if places[index] is None:
                places[index] = place = free.pop(0)
                _refuse_other_language(table, place, side, own_name(like.get(side)))
    if None not in places:
        return [place for place in places if place is not None]
    if len(candidates) < 2:
        raise InputError(
            f"{table.source} does not have two columns of text. {table.listing()}\n"
            "If it has one sentence a line, name the file of their translations with --target-file."
        )
    source, target = (shlex.quote(table.titles[place]) for place in candidates[:2])
    raise InputError(
        f"{table.source} has {len(candidates)} columns of text. {table.listing()}\n"
        f"Choose two, for example: --source {source} --target {target}"
    )


def _refuse_other_language(table: Table, place: int, side: str, trained_on: str | None) -> None:
    names = [name_key(name or "") for name in (table.names[place], trained_on)]
    if all(re.fullmatch("[a-z]{2}", name) for name in names) and names[0] != names[1]:
        raise InputError(
            f'{table.source} has no column "{trained_on}", which was the {side} in training. {table.listing()}\n'
            f"If another is the same, rename it, or name it with --{side}."
        )


def source_column(table: Table, named: str | None, trained_on: str | None) -> int:
    """What to translate in a table that may have no targets."""
    if named:
        return table.require(named, "--source")
    for name in filter(None, (own_name(trained_on), "source", "text")):
        if (place := table.find(name)) is not None:
            return place
    candidates = [0] if len(table.names) == 1 else sentence_columns(table, least_variety=0)
    # Bare pairs have tabs. Commas may as well be the sentences' own.
    if len(candidates) == 1 or (candidates and not table.has_header and table.separator == "\t"):
        return candidates[0]
    raise InputError(
        f"Which column of {table.source} is to be translated? {table.listing()}\n"
        "Name it with --source. If each whole line is a text, save the file as .txt."
    )
