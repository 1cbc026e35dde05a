"""The language model's side of the contract between jobs and stages."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from seqflow.base.settings import Choice, FileReading, Settings, Training
from seqflow.core.inputs import shrinkage
from seqflow.core.scores import Evaluation
from seqflow.jobs.lm.choice import choose_member
from seqflow.jobs.lm.config import Generation, NetworkSettings
from seqflow.jobs.lm.ensemble import Ensemble
from seqflow.jobs.lm.objective import NextToken
from seqflow.jobs.lm.predictor import LanguageModel, held_out_text
from seqflow.jobs.lm.sizing import choose_sizes
from seqflow.text.fingerprints import fingerprints
from seqflow.text.kneser_ney import KneserNey
from seqflow.text.pieces import read_ids, text_pieces
from seqflow.text.segmentation import spans
from seqflow.text.tokenizer import Tokenizer

SAMPLE_TEMPERATURES = (0.7, 1.0)


class LanguageModelJob:
    options: ClassVar[type[Settings]] = Generation
    answer: ClassVar[dict[str, type]] = {"text": str}
    reading: ClassVar[type[Settings]] = FileReading
    example: ClassVar[Any] = ["The"]

    def fit_baseline(self, encoded: Path, statistics: Path) -> LanguageModel:
        tokenizer = Tokenizer.load(encoded)
        order = len(list(statistics.glob("*-grams.parquet")))
        return LanguageModel(
            tokenizer, Ensemble(KneserNey.fit(statistics, len(tokenizer.vocabulary), order)), "baseline"
        )

    def objective(
        self, encoded: Path, settings: NetworkSettings, training: Training, device: torch.device
    ) -> NextToken:
        tokenizer = Tokenizer.load(encoded)
        train, valid = read_ids(encoded / "train.parquet"), read_ids(encoded / "valid.parquet")
        sizes = choose_sizes(len(train), len(tokenizer.vocabulary), settings, training, device)
        return NextToken(tokenizer, train, valid, sizes, settings.sampling, device)

    def trained_model(self, encoded: Path, objective: NextToken) -> tuple[LanguageModel, dict[str, Any]]:
        sizes, shape = objective.sizes, objective.sizes.shape
        description = (
            f"The network is a {shape.layers}-layer {shape.cell.upper()} of width {shape.width} with dropout "
            f"{shape.dropout:g}, trained on {objective.sampling} batches of {sizes.batch_size} by {sizes.steps} steps."
        )
        metadata = {"description": description, "train_perplexity": math.exp(objective.training_loss())}
        return LanguageModel(Tokenizer.load(encoded), Ensemble(network=objective.network), "network"), metadata

    def combine(
        self, baseline: LanguageModel, network: LanguageModel | None, examples: Path, choice: Choice
    ) -> LanguageModel:
        tokenizer = baseline.tokenizer
        ensemble = Ensemble(baseline.ensemble.baseline, network.ensemble.network if network else None)
        model = LanguageModel(
            tokenizer,
            ensemble,
            choice.use if network else "baseline",
            fingerprints(text_pieces(examples / "train.parquet")),
        )
        if model.uses == "best":
            model.uses, fitted_to = choose_member(ensemble, tokenizer, self.held_out(examples, "valid"))
            model.seen = np.union1d(model.seen, fitted_to)
        return model

    def held_out(self, examples: Path, split: str) -> str:
        return held_out_text(text_pieces(examples / f"{split}.parquet"), f"The {split} split")

    def showcase(self, model: LanguageModel, examples: Path, on_test: Evaluation) -> dict[str, Any]:
        """Continue the openings of a few lines that the model was not trained on."""
        text, tokenizer = self.held_out(examples, "valid")[:50_000], model.tokenizer
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        openings = [line for line in lines if len(line) > 30 and not line[0].islower()] or lines
        samples = []
        for index, temperature in enumerate(SAMPLE_TEMPERATURES):
            line = openings[len(openings) * (index + 1) // 3][:40]
            ends = spans(line, "whitespace" if tokenizer.kind == "whitespace" else "word")[1]
            prompt = line[: ends[min(3, len(ends) // 2)]] if len(ends) > 1 else line[:2]
            options = Generation(length=240 if tokenizer.kind == "char" else 100, temperature=temperature, seed=index)
            [answer] = model.answers([prompt], options)
            samples.append({"prompt": prompt, "text": answer["text"], "temperature": temperature})
        return {"samples": samples}

    def data_concerns(
        self, model: LanguageModel, champion: LanguageModel, examples: Path, scores: dict[str, float]
    ) -> Iterator[str]:
        yield from shrinkage(len(model.seen), len(champion.seen), "distinct lines")
        new = champion.unseen(self.held_out(examples, "valid"))[:100_000]
        if len(new) > 500 and (usual := scores.get("bits_per_character")):
            bits = champion.evaluate(new).cost("bits_per_character")
            if bits > max(1.5 * usual, usual + 1):
                yield f"the new text costs the champion {bits:.2f} bits a character, and its own cost it {usual:.2f}"

    def load(self, folder: Path, device: torch.device) -> LanguageModel:
        return LanguageModel.load(folder, device)
