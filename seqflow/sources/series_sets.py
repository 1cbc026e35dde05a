"""Making the catalogue's series."""

import csv
import math
import random
from pathlib import Path

from seqflow.base.files import atomic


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
