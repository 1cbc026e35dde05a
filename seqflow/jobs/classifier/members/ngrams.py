"""The baseline: linear models on n-grams of words and of characters, whichever suit the data, added together."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from seqflow.base.settings import Settings
from seqflow.core.member import FitContext, Fitted, Member
from seqflow.jobs.classifier.calibration import Logits, calibrated_loss
from seqflow.jobs.classifier.prepared import Prepared
from seqflow.jobs.classifier.presence import PresenceModel
from seqflow.jobs.classifier.stacking import stack
from seqflow.jobs.classifier.tfidf import TfidfModel
from seqflow.jobs.classifier.tokens import Texts
from seqflow.text.sentences import Encoded

Part = PresenceModel | TfidfModel
_PARTS: dict[str, type[Part]] = {"ngrams": PresenceModel, "tfidf": TfidfModel}
_DESCRIPTIONS = {
    "ngrams": "logistic regression on word 1- and 2-grams, scaled by naive Bayes",
    "tfidf": "a linear SVM on TF-IDF of word and character n-grams",
}
MOST_TOKENS, MOST_TOKENS_TIMES_CLASSES = 600_000, 50_000_000
"""For the SVM, whose characters cost ten times what words do, and add less the more text there is."""
MOST_CLASSES = 10
"""For naive Bayes ratios beside the SVM. They are too noisy to help with more."""


@dataclass
class Ngrams(Member):
    name = "ngrams"
    stage = "baseline"
    is_baseline = True

    parts: dict[str, Part]

    @classmethod
    def fit(cls, data: Prepared, settings: Settings, context: FitContext) -> Fitted:
        """It learns every row in the end. Each validation row's logits are from a fit that left its fold out."""
        tokens, classes, targets = len(data.texts.ids), len(data.labels), data.targets[data.folds >= 0]
        is_small = tokens <= MOST_TOKENS and tokens * classes <= MOST_TOKENS_TIMES_CLASSES
        names = ["ngrams"] * (classes <= MOST_CLASSES or not is_small) + ["tfidf"] * is_small
        fits = {name: _PARTS[name].fit(data) for name in names}
        scales, bias, logits = stack({name: held_out["logits"] for name, (_, held_out) in fits.items()}, targets)
        metadata = {
            "validation_loss": calibrated_loss(logits, targets),
            "description": f"The baseline is {', added to '.join(_DESCRIPTIONS[name] for name in names)}.",
        }
        parts = {name: part for name, (part, _) in fits.items()}
        for name, part in parts.items():
            part.weights, part.bias = part.weights * scales[name], part.bias * scales[name] + bias / len(parts)
        familiarity = fits["ngrams"][1]["familiarity"] if "ngrams" in fits else logits.max(1)
        return Fitted(cls(parts), {"logits": logits, "familiarity": familiarity}, metadata)

    def predict(self, inputs: Texts) -> Logits:
        return np.asarray(sum(part.logits(inputs) for part in self.parts.values()))

    def familiarity(self, texts: Texts) -> Logits:
        """The SVM scores each class against the rest, so a text of none scores low for all."""
        if isinstance(part := self.parts.get("ngrams"), PresenceModel):
            return part.familiarity(texts)
        return np.asarray(self.predict(texts).max(1))

    def saliency(self, text: Encoded, chosen: int) -> Logits | None:
        return part.saliency(text, chosen) if isinstance(part := self.parts.get("ngrams"), PresenceModel) else None

    def save(self, folder: Path) -> None:
        for name, part in self.parts.items():
            arrays = {key: np.ascontiguousarray(own) for key, own in asdict(part).items()}
            save_file(arrays, folder / f"{name}.safetensors")

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        files = {name: path for name in _PARTS if (path := folder / f"{name}.safetensors").is_file()}
        if not files:
            raise FileNotFoundError(f"{folder} is empty")
        return cls({name: _PARTS[name](**load_file(path)) for name, path in files.items()})
