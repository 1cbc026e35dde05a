"""A language model as it is published: text in, text or scores out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from seqflow.base.errors import InputError
from seqflow.base.settings import Choice, FileReading
from seqflow.core.contest import shrinkage
from seqflow.core.inputs import Inputs
from seqflow.core.member import HeldOut, Member
from seqflow.core.model import Model
from seqflow.core.scores import Evaluation
from seqflow.jobs.lm.combiner import TokenCombiner, alone, mixed
from seqflow.jobs.lm.config import Generation
from seqflow.jobs.lm.gate import Gate
from seqflow.jobs.lm.generation import Continuation, generate
from seqflow.jobs.lm.prepared import Prepared, held_out_text
from seqflow.jobs.lm.scores import evaluation, metrics, per_token
from seqflow.jobs.lm.streams import STRETCH_TOKENS, Predictions, Streams, predict
from seqflow.sources.frames import are_files, batches_of, checked_text, table_of, texts_of
from seqflow.sources.table_files import TABLE_SUFFIXES
from seqflow.sources.text import Document, describe, documents, lines_of
from seqflow.text.arpa import write_arpa
from seqflow.text.cleaning import Tally, clean
from seqflow.text.columns import column_of_texts, text_places, texts_in
from seqflow.text.config import Reading
from seqflow.text.corpus import cleaned_pieces
from seqflow.text.fingerprints import Fingerprints, fingerprints, unseen_part
from seqflow.text.pieces import text_pieces
from seqflow.text.tokenizer import Tokenizer


@dataclass(kw_only=True)
class LanguageModel(Model):
    job = "lm"
    data = Prepared
    answer: ClassVar[dict[str, type]] = {"text": str}

    tokenizer: Tokenizer
    gate: Gate | None
    seen: Fingerprints

    @classmethod
    def combine(cls, data: Prepared, members: dict[str, Member], held_out: dict[str, HeldOut], choice: Choice) -> Self:
        combiner = TokenCombiner(data, members, {name: Predictions(**held_out[name]) for name in members})
        mix, baseline = combiner.choose(members, choice)
        seen = fingerprints(text_pieces(data.folders["split"] / "train.parquet"))
        seen = np.union1d(seen, combiner.fitted_passages) if mix.parameters else seen
        return cls(
            members=members,
            weights=mix.weights,
            baseline=baseline,
            tokenizer=data.tokenizer,
            gate=mix.parameters,
            seen=seen,
        )

    @property
    def exports(self) -> dict[str, Callable[[Path], None]]:
        ngrams: Any = self.members.get("kneser_ney")
        return {".arpa": lambda path: write_arpa(ngrams.model, self.tokenizer.vocabulary, path)} if ngrams else {}

    def log_probabilities(self, streams: Streams, names: Iterable[str] = ("model",)) -> dict[str, NDArray[np.float64]]:
        """Of each target, by each of those members or the "model"."""
        mixes = {
            name: (self.weights, self.gate) if name == "model" else (alone(self.members[name]), None) for name in names
        }
        needed = {name for weights, _ in mixes.values() for name in weights}
        found = predict({name: member for name, member in self.members.items() if name in needed}, streams)
        return {name: np.log(mixed(found, *mix)) for name, mix in mixes.items()}

    def answers(self, inputs: Iterable[str], options: Generation) -> Iterator[dict[str, Any]]:
        texts = map(checked_text, inputs)
        if options.score:
            return (row for batch in batches_of(texts, STRETCH_TOKENS) for row in self._score(batch))
        random = np.random.default_rng(None if options.seed < 0 else options.seed)
        return ({"text": self._continue(prompt, options, random)} for prompt in texts)

    def _continue(self, prompt: str, options: Generation, random: np.random.Generator) -> str:
        if self.tokenizer.kind != "char":
            prompt = prompt.rstrip(" ")  # the space belongs to the next token, which has yet to be chosen
        cleaned = clean(prompt, self.tokenizer.cleaning)[0]
        if prompt.strip() and not cleaned.strip():
            raise InputError(
                f"This model was trained with --clean {self.tokenizer.cleaning.clean}, which leaves nothing of "
                "a prompt. Give it text like its training text."
            )
        ids = [self.tokenizer.start, *self.tokenizer.encode(cleaned).tolist()]
        reader = Continuation(self.members, self.weights, self.gate, ids)
        written = generate(reader, options, self.tokenizer.cleaning.lines, random)
        return prompt + self.tokenizer.decode(written, after=prompt)

    def _score(self, texts: list[str]) -> Iterator[dict[str, Any]]:
        """Each text by itself, from a fresh start."""
        cleaning = self.tokenizer.cleaning
        measured = [self.tokenizer.measure(clean(text + "\n" * cleaning.lines, cleaning)[0]) for text in texts]
        streams = Streams.of([text.ids for text in measured], self.tokenizer.start)
        found = self.log_probabilities(streams)["model"] if len(streams) else np.empty(0)
        ends = np.cumsum([len(text.ids) for text in measured])
        for text, tokens, own in zip(texts, measured, np.split(found, ends[:-1]), strict=True):
            scores = metrics(per_token(tokens, own).sum(0)) if len(own) else {}
            yield {
                "text": text,
                "log_probability": float(own.sum() - tokens.extra_nats.sum()) if scores else None,
                "tokens": len(own),
                **{name: float(scores[name]) if scores else None for name in ("perplexity", "bits_per_character")},
            }

    def inputs(self, data: Any, reading: FileReading) -> Inputs:
        if are_files(data):
            return Inputs(text for document in documents(data) for text in _texts_of(document, reading))
        if (table := table_of(data)) is None:
            return Inputs(texts_of(data))
        return Inputs(texts_in(table, text_places(table, reading.text, [], set()))[0] if table.rows else [])

    def read(self, files: list[Path], reading: FileReading) -> str:
        as_trained = Reading(**reading.model_dump(), **self.tokenizer.cleaning.model_dump())
        return held_out_text(cleaned_pieces(files, as_trained, Tally()), describe(files))

    def score(self, examples: str) -> Evaluation:
        text = self.tokenizer.measure(examples)
        streams = Streams.of([text.ids], self.tokenizer.start)
        return evaluation(text, self.log_probabilities(streams, [*self.members, "model"]))

    def unseen(self, examples: str) -> str:
        return unseen_part(examples, self.seen)

    def data_concerns(self, champion: Self, data: Prepared, scores: dict[str, float]) -> Iterator[str]:
        yield from shrinkage(len(self.seen), len(champion.seen), "distinct lines")
        new = champion.unseen(data.held_out("valid"))[:100_000]
        if len(new) > 500 and (usual := scores.get("bits_per_character")):
            bits = champion.evaluate(new).cost("bits_per_character")
            if bits > max(1.5 * usual, usual + 1):
                yield f"the new text costs the champion {bits:.2f} bits a character, and its own cost it {usual:.2f}"

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = self.tokenizer, champion.tokenizer
        if ours.cleaning != theirs.cleaning:
            return "it has another cleaning than the champion"
        same_tokens = (ours.kind, set(ours.vocabulary.tokens)) == (theirs.kind, set(theirs.vocabulary.tokens))
        if metric != "bits_per_character" and not same_tokens:
            return f"it has another vocabulary than the champion, and {metric} is for each token"
        return None

    def save_own(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        pq.write_table(pa.table({"hash": self.seen}), folder / "seen.parquet", use_dictionary=False)
        if self.gate:
            save_file(self.gate, folder / "gate.safetensors")

    @classmethod
    def load_own(cls, folder: Path) -> dict[str, Any]:
        seen, gate = pq.ParquetFile(folder / "seen.parquet").read()["hash"].to_numpy(), folder / "gate.safetensors"
        return {"tokenizer": Tokenizer.load(folder), "seen": seen, "gate": load_file(gate) if gate.exists() else None}


def _texts_of(document: Document, reading: FileReading) -> Iterable[str]:
    is_table = document.suffix in TABLE_SUFFIXES or reading.separator
    return column_of_texts(document, reading) if is_table else lines_of(document, reading.encoding)
