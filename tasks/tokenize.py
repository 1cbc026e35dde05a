"""The tokenize stage for a corpus."""

from seqflow.runtime.cluster import spreading_pieces
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.text.config import Cleaning, Tokenizing
from seqflow.text.corpus import tokenize_corpus


@stage
def tokenize(
    out: StageContext, text: Output, cleaning: Cleaning, settings: Tokenizing, max_tokens: int | None
) -> Metadata:
    with spreading_pieces():
        return tokenize_corpus(text.folder, cleaning, settings, max_tokens, out.folder)
