"""What a model is to answer, and the table to write the answers beside."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from seqflow.sources.tables import Table
from seqflow.text.columns import texts_in


class Blocks(Iterator[dict[str, Any]]):
    """Answers that are made an Arrow table at a time, and can be written so."""

    def __init__(self, tables: Iterator[Any]) -> None:
        self.tables = tables
        self._rows = itertools.chain.from_iterable(map(_rows_of, tables))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._rows

    def __next__(self) -> dict[str, Any]:
        return next(self._rows)


def _rows_of(table: Any) -> Iterator[dict[str, Any]]:
    """Far faster than Arrow's own way."""
    columns = [own.to_pylist() if own.null_count else own.to_numpy().tolist() for own in table.columns]
    return map(dict, map(zip, itertools.repeat(table.column_names), zip(*columns, strict=True)))


class Inputs(NamedTuple):
    values: Iterable[Any]
    table: Table | None = None
    """The table that they came from, or its first part."""
    next_row: Callable[[], list[Any]] = list
    """The cells of the row that was answered last, to write the answer beside. Rows pile up unless this is called."""
    writers: Mapping[str, Callable[[Iterator[dict[str, Any]], Path], None]] = {}
    """By suffix, what writes the answers in a format of the job's own."""

    @classmethod
    def of_parts(cls, first: Table, rest: Iterable[Table], places: list[int]) -> "Inputs":
        """The texts in those columns."""
        waiting, width = deque[list[Any]](), len(first.names)

        def texts() -> Iterator[str]:
            for part in itertools.chain([first], rest):
                waiting.extend(part.rows)
                yield from texts_in(part, places)[0]

        def fitted(row: list[Any]) -> list[Any]:
            if len(row) > width:  # cells that the first part has no column for
                return [*row[: width - 1], first.separator.join(row[width - 1 :]).rstrip(first.separator)]
            return row + [""] * (width - len(row))

        return cls(texts(), first, lambda: fitted(waiting.popleft()))
