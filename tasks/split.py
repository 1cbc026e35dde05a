"""The split stage for a corpus."""

from seqflow.base.settings import Split
from seqflow.runtime.stage import Metadata, Output, StageContext, stage
from seqflow.text.config import TokenKind
from seqflow.text.splitting import split_text


@stage
def split(out: StageContext, cleaned: Output, sizes: Split | None, tokens: TokenKind, lines: bool) -> Metadata:
    return split_text(cleaned.folder, cleaned.metadata["characters"], sizes, tokens, lines, out.folder)
