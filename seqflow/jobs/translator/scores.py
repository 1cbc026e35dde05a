"""BLEU and chrF, by sacreBLEU, on plain text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqflow.core.scores import Evaluation, Totals
from seqflow.text.fingerprints import Fingerprints
from seqflow.text.segmentation import IDEOGRAPH, LETTER, UNSPACED, character_classes

_BLOCKS = 200


def bleu_tokenizer(targets: Sequence[str]) -> str:
    """The default, 13a, splits at spaces, which Chinese, Japanese and Thai do not have."""
    sample = "".join(targets[:: len(targets) // 1000 + 1])
    classes = np.bincount(character_classes(sample), minlength=UNSPACED + 1)
    if classes[IDEOGRAPH] + classes[UNSPACED] <= classes[LETTER] / 2:
        return "13a"
    has_kana = len(re.findall("[\u3040-\u30ff]", sample)) > classes[IDEOGRAPH] / 20
    return "char" if has_kana or classes[UNSPACED] > classes[IDEOGRAPH] else "zh"


class Scorer:
    def __init__(self, references: list[str], tokenizer: str) -> None:
        from sacrebleu.metrics.bleu import BLEU  # a model that only translates does without it
        from sacrebleu.metrics.chrf import CHRF

        self.metrics: dict[str, Any] = {
            "bleu": BLEU(tokenize=tokenizer, force=True, references=[references]),
            "bleu_lowercase": BLEU(tokenize=tokenizer, force=True, lowercase=True, references=[references]),
            "chrf": CHRF(references=[references]),
        }

    @property
    def signatures(self) -> dict[str, str]:
        return {name: str(metric.get_signature()) for name, metric in self.metrics.items()}

    def counts(self, translations: list[str]) -> Totals:
        """(sentences, quantities). They add up over sentences, which is what resampling needs."""
        # Private methods, here and below: sacreBLEU has no public way to get or score chrF's counts.
        found = (metric._extract_corpus_statistics(translations, None) for metric in self.metrics.values())
        return np.hstack(list(found), dtype=np.float64)

    def scores(self, counts: Totals) -> dict[str, Any]:
        """counts: (..., quantities)"""
        parts = zip(self.metrics.items(), np.split(counts, [10, 20], -1), strict=True)
        return {
            name: np.apply_along_axis(
                lambda row, metric=metric: metric._compute_score_from_stats(row.tolist()).score, -1, part
            )
            for (name, metric), part in parts
        }

    def evaluation(self, translations: dict[str, list[str]], hashes: Fingerprints) -> Evaluation:
        blocks = np.unique(hashes % _BLOCKS, return_inverse=True)[1]
        counts = {texts: self.counts(list(texts)) for texts in set(map(tuple, translations.values()))}
        totals = {
            member: np.stack([np.bincount(blocks, column) for column in counts[tuple(texts)].T], 1, dtype=np.float64)
            for member, texts in translations.items()
        }
        return Evaluation(totals, self.scores, {"pairs": len(hashes)}, frozenset(self.metrics), translations)
