"""Rows and columns that add up others, and so are no points of a series."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.jobs.forecaster.panel import Values
from seqflow.sources.calendars import Whole
from seqflow.sources.columnar import Columnar

Rows = NDArray[np.bool_]

_WORDS = (
    r"(?:sub|grand|sous|zwischen|end|jahres|monats|eind)?-?(?:tota+l(?:s|e|es|i|t)?|totaux|sum(?:me|ma|a)?|soma|somme)"
    r"|(?:ins)?gesamt\pL*|ergebnis|ytd|overall|all|average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
    r"|razem|ogółem|celkem|összesen|yhteensä|i alt|toplam|итого?|всего|σύνολο"
)
_LABEL = rf"(?i)(?:^|[^\pL])(?:{_WORDS})(?:$|[^\pL])|[合总總小累][计計]|합계|총계|소계"


def _labelled(cells: pa.ChunkedArray) -> Rows:
    distinct = pc.unique(cells)
    labels = distinct.filter(pc.match_substring_regex(distinct, _LABEL))
    return np.asarray(pc.is_in(cells, labels)) if len(labels) else np.zeros(len(cells), bool)


def is_total(cell: str) -> bool:
    return bool(re.search(r"[^\W\d]", cell)) and bool(pc.match_substring_regex(cell, _LABEL).as_py())


def without_labels(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """So that subtotals do not hide what a column holds."""
    rest = cells.filter(~_labelled(cells))
    return rest if len(rest) else cells


def labelled_totals(table: Columnar, time: list[int]) -> Rows:
    """Rows that say "Total" in place of a time, or that say so anywhere and have none."""
    found = np.zeros(len(table), bool)
    is_undated = np.asarray(pc.equal(table.columns[time[-1]], "")) if time else ~found
    for place, cells in enumerate(table.columns):
        if place in time:
            found |= _labelled(cells)
        elif is_undated.any():
            labels = _labelled(cells) & is_undated
            # Row after row of "Colgate Total" is a product.
            found |= labels & (bool(time) or np.count_nonzero(labels[1:] & labels[:-1]) < 3)
    return found


def _close(totals: Values | float, sums: Values | float) -> Rows:
    """Totals are often made before the rows are rounded."""
    return np.isclose(totals, sums, rtol=2e-3, atol=0)


def undated_totals(values: Values, is_undated: Rows, owners: Whole) -> Rows:
    """Of the rows without a time, those that add up their series, or the rows from them to another such row."""
    found, rows, dated = np.zeros(len(values), bool), np.flatnonzero(is_undated), np.where(is_undated, 0, values)
    if len(rows) <= 20_000:
        running = np.nancumsum(dated)
        edges, own = np.r_[0, running[rows], running[-1]], pd.Series(dated).groupby(owners).transform("sum").to_numpy()
        for row in rows:
            sums = np.r_[
                (running[row] - edges) * np.where(np.arange(len(edges)) <= rows.searchsorted(row), 1, -1), own[row]
            ]
            found[row] = values[row] != 0 and _close(values[row], np.append(sums, running[-1])).any()
    return found


def total_series(table: Columnar, places: list[int], values: Values) -> Rows:
    """Series called "Total", "North total" or nothing, if they add up the rest, once for each level of subtotals."""
    labels = [_labelled(table.columns[place]) for place in places]
    is_blank = np.any([np.asarray(pc.equal(table.columns[place], "")) for place in places], 0)
    if not places or not (is_named := np.any([*labels, is_blank], 0)).any():
        return np.zeros(len(table), bool)
    is_bare = is_blank.copy()
    for place, is_label in zip(places, labels, strict=True):
        is_bare |= is_label & np.asarray(
            pc.match_substring_regex(table.columns[place], rf"(?i)^(grand )?({_WORDS})($|\PL)")
        )
    for suspects in (is_bare, is_named):
        if rest := np.nansum(values[~suspects]):
            levels = np.nansum(values[suspects]) / rest
            if round(levels) in (1, 2, 3, 4) and abs(levels - round(levels)) < 5e-4:
                return np.asarray(suspects)
    return np.asarray(is_blank & np.any(labels, 0))


def unlabelled_totals(values: Values, owners: Whole) -> Rows:
    """Rows that add up all those above them, or below: in the whole table, or in each of its series."""
    found, rows = np.zeros(len(values), bool), np.flatnonzero(np.isfinite(values))
    for way in (1, -1):
        if closing := _closing_rows(values[rows][::way]):
            found[rows[::way][closing]], rows = True, np.delete(rows[::way], closing)[::way]
    if not len(rows) or not np.ptp(owners):
        return found
    by_series = pd.Series(values[rows]).groupby(owners[rows], sort=False)
    for way, ends in ((1, by_series.last()), (-1, by_series.first())):
        # Among thousands of series a few end on their own sum by chance, but most do not.
        if np.mean(_close(np.asarray(2 * ends), np.asarray(by_series.sum()))) > 0.8:
            for own in (rows[places][::way] for places in by_series.indices.values()):
                found[own[_closing_rows(values[own])]] = True
    return found


def _closing_rows(values: Values) -> list[int]:
    """The last row, if it is the sum of all others, and subtotals, if they divide up all the rows."""
    if len(values) < 6 or not values[-1] or abs(values[-1]) < abs(values[-2]):
        return []
    last, running = len(values) - 1, np.append(0, np.cumsum(values))
    if _close(values[-1], running[last]):
        return [last] if abs(values[-1]) > 4 * np.abs(values[:-1]).max() else []
    has_grand_total = bool(_close(2 * values[-1], running[last]))
    ends = [last - has_grand_total]
    while ends[-1] > 0:
        misses = np.abs(running[ends[-1]] - running[: ends[-1]] - values[ends[-1]])
        if misses.min() > 2e-3 * abs(values[ends[-1]]) or (len(ends) > 2 and ends[-3] - ends[-1] < 6):
            return []
        ends.append(int(misses.argmin()) - 1)
    is_tiled = ends.pop() < 0 and len(ends) > 1 and np.count_nonzero(values) > 3.5 * len(ends) + 3
    return ends + [last] * has_grand_total if is_tiled else []


def total_column(titles: list[str], values: Values) -> int | None:
    """values: (rows, columns)"""
    for place in (place for place, title in enumerate(titles) if len(titles) > 2 and is_total(title)):
        others = np.nansum(np.delete(values, place, 1), 1)
        if np.mean(np.isclose(np.nan_to_num(values[:, place]), others, rtol=0.02)) > 0.9:
            return place
    return None
