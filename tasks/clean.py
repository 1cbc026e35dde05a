"""The clean stage for a corpus."""

from seqflow.tasks.cluster import spreading_pieces
from seqflow.tasks.download import Download
from seqflow.tasks.stage import Draft, Facts, stage
from seqflow.text.config import Reading, TokenKind
from seqflow.text.corpus import clean_corpus


@stage
def clean(out: Draft, data: Download, reading: Reading, counted_tokens: TokenKind | None) -> Facts:
    with spreading_pieces():
        facts = clean_corpus(data.files, reading, counted_tokens, out.folder)
    data.require_unchanged()
    return facts
