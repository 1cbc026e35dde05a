"""Rows and columns that add up others, and so are no points of a series."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.jobs.forecaster.panel import Values
from seqflow.sources.calendars import Whole
from seqflow.sources.columnar import Columnar, matches
from seqflow.sources.numbers import ONLY_TOTAL, TOTAL_WORDS

Rows = NDArray[np.bool_]

_LABEL = rf"(?i)(?:^|\PL)(?:{TOTAL_WORDS})(?:$|\PL)|[合总總小累][计計]|합계|총계|소계"
_MEAN = r"(?i)^(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)$"


def _labelled(cells: pa.ChunkedArray, pattern: str = _LABEL) -> Rows:
    distinct = pc.unique(cells)
    labels = distinct.filter(matches(distinct, pattern))
    return np.asarray(pc.is_in(cells, labels)) if len(labels) else np.zeros(len(cells), bool)


def is_total(cell: str) -> bool:
    return bool(re.search(r"[^\W\d]", cell)) and bool(pc.match_substring_regex(cell, _LABEL).as_py())


def without_labels(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """So that subtotals do not hide what a column holds."""
    rest = cells.filter(~_labelled(cells))
    return rest if len(rest) else cells


def labelled_totals(table: Columnar, time: list[int]) -> Rows:
    """Rows that say "Total" in place of a time, or that say so anywhere and have none."""
    if time:
        found, is_undated = np.any([_labelled(table.columns[place]) for place in time], 0), table.blank(time[-1])
        if is_undated.any():
            found |= is_undated & np.any(list(map(_labelled, table.columns)), 0)
        return np.asarray(found)
    # Without times, a label that is more than the word may be a remark, and one on many rows is a product.
    found, is_edge = np.zeros(len(table), bool), np.ones(len(table), bool)
    is_edge[1:-3] = False
    for cells in table.columns:
        labels = _labelled(cells)
        if labels.mean() < 0.25 and np.count_nonzero(labels[1:] & labels[:-1]) < 6:
            found |= _labelled(cells, ONLY_TOTAL) | (labels & is_edge & (labels[~is_edge].sum() == 0))
    return found


def _close(totals: Values | float, sums: Values | float) -> Rows:
    """Totals are often made before the rows are rounded."""
    return np.isclose(totals, sums, rtol=2e-3, atol=0)


def undated_totals(values: Values, is_undated: Rows, owners: Whole) -> Rows:
    """Of the rows without a time, those that add up their series, or the rows from them to another such row."""
    found, rows, dated = np.zeros(len(values), bool), np.flatnonzero(is_undated), np.where(is_undated, 0, values)
    running, of_series = np.nancumsum(dated), pd.Series(dated).groupby(owners).transform("sum").to_numpy()
    edges = np.r_[0, running[rows], running[-1]]
    for row in rows if len(rows) <= 20_000 else ():
        sums = np.abs(np.r_[edges - running[row], of_series[row], running[-1]])
        found[row] = values[row] != 0 and _close(abs(values[row]), sums).any()
    return found


def total_series(table: Columnar, places: list[int], time: list[int], amounts: Callable[[], Values]) -> Rows:
    """Series called "Total", "North total" or nothing, if they add up the rest, once for each level of subtotals."""
    is_labelled, is_blank, is_bare, is_mean = np.zeros((4, len(table)), bool)
    for place in places:
        is_labelled |= _labelled(table.columns[place])
        is_blank |= table.blank(place)
    if not (is_labelled | is_blank).any():
        return is_blank
    for place in places:
        is_bare |= _labelled(table.columns[place], rf"(?i)^(grand )?({TOTAL_WORDS})($|\PL)")
        is_mean |= _labelled(table.columns[place], _MEAN)  # it goes with the totals, but is no part of any sum
    values, times = np.nan_to_num(amounts()) * ~is_mean, pd.factorize(table.codes(time))[0]
    for suspects in (is_blank | is_bare, is_blank | is_labelled):
        own, rest = (np.bincount(times, values * rows) for rows in (suspects, ~suspects))
        for levels in (1, 2, 3, 4):
            # Time by time too, since a product may sell as much as the rest over the years.
            is_sum = _close(own.sum(), levels * rest.sum()) and np.isclose(own, levels * rest, 0.02).mean() > 0.7
            if is_sum and rest.any():
                return np.asarray(suspects)
    return np.asarray(is_blank & is_labelled)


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
        # Among a few small counts, one is the sum of the others by chance.
        is_plain = abs(values[-1]) > 4 * np.abs(values[:-1]).max() and np.count_nonzero(values) > min(last / 2, 20)
        return [last] if is_plain else []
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
