"""Pairs as ids: what the tokenize stage hands on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from seqflow.base.files import read_json, write_json
from seqflow.core.member import Fitted, Member
from seqflow.jobs.translator.alignment import likeliest_words
from seqflow.jobs.translator.config import PairTokens, Translating
from seqflow.jobs.translator.data import Pairs
from seqflow.jobs.translator.glossary import TERMS_FILE, Glossary
from seqflow.jobs.translator.protection import Protection
from seqflow.jobs.translator.spans import Span
from seqflow.jobs.translator.tokens import SLOTS, encode, learn_tokenizer
from seqflow.jobs.translator.translating import Request, translate
from seqflow.text.sentences import Encoded
from seqflow.text.tokenizer import Tokenizer
from seqflow.text.vocabulary import UNK

EXAMPLES_FILE = "examples.parquet"
_PAIRS_TO_CHOOSE_BY = 300


class Sides(NamedTuple):
    sources: Encoded
    targets: Encoded


@dataclass
class Prepared:
    stages: ClassVar[tuple[str, ...]] = ("split", "tokenize")

    tokenizer: Tokenizer
    outputs: int
    columns: dict[str, Any]
    train: Sides
    valid: Sides
    texts: pd.DataFrame
    """The training pairs: `source` and `target`, both masked, and `hash`."""
    protection: Protection
    examples: Path | None = None
    glossary: Glossary = field(default_factory=Glossary)

    def held_out(self, split: str) -> Pairs:
        assert self.examples
        return Pairs(pd.read_parquet(self.examples, filters=[("split", "==", split)]))

    def written_pairs(self) -> pd.DataFrame:
        """All of DATA's, also those that are held out or too long to train on."""
        rows = pd.read_parquet(str(self.examples), filters=[("is_own", "==", True)])
        rows = rows.assign(
            source=rows["written_source"], target=rows["written_target"], is_trained=rows["split"] == "train"
        )
        return rows[["source", "target", "context", "is_trained"]]

    @cached_property
    def sample(self) -> Pairs:
        """The validation pairs that members are chosen by."""
        valid = self.held_out("valid").rows
        return Pairs(valid[:: len(valid) // _PAIRS_TO_CHOOSE_BY + 1])

    def validated(self, member: Member, **metadata: Any) -> Fitted:
        request = Request(self.sample.rows["written_source"].tolist(), Translating())
        answers = translate(member, self.protection, Glossary(), request)
        return Fitted(member, {"translations": np.array([answer["translation"] for answer in answers])}, metadata)

    @classmethod
    def of(cls, examples: pd.DataFrame, columns: dict[str, Any], settings: PairTokens) -> Self:
        train, valid = (examples[(examples["split"] == split) & examples["is_fit"]] for split in ("train", "valid"))
        protection = Protection()
        if settings.protect == "auto":
            protection = Protection.learn(*(train[f"written_{side}"].tolist() for side in ("source", "target")))
            train, valid = _with_enough_slots(train, _masked(train, protection), protection), _masked(valid, protection)
        tokenizer, outputs = learn_tokenizer(train["source"].tolist(), train["target"].tolist(), settings)
        sides = [
            Sides(*(encode(tokenizer, rows[side].tolist()) for side in ("source", "target"))) for rows in (train, valid)
        ]
        ids = sides[1].targets.ids
        sides[1] = sides[1]._replace(targets=Encoded.of(np.where(ids < outputs, ids, UNK).astype(np.int32)))
        return cls(
            tokenizer,
            outputs,
            columns,
            sides[0],
            sides[1],
            train[["source", "target", "hash"]].assign(is_repeat=train.index.duplicated()),
            protection,
        )

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        self.protection.save(folder)
        write_json(folder / "sides.json", {"outputs": self.outputs, "columns": self.columns})
        self.texts.to_parquet(folder / EXAMPLES_FILE, compression="lz4", index=False)
        for split, sides in (("train", self.train), ("valid", self.valid)):
            columns = {
                name: pa.LargeListArray.from_arrays(side.offsets, side.ids) for name, side in sides._asdict().items()
            }
            pq.write_table(pa.table(columns), folder / f"{split}.parquet", compression="lz4")

    @classmethod
    def load(cls, folders: Mapping[str, Path]) -> Self:
        folder, examples = folders["tokenize"], folders["split"] / EXAMPLES_FILE

        def sides(split: str) -> Sides:
            columns = pq.ParquetFile(folder / f"{split}.parquet").read().columns
            return Sides(*(Encoded.of(column.combine_chunks().flatten().to_numpy()) for column in columns))

        about, texts = read_json(folder / "sides.json"), pd.read_parquet(folder / EXAMPLES_FILE)
        glossary = Glossary(read_json(folders["glossary"] / TERMS_FILE) if "glossary" in folders else {})
        tokens = Tokenizer.load(folder), about["outputs"], about["columns"], sides("train"), sides("valid")
        return cls(*tokens, texts, Protection.load(folder), examples, glossary)


def _masked(rows: pd.DataFrame, protection: Protection, terms: Any = None) -> pd.DataFrame:
    pairs = zip(
        rows["written_source"].str.strip(), rows["written_target"].str.strip(), terms or [()] * len(rows), strict=True
    )
    masked = [protection.mask_pair(*pair) for pair in pairs]
    return rows.assign(source=[source for source, _ in masked], target=[target for _, target in masked])


def _with_enough_slots(rows: pd.DataFrame, masked: pd.DataFrame, protection: Protection) -> pd.DataFrame:
    """Plain prose has too few spans to learn slots from. Some pairs are then repeated with words as their spans."""
    wanted = min(max(len(rows) // 40, 60), 1000, len(rows) // 4)
    if masked["target"].str.contains(SLOTS[1]).sum() >= wanted:
        return masked
    sample = rows.sample(min(len(rows), 10 * wanted), random_state=0)
    words, random = likeliest_words(sample["source"].tolist(), sample["target"].tolist(), 0.3), np.random.default_rng(0)
    terms = []
    for source in sample["written_source"].str.strip()[:wanted]:
        found = [word for word in re.finditer(r"[^\W\d_]{3,}", source) if word[0].lower() in words]
        chosen = random.permutation(len(found))[: random.choice([1, 1, 1, 2, 2, 3, len(SLOTS)])]
        terms.append([Span(found[at].start(), found[at].end(), "term", words[found[at][0].lower()]) for at in chosen])
    more = _masked(sample[:wanted], protection, terms)
    return pd.concat([masked, more[more["target"].str.contains(SLOTS[0])]])
