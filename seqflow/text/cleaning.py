"""Cleaning rules, and counts of what each removed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqflow.text.config import Cleaning

_HEADER = re.compile(
    r"(?:^[^\n]{0,40}Project Gutenberg.{0,8000}?)?^\*{3} ?START OF TH(?:IS|E) PROJECT GUTENBERG[^*]{0,300}\*{3}\s*",
    re.MULTILINE | re.DOTALL,
)
_LICENCE = re.compile(
    r"(?:^End of (?:the )?Project Gutenberg[^*]{0,300})?^\*{3} ?END OF TH(?:IS|E) PROJECT GUTENBERG[^*]{0,300}"
    # The licence is cut only up to its known last words, since more text may follow it in the same file.
    r"\*{3}(?:(?:(?!\*{3} ?START OF TH).){0,30000}?hear\s+about\s+new\s+eBooks\.)?\s*",
    re.MULTILINE | re.DOTALL,
)
_MAX_BOILERPLATE = 40_000
_CONTROL = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff]")
_ASCII_CONTROL = bytes(byte for byte in range(128) if _CONTROL.match(chr(byte)))
_LOWER_LETTERS = bytes(
    ord(chr(byte).lower()) if byte < 128 and (chr(byte).isalpha() or byte == 10) else 32 for byte in range(256)
)


@dataclass
class Tally:
    """What was read, and what each rule removed."""

    lines: int = 0
    characters: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """Lines, by rule."""
    removed: Counter[str] = field(default_factory=Counter)
    """Characters, by rule."""

    def add(self, other: "Tally") -> None:
        self.lines += other.lines
        self.characters += other.characters
        self.dropped += other.dropped
        self.removed += other.removed


def cut_gutenberg(text: str) -> str:
    return _HEADER.sub("", _LICENCE.sub("", text)) if "PROJECT GUTENBERG" in text else text


def keep_boilerplate_whole(pieces: Iterable[str]) -> Iterator[str]:
    """Join a piece that may end inside a Gutenberg header or licence to the next, up to a size limit."""
    buffered = ""
    for piece in pieces:
        buffered += piece
        tail = buffered[-_MAX_BOILERPLATE:]
        if ("Project Gutenberg" not in tail and "PROJECT GUTENBERG" not in tail) or len(buffered) > 10**7:
            yield buffered
            buffered = ""
    if buffered:
        yield buffered


def drop_controls(text: str) -> str:
    if text.isascii() and len(text.encode().translate(None, _ASCII_CONTROL)) == len(text):  # five times as fast
        return text
    return _CONTROL.sub(lambda match: " " if match[0].isspace() else "", text)


def keep_letters(text: str) -> str:
    """Lower-case a to z, with one space for each run of anything else. Line ends stay."""
    characters = np.frombuffer(text.encode("ascii", "replace").translate(_LOWER_LETTERS), np.uint8)
    keep = characters != ord(" ")
    keep[1:] |= characters[:-1] >= ord("a")
    return str(characters[keep].data, "ascii")


def drop_blank_lines(text: str) -> str:
    """Leave only lines with text, each without the spaces around it."""
    lines, remainder = _lines(text)
    lines = pc.utf8_trim_whitespace(lines)
    return _joined(lines.filter(pc.not_equal(lines, "")), remainder)


def collapse_blank_lines(text: str) -> str:
    """Leave one blank line between paragraphs, and no spaces at the end of a line."""
    lines, remainder = _lines(text)
    lines = pc.utf8_rtrim_whitespace(lines)
    keep = pc.not_equal(lines, "").to_numpy(zero_copy_only=False).copy()
    keep[1:] |= keep[:-1].copy()
    return _joined(lines.filter(keep), remainder)


def _lines(text: str) -> tuple[pa.Array, str]:
    lines = pc.split_pattern(pa.array([text], pa.string()), "\n").flatten()
    return lines[:-1], lines[-1].as_py()


def _joined(lines: pa.Array, remainder: str) -> str:
    lines = pa.concat_arrays([lines, pa.array([remainder])])
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_py())


def _rules(cleaning: Cleaning) -> dict[str, Callable[[str], str]]:
    rules: dict[str, Callable[[str], str]] = {}
    if cleaning.clean != "none":
        rules["Gutenberg header and licence"] = cut_gutenberg
        rules["combining accents"] = partial(unicodedata.normalize, "NFC")
    if cleaning.clean == "default":
        rules["control characters"] = drop_controls
    if cleaning.clean == "letters":
        rules["other than a to z"] = keep_letters
    if cleaning.lines or cleaning.clean == "letters":
        rules["blank space"] = drop_blank_lines
    elif cleaning.clean == "default":
        rules["blank space"] = collapse_blank_lines
    return rules


def clean(text: str, cleaning: Cleaning) -> tuple[str, Tally]:
    lines = _count_lines(text)
    tally = Tally(lines, len(text))
    for name, rule in _rules(cleaning).items():
        if (cleaned := rule(text)) is text:
            continue
        lines_left = _count_lines(cleaned)
        tally.removed[name] = len(text) - len(cleaned)
        tally.dropped[name] = lines - lines_left
        text, lines = cleaned, lines_left
    if cleaning.clean == "letters" and not cleaning.lines:
        text = text.replace("\n", " ")
    return text, tally


def clean_each(texts: list[str], cleaning: Cleaning) -> list[str]:
    """As `clean` leaves each text by itself; with `lines`, without its last line break. Single lines go together."""
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts) or "PROJECT GUTENBERG" in joined:
        ending = "\n" * cleaning.lines
        return [clean(text + ending, cleaning)[0].removesuffix(ending) for text in texts]
    cleaned = joined
    for name, rule in _rules(cleaning).items():
        cleaned = cleaned if name == "blank space" else rule(cleaned)
    texts = texts if cleaned == joined else cleaned.split("\n")
    return list(map(str.strip, texts)) if cleaning.lines else texts


def _count_lines(text: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))
