"""A pivot table writes a label once, above or beside the rows that it is for."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.jobs.forecaster.time_columns import part_of_year, which_are_dates
from seqflow.jobs.forecaster.totals import is_total
from seqflow.sources.columnar import Columnar, filled_down, matches
from seqflow.sources.numbers import share_of_numbers
from seqflow.sources.periods import read_periods

_MOST_ROWS, _MOST_LABELS = 200_000, 3000


def with_labels_on_each_row(table: Columnar, known: list[str]) -> NDArray[np.bool_]:
    """Give each row its labels, in place. Returns the rows that were only headings."""
    if len(table.columns) > 1 and 2 < len(table) <= _MOST_ROWS:
        tops = [cells[:400] for cells in table.columns[:4]]
        is_text = [any(cells.to_pylist()) and share_of_numbers(cells, []) < 0.3 for cells in tops]
        is_repeating = len(table) < 30 or table.distinct([0]) < min(0.7 * len(table), _MOST_LABELS)
        if is_text[0] and not any(is_text[1:]) and is_repeating:
            return _split_outline(table)
        for place in reversed(range(len(is_text) - 1)):
            if is_text[place + 1] and place not in map(table.head.find, known):
                _fill_down(table, place)
    return np.zeros(len(table), bool)


def _fill_down(table: Columnar, place: int) -> None:
    """Only if no label is ever written twice running. A subtotal, which has no inner label, stays as it is."""
    cells, is_empty = table.columns[place], table.blank(place) & ~table.blank(place + 1)
    written = cells.filter(~table.blank(place))
    if table.blank(place)[0] or pc.any(pc.equal(written[1:], written[:-1])).as_py():
        return
    # Names beside a wide table have few rows each, so the share of gaps cannot show it.
    is_beside_wide = place == 0 and len(table.columns) > 8 and not matches(written, r"\d").any()
    if is_empty.mean() > 0.4 or (is_beside_wide and len(pc.unique(written)) == len(written)):
        table.columns[place] = pc.if_else(is_empty, filled_down(cells), cells)


def _split_outline(table: Columnar) -> NDArray[np.bool_]:
    """The compact layout has names, years, quarters and months in one column. Names and years get their own."""
    cells = table.columns[0]
    labels = [cell for cell in pc.unique(cells).to_pylist() if cell and not is_total(cell)]
    periods = dict(zip(labels, read_periods(labels), strict=True))
    years = [cell for cell, one in periods.items() if one and one.unit == "year"]
    names = [cell for cell, one in periods.items() if not one]
    times = [cell for cell in labels if (one := periods[cell]) and one.unit != "year"]
    if unit := part_of_year(times, ""):  # quarters among months are subtotals
        times = [cell for cell in times if (one := periods[cell]) and one.unit == unit]
    elif not times:
        times = np.array(names)[which_are_dates(names)].tolist() if names else []
        names = sorted(set(names) - set(times))
    kinds = (times, years if unit else [], names)
    is_time, is_year, is_name = (np.asarray(pc.is_in(cells, pa.array(own, pa.string()))) for own in kinds)
    # A heading stands above the first time. One name alone is a title, and those below the last time are footnotes.
    first, last = is_time.argmax(), len(table) - is_time[::-1].argmax()
    levels = {"Series": is_name & (is_name[:last].sum() > 1), "Year": is_year}
    levels = {title: rows for title, rows in levels.items() if rows[:first].any()}
    if not levels or is_time.mean() < 0.5:
        return np.zeros(len(table), bool)
    table.columns[:0] = [filled_down(pc.if_else(rows, cells, "")) for rows in levels.values()]
    table.head.names = [*levels, *table.head.names]
    table.head.declared_width += len(levels)
    return np.asarray(~is_time)
