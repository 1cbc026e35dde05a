"""Finding many keys in a sorted array with two reads each, where a binary search takes twenty."""

import numpy as np
from numpy.typing import NDArray

from seqflow.text.ngrams import Keys

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SHARED = -1


class HashIndex:
    """A slot holds the row of the one key that hashes to it. The few slots that several share are searched for."""

    def __init__(self, keys: Keys) -> None:
        self.keys, self.bits = keys, (6 * len(keys)).bit_length()
        slots, rows = self._slots(keys), np.arange(len(keys), dtype=np.int32)
        self.rows = np.zeros(1 << self.bits, np.int32)
        self.rows[slots] = rows
        self.rows[slots[self.rows.take(slots) != rows]] = _SHARED

    def _slots(self, keys: Keys) -> NDArray[np.int64]:
        return np.asarray((keys.view(np.uint64) * _MIXER >> np.uint64(64 - self.bits)).view(np.int64))

    def candidates(self, wanted: Keys) -> NDArray[np.intp]:
        """Each key's row, if it is there at all."""
        rows = self.rows.take(self._slots(wanted)).astype(np.intp)
        shared = np.flatnonzero(rows == _SHARED)
        rows[shared] = self.keys.searchsorted(wanted.take(shared))
        return rows
