"""Series on one calendar."""

import hashlib
import json
import unicodedata
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from seqflow.sources.calendars import Calendar, Whole

Values = NDArray[np.float64]
Flags = NDArray[np.bool_]


def series_key(name: str) -> str:
    """The same for names that differ only as people's typing does."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


class Series(NamedTuple):
    name: str
    start: int
    """The calendar's number for the first value."""
    values: Values
    """(time,), from the first observation to the last. NaN is a gap."""
    known: NDArray[np.float32]
    """(time or more, inputs): the rows past the last value are the known future."""

    @property
    def end(self) -> int:
        """The number of the first time to forecast."""
        return self.start + len(self.values)

    def between(self, first: int, last: int) -> "Series":
        """By position. What is known in advance is not cut off."""
        return Series(self.name, self.start + first, self.values[first:last], self.known[first:])

    def up_to(self, end: int) -> "Series":
        """With gaps from its last value up to that time."""
        if end <= self.end:
            return self
        values = np.pad(self.values, (0, end - self.end), constant_values=np.nan)
        unknown = max(len(values) - len(self.known), 0)
        return self._replace(values=values, known=np.pad(self.known, ((0, unknown), (0, 0)), constant_values=np.nan))

    def last(self, count: int) -> "Series":
        """At least so many values, from one that was observed."""
        seen = np.flatnonzero(np.isfinite(self.values))
        return self.between(int(seen[seen <= len(self.values) - count].max(initial=0)), len(self.values))

    def at(self, start: int, end: int) -> Values:
        """Its values from one time's number up to another's, with NaN where it has none."""
        places = np.arange(start, end) - self.start
        return np.append(self.values, np.nan)[np.where((places >= 0) & (places < len(self.values)), places, -1)]

    def corrected(self, rows: "Series") -> "Series":
        """With the values of `rows` in place of its own, at the times that both have."""
        newer = rows.at(self.start, self.end)
        return self._replace(values=np.where(np.isnan(newer), self.values, newer))

    def then(self, later: "Series", between: float = np.nan) -> "Series":
        """This series up to where `later` starts, and then that. What it knew of times after `later`'s is kept."""
        before = later.start - self.start
        values, known = np.full(before, between), np.full((before, self.known.shape[1]), np.nan, np.float32)
        values[: len(self.values)], known[: len(self.known)] = self.values[:before], self.known[:before]
        known = np.concatenate([known, later.known, self.known[before + len(later.known) :]])
        if not len(later.values):  # it is only a plan
            return self._replace(known=known)
        return Series(self.name, self.start, np.append(values, later.values), known)


@dataclass
class Panel:
    calendar: Calendar
    series: list[Series]

    @property
    def lengths(self) -> Whole:
        return np.array([len(one.values) for one in self.series], np.int64)

    @property
    def starts(self) -> Whole:
        return np.array([one.start for one in self.series], np.int64)

    def up_to(self, ends: Whole) -> "Panel":
        return Panel(self.calendar, [one.between(0, end) for one, end in zip(self.series, ends.tolist(), strict=True)])

    @property
    def common_end(self) -> int | None:
        """Where most dated series end, if they do so together."""
        ends, counts = np.unique(self.starts + self.lengths, return_counts=True)
        return (
            int(ends[counts.argmax()])
            if self.calendar.unit != "number" and 2 * counts.max() > len(self.series)
            else None
        )

    def aligned(self, horizon: int) -> "Panel":
        """A series that lacks its last few values is then forecast for the same times as the rest."""
        if (end := self.common_end) is None:
            return self
        return Panel(self.calendar, [one.up_to(end) if end - one.end < horizon else one for one in self.series])

    def with_unsold(self, earlier: "Panel") -> "Panel":
        """In a ledger, a product of `earlier` that has no row here sold nothing. Unless most have none: then they
        were not asked about.
        """
        names, end = {one.name for one in self.series}, max(one.end for one in self.series)
        unsold = [one for one in earlier.series if one.name not in names and one.end < end]
        if 2 * len(unsold) > len(earlier.series):
            return self
        zeros = (
            Series(
                one.name,
                one.end,
                np.zeros(end - one.end),
                np.full((end - one.end, one.known.shape[1]), np.nan, np.float32),
            )
            for one in unsold
        )
        return Panel(self.calendar, [*self.series, *zeros])

    def digest(self, part: Literal["values", "known"]) -> str:
        digest = hashlib.sha256()
        for one in self.series:
            digest.update(f"{one.name} {one.start}".encode() + getattr(one, part).tobytes())
        return digest.hexdigest()

    def save(self, path: Path) -> None:
        names, starts, values, known = zip(*self.series, strict=True)
        about = {"calendar": json.dumps(asdict(self.calendar)), "inputs": str(known[0].shape[1])}
        columns = {"name": names, "start": starts, "values": values, "known": [inputs.ravel() for inputs in known]}
        pq.write_table(pa.table(columns, metadata=about), path, compression="lz4", use_dictionary=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        table = pq.ParquetFile(path).read(use_threads=False)
        pa.default_memory_pool().release_unused()
        inputs, series = int(table.schema.metadata[b"inputs"]), []
        for name, start, cells, known in zip(*table.columns, strict=True):
            values, flat = cells.values.to_numpy(), known.values.to_numpy()
            rows = len(flat) // inputs if inputs else len(values)
            series.append(Series(name.as_py(), start.as_py(), values, flat.reshape(rows, inputs)))
        return cls(Calendar.from_json(json.loads(table.schema.metadata[b"calendar"])), series)
