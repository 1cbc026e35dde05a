"""A sheet of an Excel workbook, as it looks on the screen."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any
from xml.etree import ElementTree

from openpyxl.utils import column_index_from_string
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from seqflow.base.errors import InputError
from seqflow.sources.headers import name_key
from seqflow.sources.tables import MAX_TABLE_BYTES, as_text

MAX_CELLS = 50_000_000
_FORMULA = re.compile(rb"<c ([^>]*)>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v\b[^>]*>([^<]*))?")

Rows = list[list[Any]]


def read_sheet(name: str, content: bytes, wanted: str | None) -> Rows:
    """The `wanted` sheet, or else the only visible one with data."""
    try:
        sheets = dict(_sheets(name, content, wanted))
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, ValueError, OverflowError):
        raise InputError(
            f"{name} is not an Excel workbook, is damaged, or has a password. Save it again as .xlsx."
        ) from None
    if len(filled := [title for title, rows in sheets.items() if sum(map(any, rows)) > 1]) != 1:
        titles = ", ".join(f'"{title}"' for title in filled or sheets)
        problem = "several sheets with data" if filled else f"no {f'sheet {wanted!r} with ' if wanted else ''}data"
        raise InputError(f"{name} has {problem}. Its sheets are {titles}.\nChoose one with --sheet.")
    return sheets[filled[0]]


def _sheets(name: str, content: bytes, wanted: str | None) -> Iterator[tuple[str, Rows]]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
        raise InputError(f"{name} unpacks to over {MAX_TABLE_BYTES / 1e9:g} GB, the limit for a table.")
    index, links = (ElementTree.XML(archive.read(f"xl/{file}")) for file in ("workbook.xml", "_rels/workbook.xml.rels"))
    files = {link.attrib["Id"]: "xl/" + link.attrib["Target"].removeprefix("/xl/") for link in links}
    is_calculated = index.find("{*}calcPr[@fullCalcOnLoad]") is None
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for about, entry in zip(workbook.sheets_metadata, index.iterfind("{*}sheets/*"), strict=True):
        rows = []
        if name_key(about.name) == name_key(wanted) if wanted else about.visible == SheetVisibleEnum.Visible:
            [link] = (value for key, value in entry.items() if key.endswith("}id"))
            _check_cells(f'{name}, sheet "{about.name}",', archive.read(files[link]), is_calculated)
            sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=True)
            rows = [list(map(_typed, row)) for row in sheet.to_python(skip_empty_area=False)]
            _unmerge(rows, [(*start, *end) for start, end in sheet.merged_cell_ranges or ()])
        yield about.name, rows


def _check_cells(sheet: str, xml: bytes, is_calculated: bool) -> None:
    """Calamine reads a formula with no result as empty, and takes memory for every cell up to the farthest."""
    for attributes, result in (found.groups() for found in _FORMULA.finditer(xml if b"<f" in xml else b"")):
        # Programs that cannot calculate store no result, or a zero and a request to calculate on opening.
        if (not result and b't="str"' not in attributes) or (result == b"0" and not is_calculated):
            cell = b"".join(re.findall(rb'\br="(\w+)"', attributes)).decode()
            raise InputError(
                f"{sheet} cell {cell}, has a formula whose result was never stored.\n"
                "Open the workbook in Excel or LibreOffice, calculate it, and save it again."
            )
    letters = set(re.findall(rb'<c r="([A-Z]+)[^>]*[^/]>', xml))
    width = max((column_index_from_string(column.decode()) for column in letters), default=0)
    last = re.match(rb'<c r="[A-Z]+(\d+)', xml[xml.rfind(b"<c r=", 0, max(xml.rfind(b"</c>"), 0)) :])
    if last and width * int(last[1]) > MAX_CELLS:
        raise InputError(f"{sheet} spans over {MAX_CELLS:,} cells, the limit. Delete any stray cell far from the data.")


def _typed(cell: Any) -> Any:
    """Excel has one kind of number and one of time, and a column must not seem to mix two."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return datetime.combine(cell, time()) if type(cell) is date else None if cell == "" else cell


def _unmerge(rows: Rows, ranges: list[tuple[int, int, int, int]]) -> None:
    """A merged cell holds for each row beside it. Across columns it is a title, unless it tells their names apart."""
    has_cells, groups = [any(map(as_text, row)) for row in rows], dict[int, dict[int, Any]]()
    for top, left, bottom, right in ranges:
        if top + 1 < len(rows) and left < len(rows[top]):
            for row in range(top + 1, min(bottom + 1, len(rows))):
                rows[row][left] = rows[top][left] if has_cells[row] else None
            if right > left and top == bottom:
                groups.setdefault(top, {}).update(dict.fromkeys(range(left, right + 1), rows[top][left]))
    for top, group in groups.items():
        names = [cell for column, cell in enumerate(rows[top + 1]) if column in group]
        is_repeated = len(set(names)) < len(names) and len(set(group.values())) > 1
        if is_repeated and all(isinstance(name, str) for name in names):
            for column, pair in enumerate(zip(rows[top], rows[top + 1], strict=True)):
                words = dict.fromkeys(map(as_text, (group.get(column, pair[0]), pair[1])))
                rows[top][column], rows[top + 1][column] = None, " ".join(words).strip()
