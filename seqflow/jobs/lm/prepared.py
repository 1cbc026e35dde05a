"""A corpus as its stages leave it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from seqflow.base.errors import InputError
from seqflow.core.member import Fitted, Member
from seqflow.jobs.lm.streams import Streams, predict
from seqflow.text.pieces import text_pieces
from seqflow.text.tokenizer import Measured, Tokenizer

MAX_HELD_OUT_CHARACTERS = 20_000_000
SHORT_TEXTS, SHORT_TEXT_TOKENS = 300, 64


@dataclass
class Prepared:
    stages: ClassVar[tuple[str, ...]] = ("split", "tokenize")

    folders: Mapping[str, Path]
    tokenizer: Tokenizer

    @classmethod
    def load(cls, folders: Mapping[str, Path]) -> Self:
        return cls(folders, Tokenizer.load(folders["tokenize"]))

    def held_out(self, split: str) -> str:
        return held_out_text(text_pieces(self.folders["split"] / f"{split}.parquet"), f"The {split} split")

    @cached_property
    def valid(self) -> Measured:
        return self.tokenizer.measure(self.held_out("valid"))

    @cached_property
    def valid_parts(self) -> list[NDArray[np.intp]]:
        """The positions of the whole validation text, and of short stretches that each begin a line or a sentence.

        Users score single lines and give short prompts, so a blend must also know a cache that is nearly empty.
        """
        ids = self.valid.ids
        beginnings = np.append(0, np.flatnonzero(ids[:-1] == self.tokenizer.start) + 1)
        how_many = min(SHORT_TEXTS, len(ids) // (2 * SHORT_TEXT_TOKENS) + 1)
        chosen = beginnings[:: -(-len(beginnings) // how_many)]
        return [np.arange(len(ids)), *(np.arange(at, min(at + SHORT_TEXT_TOKENS, len(ids))) for at in chosen)]

    def validated(self, member: Member, needed: Mapping[str, Member] = {}, **metadata: Any) -> Fitted:
        streams = Streams.of([self.valid.ids[part] for part in self.valid_parts], self.tokenizer.start)
        return Fitted(member, predict({**needed, member.name: member}, streams)[member.name]._asdict(), metadata)


def held_out_text(pieces: Iterable[str], name: str) -> str:
    """Text to score is held whole, so it has a limit."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) > MAX_HELD_OUT_CHARACTERS:
            raise InputError(
                f"{name} has over {MAX_HELD_OUT_CHARACTERS:,} characters, the limit for text to score.\n"
                "Use a part of it: a million characters already give a tight interval."
            )
    return text
