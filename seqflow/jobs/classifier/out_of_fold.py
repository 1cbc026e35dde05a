"""What a classifier remembers of its data, so that a later version can be compared with it fairly.

It holds hashes and never texts. The members go on to learn from validation rows, so for those it also holds the
logits that they gave while the row was still held out.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from seqflow.jobs.classifier.calibration import Logits
from seqflow.text.fingerprints import Fingerprints

_FILE = "out_of_fold.safetensors"


@dataclass
class OutOfFold:
    seen: Fingerprints
    held_out: Fingerprints
    """Sorted, and the rows of `logits` with it."""
    logits: dict[str, NDArray[np.float32]]

    @classmethod
    def of(cls, hashes: Fingerprints, is_validation: NDArray[np.bool_], logits: dict[str, Logits]) -> Self:
        """logits: by member, a row for each validation row."""
        held_out, first = np.unique(hashes[is_validation], return_index=True)
        return cls(np.unique(hashes), held_out, {name: own[first].astype(np.float32) for name, own in logits.items()})

    def was_held_out(self, hashes: Fingerprints) -> NDArray[np.bool_]:
        return np.isin(hashes, self.held_out)

    def recall(self, member: str, hashes: Fingerprints) -> Logits:
        return self.logits[member][self.held_out.searchsorted(hashes)].astype(np.float64)

    def save(self, folder: Path) -> None:
        save_file({"seen": self.seen, "held_out": self.held_out, **self.logits}, folder / _FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = load_file(folder / _FILE)
        return cls(arrays.pop("seen"), arrays.pop("held_out"), arrays)
