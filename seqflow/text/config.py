"""The settings of the stages that prepare a corpus."""

from typing import ClassVar, Literal

from pydantic import Field

from seqflow.base.settings import FileReading, FlowConfig, Settings

TokenKind = Literal["word", "char", "whitespace", "bpe"]
MAX_ORDER = 6


class Cleaning(Settings):
    clean: Literal["default", "letters", "none"] = "default"
    """default keeps every script, case, digits and punctuation; letters keeps only a to z."""
    lines: bool = False
    """Treat each line as a sentence: it gets an end-of-sentence token, and no n-gram spans two lines."""


class Reading(Cleaning, FileReading):
    max_tokens: int | None = Field(None, ge=1)
    """Use at most this many tokens, from the start of DATA."""


class Tokenizing(Settings):
    tokens: TokenKind | None = None
    """The kind of token. By default words for stats; a language model chooses from the text."""
    min_frequency: int | None = Field(None, ge=1)
    """Rarer tokens become the unknown token. By default 1, or 2 for a language model of words."""
    max_vocabulary: int | None = Field(None, ge=8, le=10_000_000)
    """The maximum vocabulary size, including special tokens. For bpe, the target size."""
    reserved: tuple[str, ...] = ()
    """Tokens that get the first ids, whether or not the text has them."""


class CorpusConfig(Tokenizing, Reading, FlowConfig):
    """Count a text's tokens and n-grams, and plot Zipf's law."""

    job: ClassVar[str] = "stats"

    order: int | None = Field(None, ge=1, le=MAX_ORDER)
    """The longest n-gram. By default 3 for stats; for a language model 5, or 6 with characters."""
