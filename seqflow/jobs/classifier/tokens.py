"""Texts as rows of word ids. Training and prediction both go through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqflow.text.pieces import count_segments, map_pieces
from seqflow.text.segmentation import segment
from seqflow.text.sentences import Encoded, normalised
from seqflow.text.vocabulary import Vocabulary

_PIECE_CHARACTERS = 1_000_000


@dataclass
class Texts:
    """What a member is asked. It answers with logits."""

    raw: list[str]
    encoded: Encoded
    features: dict[str, Any] = field(default_factory=dict)
    """By member, what it has worked out of them, so that it need not do so twice."""


def words_of(text: str) -> list[str]:
    return list(segment(normalised(text), "word").to_pylist())


def segments_of(texts: Sequence[str]) -> list[pa.DictionaryArray]:
    return list(map_pieces(lambda piece: segment(piece, "word", lines=True), _pieces(texts)))


def _pieces(texts: Sequence[str]) -> Iterator[str]:
    ends = np.cumsum([len(text) + 1 for text in texts])
    starts = np.unique(ends // _PIECE_CHARACTERS, return_index=True)[1].tolist()
    for start, end in zip(starts, [*starts[1:], len(texts)], strict=False):
        yield "".join(normalised(text) + "\n" for text in texts[start:end])


def learn_vocabulary(segments: list[pa.DictionaryArray]) -> Vocabulary:
    counts = count_segments(segments)
    return Vocabulary.build(counts.filter(pc.not_equal(counts["token"], "\n")))


def encode(segments: list[pa.DictionaryArray], vocabulary: Vocabulary) -> Encoded:
    return Encoded.of(
        np.concatenate([np.empty(0, np.int32), *(vocabulary.ids_of(piece, lines=True) for piece in segments)])
    )
