"""Sentences as ids and back. Training and prediction both go through here."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from seqflow.base.errors import InputError
from seqflow.jobs.translator.config import PairTokens
from seqflow.text.config import Cleaning, Tokenizing
from seqflow.text.pieces import count_segments
from seqflow.text.segmentation import segment
from seqflow.text.sentences import Encoded
from seqflow.text.tokenizer import Tokenizer
from seqflow.text.vocabulary import MARKS, Vocabulary

SLOTS = "".join(map(chr, range(0x10FF00, 0x10FF06)))
"""Private-use characters that stand for protected spans, in turn."""
HINTS = "".join(map(chr, range(0x10FF20, 0x10FF38)))
"""One stands before each slot of a source, for the kind of its span."""
_SPACES = re.compile("[ \x00-\x1f\x7f\x85\u2028\u2029\ufeff]+")
_SAMPLE_SENTENCES = 5000


def tidy(sentence: str) -> str:
    """One line, with one spelling for each accent. No-break spaces stay: French needs them."""
    return _SPACES.sub(" ", unicodedata.normalize("NFC", sentence)).strip()


def _text(sentences: Sequence[str], kind: str) -> str:
    # A subword takes the space before it, so a sentence's first word gets one too.
    lead = " " * (kind == "bpe")
    return "".join(f"{lead}{sentence}\n" for sentence in sentences)


def encode(tokenizer: Tokenizer, sentences: Sequence[str]) -> Encoded:
    return Encoded.of(tokenizer.encode(_text(sentences, tokenizer.kind)))


def decode(tokenizer: Tokenizer, ids: Sequence[int]) -> str:
    return tidy(tokenizer.decode(ids))


def learn_tokenizer(sources: list[str], targets: list[str], settings: PairTokens) -> tuple[Tokenizer, int]:
    """One for both sides, with the tokens that may be written first, and how many those are."""
    kind, size = settings.tokens, settings.max_vocabulary
    counts = count_segments([segment(_text(side, kind), kind, lines=True) for side in (sources, targets)])
    if kind == "bpe":
        counts = _with_lone_digits(counts)
        if not size:
            # A subword needs many examples to be learnt well, so a small corpus gets few.
            letters = Counter("".join(counts["token"].to_pylist()))
            size = len(MARKS) + len(letters) + min(_merges(sum(map(len, sources + targets))), 10_000)
    tokenizing = Tokenizing(tokens=kind, min_frequency=2 if kind == "word" else 1, max_vocabulary=size and max(size, 8))
    sample = _text(targets[:: len(targets) // _SAMPLE_SENTENCES + 1], kind)
    tokenizer = Tokenizer.learn(counts, sample, Cleaning(clean="none", lines=True), tokenizing)

    vocabulary = tokenizer.vocabulary
    is_written = np.bincount(encode(tokenizer, targets).ids, minlength=len(vocabulary)) > 0
    is_written[: len(MARKS)] = True
    if is_written.sum() == len(MARKS):
        raise InputError(
            "No word of the targets occurs twice, so whole words cannot be learnt. Use --tokens bpe or char."
        )
    order = np.argsort(~is_written, kind="stable")
    return replace(tokenizer, vocabulary=Vocabulary(vocabulary.table.take(order))), int(is_written.sum())


def _merges(characters: int) -> int:
    return int(3 * math.sqrt(characters) * min(characters / 1e6, 1) ** 0.5)


def _with_lone_digits(counts: pa.Table) -> pa.Table:
    """No merge is then learnt across a digit, so any number is copied by the same ten tokens. Slots stay single too."""
    parts: Counter[str] = Counter()
    for word, count in zip(counts["token"].to_pylist(), counts["count"].to_pylist(), strict=True):
        for part in filter(None, re.split(rf"([\d{SLOTS}{HINTS}])", word)):
            parts[part] += count
    return pa.table({"token": list(parts), "count": list(parts.values())})
