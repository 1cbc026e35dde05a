"""Reading a column of numbers as people write them: 1,234.5 and 1.234,5, $12, (40), 7 %."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.sources.columnar import Columnar
from seqflow.sources.time_words import FOOTNOTE

LARGEST = 1e30
NO_VALUE = ("", "na", "n/a", "n.a.", "nan", "null", "none", "missing", "-", "--", "–", "—", "?", ".", "..", "...", ":")
SPREADSHEET_ERRORS = ("#n/a", "#value!", "#ref!", "#name?", "#div/0!", "#num!", "#nv")
TOTAL_WORDS = (
    r"(?:sub|grand|sous|zwischen|end|jahres|monats|eind)?-?(?:tota+l(?:s|e|es|i|t)?|totaux|sum(?:me|ma|a)?|soma|somme)"
    r"|(?:ins)?gesamt\pL*|ergebnis|ytd|overall|all|average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
    r"|razem|ogółem|celkem|összesen|yhteensä|i alt|toplam|итого?|всего|σύνολο|[合总總小累][计計]|합계|총계|소계"
    r"|median|min(?:imum)?|max(?:imum)?|count|annual|m13"
)
"""What reports call a row that sums up others. M13 is the year's mean in US labour statistics."""
ONLY_TOTAL = rf"(?i)^\PL*(?:grand )?(?:{TOTAL_WORDS})\PL*$"
_SLICE_ROWS = 500_000
_CURRENCIES = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč|元|円"
_DECORATION = rf" [depru]$|{FOOTNOTE}|{_CURRENCIES}|[%'’\s\p{{Z}}]|°[CF]?"
_EXPONENT = r"([eE][-+]?\d+)?$"
_WITH_POINT = rf"^[-+]?(\d*\.?\d+|\d+\.|[1-9]\d{{0,2}}(,\d\d)*(,\d{{3}})+(\.\d*)?){_EXPONENT}"
_WITH_COMMA = rf"^[-+]?(\d*,?\d+|\d+,|[1-9]\d{{0,2}}(\.\d{{3}})+(,\d*)?){_EXPONENT}"

Decimal = Literal["auto", "point", "comma"]


class Numbers(NamedTuple):
    values: NDArray[np.float64]
    """NaN where there is none."""
    unreadable: NDArray[np.bool_]
    decimal: Decimal
    """The mark that the column showed, or else auto."""


def _bare(cells: pa.ChunkedArray, missing: list[str]) -> pa.ChunkedArray:
    """Only digits, signs and marks; null for a cell that says there is no value."""
    marks = pa.array([*NO_VALUE, *SPREADSHEET_ERRORS, *(mark.lower() for mark in missing)])
    cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), marks), None, cells)
    if not pc.any(pc.match_substring_regex(cells, r"[^-\d.,]|.-")).as_py():
        return cells
    cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), _DECORATION, "")
    cells = pc.replace_substring(cells, "−", "-")
    cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^([\d.,]+)-$", r"-\1\2")
    return pc.replace_substring_regex(cells, "^-$", "0")  # how an accounting format writes zero: "$ -"


def share_of_numbers(cells: pa.ChunkedArray, missing: list[str]) -> float:
    """Of the cells that hold anything."""
    bare = _bare(cells, missing).drop_null()
    return float(pc.mean(pc.match_substring_regex(bare, f"{_WITH_POINT}|{_WITH_COMMA}")).as_py() or 0)


def read_numbers(table: Columnar, column: int, missing: list[str], decimal: Decimal, usual: Decimal) -> Numbers:
    """`decimal` is what the user said. `usual` settles a column that could be read either way."""
    cells = table.columns[column]
    stated = [float(mark.replace(",", ".")) for mark in missing if re.fullmatch(r"-?\d+([.,]\d+)?", mark)]
    if not stated and pc.all(pc.ascii_is_decimal(cells)).as_py():  # plain counts need none of the slow patterns
        counts = np.array(cells.cast(pa.float64()))
        if counts.max() <= LARGEST:
            return Numbers(counts, np.zeros(len(cells), bool), "auto")
    bare = _bare(cells, missing)
    fits = {
        mark: np.asarray(pc.match_substring_regex(bare, pattern).fill_null(True))
        for mark, pattern in (("point", _WITH_POINT), ("comma", _WITH_COMMA))
    }
    shown: Decimal = "auto"
    if (lead := int(fits["point"].sum() - fits["comma"].sum())) != 0:
        shown = "point" if lead > 0 else "comma"
    mark = next((mark for mark in (decimal, shown, usual) if mark != "auto"), None) or _settle(table, column, bare)
    values = np.empty(len(bare))
    for rows in (slice(first, first + _SLICE_ROWS) for first in range(0, len(bare), _SLICE_ROWS)):
        readable = pc.if_else(fits[mark][rows], bare[rows], None)
        digits = pc.replace_substring(readable, "," if mark == "point" else ".", "")
        values[rows] = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    is_too_large = np.abs(values) > LARGEST
    values[is_too_large | np.isin(values, stated)] = np.nan
    return Numbers(values, ~fits[mark] | is_too_large, shown)


def _settle(table: Columnar, column: int, bare: pa.ChunkedArray) -> Decimal:
    """Every mark in the column stands before three digits, as in 1,234. Only the kind of file can tell more."""
    marked = np.asarray(pc.match_substring_regex(bare, "[.,]").fill_null(False))
    if not marked.any():
        return "point"
    row = int(marked.argmax())
    has_comma = "," in bare[row].as_py()
    whole = bare.filter(~marked).drop_null()
    is_like_thousands = len(whole) > 0.05 * len(bare) and pc.mean(pc.utf8_length(whole)).as_py() > 2.5
    if table.head.separator != ";" and not has_comma and not is_like_thousands:
        return "point"
    # With three decimals each, a bare 987 would have been written 987,000.
    if has_comma and (table.head.separator == "," or marked.sum() < 0.95 * (len(bare) - bare.null_count)):
        return "point"
    raise InputError(
        f"{table.quote(column, row)}. Its mark could set off thousands or decimals.\n"
        "Say what the decimal mark is, with --decimal point or --decimal comma."
    )


def likely_missing_mark(values: NDArray[np.float64]) -> float | None:
    """A code such as -200 or 9999 that loggers write for "no reading": repeated, and far from all else."""
    for mark in (float(extreme.reduce(values, initial=np.nan)) for extreme in (np.fmin, np.fmax)):
        is_nines = bool(re.fullmatch(r"-?999+\.[09]+", str(mark)))
        is_code = is_nines or (mark <= -99 and mark % 1 == 0 and (values == mark).sum() >= 3)
        if is_code and len(others := values[np.isfinite(values) & (values != mark)]):
            distance = np.abs(others - mark).min()
            if distance > np.ptp(others) or (mark < 0 <= others.min()):
                return mark
    return None
