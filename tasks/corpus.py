"""The stages that prepare a corpus: clean, split, tokenize and statistics."""

from seqflow.base.settings import Split
from seqflow.runtime.cluster import spreading_pieces
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.tasks.download import Download
from seqflow.text.config import Cleaning, Reading, Tokenizing, TokenKind
from seqflow.text.corpus import clean_corpus, tokenize_corpus
from seqflow.text.ngrams import count_ngrams
from seqflow.text.pieces import id_pieces
from seqflow.text.splitting import split_text
from seqflow.text.statistics import summarise
from seqflow.text.tokenizer import Tokenizer


@stage
def clean(out: StageContext, data: Download, reading: Reading, counted_tokens: TokenKind | None) -> Metadata:
    with spreading_pieces():
        metadata = clean_corpus(data.files, reading, counted_tokens, out.folder)
    data.require_unchanged()
    return metadata


@stage
def split(out: StageContext, cleaned: Output, sizes: Split | None, tokens: TokenKind, lines: bool) -> Metadata:
    return split_text(cleaned.folder, cleaned.metadata["characters"], sizes, tokens, lines, out.folder)


@stage
def tokenize(out: StageContext, text: Output, cleaning: Cleaning, settings: Tokenizing, most: int | None) -> Metadata:
    with spreading_pieces():
        return tokenize_corpus(text.folder, cleaning, settings, most, out.folder)


@stage
def statistics(out: StageContext, encoded: Output, order: int) -> Metadata:
    tokenizer = Tokenizer.load(encoded.folder)
    ids = id_pieces(encoded.folder / "train.parquet")
    with spreading_pieces():
        count_ngrams(ids, len(tokenizer.vocabulary), order, tokenizer.cleaning.lines, out.folder)
    # The tables hold ids, so they are of use only beside their vocabulary.
    tokenizer.vocabulary.save(out.folder / "vocabulary.parquet")
    return summarise(out.folder, tokenizer, order)
