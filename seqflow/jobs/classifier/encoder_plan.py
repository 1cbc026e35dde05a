"""Choosing a pretrained encoder, and whether to fine-tune it, by the language, the size of the data and the device.

Speeds here are nominal and never measured, so the same settings give the same model on the same machine.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from seqflow.base.devices import fast_precision, nominal_flops
from seqflow.base.errors import InputError
from seqflow.base.files import read_json
from seqflow.base.progress import log
from seqflow.base.settings import Pretrained, Training
from seqflow.core.member import Situation, Skipped
from seqflow.jobs.classifier.embedding import MOST_TOKENS
from seqflow.jobs.classifier.prepared import Prepared
from seqflow.sources.pretrained import Checkpoint, Unavailable, keep, resolve
from seqflow.text.vocabulary import Vocabulary

SECONDS, SECONDS_FOR_FEW_ROWS = 300, 130
TIME_SHARE = 0.75
"""Of --minutes. The network has the rest."""
PLENTY = 300
"""Rows a class. With fewer, fine-tuning gains less than a larger frozen encoder does in the same time."""
FEWEST_EPOCHS, MOST_EPOCHS = 1, 2
CHECKS = 4


class Candidate(NamedTuple):
    checkpoint: Checkpoint
    layers: int
    width: int
    prefix: str = ""
    """What it was trained to expect before a text."""


# All are under the Apache 2.0 or the MIT licence. Each list has its best first.
_MPNET = Checkpoint("sentence-transformers/all-mpnet-base-v2", "e8c3b32edf5434bc2275fc9bab85f82640a19130")
_E5 = Checkpoint("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52")
_MINILM = Checkpoint("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
_MULTILINGUAL = Checkpoint(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
ENGLISH = (Candidate(_MPNET, 12, 768), Candidate(_E5, 12, 384, "query: "), Candidate(_MINILM, 6, 384))
OTHER_LANGUAGES = (Candidate(_MULTILINGUAL, 12, 384),)

_ENGLISH_WORDS = "the and of to is it my you that for with this not have was what how can are be on"
_OTHER_WORDS = """der die das und ist nicht ich ein le les des et est pas je une pour el los las que por para con una
    de la en il di che non per um uma com não het een van niet ik och att inte det og ikke på ja ei bir ve bu nie się
    na se yang dan tidak saya ini ang ng sa ya wa hai nahi ka ke"""


class EncoderSettings(Pretrained):
    minutes: float | None
    seed: int
    arithmetic: str


class EncoderPlan(Training):
    checkpoint: Checkpoint
    prefix: str
    tuning_epochs: float
    """0 leaves it frozen."""


def is_english(vocabulary: Vocabulary) -> bool:
    """By its letters and its commonest words. In doubt it is not, since a multilingual encoder reads English too."""
    counts = {token: int(n) for token, n in zip(vocabulary.tokens, vocabulary.counts, strict=True) if token.isalpha()}
    english, other = (sum(counts.get(word, 0) for word in words.split()) for words in (_ENGLISH_WORDS, _OTHER_WORDS))
    other += sum(count for word, count in counts.items() if not word.isascii())
    return english >= max(4 * other, sum(counts.values()) / 12)


class Work(NamedTuple):
    """In tokens. Test texts count too, since a user waits for those as well."""

    training: float
    validation: float
    test: float
    flops: float

    @classmethod
    def of(cls, data: Prepared, device: str) -> "Work":
        tokens = (1.1 * data.texts.lengths + 1).clip(max=MOST_TOKENS)
        parts = tokens[data.folds < 0].sum(), tokens[data.folds >= 0].sum(), tokens.mean() * len(data.held_out("test"))
        return cls(*parts, nominal_flops(device, fast_precision(device)))

    def tokens_in(self, seconds: float, candidate: Candidate) -> float:
        """A layer has 12 weights for each pair of units, and its other steps cost as much as 0.8 million more."""
        return seconds * self.flops / (2 * candidate.layers * (12 * candidate.width**2 + 800_000))

    def spare(self, seconds: float, candidate: Candidate) -> float:
        """The tokens left after one frozen pass."""
        return self.tokens_in(seconds, candidate) - self.training - self.validation - self.test

    def epochs(self, seconds: float, candidate: Candidate) -> float:
        """A step of training costs three passes."""
        return (self.spare(seconds, candidate) - (CHECKS + 1) * self.validation) / max(3 * self.training, 1)


def plan_encoder(settings: EncoderSettings, situation: Situation) -> EncoderPlan:
    if settings.pretrained == "none":
        raise Skipped("--pretrained is none", is_expected=True)
    data: Prepared = situation.load_data()
    work, is_small = Work.of(data, situation.device), data.fold_count > 1
    minutes = settings.minutes and TIME_SHARE * settings.minutes
    seconds = 60 * minutes if minutes else SECONDS_FOR_FEW_ROWS if is_small else SECONDS
    may_tune = not is_small and len(data.texts) >= PLENTY * len(data.labels)

    def epochs_of(candidate: Candidate) -> float:
        epochs = min(work.epochs(seconds, candidate), MOST_EPOCHS)
        return round(epochs, 1) if may_tune and epochs >= FEWEST_EPOCHS else 0

    if settings.pretrained != "auto":
        chosen = _named(settings.pretrained, situation)
    else:
        offered = ENGLISH if is_english(data.vocabulary) else OTHER_LANGUAGES
        in_time = [one for one in offered if work.spare(seconds, one) >= 0] or list(
            offered[-1:] * situation.is_required
        )
        if not in_time:
            needed = seconds * (1 - work.spare(seconds, offered[-1]) / work.tokens_in(seconds, offered[-1]))
            raise Skipped(
                f"it would take too long over this much text. With --minutes {np.ceil(needed / 60 / TIME_SHARE):.0f} "
                "or more, or on a GPU, it takes part"
            )
        chosen = _at_hand(sorted(in_time, key=lambda one: -epochs_of(one)), situation)
    plan = {"checkpoint": chosen.checkpoint, "prefix": chosen.prefix, "tuning_epochs": epochs_of(chosen)}
    return EncoderPlan.parse(plan | {"minutes": minutes, "seed": settings.seed, "arithmetic": settings.arithmetic})


def _at_hand(candidates: list[Candidate], situation: Situation) -> Candidate:
    """The first, or if the hub does not give it, the best that is on this machine."""
    try:
        keep(candidates[0].checkpoint, situation.workspace)
    except Unavailable as error:
        for candidate in candidates[1:]:
            with suppress(Unavailable):
                keep(candidate.checkpoint, situation.workspace, may_download=False)
                log.warning(f"{error} {candidate.checkpoint.name} takes its place.")
                return candidate
        raise Skipped(f"{error} Run again when it is in reach, or name a folder with --pretrained") from None
    return candidates[0]


def _named(name: str, situation: Situation) -> Candidate:
    for candidate in (one for one in (*ENGLISH, *OTHER_LANGUAGES) if one.checkpoint.name == name):
        keep(candidate.checkpoint, situation.workspace)
        return candidate
    from transformers import AutoConfig

    checkpoint = resolve(name, situation.workspace)
    folder = situation.workspace.pretrained / checkpoint.key
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
        layers, width = config.num_hidden_layers, config.hidden_size
    except (AttributeError, OSError, ValueError):
        config = None
    if config is None or config.is_encoder_decoder or "auto_map" in read_json(folder / "config.json"):
        raise InputError(
            f'"{name}" is not a text encoder that transformers opens without running the model\'s own code. '
            "Name another with --pretrained."
        )
    return Candidate(checkpoint, layers, width, "query: " * ("e5-" in checkpoint.name.lower()))
