"""Texts as rows of word ids. Training and prediction both go through here."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqflow.text.fingerprints import Fingerprints, hashes
from seqflow.text.pieces import count_segments, map_pieces
from seqflow.text.segmentation import segment
from seqflow.text.vocabulary import EOS, Ids, Vocabulary

Rows = NDArray[np.intp]

_LAYOUT_TAG = re.compile(r"</?(?:br|p|div|span|li|ul)\s*/?>")
_PIECE_CHARACTERS = 1_000_000


def normalised(text: str) -> str:
    """One line in lower case, with one spelling for each character. Punctuation stays: it carries tone."""
    return _LAYOUT_TAG.sub(" ", unicodedata.normalize("NFKC", text).lower()).replace("’", "'").replace("\n", " ")


def text_hashes(texts: Sequence[str]) -> Fingerprints:
    """The same for texts that differ only in case and spacing."""
    return hashes("".join(normalised(text).split()) for text in texts)


def words_of(text: str) -> list[str]:
    return list(segment(normalised(text), "word").to_pylist())


@dataclass(frozen=True)
class Encoded:
    """Texts laid end to end. Each ends with the end mark, so none is empty."""

    ids: Ids
    offsets: Rows

    @classmethod
    def of(cls, ids: Ids) -> Self:
        return cls(ids, np.append(0, np.flatnonzero(ids == EOS) + 1))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Ids:
        return self.ids[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Rows:
        return np.diff(self.offsets)

    def take(self, rows: Rows) -> "Encoded":
        taken = pa.LargeListArray.from_arrays(self.offsets, self.ids).take(rows)
        return Encoded(taken.values.to_numpy(), taken.offsets.to_numpy())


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
