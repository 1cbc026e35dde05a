"""Series on one calendar."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from seqflow.sources.calendars import Calendar, Whole

Values = NDArray[np.float64]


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

    def then(self, later: "Series") -> "Series":
        """This series up to where `later` starts, and then that."""
        before = later.start - self.start
        values, known = np.full(before, np.nan), np.full((before, self.known.shape[1]), np.nan, np.float32)
        values[: len(self.values)], known[: len(self.known)] = self.values[:before], self.known[:before]
        return Series(self.name, self.start, np.append(values, later.values), np.concatenate([known, later.known]))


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
        table = pq.ParquetFile(path).read()
        inputs, series = int(table.schema.metadata[b"inputs"]), []
        for name, start, cells, known in zip(*table.columns, strict=True):
            values, flat = cells.values.to_numpy(), known.values.to_numpy()
            rows = len(flat) // inputs if inputs else len(values)
            series.append(Series(name.as_py(), start.as_py(), values, flat.reshape(rows, inputs)))
        return cls(Calendar.from_json(json.loads(table.schema.metadata[b"calendar"])), series)
