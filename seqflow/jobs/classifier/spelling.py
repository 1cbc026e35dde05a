"""Mending typos before an encoder reads them. To its tokenizer, a misspelt word is a heap of unrelated pieces."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

WORD = re.compile(r"(?<![\w'’])[A-Za-z]{3,20}(?![\w'’])")
LONG_WORD, COMMON_WORDS = 6, 200
"""A short word is often a letter away from another, as sappy is from happy. It is only taken for a common one."""


def one_edit_from(word: str) -> set[str]:
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    swapped = {start + end[1::-1] + end[2:] for start, end in cuts}
    shorter = {start + end[1:] for start, end in cuts}
    other = {start + letter + rest for start, end in cuts for rest in (end, end[1:]) for letter in ascii_lowercase}
    return shorter | swapped | other


@dataclass
class Speller:
    words: list[str]
    """Of the training data, commonest first."""
    is_word: Callable[[str], bool]
    """Whether the encoder knows it whole, and so needs no help."""

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {word: rank for rank, word in enumerate(self.words)}

    def mend(self, texts: list[str]) -> list[str]:
        """A word that neither knows becomes the commonest training word one edit away, if any (Norvig 2007)."""
        mended = {}
        for word in {word.lower() for text in texts for word in WORD.findall(text)} - self._ranks.keys():
            if not self.is_word(word) and (near := one_edit_from(word) & self._ranks.keys()):
                rank = min(self._ranks[one] for one in near)
                if len(word) >= LONG_WORD or rank < COMMON_WORDS or sorted(word) == sorted(self.words[rank]):
                    mended[word] = self.words[rank]
        return [WORD.sub(lambda found: mended.get(found[0].lower(), found[0]), text) for text in texts]
