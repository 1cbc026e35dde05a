"""The likeliest next words, whole, whatever the tokens are.

With subwords or characters, a beam search spells them out. A word's probability is that of its tokens, and then of
anything that ends it.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqflow.base.progress import check_wanted
from seqflow.jobs.lm.generation import Continuations
from seqflow.text.segmentation import APOSTROPHE, IDEOGRAPH, LETTER, MARK, UNSPACED, character_classes
from seqflow.text.tokenizer import Tokenizer
from seqflow.text.vocabulary import MARKS

_LONGEST_WORD, _LEAST_BEAM = 40, 48
_SHAPES = {LETTER: "a", MARK: "a", APOSTROPHE: "'", IDEOGRAPH: "字", UNSPACED: "字"}

Flags = NDArray[np.bool_]


def _shape(text: str) -> str:
    kinds = zip(text, character_classes(text).tolist(), strict=True)
    return "".join(" " if character.isspace() else _SHAPES.get(kind, ".") for character, kind in kinds)


@dataclass
class Suggester:
    """Each array says of every token what it can be."""

    tokenizer: Tokenizer
    is_word: Flags
    """By itself. In a script without spaces, each token counts as one."""
    is_space: Flags
    opens: Flags
    """A space, and then the start of a word."""
    starts: Flags
    continues: Flags
    ends: NDArray[np.float32]

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self:
        tokens = tokenizer.vocabulary.tokens[len(MARKS) :]
        every = iter(_shape("".join(tokens)))
        shapes = ["."] * len(MARKS) + ["".join(next(every) for _ in token) for token in tokens]

        def are(pattern: str) -> Flags:
            return np.array(list(map(bool, map(re.compile(pattern).fullmatch, shapes))))

        is_word = are(".*[a字].*" if tokenizer.spacing else " ?字[字a]*")
        is_word[len(MARKS) :] &= np.array(tokens) != "<unk>"
        return cls(
            tokenizer, is_word, are(" +"), are(" a[a']*"), are("a[a']*"), are("[a']+"), np.float32(1) - are("'?a.*|'")
        )

    def suggest(self, texts: Continuations, prompt: str, count: int) -> list[tuple[str, float]]:
        """`texts` has read the prompt, whose last word is taken to be whole."""
        tokens, size, found = self.tokenizer.vocabulary.tokens, texts.size, defaultdict[str, float](float)
        spelt, chances = [""], np.ones(1, np.float32)
        may_start = not _shape(prompt[-1:]).startswith("a")
        for step in range(1 if self.tokenizer.spacing else _LONGEST_WORD):
            check_wanted()
            grown = texts.distributions()[:, :size] * chances[:, None]
            if not (step or may_start or self.tokenizer.spacing):
                grown /= grown @ self.ends
            allowed = np.tile(self.continues, (len(spelt), 1))
            for row, text in enumerate(spelt):
                if text.strip():
                    found[text.strip()] += float(grown[row] @ self.ends) * (_shape(text[-1]) == "a")
                else:
                    allowed[row] = self.opens | (self.starts & (may_start or step > 0)) | (self.is_space & (step < 2))
                    for token in _largest(grown[row] * self.is_word, count):
                        found[tokens[token].strip()] += float(grown[row, token])
            best = _likeliest(found, count)
            grown *= allowed & (grown > (best[-1][1] / 4 if len(best) == count else 0))
            rows, chosen = np.divmod(_largest(grown.ravel(), max(6 * count, _LEAST_BEAM)), size)
            if self.tokenizer.spacing or not len(rows):
                break
            spelt, chances = (
                [spelt[row] + tokens[token] for row, token in zip(rows, chosen, strict=True)],
                grown[rows, chosen],
            )
            texts.read(chosen, rows)
        return _likeliest(found, count)


def _largest(values: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    places = np.flatnonzero(values)
    return places[np.argsort(-values[places], kind="stable")[:count]]


def _likeliest(found: dict[str, float], count: int) -> list[tuple[str, float]]:
    return sorted(((word, chance) for word, chance in found.items() if chance), key=lambda pair: -pair[1])[:count]
