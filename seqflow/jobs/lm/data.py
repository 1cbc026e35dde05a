"""Judging a corpus by its opening: which tokens suit it, and whether it is long enough."""

from seqflow.base.errors import InputError
from seqflow.jobs.lm.config import FEWEST_STEPS, SMALLEST_BATCH, LanguageModelConfig
from seqflow.sources.text import Files, describe
from seqflow.text.config import TokenKind
from seqflow.text.corpus import OPENING_CHARACTERS, opening
from seqflow.text.segmentation import IDEOGRAPH, character_classes, spans

MAX_NETWORK_VOCABULARY = 30_000
_FEWEST_TOKENS_TO_SPLIT = 20


def suitable_tokens(text: str) -> tuple[TokenKind, str]:
    """The kind of token, and why."""
    words = text.split()
    if words.count("<unk>") > len(words) / 500:
        return "whitespace", "the text is tokenized already, with its rare words written as <unk>"
    if (character_classes(text) == IDEOGRAPH).mean() > 0.3:
        return "char", "the text is mostly Chinese or Japanese characters"
    if len(text) < 20_000 or len(set(words)) > 0.7 * len(words):
        return "char", "the text repeats too few words to learn subwords from"
    return "bpe", "they can spell any word, and are learnt faster than characters"


def settle(config: LanguageModelConfig, files: Files) -> tuple[LanguageModelConfig, str | None]:
    """Fill in the settings that follow from the text. Returns the reason too, if the tokens were among them."""
    text = opening(files["train"], config)
    kind, reason = (config.tokens, None) if config.tokens else suitable_tokens(text)
    _require_enough(text, kind, config, files)
    is_capped = kind != "bpe" and config.use != "baseline"
    defaults = {
        "tokens": kind,
        "order": config.order or (6 if kind == "char" else 5),
        # Words seen once teach the model how often it will meet one that it does not know.
        "min_frequency": config.min_frequency or (2 if kind == "word" else 1),
        "max_vocabulary": config.max_vocabulary or (MAX_NETWORK_VOCABULARY if is_capped else None),
    }
    return config.model_copy(update=defaults), reason


def _require_enough(text: str, kind: TokenKind, config: LanguageModelConfig, files: Files) -> None:
    if len(text) == OPENING_CHARACTERS and not config.max_tokens:
        return
    found = len(spans(text.strip(), kind, config.lines)[0])
    tenths_for_training = 10 - (3 - len(files))
    needed = 1 if tenths_for_training == 10 else _FEWEST_TOKENS_TO_SPLIT
    if config.use != "baseline":
        batch = ((config.batch_size or SMALLEST_BATCH) + 1) * (config.steps or FEWEST_STEPS)
        needed = -(-batch * 10 // tenths_for_training)
    if config.max_tokens and config.max_tokens < needed:
        raise InputError(
            f"Only {config.max_tokens:,} tokens are used, and training needs at least {needed:,}.\n"
            "Raise --max-tokens, or lower --batch-size or --steps."
        )
    if found < needed and len(text) < OPENING_CHARACTERS:
        words = f" in {len(text.split()):,} words" if kind == "char" else ""
        remedy = ", or lower --batch-size or --steps" if config.batch_size or config.steps else ""
        raise InputError(
            f"{describe(files['train'])} is too short: it has {found:,} tokens{words}, and training needs at least "
            f"{needed:,}.\nGive more text{remedy}. `seqflow stats` counts a text of any length."
        )
