"""Tokens and their ids."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

Ids = NDArray[np.int32]

MARKS = ("<pad>", "<unk>", "<bos>", "<eos>")
PAD, UNK, BOS, EOS = range(len(MARKS))


class Vocabulary:
    """The special tokens (MARKS), then reserved tokens, then the rest by descending frequency.

    Text never maps to a special token: a literal "<pad>" is an ordinary token with its own id.
    """

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._ordinary_tokens = table["token"].combine_chunks()[len(MARKS) :]

    @classmethod
    def build(
        cls,
        counts: pa.Table,
        min_frequency: int = 1,
        max_size: int | None = None,
        reserved: Sequence[str] = (),
        line_ends: int = 0,
    ) -> Self:
        """counts: a row for each distinct `token`, with its `count`. Ties are broken by string order."""
        first = pa.array(list(dict.fromkeys(reserved)), pa.string())
        first_counts = counts["count"].take(pc.index_in(first, counts["token"].combine_chunks())).fill_null(0)
        frequent = pc.greater_equal(counts["count"], min_frequency)
        rest = counts.filter(pc.and_not(frequent, pc.is_in(counts["token"], first)))
        rest = rest.sort_by([("count", "descending"), ("token", "ascending")])
        if max_size is not None:
            rest = rest.slice(0, max(0, max_size - len(MARKS) - len(first)))
        kept = pa.concat_tables([pa.table({"token": first, "count": first_counts}), rest])
        unknown = int(counts["count"].to_numpy().sum() - kept["count"].to_numpy().sum())
        marks = pa.table({"token": MARKS, "count": [0, unknown, 0, line_ends]})
        return cls(pa.concat_tables([marks, kept]))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def tokens(self) -> list[str]:
        return list(self.table["token"].to_pylist())

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """How often each id occurs in the training text."""
        return np.array(self.table["count"])

    def _lookup(self, tokens: pa.Array) -> Ids:
        found = pc.index_in(tokens, self._ordinary_tokens).fill_null(UNK - len(MARKS))
        return np.asarray(found.to_numpy() + len(MARKS), np.int32)

    def ids_of(self, tokens: pa.DictionaryArray, lines: bool) -> Ids:
        """With `lines`, a line end becomes EOS."""
        if len(tokens.dictionary) < len(self):  # each call builds a hash table, so use the smaller side
            places = pc.index_in(self._ordinary_tokens, tokens.dictionary).fill_null(-1).to_numpy()
            ids = np.full(len(tokens.dictionary), UNK, np.int32)
            ids[places[places >= 0]] = np.flatnonzero(places >= 0) + len(MARKS)
        else:
            ids = self._lookup(tokens.dictionary)
        if lines:
            ids[pc.equal(tokens.dictionary, "\n").to_numpy(zero_copy_only=False)] = EOS
        return np.asarray(ids.take(tokens.indices.to_numpy()))

    def to_ids(self, tokens: str | Sequence[Any]) -> Any:
        """The id of a token, or the ids of nested lists of them."""
        if isinstance(tokens, str):
            return self.to_ids([tokens])[0]
        if all(isinstance(token, str) for token in tokens):
            return self._lookup(pa.array(tokens, pa.string())).tolist()
        return [self.to_ids(inner) for inner in tokens]

    def to_tokens(self, ids: int | Sequence[Any]) -> Any:
        """The token of an id, or the tokens of nested lists of them."""
        if isinstance(ids, int | np.integer):
            return self.tokens[ids]
        return [self.to_tokens(inner) for inner in ids]

    def save(self, path: Path) -> None:
        pq.write_table(self.table, path, use_dictionary=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(pq.ParquetFile(path).read())
