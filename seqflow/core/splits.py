"""Holding rows out by a hash, so that a row keeps its side as the data grows."""

import numpy as np
from numpy.typing import NDArray

from seqflow.base.settings import Split


def held_out_shares(rows: int, split: Split | None, most_rows: int) -> tuple[float, float]:
    """Of validation and of test. By default a tenth each, up to `most_rows`."""
    usual = min(0.1, most_rows / rows)
    return (split[1] / sum(split), split[2] / sum(split)) if split else (usual, usual)


def split_by_hash(
    hashes: NDArray[np.uint64], shares: tuple[float, float], usable: NDArray[np.bool_] | slice = slice(None)
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows validate, and which test. Each gets at least one `usable` row.

    Each share comes off its own end of the hashes, so both can shrink without a training row being held out.
    """
    position = hashes / 2.0**64
    return position >= min(1 - shares[0], position[usable].max()), position <= max(shares[1], position[usable].min())
