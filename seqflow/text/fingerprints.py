"""Hashes of passages, which record the text that a model was trained on.

A passage is a line. A very long line is split by content-defined chunking, so the same text is split the
same way at any offset in a file.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from seqflow.text.segmentation import code_points

Fingerprints = NDArray[np.uint64]

_LONG_LINE = 2000
_WINDOW = 12


def passages(text: str) -> Iterator[str]:
    """Passages whose concatenation is `text`."""
    *lines, remainder = text.split("\n")
    for line in [*(line + "\n" for line in lines), *filter(None, [remainder])]:
        if len(line) <= _LONG_LINE:
            yield line
            continue
        points = code_points(line)
        hashes = np.zeros(len(points) - _WINDOW, np.uint32)
        for place in range(_WINDOW):
            hashes = (hashes + points[place : place - _WINDOW]) * np.uint32(0x9E3779B1)
        cuts = np.flatnonzero(hashes >> 24 == 0) + _WINDOW
        yield from (line[start:end] for start, end in pairwise([0, *cuts.tolist(), len(line)]))


def hashes(parts: Iterable[str]) -> Fingerprints:
    digests = (hashlib.blake2b(part.strip().encode(), digest_size=8).digest() for part in parts)
    return np.frombuffer(b"".join(digests), "<u8")


def fingerprints(pieces: Iterable[str]) -> Fingerprints:
    return np.unique(np.concatenate([hashes(passages(piece)) for piece in pieces]))


def unseen_part(text: str, seen: Fingerprints) -> str:
    """`text` without the passages in `seen`. A blank line is kept if the passage before it is."""
    parts = list(passages(text))
    kept, keeping = [], False
    for part, was_seen in zip(parts, np.isin(hashes(parts), seen), strict=True):
        keeping = keeping if part.isspace() else not was_seen
        if keeping:
            kept.append(part)
    return "".join(kept)
