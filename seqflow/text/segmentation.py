"""Finding where tokens start and end, for a whole piece of text at once.

Each character gets a class from a table, and a token's edges follow from comparing neighbours. This is
vectorised, and several times faster than a regular expression.
"""

import sys
import unicodedata

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seqflow.text.config import TokenKind

Positions = NDArray[np.intp]

_UNCLASSIFIED, SPACE, NEWLINE, LETTER, MARK, IDEOGRAPH, UNSPACED, APOSTROPHE, SYMBOL = range(9)
# Scripts written without spaces, by the prefix of their characters' Unicode names.
_CHINESE_AND_JAPANESE = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA")
_UNSPACED_ALPHABETS = ("THAI", "LAO", "KHMER", "MYANMAR")
_classes = np.zeros(sys.maxunicode + 1, np.uint8)


def _class_of(character: str) -> int:
    category = unicodedata.category(character)[0]
    if character.isspace():
        return NEWLINE if character == "\n" else SPACE
    if category == "M" or character in "\u200c\u200d\u00ad":
        return MARK
    if category in "LN":
        name = unicodedata.name(character, "").removeprefix("HALFWIDTH ")
        if name.startswith(_CHINESE_AND_JAPANESE):
            return IDEOGRAPH
        return UNSPACED if name.startswith(_UNSPACED_ALPHABETS) else LETTER
    return APOSTROPHE if character in "'’" else SYMBOL


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def character_classes(text: str) -> NDArray[np.uint8]:
    points = code_points(text)
    classes = _classes.take(points)
    if not classes.all():
        for point in np.unique(points[classes == _UNCLASSIFIED]):
            _classes[point] = _class_of(chr(point))
        classes = _classes.take(points)
    return classes


def spans(text: str, kind: TokenKind, lines: bool = False) -> tuple[Positions, Positions]:
    """Each token's start and end. With `lines` a line end is a token; for bpe these are the words before merging."""
    classes = character_classes(text)
    in_token = np.ones(len(classes), bool)
    if kind in ("word", "whitespace"):
        in_token = classes > (SPACE if lines else NEWLINE)
    continues = np.zeros(len(classes) + 1, bool)
    if kind != "char":
        continues[1:-1] = _continues(text, classes, kind)
    return np.flatnonzero(in_token & ~continues[:-1]), np.flatnonzero(in_token & ~continues[1:]) + 1


def _continues(text: str, classes: NDArray[np.uint8], kind: TokenKind) -> NDArray[np.bool_]:
    """For each character but the first, whether it is in the same token as the one before it."""
    visible = classes > NEWLINE
    if kind == "whitespace":
        return visible[:-1] & visible[1:]
    wordlike = (classes == LETTER) | (classes == MARK)
    if kind == "bpe":
        wordlike |= (classes == IDEOGRAPH) | (classes == UNSPACED)
    wordlike[1:-1] |= (classes[1:-1] == APOSTROPHE) & wordlike[:-2] & wordlike[2:]
    joined: NDArray[np.bool_] = (wordlike[:-1] & wordlike[1:]) | (visible[:-1] & (classes[1:] == MARK))
    if kind == "bpe":
        # A word includes the space before it, so joining the tokens gives the text back exactly.
        leading_space = (code_points(text)[:-1] == ord(" ")) & visible[1:]
        symbol, indent = visible & ~wordlike, classes == SPACE
        indent[:-1] &= ~leading_space
        joined |= leading_space | (symbol[:-1] & symbol[1:]) | (indent[:-1] & indent[1:])
    return joined


def substrings(text: str, starts: Positions, ends: Positions) -> pa.Array:
    """`text[start:end]` for spans that are in order and do not overlap."""
    data = text.encode()
    offsets = np.empty(2 * len(starts) + 1, np.int32)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, len(text)
    if len(data) != len(text):
        first_bytes = np.flatnonzero(np.frombuffer(data + b" ", np.uint8) & 0xC0 != 0x80)
        offsets = first_bytes.astype(np.int32).take(offsets)
    tokens_and_gaps = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    return tokens_and_gaps.take(np.arange(0, len(tokens_and_gaps), 2))


def segment(text: str, kind: TokenKind, lines: bool = False) -> pa.DictionaryArray:
    """The tokens of `text`, with each distinct one stored once."""
    return substrings(text, *spans(text, kind, lines)).dictionary_encode()
