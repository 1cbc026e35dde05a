"""A translator as it is published: sentences in, sentences out."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from seqflow.base.errors import InputError
from seqflow.base.files import read_json, write_json
from seqflow.base.progress import log
from seqflow.core.inputs import Inputs
from seqflow.core.scores import Evaluation
from seqflow.jobs.translator.baseline import WordByWord
from seqflow.jobs.translator.columns import own_name, source_column
from seqflow.jobs.translator.config import PairReading, Searching, Translating
from seqflow.jobs.translator.data import Pairs, read_pairs
from seqflow.jobs.translator.decoding import Decoder
from seqflow.jobs.translator.network import Network
from seqflow.jobs.translator.scores import Scorer
from seqflow.jobs.translator.tokens import tidy
from seqflow.nn.checkpoint import load_tensors, save_tensors
from seqflow.sources.frames import are_files, batches_of, checked_text, table_of, texts_of
from seqflow.sources.headers import name_key
from seqflow.sources.table_files import TABLE_SUFFIXES
from seqflow.sources.table_parts import table_parts
from seqflow.sources.tables import Table
from seqflow.sources.text import documents, read_lines
from seqflow.text.fingerprints import Fingerprints
from seqflow.text.tokenizer import Tokenizer

_BATCH_CHARACTERS = 200_000


@dataclass
class Translator:
    job: ClassVar[str] = "translator"

    uses: str
    columns: dict[str, Any]
    bleu_tokenizer: str
    seen: Fingerprints
    baseline: WordByWord | None = None
    network: Decoder | None = None

    def translate(self, sentences: list[str], member: str, options: Searching) -> list[str]:
        if member == "network" and self.network:
            return list(map(self.network.text, self.network.search(sentences, options)))
        assert self.baseline
        return list(map(self.baseline.translate, sentences))

    def answers(self, inputs: Iterable[str], options: Translating) -> Iterator[dict[str, Any]]:
        network = self.network if self.uses == "network" else None
        if options.explain and not (network and network.network.shape.attends):
            raise InputError("This model translates without attention, so there is nothing for --explain to draw.")
        for batch in batches_of(map(checked_text, inputs), _BATCH_CHARACTERS):
            sentences = list(map(tidy, batch))
            if not network:
                yield from ({"translation": text} for text in self.translate(sentences, "baseline", options))
                continue
            for parts in network.search(sentences, options):
                answer: dict[str, Any] = {"translation": network.text(parts)}
                if options.n_best > 1:
                    answer["alternatives"] = network.alternatives(parts, options.n_best)
                if options.explain:
                    answer["attention"] = list(map(network.attention, parts))
                yield answer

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

    def evaluate(self, data: Pairs) -> Evaluation:
        members = [name for name in ("baseline", "network") if getattr(self, name)]
        found = {member: self.translate(data.rows["source"].tolist(), member, Searching()) for member in members}
        return self.scorer(data).evaluation(found | {"model": found[self.uses]}, data.rows["hash"].to_numpy())

    def unseen(self, data: Pairs) -> Pairs:
        return Pairs(data.rows[~np.isin(data.rows["hash"].to_numpy(), self.seen)])

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = (
            [name_key(own_name(name) or "") for name in model.columns.values()] for model in (self, champion)
        )
        if all(ours + theirs) and ours != theirs and set(ours) & set(theirs):
            return f"it translates {' to '.join(ours)} and the champion {' to '.join(theirs)}"
        if self.baseline and champion.baseline and self.baseline.differs_from(champion.baseline):
            return "it writes other words than the champion, as in another language"
        return None

    def save(self, folder: Path) -> None:
        about = {"uses": self.uses, "columns": self.columns, "bleu_tokenizer": self.bleu_tokenizer}
        write_json(folder / "translator.json", about)
        save_file({"seen": self.seen}, folder / "memory.safetensors")
        if self.baseline:
            self.baseline.save(folder / "baseline.json")
        if decoder := self.network:
            decoder.tokenizer.save(folder)
            record = {name: getattr(decoder, name) for name in ("longest", "growth", "joint")}
            record["shape"] = asdict(decoder.network.shape)
            save_tensors(folder / "network.safetensors", decoder.network.state_dict(), record)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> Self:
        model = cls(**read_json(folder / "translator.json"), seen=load_file(folder / "memory.safetensors")["seen"])
        if model.uses == "baseline" or (folder / "baseline.json").exists():
            model.baseline = WordByWord.load(folder / "baseline.json")
        if model.uses == "network" or (folder / "network.safetensors").exists():
            weights, record = load_tensors(folder / "network.safetensors")
            network = Network.restored(weights, record.pop("shape"), device)
            model.network = Decoder(Tokenizer.load(folder), network, **record)
        return model
