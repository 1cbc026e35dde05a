"""The split stage for a corpus."""

from seqflow.settings import Split
from seqflow.tasks.stage import Draft, Facts, Output, stage
from seqflow.text.config import TokenKind
from seqflow.text.splitting import split_text


@stage
def split(out: Draft, cleaned: Output, sizes: Split | None, tokens: TokenKind, lines: bool) -> Facts:
    return split_text(cleaned.folder, cleaned.facts["characters"], sizes, tokens, lines, out.folder)
