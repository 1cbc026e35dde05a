"""Remembering which text a model was trained on, as hashes of its passages.

A passage is a line. A very long line is cut at places that its content picks, so the same text is cut the
same way wherever it stands in a file.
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
    """Stretches that join up to the whole text."""
    *lines, unfinished = text.split("\n")
    for line in [*(line + "\n" for line in lines), *filter(None, [unfinished])]:
        if len(line) <= _LONG_LINE:
            yield line
            continue
        points = code_points(line)
        hashes = np.zeros(len(points) - _WINDOW, np.uint32)
        for place in range(_WINDOW):
            hashes = (hashes + points[place : place - _WINDOW]) * np.uint32(0x9E3779B1)
        cuts = np.flatnonzero(hashes >> 24 == 0) + _WINDOW
        yield from (line[start:end] for start, end in pairwise([0, *cuts.tolist(), len(line)]))


def hashes(stretches: Iterable[str]) -> Fingerprints:
    digests = (hashlib.blake2b(stretch.strip().encode(), digest_size=8).digest() for stretch in stretches)
    return np.frombuffer(b"".join(digests), "<u8")


def fingerprints(pieces: Iterable[str]) -> Fingerprints:
    return np.unique(np.concatenate([hashes(passages(piece)) for piece in pieces]))


def unseen_part(text: str, seen: Fingerprints) -> str:
    """`text` less the passages that were seen. A blank line goes the way of the passage before it."""
    stretches = list(passages(text))
    kept, keeping = [], False
    for stretch, was_seen in zip(stretches, np.isin(hashes(stretches), seen), strict=True):
        keeping = keeping if stretch.isspace() else not was_seen
        if keeping:
            kept.append(stretch)
    return "".join(kept)
