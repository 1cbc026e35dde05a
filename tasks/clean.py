"""The clean stage for a corpus."""

from seqflow.runtime.cluster import spreading_pieces
from seqflow.runtime.stage import Metadata, StageContext, stage
from seqflow.tasks.download import Download
from seqflow.text.config import Reading, TokenKind
from seqflow.text.corpus import clean_corpus


@stage
def clean(out: StageContext, data: Download, reading: Reading, counted_tokens: TokenKind | None) -> Metadata:
    with spreading_pieces():
        metadata = clean_corpus(data.files, reading, counted_tokens, out.folder)
    data.require_unchanged()
    return metadata
