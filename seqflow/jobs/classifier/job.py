"""The classifier's side of the contract between jobs and stages."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch

from seqflow.base.settings import Explaining, Settings, Training
from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.baseline import fit_baseline
from seqflow.jobs.classifier.calibration import Blend, Logits
from seqflow.jobs.classifier.choice import decide
from seqflow.jobs.classifier.config import ClassifierChoice, Columns, NetworkSettings
from seqflow.jobs.classifier.drift import data_concerns
from seqflow.jobs.classifier.findings import findings
from seqflow.jobs.classifier.memory import Memory
from seqflow.jobs.classifier.objective import Labelling
from seqflow.jobs.classifier.predictor import Classifier, Deciding, Examples
from seqflow.jobs.classifier.prepared import EXAMPLES_FILE, Prepared
from seqflow.jobs.classifier.sizing import choose_sizes
from seqflow.jobs.classifier.splitting import TEST

_POOLINGS = {"attention-max": "attention and maxima", "attention": "attention", "last": "its last states"}


class ClassifierJob:
    options: ClassVar[type[Settings]] = Explaining
    answer: ClassVar[dict[str, type]] = {"label": str, "confidence": float}
    reading: ClassVar[type[Settings]] = Columns
    example: ClassVar[Any] = ["The"]

    def fit_baseline(self, encoded: Path, statistics: Path) -> Classifier:
        data = Prepared.load(encoded)
        baseline, held_out_logits = fit_baseline(data)
        return replace(_alone(data, "baseline", held_out_logits), baseline=baseline)

    def objective(
        self, encoded: Path, settings: NetworkSettings, training: Training, device: torch.device
    ) -> Labelling:
        data = Prepared.load(encoded)
        return Labelling(data, choose_sizes(data, settings, training, device), device)

    def trained_model(self, encoded: Path, objective: Labelling) -> tuple[Classifier, dict[str, Any]]:
        shape, network = objective.sizes.shape, objective.network
        description = (
            f"The network is a {shape.layers}-layer bidirectional LSTM of width {shape.width}, pooled by "
            f"{_POOLINGS[shape.pooling]}. It knows {shape.vocabulary:,} words and reads up to "
            f"{shape.max_length} of a text."
        )
        if shape.members > 1:
            description += f" It is {shape.members} such networks, averaged."
        model = _alone(objective.data, "network", objective.validation_logits(network))
        return replace(model, network=network), {"description": description}

    def combine(
        self, baseline: Classifier, network: Classifier | None, examples: Path, choice: ClassifierChoice
    ) -> Classifier:
        if network:
            baseline.network = network.network
            baseline.memory.logits |= network.memory.logits
        decide(baseline, self.held_out(examples, "valid"), choice)
        return baseline

    def held_out(self, examples: Path, split: str) -> Examples:
        wanted = ("fold", "==", TEST) if split == "test" else ("fold", ">=", 0)
        return Examples(pd.read_parquet(examples / EXAMPLES_FILE, filters=[wanted]), are_validation=split == "valid")

    def showcase(self, model: Classifier, examples: Path, on_test: Evaluation) -> dict[str, Any]:
        return findings(model, self.held_out(examples, "test"), on_test.answers)

    def data_concerns(
        self, model: Classifier, champion: Classifier, examples: Path, scores: dict[str, float]
    ) -> Iterator[str]:
        return data_concerns(model, champion, self.held_out(examples, "valid"))

    def load(self, folder: Path, device: torch.device) -> Classifier:
        return Classifier.load(folder, device)


def _alone(data: Prepared, member: str, held_out_logits: Logits) -> Classifier:
    """A calibrated model of one member, which the caller fills in."""
    is_validation = data.folds >= 0
    deciding = Deciding(member, {member: Blend.fit({member: held_out_logits}, data.targets[is_validation])})
    sizes = np.bincount(data.targets, minlength=len(data.labels)).tolist()
    memory = Memory.of(data.hashes, is_validation, member, held_out_logits)
    return Classifier(data.vocabulary, data.labels, sizes, data.columns, deciding, memory=memory)
