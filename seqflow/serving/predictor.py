"""A loaded model as users meet it, whatever its job."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqflow.core.inputs import Inputs
from seqflow.core.model import Model
from seqflow.jobs import JOBS
from seqflow.serving.answers import plain
from seqflow.sources.paths import local_files


@dataclass
class Predictor:
    model: Model

    def predict(self, inputs: Any = "", **options: Any) -> list[dict[str, Any]]:
        """A row for each input, as `seqflow predict --json` prints them.

        inputs: a text, several texts, a DataFrame, or a file's Path.
        """
        return list(self.stream(inputs, **options)[1])

    def stream(self, inputs: Any, /, **options: Any) -> tuple[Inputs, Iterator[dict[str, Any]]]:
        """The inputs as they were read, and their answers as they are made."""
        job = JOBS[self.model.job]
        reading = job.reading.parse({name: options.pop(name) for name in job.reading.model_fields if name in options})
        asking = job.options.parse(options)
        read = self.model.inputs(local_files(str(inputs)) if isinstance(inputs, Path) else inputs, reading)
        return read, self.model.answers(read.values, asking)


def flattened(rows: list[dict[str, Any]]) -> list[Any]:
    """An answer that is a single thing, such as a text, stands for itself."""
    return rows if rows and len(plain(rows[0])) > 1 else [value for row in rows for value in plain(row).values()]
