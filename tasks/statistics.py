"""The statistics stage for a corpus: n-gram tables of the training text."""

from seqflow.runtime.cluster import spreading_pieces
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.text.ngrams import count_ngrams
from seqflow.text.pieces import id_pieces
from seqflow.text.statistics import summarise
from seqflow.text.tokenizer import Tokenizer


@stage
def statistics(out: StageContext, encoded: Output, order: int) -> Metadata:
    tokenizer = Tokenizer.load(encoded.folder)
    ids = id_pieces(encoded.folder / "train.parquet")
    with spreading_pieces():
        count_ngrams(ids, len(tokenizer.vocabulary), order, tokenizer.cleaning.lines, out.folder)
    # The tables hold ids, so they are of use only beside their vocabulary.
    tokenizer.vocabulary.save(out.folder / "vocabulary.parquet")
    return summarise(out.folder, tokenizer, order)
