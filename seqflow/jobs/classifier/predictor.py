"""A classifier as it is published: texts in, labels and confidences out."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from seqflow.base.files import read_json, write_json
from seqflow.base.progress import log
from seqflow.base.settings import Explaining
from seqflow.core.inputs import Inputs
from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.baseline import NgramClassifier
from seqflow.jobs.classifier.calibration import Blend, Logits, cross_fitted
from seqflow.jobs.classifier.config import Columns
from seqflow.jobs.classifier.data import read_labelled, reading_notes, respelt, unknown_label_notes
from seqflow.jobs.classifier.explanation import driving_words
from seqflow.jobs.classifier.labels import quoted, stars_of
from seqflow.jobs.classifier.memory import Memory
from seqflow.jobs.classifier.network import Committee
from seqflow.jobs.classifier.scores import UNKNOWN, evaluation
from seqflow.jobs.classifier.tokens import encode, segments_of
from seqflow.sources.frames import are_files, batches_of, checked_text, table_of, texts_of
from seqflow.sources.headers import name_key
from seqflow.sources.table_parts import table_parts
from seqflow.sources.tables import Table
from seqflow.text.columns import text_places
from seqflow.text.sentences import Encoded, Rows, text_hashes
from seqflow.text.vocabulary import MARKS, Vocabulary

_BATCH_CHARACTERS = 8_000_000
_FEWEST_TO_REFIT = 20


@dataclass
class Examples:
    """Rows with `text`, `label`, `hash` and `unit`."""

    rows: pd.DataFrame
    are_validation: bool = False
    """A model that has learnt such a row is judged by what it answered before it had."""

    def __len__(self) -> int:
        return len(self.rows)


@dataclass
class Deciding:
    """How logits become an answer. It is all chosen on validation data."""

    uses: str
    blends: dict[str, Blend]
    """For each member alone, and for both as "blend" if that is used."""
    balance: float = 0.0
    """How far rare classes are favoured: 0 picks the likeliest class, 1 treats all as equally common."""
    precision: float | None = None
    threshold: float | None = None


@dataclass
class Classifier:
    job: ClassVar[str] = "classifier"

    vocabulary: Vocabulary
    labels: list[str]
    class_sizes: list[int]
    columns: dict[str, Any]
    deciding: Deciding
    baseline: NgramClassifier | None = None
    network: Committee | None = None
    memory: Memory = field(default_factory=Memory)

    @property
    def uses(self) -> str:
        return self.deciding.uses

    @property
    def answering(self) -> dict[str, Any]:
        """The settings that change how it answers, and no score."""
        return {"precision": self.deciding.precision}

    def encode(self, texts: list[str]) -> Encoded:
        return encode(segments_of(texts), self.vocabulary)

    def logits(self, texts: Encoded, members: Collection[str] = ("baseline", "network")) -> dict[str, Logits]:
        parts = {"baseline": self.baseline, "network": self.network}
        return {name: part.logits(texts) for name, part in parts.items() if part and name in members}

    def log_probabilities(self, texts: Encoded) -> Logits:
        """Of the published model. With no word to go by, all it knows is how common each class is."""
        blend = self.deciding.blends[self.uses]
        found = blend.log_probabilities(self.logits(texts, blend.weights))
        found[texts.lengths == 1] = np.log(self.class_sizes) - np.log(sum(self.class_sizes))
        return found

    def choose(self, log_probabilities: Logits) -> tuple[Rows, NDArray[np.float64]]:
        """Each text's class, and the probability of that class."""
        chosen = (log_probabilities - self.deciding.balance * np.log(self.class_sizes)).argmax(1)
        return chosen, np.exp(log_probabilities[np.arange(len(chosen)), chosen])

    def is_sure(self, texts: Encoded, confidence: NDArray[np.float64]) -> NDArray[np.bool_]:
        has_a_known_word = np.maximum.reduceat(texts.ids, texts.offsets[:-1]) >= len(MARKS)
        return np.asarray(has_a_known_word & (confidence >= (self.deciding.threshold or np.inf)))

    def answers(self, inputs: Iterable[str], options: Explaining) -> Iterator[dict[str, Any]]:
        for batch in batches_of(map(checked_text, inputs), _BATCH_CHARACTERS):
            texts = self.encode(batch)
            chosen, confidence = self.choose(self.log_probabilities(texts))
            is_sure = self.is_sure(texts, confidence)
            for row, (index, probability) in enumerate(zip(chosen.tolist(), confidence.tolist(), strict=True)):
                answer: dict[str, Any] = {"label": self.labels[index], "confidence": round(probability, 4)}
                if self.deciding.precision:
                    answer["sure"] = bool(is_sure[row])
                if options.explain:
                    answer["words"] = self._explain(texts, row, index)
                yield answer

    def _explain(self, texts: Encoded, row: int, chosen: int) -> list[list[Any]]:
        members = self.deciding.blends[self.uses].weights
        baseline, network = (
            (self.baseline if "baseline" in members else None),
            (self.network if "network" in members else None),
        )
        found = driving_words(texts.take(np.array([row])), chosen, self.log_probabilities, baseline, network)
        return [[self.vocabulary.tokens[token], round(effect, 2)] for token, effect in found]

    def inputs(self, data: Any, reading: Columns) -> Inputs:
        expected = reading.text or self.columns["text"]
        may_be_lines = not reading.text and reading.header != "yes"
        parts: Iterator[Table] = iter(())
        if not are_files(data):
            table = table_of(data)
        else:
            parts = table_parts(data, reading, expected, may_be_lines)
            table = next(parts)
        if table is None or not table.rows:
            return Inputs([] if table else texts_of(data), table)
        if len(table.names) == 1 and not reading.text:
            places = [0]
        else:
            label = table.find(self.columns["label"]) if table.has_header else None
            # Without a header, a lone column's number in training says nothing about this file.
            trained_on = self.columns["text"] if table.has_header or len(self.columns["text"]) > 1 else []
            places = text_places(table, reading.text, trained_on, set() if label is None else {label})
        chosen = [table.titles[place] for place in places]
        if not table.has_header:
            log.info(f"The text is {quoted(chosen)}. No header was found; if there is one, add --header yes.")
        elif are_files(data) and chosen != ["text"] and list(map(name_key, chosen)) != list(map(name_key, expected)):
            log.info(f"The text is {quoted(chosen)}. If that is wrong, add --text COLUMN or --header no.")
        return Inputs.of_parts(table, parts, places)

    def read(self, files: list[Path], reading: Columns) -> Examples:
        table = read_labelled(files, reading, like=reading.model_copy(update=self.columns))
        labels, hashes = respelt(table.rows["label"].tolist(), self.labels), text_hashes(table.rows["text"].tolist())
        for note in reading_notes(table) + unknown_label_notes(labels, self.labels, "The data"):
            log.warning(note)
        return Examples(table.rows.assign(label=labels, hash=hashes, unit=hashes))

    def targets(self, data: Examples) -> Rows:
        return pd.Index(self.labels).get_indexer(pd.Index(respelt(data.rows["label"].tolist(), self.labels)))

    def opinions(self, data: Examples) -> dict[str, Logits]:
        """Each member's log-probabilities, and as "model" the published one's."""
        hashes = data.rows["hash"].to_numpy()
        is_remembered = self.memory.was_held_out(hashes) & data.are_validation
        logits = self.logits(self.encode(data.rows["text"][~is_remembered].tolist()))
        for member, fresh in logits.items():
            logits[member] = np.empty((len(data), len(self.labels)))
            logits[member][~is_remembered] = fresh
            logits[member][is_remembered] = self.memory.recall(member, hashes[is_remembered])
        found = {name: blend.log_probabilities(logits) for name, blend in self.deciding.blends.items()}
        # The stored blend was fitted to the remembered rows, and would flatter itself on them.
        blend, targets = self.deciding.blends[self.uses], self.targets(data)
        if len(rows := np.flatnonzero(is_remembered & (targets != UNKNOWN))) >= _FEWEST_TO_REFIT:
            own = {member: logits[member][rows] for member in blend.weights}
            found[self.uses][rows] = cross_fitted(own, targets[rows], data.rows["unit"].to_numpy()[rows])
        return {name: found[name] for name in logits} | {"model": found[self.uses]}

    def evaluate(self, data: Examples) -> Evaluation:
        opinions = self.opinions(data)
        return replace(self.score(opinions, data), answers=opinions["model"])

    def score(self, opinions: dict[str, Logits], data: Examples) -> Evaluation:
        answers = {member: (found, self.choose(found)[0]) for member, found in opinions.items()}
        return evaluation(answers, self.targets(data), data.rows["unit"].to_numpy(), stars_of(self.labels))

    def unseen(self, data: Examples) -> Examples:
        hashes = data.rows["hash"].to_numpy()
        is_fair = ~np.isin(hashes, self.memory.seen) | (self.memory.was_held_out(hashes) & data.are_validation)
        return replace(data, rows=data.rows[is_fair])

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = ([*model.columns["text"], model.columns["label"]] for model in (self, champion))
        if list(map(name_key, ours)) != list(map(name_key, theirs)):
            return f"it reads the columns {quoted(ours)} and the champion reads {quoted(theirs)}"
        return None

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder / "vocabulary.parquet")
        metadata = {"labels": self.labels, "class_sizes": self.class_sizes, "columns": self.columns}
        write_json(folder / "classifier.json", metadata | {"deciding": asdict(self.deciding)})
        self.memory.save(folder)
        for name, part in (("baseline", self.baseline), ("network", self.network)):
            if part:
                part.save(folder / f"{name}.safetensors")

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        metadata = read_json(folder / "classifier.json")
        deciding = Deciding(**metadata.pop("deciding"))
        blends = {name: Blend(**blend) for name, blend in vars(deciding)["blends"].items()}
        return cls(
            Vocabulary.load(folder / "vocabulary.parquet"),
            deciding=replace(deciding, blends=blends),
            baseline=NgramClassifier.load(folder / "baseline.safetensors") if "baseline" in blends else None,
            network=Committee.load(folder / "network.safetensors", device) if "network" in blends else None,
            memory=Memory.load(folder),
            **metadata,
        )
