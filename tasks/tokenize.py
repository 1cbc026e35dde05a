"""The tokenize stage for a corpus."""

from seqflow.tasks.cluster import spreading_pieces
from seqflow.tasks.stage import Draft, Facts, Output, stage
from seqflow.text.config import Cleaning, Tokenizing
from seqflow.text.corpus import tokenize_corpus


@stage
def tokenize(out: Draft, text: Output, cleaning: Cleaning, settings: Tokenizing, max_tokens: int | None) -> Facts:
    with spreading_pieces():
        return tokenize_corpus(text.folder, cleaning, settings, max_tokens, out.folder)
