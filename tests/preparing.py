"""The corpus stages without Prefect or MLflow, for tests of the library."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from seqflow.text.config import Cleaning, CorpusConfig, Reading, Tokenizing
from seqflow.text.corpus import clean_corpus, tokenize_corpus
from seqflow.text.kneser_ney import KneserNey
from seqflow.text.ngrams import count_ngrams
from seqflow.text.pieces import id_pieces, read_ids, text_pieces
from seqflow.text.statistics import summarise
from seqflow.text.tokenizer import Tokenizer


@dataclass
class Prepared:
    folder: Path
    cleaned: dict
    tokenizer: Tokenizer
    statistics: dict

    @property
    def text(self):
        return "".join(text_pieces(self.folder / "clean" / "train.parquet"))

    def ids(self, split="train"):
        return read_ids(self.folder / "ids" / f"{split}.parquet")

    def kneser_ney(self, order=None, prune=()):
        order = order or len(self.statistics["top"])
        return KneserNey.fit(self.folder / "ngrams", len(self.tokenizer.vocabulary), order, prune)


def prepare(scratch, train, test=None, tokens="word", order=3, **settings):
    config = CorpusConfig(data="unused", tokens=tokens, **settings)
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for stage in ("clean", "ids", "ngrams"):
        (folder / stage).mkdir()
    files = {"train": train if isinstance(train, list) else [train]} | ({"test": [test]} if test else {})
    cleaned = clean_corpus(files, config.part(Reading), tokens, folder / "clean")
    tokenize_corpus(folder / "clean", config.part(Cleaning), config.part(Tokenizing), config.max_tokens, folder / "ids")
    tokenizer = Tokenizer.load(folder / "ids")
    ids = id_pieces(folder / "ids" / "train.parquet")
    count_ngrams(ids, len(tokenizer.vocabulary), order, config.lines, folder / "ngrams")
    return Prepared(folder, cleaned, tokenizer, summarise(folder / "ngrams", tokenizer, order))
