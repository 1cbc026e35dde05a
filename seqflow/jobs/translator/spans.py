"""Finding the parts of a sentence that a translation must carry over as they are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PRINTF = r"[-+#0']*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?))?(?:<PRI\w+>|(?:hh?|ll?|[Lzjtq])?[a-zA-Z@])"
_SIGN = r"(?:(?<![^\s(\[=])[-+−])?"
_IN_URL = r"(?:[^\s\0<>\"()]|\([^\s\0<>\"()]*\))"
_PATTERNS = {
    "reserved": r"[\U0010ff00-\U0010ffff]|\x01(?:[0-7]{1,3}|x[\da-fA-F]+|.)(?:\[[\d;]*m)?",
    "break": r"(?<![ \t])[ \t]*[\n\t]\s*",
    "code": r"(?::[\w.+-]{1,30}){1,2}:`[^`]+`|``[^\n]{1,500}?``|`(?![^`]*' )[^`\n]+`_{0,2}|<code>[^<]*</code>",
    "address": rf"\b(?:(?:https?|ftp)://|www\.){_IN_URL}+(?<![.,;:!?\]'*])|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "format": rf"%(?:{_PRINTF}|(?<![\d%]%) [di]\b)(?!\$)|\{{\}}",
    "placeholder": rf"%(?:\d+\$|\([\w.-]+\)){_PRINTF}|%%|%L?\d+|\{{\{{[^{{}}]*\}}\}}"
    r"|[$%#]?\{[^{}\n]{1,60}\}|\$(?:[A-Za-z_]\w*|\(\w+\))|\\[nrt]|\|\w+\||\[(?:#\w*|\d+)\]_",
    "entity": r"&#?\w+;",
    "dollar": r"\$\d(?![\d.,]?\d)",
    "emphasis": r"(?<![\w*])\*\w[\w.-]*\*(?![\w*])",
    "tag": r"</?[A-Za-z][^<>]{0,500}>",
    "stars": r"\*\*|(?<![\w*])\*(?=\w[^*]{0,300}\S\*)|(?<=\S)\*(?![\w*])",
    "identifier": r"(?a:(?<![\w-])--?[a-zA-Z][\w-]*|(?<![\w/.])~?(?:/[\w.-]*\w){2,}/?|(?<![\w.])(?!(?:e\.g|i\.e)\b)"
    r"(?=[A-Za-z_])(?:\w+(?:\.\w\w+)+|\w*(?:_|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z]\d)\w*|\w+(?=\(\)))(?:\(\))?)(?![À-ɏ])",
    "acronym": r"\b[A-Z]{2,}\b(?!['’])",
    "version": rf"(?<![\d.])\d+(?:\.\d+){{2,}}|\d+(?::\d\d)+|\b0x[\da-fA-F]+|{_SIGN}(?<!\d)\d+(?:\.\d+)?[eE][-+]?\d+",
    "thousands": rf"{_SIGN}\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?(?!\d)",
    "decimal": rf"{_SIGN}\d+[.,]\d+",
    "number": rf"{_SIGN}\d{{3,}}",
    "digits": rf"{_SIGN}\d+(?!\d|(?:st|nd|rd|th)\b)",
    "name": r"(?<![\w'’])[^\W\d_a-z][^\W\d_]+(?!\w)",
}
"""Earlier kinds win. An unnumbered placeholder, such as %s, is a `format`."""
NUMBERS = ("version", "thousands", "decimal", "number", "digits")
NAMES = ("name", "first_name")
KINDS = (*_PATTERNS, "first_name")
MARKUP = ("tag", "stars")
ORDERED = (*MARKUP, "format")
"""These mean something else in another order."""

_SPAN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()))
UNSPACED = "\u0e00-\u109f\u2e80-\u9fff\uff00-\uffef"
"""Scripts without spaces, in which a span may touch the words around it."""
_UNSPACED = re.compile(f"[{UNSPACED}]")
_ROLE = re.compile(r":[\w:.+-]+:")
_SENTENCE_START = re.compile(r"(^|[.!?:])\W*$")


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    text: str
    """What stands for it in the translation."""

    @property
    def hint(self) -> str:
        """What the network is told of it: :class:`x` wants other words around it than :func:`x` does."""
        return role[0] if self.kind == "code" and (role := _ROLE.match(self.text)) else self.kind


def find_spans(text: str) -> Iterator[Span]:
    """In order. A name is any word with a capital."""
    for match in _SPAN.finditer(_UNSPACED.sub("\0", text)):
        kind, (start, end) = str(match.lastgroup), match.span()
        if kind == "name" and _SENTENCE_START.search(text[max(start - 8, 0) : start]):
            kind = "first_name"
        if kind not in NAMES or text[start].isupper():
            yield Span(start, end, kind, text[start:end])


def is_spaced_letter(character: str) -> bool:
    """Or digit, of a script that has spaces between its words."""
    return character.isalnum() and not _UNSPACED.match(character)


def occurrences(wanted: str, text: str) -> Iterator[int]:
    """Where it stands in `text`, other than inside a word."""
    start = -1
    while wanted and (start := text.find(wanted, start + 1)) >= 0:
        edges = (text[start - 1 : start], wanted[0]), (wanted[-1], text[start + len(wanted) :][:1])
        if not any(is_spaced_letter(left) and is_spaced_letter(right) for left, right in edges):
            yield start
