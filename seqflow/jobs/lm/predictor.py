"""A language model as it is published: text in, text or scores out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from seqflow.base.errors import InputError
from seqflow.base.files import read_json, write_json
from seqflow.base.settings import FileReading
from seqflow.core.inputs import Inputs
from seqflow.core.scores import Evaluation
from seqflow.jobs.lm.config import Generation
from seqflow.jobs.lm.ensemble import STRETCH_TOKENS, Ensemble
from seqflow.jobs.lm.generation import Reader, generate
from seqflow.jobs.lm.reading import Streams
from seqflow.jobs.lm.scores import evaluation, metrics, per_token
from seqflow.sources.frames import are_files, batches_of, checked_text, table_of, texts_of
from seqflow.sources.table_files import TABLE_SUFFIXES
from seqflow.sources.text import Document, describe, documents, lines_of
from seqflow.text.arpa import write_arpa
from seqflow.text.cleaning import Tally, clean
from seqflow.text.columns import column_of_texts, text_places, texts_in
from seqflow.text.config import Reading
from seqflow.text.corpus import cleaned_pieces
from seqflow.text.fingerprints import Fingerprints, unseen_part
from seqflow.text.tokenizer import Measured, Tokenizer

MAX_HELD_OUT_CHARACTERS = 20_000_000


@dataclass
class LanguageModel:
    job: ClassVar[str] = "lm"

    tokenizer: Tokenizer
    ensemble: Ensemble
    uses: str
    seen: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint64))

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
        reader = Reader(self.ensemble, self.uses, [self.tokenizer.start, *self.tokenizer.encode(cleaned).tolist()])
        written = generate(reader, options, self.tokenizer.cleaning.lines, random)
        return prompt + self.tokenizer.decode(written, after=prompt)

    def _score(self, texts: list[str]) -> Iterator[dict[str, Any]]:
        """Each text by itself, from a fresh start."""
        cleaning = self.tokenizer.cleaning
        measured = [self.tokenizer.measure(clean(text + "\n" * cleaning.lines, cleaning)[0]) for text in texts]
        streams = Streams.of([text.ids for text in measured], self.tokenizer.start)
        found = self.ensemble.log_probabilities(streams, [self.uses])[self.uses] if len(streams) else np.empty(0)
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

    def evaluate(self, data: str) -> Evaluation:
        text = self.tokenizer.measure(data)
        found = self.ensemble.log_probabilities(self.streams(text), self.ensemble.members)
        return evaluation(text, found | {"model": found[self.uses]})

    def streams(self, text: Measured) -> Streams:
        return Streams.of([text.ids], self.tokenizer.start)

    def unseen(self, data: str) -> str:
        return unseen_part(data, self.seen)

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = self.tokenizer, champion.tokenizer
        if ours.cleaning != theirs.cleaning:
            return "it has another cleaning than the champion"
        same_tokens = (ours.kind, set(ours.vocabulary.tokens)) == (theirs.kind, set(theirs.vocabulary.tokens))
        if metric != "bits_per_character" and not same_tokens:
            return f"it has another vocabulary than the champion, and {metric} is for each token"
        return None

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        self.ensemble.save(folder)
        pq.write_table(pa.table({"hash": self.seen}), folder / "seen.parquet", use_dictionary=False)
        write_json(folder / "members.json", {"uses": self.uses, "members": self.ensemble.members})

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        parts = read_json(folder / "members.json")
        seen = pq.ParquetFile(folder / "seen.parquet").read()["hash"].to_numpy()
        return cls(Tokenizer.load(folder), Ensemble.load(folder, parts["members"], device), parts["uses"], seen)


def _texts_of(document: Document, reading: FileReading) -> Iterable[str]:
    is_table = document.suffix in TABLE_SUFFIXES or reading.separator
    return column_of_texts(document, reading) if is_table else lines_of(document, reading.encoding)


def export_arpa(model: object, path: Path) -> None:
    if not isinstance(model, LanguageModel) or model.ensemble.baseline is None:
        raise InputError("Only a language model with its Kneser-Ney baseline can be written as ARPA.")
    write_arpa(model.ensemble.baseline, model.tokenizer.vocabulary, path)


def held_out_text(pieces: Iterable[str], name: str) -> str:
    """Text to score is held whole, so it has a limit."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) > MAX_HELD_OUT_CHARACTERS:
            raise InputError(
                f"{name} has over {MAX_HELD_OUT_CHARACTERS:,} characters, the limit for text to score.\n"
                "Use a part of it: a million characters already give a tight interval."
            )
    return text
