"""A translator as it is published: sentences in, sentences out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from seqflow.base.errors import InputError
from seqflow.base.files import read_json, write_json
from seqflow.base.progress import log
from seqflow.base.settings import Choice
from seqflow.core.combiner import Combiner, Weights
from seqflow.core.contest import shrinkage
from seqflow.core.inputs import Inputs
from seqflow.core.member import HeldOut, Member
from seqflow.core.model import Model
from seqflow.core.scores import Evaluation
from seqflow.jobs.translator.columns import own_name, source_column
from seqflow.jobs.translator.config import PairReading, Translating
from seqflow.jobs.translator.data import Pairs, read_pairs
from seqflow.jobs.translator.prepared import Prepared, Request
from seqflow.jobs.translator.scores import Scorer, bleu_tokenizer
from seqflow.jobs.translator.tokens import tidy
from seqflow.sources.frames import are_files, batches_of, checked_text, table_of, texts_of
from seqflow.sources.headers import name_key
from seqflow.sources.table_files import TABLE_SUFFIXES
from seqflow.sources.table_parts import table_parts
from seqflow.sources.tables import Table
from seqflow.sources.text import documents, read_lines
from seqflow.text.fingerprints import Fingerprints

_BATCH_CHARACTERS = 200_000


class TranslationCombiner(Combiner):
    """Translations cannot be averaged, so one member answers."""

    can_mix = False

    def __init__(self, scorer: Scorer, held_out: dict[str, HeldOut], metric: str) -> None:
        self.scorer, self.held_out, self.metric = scorer, held_out, metric

    def cost(self, weights: Weights) -> float:
        [name] = weights
        counts = self.scorer.counts(self.held_out[name]["translations"].tolist())
        return -float(self.scorer.scores(counts.sum(0))[self.metric])


@dataclass(kw_only=True)
class Translator(Model):
    job = "translator"
    data = Prepared
    answer: ClassVar[dict[str, type]] = {"translation": str}

    columns: dict[str, Any]
    bleu_tokenizer: str
    seen: Fingerprints

    @classmethod
    def combine(cls, data: Prepared, members: dict[str, Member], held_out: dict[str, HeldOut], choice: Choice) -> Self:
        tokenizer, seen = bleu_tokenizer(data.texts["target"].tolist()), np.unique(data.texts["hash"].to_numpy())
        scorer = Scorer(data.sample.rows["target"].tolist(), tokenizer)
        mix, baseline = TranslationCombiner(scorer, held_out, choice.metric).choose(members, choice)
        return cls(
            members=members,
            weights=mix.weights,
            baseline=baseline,
            columns=data.columns,
            bleu_tokenizer=tokenizer,
            seen=seen,
        )

    def translate(self, sentences: list[str], member: str, **options: Any) -> list[str]:
        return [one["translation"] for one in self.members[member].predict(Request(sentences, Translating(**options)))]

    def answers(self, inputs: Iterable[str], options: Translating) -> Iterator[dict[str, Any]]:
        [name] = self.weights
        for batch in batches_of(map(checked_text, inputs), _BATCH_CHARACTERS):
            answers = self.members[name].predict(Request(list(map(tidy, batch)), options))
            if options.explain and "attention" not in answers[0]:
                raise InputError("This model translates without attention, so there is nothing for --explain to draw.")
            yield from answers

    def inputs(self, data: Any, reading: PairReading) -> Inputs:
        named, trained_on = reading.source or next(iter(reading.text), None), self.columns["source"]
        parts: Iterator[Table] = iter(())
        if not are_files(data):
            table = table_of(data)
        elif named or reading.separator or any(document.suffix in TABLE_SUFFIXES for document in documents(data)):
            parts = table_parts(data, reading, [named or trained_on or "source"], lines=True)
            table = next(parts)
        else:
            return Inputs(line for path in data for line in read_lines(path, reading.encoding))
        if table is None or not table.rows:
            return Inputs([] if table else texts_of(data), table)
        place = source_column(table, named, trained_on)
        if are_files(data) and not named and table.titles[place] not in (own_name(trained_on), "source", "text"):
            log.info(f'The source is "{table.titles[place]}". If that is wrong, add --source COLUMN or --header no.')
        return Inputs.of_parts(table, parts, [place])

    def read(self, files: list[Path], reading: PairReading) -> Pairs:
        return Pairs(read_pairs(files, list(map(Path, reading.target_file)), reading, self.columns)[0])

    def scorer(self, data: Pairs) -> Scorer:
        return Scorer(data.rows["target"].tolist(), self.bleu_tokenizer)

    def score(self, examples: Pairs) -> Evaluation:
        found = {name: self.translate(examples.rows["source"].tolist(), name) for name in self.members}
        found["model"] = found[next(iter(self.weights))]
        return self.scorer(examples).evaluation(found, examples.rows["hash"].to_numpy())

    def unseen(self, examples: Pairs) -> Pairs:
        return Pairs(examples.rows[~np.isin(examples.rows["hash"].to_numpy(), self.seen)])

    def data_concerns(self, champion: Self, data: Prepared, scores: dict[str, float]) -> Iterator[str]:
        yield from shrinkage(len(self.seen), len(champion.seen), "distinct sources")
        usual = scores.get("chrf") if len(data.sample) >= 10 else None
        if usual and (chrf := -champion.evaluate(data.sample).cost("chrf")) < 0.6 * usual:
            yield f"the champion's chrF falls from {usual:.1f} to {chrf:.1f}, as when the two sides are out of step"

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = (
            [name_key(own_name(name) or "") for name in model.columns.values()] for model in (self, champion)
        )
        if all(ours + theirs) and ours != theirs and set(ours) & set(theirs):
            return f"it translates {' to '.join(ours)} and the champion {' to '.join(theirs)}"
        words: list[Any] = [model.members.get("word_by_word") for model in (self, champion)]
        if all(words) and words[0].differs_from(words[1]):
            return "it writes other words than the champion, as in another language"
        return None

    def save_own(self, folder: Path) -> None:
        write_json(folder / "translator.json", {"columns": self.columns, "bleu_tokenizer": self.bleu_tokenizer})
        save_file({"seen": self.seen}, folder / "seen.safetensors")

    @classmethod
    def load_own(cls, folder: Path) -> dict[str, Any]:
        return {**read_json(folder / "translator.json"), **load_file(folder / "seen.safetensors")}
