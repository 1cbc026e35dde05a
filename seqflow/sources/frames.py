"""Data that is handed over in Python and not as a file."""

import sys
from collections.abc import Iterable
from typing import Any

from seqflow.errors import InputError


def texts_of(data: Any) -> list[Any]:
    """The texts in a string, an iterable, a Series, or a DataFrame with one column of text. A missing one is ""."""
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return [data]
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        columns = [name for name in data if any(isinstance(cell, str) for cell in data[name])]
        if data.shape[1] > 1 and len(columns) != 1:
            names = ", ".join(f'"{name}"' for name in data)
            raise InputError(f'Exactly one column must hold text; the columns are {names}. Pass one: frame["name"]')
        data = data[columns[0]] if columns else data.iloc[:, 0]
    if pandas and isinstance(data, pandas.Series):
        data = data.astype(object).where(data.notna(), "")
    return ["" if text is None else text for text in data]
