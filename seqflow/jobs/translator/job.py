"""The translator's side of the contract between jobs and stages."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch

from seqflow.base.settings import Choice, Settings, Training
from seqflow.core.inputs import shrinkage
from seqflow.core.scores import Evaluation
from seqflow.jobs.translator.baseline import WordByWord
from seqflow.jobs.translator.config import NetworkSettings, PairReading, Searching, Translating
from seqflow.jobs.translator.data import Pairs
from seqflow.jobs.translator.decoding import Decoder
from seqflow.jobs.translator.findings import findings
from seqflow.jobs.translator.objective import Translation
from seqflow.jobs.translator.predictor import Translator
from seqflow.jobs.translator.prepared import EXAMPLES_FILE, Prepared
from seqflow.jobs.translator.scores import bleu_tokenizer
from seqflow.jobs.translator.sizing import choose_sizes

_PAIRS_TO_CHOOSE_BY = 300


class TranslatorJob:
    options: ClassVar[type[Settings]] = Translating
    answer: ClassVar[dict[str, type]] = {"translation": str}
    reading: ClassVar[type[Settings]] = PairReading
    example: ClassVar[Any] = ["The"]

    def fit_baseline(self, encoded: Path, statistics: Path) -> Translator:
        data = Prepared.load(encoded)
        words = WordByWord.fit(data.texts["source"].tolist(), data.texts["target"].tolist())
        return replace(_alone(data, "baseline"), baseline=words)

    def objective(
        self, encoded: Path, settings: NetworkSettings, training: Training, device: torch.device
    ) -> Translation:
        data = Prepared.load(encoded)
        return Translation(data, choose_sizes(data, settings, training, device), settings, device)

    def trained_model(self, encoded: Path, objective: Translation) -> tuple[Translator, dict[str, Any]]:
        data, shape, model = objective.data, objective.sizes.shape, _alone(objective.data, "network")
        sources, targets = (side.lengths for side in data.train)
        model.network = Decoder(
            data.tokenizer,
            objective.network,
            longest=int(1.25 * np.quantile(sources, 0.999)) + 2,
            growth=max(float(np.quantile(targets / sources, 0.99)), 1.5),
            joint=" " if model.bleu_tokenizer == "13a" else "",
        )
        description = (
            f"The network is a {shape.layers}-layer bidirectional LSTM of width {shape.width}, and a {shape.decoder} "
            f"decoder {'with additive' if shape.attends else 'without'} attention. It knows "
            f"{shape.vocabulary:,} tokens."
        )
        return model, {"description": description, "pairs": len(sources)}

    def combine(self, baseline: Translator, network: Translator | None, examples: Path, choice: Choice) -> Translator:
        if not network:
            return baseline
        model = replace(baseline, network=network.network, uses="network")
        if choice.use == "best":
            valid = self.held_out(examples, "valid").rows
            valid = valid[:: len(valid) // _PAIRS_TO_CHOOSE_BY + 1]
            scorer, sources = model.scorer(Pairs(valid)), valid["source"].tolist()
            counts = {
                name: scorer.counts(model.translate(sources, name, Searching())) for name in ("baseline", "network")
            }
            model.uses = max(counts, key=lambda name: float(scorer.scores(counts[name].sum(0))[choice.metric]))
        return model

    def held_out(self, examples: Path, split: str) -> Pairs:
        return Pairs(pd.read_parquet(examples / EXAMPLES_FILE, filters=[("split", "==", split)]))

    def showcase(self, model: Translator, examples: Path, on_test: Evaluation) -> dict[str, Any]:
        return findings(model, self.held_out(examples, "test"), on_test)

    def data_concerns(
        self, model: Translator, champion: Translator, examples: Path, scores: dict[str, float]
    ) -> Iterator[str]:
        yield from shrinkage(len(model.seen), len(champion.seen), "distinct sources")
        valid = Pairs(self.held_out(examples, "valid").rows[:_PAIRS_TO_CHOOSE_BY])
        if len(valid) >= 10 and (usual := scores.get("chrf")):
            chrf = -champion.evaluate(valid).cost("chrf")
            if chrf < 0.6 * usual:
                yield (
                    f"the champion scores {chrf:.1f} chrF on these pairs and {usual:.1f} on its own, as when the two "
                    "sides are out of step"
                )

    def load(self, folder: Path, device: torch.device) -> Translator:
        return Translator.load(folder, device)


def _alone(data: Prepared, member: str) -> Translator:
    """A model of one member, which the caller fills in."""
    seen = np.unique(data.texts["hash"].to_numpy())
    return Translator(member, data.columns, bleu_tokenizer(data.texts["target"].tolist()), seen)
