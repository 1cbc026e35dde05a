"""Aligning tokens by IBM Model 1 (Brown et al. 1993), with the pull to the diagonal of Dyer et al. (2013)."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.text.segmentation import segment
from seqflow.text.sentences import Rows

_MOST_LINKS = 3_000_000
_ROUNDS = 5
_DIAGONAL = 4.0
"""How strongly a token is expected to stand about where its translation does."""


class Lexicon(NamedTuple):
    """For each source id, its likeliest translations: (ids, translations). A chance of 0 fills a short row."""

    ids: NDArray[np.int64]
    chances: NDArray[np.float32]


def align(source_ids: Rows, source_ends: Rows, target_ids: Rows, target_ends: Rows, size: int, most: int) -> Lexicon:
    """A sentence runs up to its end, which is the place of a mark. `size` is of the source's vocabulary."""
    source_lengths, target_lengths = (np.diff(ends, prepend=-1) - 1 for ends in (source_ends, target_ends))
    links, targets = source_lengths * target_lengths, int(target_ids.max()) + 1
    pairs = np.arange(0, len(links), int(links.sum()) // _MOST_LINKS + 1)
    # A link joins one token of a source with one token of its target.
    pair = np.repeat(pairs, links[pairs])
    within = np.arange(len(pair)) - np.repeat(links[pairs].cumsum() - links[pairs], links[pairs])
    target_at, source_at = np.divmod(within, source_lengths[pair])
    nearness = np.exp(
        -_DIAGONAL * np.abs((source_at + 0.5) / source_lengths[pair] - (target_at + 0.5) / target_lengths[pair])
    )
    target_at += (target_ends - target_lengths)[pair]
    source_at += (source_ends - source_lengths)[pair]
    kinds = pa.array(source_ids[source_at].astype(np.int64) * targets + target_ids[target_at]).dictionary_encode()
    kind, (source_of, target_of) = kinds.indices.to_numpy(), np.divmod(kinds.dictionary.to_numpy(), targets)

    chances = np.ones(len(source_of))
    for _ in range(_ROUNDS):
        shares = chances[kind] * nearness
        counts = np.bincount(kind, shares / np.bincount(target_at, shares)[target_at])
        # The 1 keeps a rare token from claiming every token that it was ever seen beside.
        chances = counts / (np.bincount(source_of, counts)[source_of] + 1)
    order = np.lexsort((chances, source_of))
    ranks = source_of[order].searchsorted(source_of[order], "right") - 1 - np.arange(len(order))
    best, found = order[ranks < most], Lexicon(np.zeros((size, most), np.int64), np.zeros((size, most), np.float32))
    places = source_of[best], ranks[ranks < most]
    found.ids[places], found.chances[places] = target_of[best], chances[best]
    return found


def likeliest_words(sources: list[str], targets: list[str], least_chance: float = 0) -> dict[str, str]:
    """For each word of the sources, in lower case."""
    source_words, source_ids, source_ends = _words([sentence.lower() for sentence in sources])
    target_words, target_ids, target_ends = _words(targets)
    target_ids = _in_usual_case(target_words, target_ids, target_ends)
    ids, chances = align(source_ids, source_ends, target_ids, target_ends, len(source_words), 1)
    return {source_words[at]: target_words[ids[at, 0]] for at in np.flatnonzero(chances > least_chance).tolist()}


def _words(sentences: list[str]) -> tuple[list[str], Rows, Rows]:
    """The distinct words, the text as their indices, and where each sentence's line end is."""
    tokens = segment("".join(f"{sentence}\n" for sentence in sentences), "word", lines=True)
    ids = tokens.indices.to_numpy().astype(np.intp)
    return tokens.dictionary.to_pylist(), ids, np.flatnonzero(ids == pc.index(tokens.dictionary, "\n").as_py())


def _in_usual_case(words: list[str], ids: Rows, ends: Rows) -> Rows:
    """Each word as it is most often spelt where it does not start a sentence."""
    inside = np.bincount(np.delete(ids, np.append(0, ends[:-1] + 1)), minlength=len(words))
    usual = {words[index].lower(): index for index in np.argsort(inside, kind="stable").tolist()}
    return np.array([usual[word.lower()] for word in words]).take(ids)
