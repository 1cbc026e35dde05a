"""A classifier as it is published: texts in, labels and confidences out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seqflow.base.files import read_json, write_json
from seqflow.base.progress import log
from seqflow.base.settings import Explaining
from seqflow.core.inputs import Inputs
from seqflow.core.member import HeldOut, Member
from seqflow.core.model import Model
from seqflow.core.scores import Evaluation
from seqflow.jobs.classifier.calibration import Blend, Logits, choose, cross_fitted, sure_threshold
from seqflow.jobs.classifier.combiner import LogitCombiner
from seqflow.jobs.classifier.config import ClassifierChoice, Columns, LabelReading
from seqflow.jobs.classifier.data import read_labelled, reading_notes, respelt, unknown_label_notes
from seqflow.jobs.classifier.drift import data_concerns
from seqflow.jobs.classifier.explanation import driving_words
from seqflow.jobs.classifier.labels import quoted, stars_of
from seqflow.jobs.classifier.out_of_fold import OutOfFold
from seqflow.jobs.classifier.prepared import Examples, Prepared
from seqflow.jobs.classifier.scores import UNKNOWN, evaluation
from seqflow.jobs.classifier.tokens import Texts, encode, segments_of
from seqflow.sources.frames import are_files, batches_of, checked_text, table_of, texts_of
from seqflow.sources.headers import name_key
from seqflow.sources.table_parts import table_parts
from seqflow.sources.tables import Table
from seqflow.text.columns import text_places
from seqflow.text.sentences import Rows, text_hashes
from seqflow.text.vocabulary import MARKS, Vocabulary

_BATCH_CHARACTERS = 8_000_000
_FEWEST_TO_REFIT = 20
_AS_JSON = ("labels", "class_sizes", "columns", "balance", "precision", "threshold")


@dataclass(kw_only=True)
class Classifier(Model):
    job = "classifier"
    data = Prepared
    answer: ClassVar[dict[str, type]] = {"label": str, "confidence": float}
    requirements = ("scipy",)

    vocabulary: Vocabulary
    labels: list[str]
    class_sizes: list[int]
    columns: dict[str, Any]
    out_of_fold: OutOfFold
    blends: dict[str, Blend]
    """The calibration of each member alone, and as "model" the one that answers."""
    balance: float
    precision: float | None
    threshold: float | None = None

    @classmethod
    def combine(
        cls, data: Prepared, members: dict[str, Member], held_out: dict[str, HeldOut], choice: ClassifierChoice
    ) -> Self:
        logits, targets = {name: held_out[name]["logits"] for name in members}, data.targets[data.folds >= 0]
        sizes = np.bincount(data.targets, minlength=len(data.labels)).tolist()
        mix, baseline = (combiner := LogitCombiner(logits, targets, sizes, choice.metric)).choose(members, choice)
        model = cls(
            members=members,
            weights=mix.weights,
            baseline=baseline,
            vocabulary=data.vocabulary,
            labels=data.labels,
            class_sizes=sizes,
            columns=data.columns,
            out_of_fold=OutOfFold.of(data.hashes, data.folds >= 0, logits),
            blends={name: own.parameters[0] for name, own in (combiner.alone | {"model": mix}).items()},
            balance=mix.parameters[1],
            precision=choice.precision,
        )
        if choice.precision:
            chosen, confidence = model.choose(model.blends["model"].log_probabilities(logits))
            model.threshold = sure_threshold(confidence, chosen == targets, choice.precision)
        return model

    @property
    def answering(self) -> dict[str, Any]:
        return {"precision": self.precision}

    def encode(self, texts: list[str]) -> Texts:
        return Texts(texts, encode(segments_of(texts), self.vocabulary))

    def log_probabilities(self, texts: Texts) -> Logits:
        """With no word to go by, all it knows is how common each class is."""
        found = self.blends["model"].log_probabilities(
            {name: self.members[name].predict(texts) for name in self.weights}
        )
        found[texts.encoded.lengths == 1] = np.log(self.class_sizes) - np.log(sum(self.class_sizes))
        return found

    def choose(self, log_probabilities: Logits) -> tuple[Rows, NDArray[np.float64]]:
        return choose(log_probabilities, self.class_sizes, self.balance)

    def is_sure(self, texts: Texts, confidence: NDArray[np.float64]) -> NDArray[np.bool_]:
        has_a_known_word = np.maximum.reduceat(texts.encoded.ids, texts.encoded.offsets[:-1]) >= len(MARKS)
        return np.asarray(has_a_known_word & (confidence >= (self.threshold or np.inf)))

    def answers(self, inputs: Iterable[str], options: Explaining) -> Iterator[dict[str, Any]]:
        for batch in batches_of(map(checked_text, inputs), _BATCH_CHARACTERS):
            texts = self.encode(batch)
            chosen, confidence = self.choose(self.log_probabilities(texts))
            is_sure = self.is_sure(texts, confidence)
            for row, (index, probability) in enumerate(zip(chosen.tolist(), confidence.tolist(), strict=True)):
                answer: dict[str, Any] = {"label": self.labels[index], "confidence": round(probability, 4)}
                if self.precision:
                    answer["sure"] = bool(is_sure[row])
                if options.explain:
                    answer["words"] = self._explain(batch[row], index)
                yield answer

    def _explain(self, text: str, chosen: int) -> list[list[Any]]:
        found = driving_words(
            self.encode([text]), chosen, self.log_probabilities, map(self.members.__getitem__, self.weights)
        )
        return [[self.vocabulary.tokens[token], round(effect, 2)] for token, effect in found]

    def inputs(self, data: Any, reading: LabelReading) -> Inputs:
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

    def read(self, files: list[Path], reading: LabelReading) -> Examples:
        columns = Columns(**vars(reading))
        table = read_labelled(files, columns, like=columns.model_copy(update=self.columns))
        labels, hashes = respelt(table.rows["label"].tolist(), self.labels), text_hashes(table.rows["text"].tolist())
        for note in reading_notes(table) + unknown_label_notes(labels, self.labels, "The data"):
            log.warning(note)
        return Examples(table.rows.assign(label=labels, hash=hashes, unit=hashes))

    def targets(self, data: Examples) -> Rows:
        return pd.Index(self.labels).get_indexer(pd.Index(respelt(data.rows["label"].tolist(), self.labels)))

    def predictions(self, data: Examples) -> dict[str, Logits]:
        """Each member's log-probabilities, and as "model" the published one's."""
        hashes, logits = data.rows["hash"].to_numpy(), dict[str, Logits]()
        is_remembered = self.out_of_fold.was_held_out(hashes) & data.are_validation
        fresh = self.encode(data.rows["text"][~is_remembered].tolist())
        for name, member in self.members.items():
            logits[name] = np.empty((len(data), len(self.labels)))
            logits[name][~is_remembered] = member.predict(fresh)
            logits[name][is_remembered] = self.out_of_fold.recall(name, hashes[is_remembered])
        found = {name: self.blends[name].log_probabilities(logits) for name in (*self.members, "model")}
        # The stored blend was fitted to the remembered rows, and would flatter itself on them.
        targets = self.targets(data)
        if len(rows := np.flatnonzero(is_remembered & (targets != UNKNOWN))) >= _FEWEST_TO_REFIT:
            own = {name: logits[name][rows] for name in self.weights}
            found["model"][rows] = cross_fitted(own, targets[rows], data.rows["unit"].to_numpy()[rows])
        return found

    def score(self, examples: Examples) -> Evaluation:
        answers = {name: (found, self.choose(found)[0]) for name, found in self.predictions(examples).items()}
        scores = evaluation(answers, self.targets(examples), examples.rows["unit"].to_numpy(), stars_of(self.labels))
        return replace(scores, answers=answers["model"][0])

    def unseen(self, examples: Examples) -> Examples:
        hashes = examples.rows["hash"].to_numpy()
        is_remembered = self.out_of_fold.was_held_out(hashes) & examples.are_validation
        return replace(examples, rows=examples.rows[is_remembered | ~np.isin(hashes, self.out_of_fold.seen)])

    def data_concerns(self, champion: Self, data: Prepared, scores: dict[str, float]) -> Iterator[str]:
        return data_concerns(self, champion, data.held_out("valid"))

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = ([*model.columns["text"], model.columns["label"]] for model in (self, champion))
        if list(map(name_key, ours)) != list(map(name_key, theirs)):
            return f"it reads the columns {quoted(ours)} and the champion reads {quoted(theirs)}"
        return None

    def save_own(self, folder: Path) -> None:
        self.vocabulary.save(folder / "vocabulary.parquet")
        self.out_of_fold.save(folder)
        about = {name: getattr(self, name) for name in _AS_JSON}
        write_json(
            folder / "classifier.json", about | {"blends": {name: vars(own) for name, own in self.blends.items()}}
        )

    @classmethod
    def load_own(cls, folder: Path) -> dict[str, Any]:
        about: dict[str, Any] = read_json(folder / "classifier.json")
        about["blends"] = {name: Blend(**own) for name, own in about["blends"].items()}
        return about | {
            "vocabulary": Vocabulary.load(folder / "vocabulary.parquet"),
            "out_of_fold": OutOfFold.load(folder),
        }
