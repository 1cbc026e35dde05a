"""Data that is handed over in Python and not as a file."""

import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from seqflow.base.errors import InputError
from seqflow.base.progress import check_wanted
from seqflow.sources.tables import Table, as_text

MAX_TEXT_CHARACTERS = 1_000_000


def are_files(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(item, Path) for item in data)


def table_of(data: Any) -> Table | None:
    """A DataFrame, a dict of columns or a list of dicts as a table; None for anything else."""
    is_records = isinstance(data, list) and data and all(isinstance(item, Mapping) for item in data)
    if not (is_records or isinstance(data, Mapping) or hasattr(data, "columns")):
        return None
    import pandas as pd

    try:
        is_one_row = isinstance(data, Mapping) and all(pd.api.types.is_scalar(cell) for cell in data.values())
        frame = pd.DataFrame([data] if is_one_row else data, dtype=object)
    except (ValueError, TypeError) as error:
        raise InputError(f"The data is not a table: {error}. Pass a DataFrame.") from None
    rows, names = frame.where(frame.notna(), None).to_numpy().tolist(), list(map(str, frame.columns))
    return Table("the DataFrame", names, rows, [f"row {number + 1}" for number in range(len(rows))], len(names))


def texts_of(data: Any) -> list[Any]:
    """The texts in a string, an iterable, or a table with one column of text. A missing one is ""."""
    if table := table_of(data):
        places = [place for place in range(len(table.names)) if any(isinstance(row[place], str) for row in table.rows)]
        if len(table.names) != 1 and len(places) != 1:
            raise InputError(f'Exactly one column must hold text. {table.listing()}\nPass one: frame["name"]')
        data = [row[places[0] if places else 0] for row in table.rows]
    elif hasattr(data, "tolist"):
        data = data.tolist()
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return [data]
    pandas = sys.modules.get("pandas")
    return ["" if text is None or (pandas and pandas.isna(text) is True) else text for text in data]


def as_lines(data: Any) -> str:
    texts = texts_of(data)
    for other in (text for text in texts if not isinstance(text, str)):
        raise InputError(f"The data must be one path, folder or glob, or else texts, and it holds {other!r:.40}.")
    return "".join(text.removesuffix("\n") + "\n" for text in texts)


def as_json_lines(data: Any) -> str:
    if isinstance(data, list) and data and all(isinstance(row, tuple | list) and len(row) == 2 for row in data):
        data = [{"1": first, "2": second} for first, second in data]
    if not (table := table_of(data)):
        raise InputError(f"The data must be a path or a DataFrame, and is {data!r:.40}.")
    if len(set(table.titles)) < len(table.titles):
        raise InputError(f"Two columns of the DataFrame have the same name. {table.listing()} Rename one.")
    return "".join(json.dumps(dict(zip(table.titles, map(as_text, row), strict=True))) + "\n" for row in table.rows)


def arrow_table(data: Any) -> Any:
    """A DataFrame, a pandas Series, columns, records or bare numbers as an Arrow table; None for anything else."""
    import pandas as pd
    import pyarrow as pa

    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return None
    if not isinstance(data, pd.DataFrame | pd.Series | Mapping):
        data = data if hasattr(data, "tolist") else list(data)
        if all(isinstance(item, str) for item in data):
            return None
    try:
        frame = pd.DataFrame(data)
        is_labelled = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
        frame = frame.reset_index(drop=not is_labelled).rename(columns={0: "value"})
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"The data is not a table: {error}. Pass a DataFrame.") from None

    def column(cells: "pd.Series[Any]") -> Any:
        cells = cells.dt.start_time if isinstance(cells.dtype, pd.PeriodDtype) else cells
        try:
            return pa.array(cells, from_pandas=True)
        except pa.ArrowException:  # of mixed types
            return pa.array(cells.map(as_text, na_action="ignore"), from_pandas=True)

    return pa.table([column(cells) for _, cells in frame.items()], list(map(str, frame.columns)))


def as_parquet(data: Any) -> bytes:
    import pyarrow.parquet as pq

    if (table := arrow_table(data)) is None:
        raise InputError(f"The data must be a path, a DataFrame or numbers, and is {data!r:.40}.")
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"This model takes text, and was given a value of type {type(text).__name__}.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"A text has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}. Cut it up.")
    try:
        text.encode()
    except UnicodeError:
        raise InputError("A text is not valid Unicode. Check how it was decoded.") from None
    return text.replace("\r\n", "\n")


def checked_batches(texts: Iterable[Any], characters: int) -> Iterator[list[str]]:
    """As `checked_text` leaves them. A hundred are checked at once, which matters when an answer takes microseconds."""
    texts, batch, size = iter(texts), list[str](), 0
    while some := list(islice(texts, 100)):
        check_wanted()
        try:
            is_plain = (length := len(joined := "".join(some).encode())) <= MAX_TEXT_CHARACTERS and b"\r" not in joined
        except (TypeError, UnicodeError):
            is_plain, length = False, characters
        batch += some if is_plain else map(checked_text, some)
        if (size := size + length + len(some)) >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def batches_of(texts: Iterable[str], characters: int) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        check_wanted()
        batch.append(text)
        size += len(text) + 1
        if size >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
