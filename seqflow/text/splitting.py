"""Splitting a text by position: training text first, then validation, then test."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from operator import itemgetter
from pathlib import Path

from seqflow.errors import InputError
from seqflow.text.config import TokenKind
from seqflow.text.corpus import first_tokens
from seqflow.text.pieces import text_pieces, write_text
from seqflow.text.segmentation import spans

Split = tuple[float, float, float]
SPLITS = ("train", "valid", "test")


def default_shares(characters: int) -> Split:
    """A tenth each up to a million characters. Past that, a smaller share measures just as well."""
    held_out = min(0.1, 100 / math.sqrt(characters))
    return 1 - 2 * held_out, held_out, held_out


def are_counts(split: Split) -> bool:
    """0.8 0.1 0.1, 8 1 1 and 80 10 10 are all shares."""
    return sum(split) > 100.5


def split_text(
    cleaned: Path, characters: int, split: Split | None, kind: TokenKind, lines: bool, out: Path
) -> dict[str, int]:
    """Write all three splits. One that came as files of its own is passed on whole."""
    whole = cleaned / "train.parquet"
    named = [name for name in SPLITS[1:] if (cleaned / f"{name}.parquet").exists()]
    all_sizes = zip(SPLITS, split or default_shares(characters), strict=True)
    sizes = {name: size for name, size in all_sizes if name not in named}
    if split and are_counts(split):
        ends = _ends_by_count(whole, list(sizes.values()), kind, lines)
        reach = 0
    else:
        total = sum(sizes.values())
        ends = [round(characters * size / total) for size in accumulate(sizes.values())]
        reach = int(characters * min(sizes.values()) / total / 10)
    written = {name: write_text(out / f"{name}.parquet", text_pieces(cleaned / f"{name}.parquet")) for name in named}
    parts = _cut(text_pieces(whole), dict(zip(sizes, ends, strict=True)), reach, lines)
    for name, part in groupby(parts, key=itemgetter(0)):
        written[name] = write_text(out / f"{name}.parquet", (text for _, text in part))
    for name in sizes:
        if name not in written or not any(piece.strip() for piece in text_pieces(out / f"{name}.parquet")):
            raise InputError(
                f"The split leaves no {name} text out of {characters:,} characters{' in whole lines' * lines}.\n"
                "Give more text, a larger share with --split, or files with --valid and --test."
            )
    return {f"{name}_characters": written[name] for name in SPLITS}


def _ends_by_count(path: Path, counts: list[float], kind: TokenKind, lines: bool) -> list[int]:
    available = sum(len(spans(piece, kind, lines)[0]) for piece in text_pieces(path))
    if sum(counts) > available:
        raise InputError(
            f"--split asks for {sum(counts):,.0f} tokens, and the text has {available:,}.\n"
            "Ask for fewer, or give shares, as in: --split 0.8 0.1 0.1"
        )
    heads = (first_tokens(text_pieces(path), math.ceil(end), kind, lines) for end in accumulate(counts))
    return [sum(map(len, head)) for head in heads]


def _cut(text: Iterable[str], ends: dict[str, int], reach: int, lines: bool) -> Iterator[tuple[str, str]]:
    """Label stretches of text with their split. `ends` are in characters."""
    position = 0
    for piece in text:
        start = 0
        for name, end in ends.items():
            if end > position + start and start < len(piece):
                stop = _nearest_break(piece, end - position, reach, lines)
                yield name, piece[start:stop]
                start = stop
        position += len(piece)


def _nearest_break(text: str, at: int, reach: int, lines: bool) -> int:
    """The next line end if it is within `reach`, or else the next word's end. With `lines`, always a line end."""
    if line_end := text.find("\n", at - 1, None if lines else at + reach) + 1:
        return line_end
    word_end = re.compile(r"\s").search(text, at, at + min(reach, 100))
    return word_end.start() if word_end else min(at, len(text))
