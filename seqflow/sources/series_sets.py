"""Making the catalogue's series."""

import csv
import math
import random
import zipfile
from pathlib import Path
from typing import NamedTuple

from seqflow.base.files import atomic
from seqflow.sources.labelled_sets import write_repacked


def _noisy_sine(points: int, first: float, step: float, noise: float) -> str:
    chance = random.Random(0)
    values = (math.sin(first + step * index) + chance.gauss(0, noise) for index in range(points))
    return "t,value\n" + "".join(f"{time},{value:.5f}\n" for time, value in enumerate(values, start=1))


def sine() -> str:
    return _noisy_sine(1000, 0.01, 0.01, noise=0.2)


def fast_sine() -> str:
    return _noisy_sine(2000, 0, 100 / 1999, noise=0.1)


def wide_to_long(wide: dict[str, Path], split: str, target: Path) -> None:
    """M4 has a series a row, and no times. The test file's steps go on from the training file's."""
    rows = {name: list(csv.reader(path.read_text(encoding="utf-8").splitlines()))[1:] for name, path in wide.items()}
    before = {name: sum(map(bool, cells)) * (split != "train") for name, *cells in rows["train"]}
    with atomic(target) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["series", "hour", "value"])
        for name, *cells in rows[split]:
            table.writerows((name, before[name] + step, cell) for step, cell in enumerate(cells, start=1) if cell)


class TsfLayout(NamedTuple):
    """Of a file in the Monash archive: after "@data", a series a line, as name:start:1,2,?,4."""

    months: int
    """In a step."""
    horizon: int
    name: str
    first_number: int

    def as_csv(self, archive: Path, split: str, target: Path) -> None:
        """Every training series ends on 2020-01-01. One with gaps is left out."""
        with zipfile.ZipFile(archive) as files:
            [name] = (name for name in files.namelist() if name.endswith(".tsf"))
            lines = files.read(name).decode("cp1252").partition("@data")[2].strip().splitlines()
        rows = []
        for number, line in enumerate(lines, start=self.first_number):
            values = [] if "?" in line else line.rpartition(":")[2].split(",")
            for step, value in enumerate(values, start=self.horizon + 1 - len(values)):
                year, month = divmod(2020 * 12 + step * self.months, 12)
                rows += [(self.name.format(number), f"{year}-{month + 1:02}-01", value)] * (
                    (step > 0) == (split == "test")
                )
        write_repacked(target, ["series", "time", "value"], rows)
