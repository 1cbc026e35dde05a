"""Pairs as ids: what the tokenize stage hands on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from seqflow.base.files import read_json, write_json
from seqflow.core.member import Fitted, Member
from seqflow.jobs.translator.config import PairTokens, Translating
from seqflow.jobs.translator.data import Pairs
from seqflow.jobs.translator.tokens import encode, learn_tokenizer
from seqflow.text.sentences import Encoded
from seqflow.text.tokenizer import Tokenizer
from seqflow.text.vocabulary import UNK

EXAMPLES_FILE = "examples.parquet"
_PAIRS_TO_CHOOSE_BY = 300


class Request(NamedTuple):
    """What a member is asked. It answers with a dict for each sentence, which has its `translation`."""

    sentences: list[str]
    options: Translating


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
    """The training pairs: `source`, `target` and `hash`."""
    examples: Path | None = None

    def held_out(self, split: str) -> Pairs:
        assert self.examples
        return Pairs(pd.read_parquet(self.examples, filters=[("split", "==", split)]))

    @cached_property
    def sample(self) -> Pairs:
        """The validation pairs that members are chosen by."""
        valid = self.held_out("valid").rows
        return Pairs(valid[:: len(valid) // _PAIRS_TO_CHOOSE_BY + 1])

    def validated(self, member: Member, **metadata: Any) -> Fitted:
        answers = member.predict(Request(self.sample.rows["source"].tolist(), Translating()))
        return Fitted(member, {"translations": np.array([answer["translation"] for answer in answers])}, metadata)

    @classmethod
    def of(cls, examples: pd.DataFrame, columns: dict[str, Any], settings: PairTokens) -> Self:
        train, valid = (examples[(examples["split"] == split) & examples["is_fit"]] for split in ("train", "valid"))
        tokenizer, outputs = learn_tokenizer(train["source"].tolist(), train["target"].tolist(), settings)
        sides = [
            Sides(*(encode(tokenizer, rows[side].tolist()) for side in ("source", "target"))) for rows in (train, valid)
        ]
        ids = sides[1].targets.ids
        sides[1] = sides[1]._replace(targets=Encoded.of(np.where(ids < outputs, ids, UNK).astype(np.int32)))
        return cls(tokenizer, outputs, columns, sides[0], sides[1], train[["source", "target", "hash"]])

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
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
        return cls(
            Tokenizer.load(folder), about["outputs"], about["columns"], sides("train"), sides("valid"), texts, examples
        )
