"""Whether a text is of the kind that a classifier learnt from. It needs no examples of other kinds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqflow.core.member import HeldOut
from seqflow.jobs.classifier.tokens import Texts
from seqflow.text.vocabulary import MARKS, Vocabulary

OUT_OF_SCOPE_SHARE = 0.025
"""Of held-out texts, the least familiar so many are given up, so that strange texts are noticed."""
_WORD = re.compile(r"[^\W_]")


@dataclass
class Scope:
    member: str | None = None
    """The one whose `familiarity` decides. With none, a text needs a word that was learnt."""
    threshold: float = 0.0

    @classmethod
    def fit(cls, held_out: Mapping[str, HeldOut]) -> Self:
        """held_out: of the members that have weight, cheapest first."""
        for name, arrays in reversed(list(held_out.items())):
            if "familiarity" in arrays:
                return cls(name, float(np.quantile(arrays["familiarity"], OUT_OF_SCOPE_SHARE, method="lower")))
        return cls()

    def holds(self, texts: Texts, members: Mapping[str, Any], vocabulary: Vocabulary) -> NDArray[np.bool_]:
        if not texts.raw:
            return np.empty(0, bool)
        if self.member:
            has_a_word = np.array([bool(_WORD.search(text)) for text in texts.raw]) & (texts.encoded.lengths > 1)
            return np.asarray(has_a_word & (members[self.member].familiarity(texts) >= self.threshold))
        ids, at = np.unique(texts.encoded.ids, return_inverse=True)
        is_word = np.array([own >= len(MARKS) and bool(_WORD.search(vocabulary.tokens[own])) for own in ids.tolist()])
        return np.asarray(np.logical_or.reduceat(is_word[at], texts.encoded.offsets[:-1]))
