"""Writing a table in the format that its name asks for. Users' text stays text."""

import csv
import json
import re
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import date, datetime
from pathlib import Path
from typing import Any

from seqflow.base.errors import InputError
from seqflow.base.files import overwriting

WRITABLE = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")
WRITABLE_BY_BLOCKS = (".csv", ".tsv", ".parquet")
_EXCEL_CELL_CHARACTERS, _EXCEL_ROWS = 32_767, 1_048_576
# Such as -1,234.5, -1 234,5 €, +1e-05 and -01:30. Nothing here is a sum, and no date starts with a sign.
_SIGNED_NUMBER = re.compile(r"[-+] ?[$€£]?(\d+([\s']\d{3})*([.,:]\d+)*\.?|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£]?")

Rows = Iterable[list[Any]]


class Moment(str):
    """A date or a time in ISO 8601, which a workbook holds as one."""

    __slots__ = ()


def write_table(path: Path, names: list[str], rows: Rows, separator: str = ",") -> None:
    """`separator` is for .csv: the one that the user's own spreadsheet writes."""
    suffix = path.suffix.lower()
    with overwriting(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(draft, [names, *rows])
        elif suffix == ".parquet":
            _write_parquet(draft, names, list(rows))
        elif suffix == ".jsonl":
            with draft.open("w", encoding="utf-8") as file:
                records = (dict(zip(names, row, strict=True)) for row in rows)
                file.writelines(json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)
        else:
            # Excel takes a table for UTF-8 only if it starts with a byte order mark.
            with draft.open("w", encoding="utf-8-sig", newline="") as file:
                table = csv.writer(file, delimiter="\t" if suffix == ".tsv" else separator.replace("\t", ","))
                table.writerow(map(_inert, names))
                table.writerows(map(_inert, row) for row in rows)


def write_blocks(path: Path, tables: Iterable[Any]) -> None:
    """Arrow tables, one after another, so that any number of rows takes little memory."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv
    from pyarrow import parquet

    suffix, writer = path.suffix.lower(), None
    with overwriting(path) as draft, draft.open("wb") as file, ExitStack() as stack:
        for table in tables:
            if suffix == ".parquet":
                writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema))
                writer.write_table(table)
                continue
            for place, column in enumerate(table.columns):
                if (
                    column.type == pa.string()
                    and (
                        risky := pc.match_substring_regex(column, r"^[\s\pZ\x1c-\x1f\x0b\x85]*[=+@-]").combine_chunks()
                    ).true_count
                ):
                    inert = pa.array(map(_inert, column.filter(risky).to_pylist()), pa.string())
                    table = table.set_column(place, table.field(place), pc.replace_with_mask(column, risky, inert))
            separator = "\t" if suffix == ".tsv" else ","
            if not file.tell():
                file.write(f"{separator.join(table.column_names)}\n".encode("utf-8-sig"))
            arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(include_header=False, delimiter=separator))


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell if _SIGNED_NUMBER.fullmatch(cell.strip()) else f"'{cell}"
    return cell


def _write_workbook(path: Path, rows: list[list[Any]]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    if len(rows) > _EXCEL_ROWS or any(len(str(value)) > _EXCEL_CELL_CHARACTERS for row in rows for value in row):
        raise InputError("Excel cannot hold so long a text, or so many rows. Give --output a name that ends in .csv.")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("predictions")

    def cell(value: Any) -> Any:
        if (
            isinstance(value, Moment) and "1900" <= value < "9999"
        ):  # Excel has no zones, so it gets the time as it is written
            return datetime.fromisoformat(value).replace(tzinfo=None) if "T" in value else date.fromisoformat(value)
        if not isinstance(value, str | list | dict | bytes) and not getattr(value, "tzinfo", None):
            return value
        text = openpyxl.cell.WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", str(value)))
        text.data_type = "s"
        return text

    for place in (place for row in rows[1:2] for place, value in enumerate(row) if isinstance(value, Moment)):
        sheet.column_dimensions[get_column_letter(place + 1)].width = 20  # or a date shows as #####
    for row in rows:
        sheet.append(list(map(cell, row)))
    workbook.save(path)


def _write_parquet(path: Path, names: list[str], rows: list[list[Any]]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(place: int) -> pa.Array:
        try:
            return pa.array([row[place] for row in rows])
        except (pa.ArrowException, OverflowError):  # of mixed types
            return pa.array([None if row[place] is None else str(row[place]) for row in rows])

    pq.write_table(pa.table([column(place) for place in range(len(names))], names), path)
