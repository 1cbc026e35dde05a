"""A translator as it is published: sentences in, sentences out."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from seqflow.base.errors import InputError
from seqflow.base.files import read_json, value_digest, write_json
from seqflow.base.progress import log
from seqflow.base.settings import Choice
from seqflow.core.combiner import Combiner, Mix, Weights
from seqflow.core.contest import Decision, shrinkage
from seqflow.core.inputs import Inputs
from seqflow.core.member import HeldOut, Member
from seqflow.core.model import Model
from seqflow.core.scores import Evaluation
from seqflow.jobs.translator.asking import inputs_of
from seqflow.jobs.translator.bilingual import Unit, base_language
from seqflow.jobs.translator.columns import own_name
from seqflow.jobs.translator.config import PairReading, Translating
from seqflow.jobs.translator.data import Pairs, read_pairs
from seqflow.jobs.translator.glossary import TERMS_FILE, Glossary
from seqflow.jobs.translator.prepared import Prepared
from seqflow.jobs.translator.protection import Protection
from seqflow.jobs.translator.scores import Scorer, bleu_tokenizer
from seqflow.jobs.translator.translating import Request, translate
from seqflow.sources.frames import batches_of, checked_text
from seqflow.sources.headers import name_key
from seqflow.text.fingerprints import Fingerprints

_BATCH_CHARACTERS = 200_000
_SHOWN_MATCHES = 3


class TranslationCombiner(Combiner):
    """Translations cannot be averaged, so one member answers."""

    can_mix = False

    def __init__(self, scorer: Scorer, held_out: dict[str, HeldOut], metric: str) -> None:
        self.scorer, self.held_out, self.metric = scorer, held_out, metric

    def cost(self, weights: Weights) -> float:
        [name] = weights
        counts = self.scorer.counts(self.held_out[name]["translations"].tolist())
        return -float(self.scorer.scores(counts.sum(0))[self.metric])


@dataclass(kw_only=True)
class Translator(Model):
    job = "translator"
    data = Prepared
    answer: ClassVar[dict[str, type]] = {"translation": str}
    requirements = ("lxml", "polib")
    always_kept = ("network", "memory")
    combining_stages = ("glossary",)

    columns: dict[str, Any]
    bleu_tokenizer: str
    seen: Fingerprints
    protection: Protection
    glossary: Glossary
    is_aided: bool = True
    """Whether its scores are with the glossary and the memory."""

    @classmethod
    def combine(cls, data: Prepared, members: dict[str, Member], held_out: dict[str, HeldOut], choice: Choice) -> Self:
        tokenizer, seen = bleu_tokenizer(data.texts["target"].tolist()), np.unique(data.texts["hash"].to_numpy())
        scorer = Scorer(data.sample.rows["target"].tolist(), tokenizer)
        # The memory answers what it has, and one of the others the rest.
        mix, baseline = Mix({"memory": 1.0}, 0), None
        if others := {name: member for name, member in members.items() if name != "memory"}:
            choice = choice.changed(use="baseline") if choice.use == "memory" else choice
            mix, baseline = TranslationCombiner(scorer, held_out, choice.metric).choose(others, choice)
        return cls(
            members=members,
            weights=mix.weights,
            baseline=baseline,
            columns=data.columns,
            bleu_tokenizer=tokenizer,
            seen=seen,
            protection=data.protection,
            glossary=data.glossary,
        )

    @property
    def memory(self) -> Any:
        return self.members.get("memory")

    def _ask(self, member: str, request: Request) -> list[dict[str, Any]]:
        if member == "memory":
            return list(self.memory.predict(request))
        return translate(self.members[member], self.protection, self.glossary if self.is_aided else Glossary(), request)

    def translate(self, sentences: list[str], member: str, **options: Any) -> list[str]:
        return [one["translation"] for one in self._ask(member, Request(sentences, Translating(**options)))]

    def answers(self, inputs: Iterable[str | Unit], options: Translating) -> Iterator[dict[str, Any]]:
        contexts = deque[str]()

        def source_of(asked: str | Unit) -> str:
            contexts.append(asked.context if isinstance(asked, Unit) else "")
            return checked_text(asked.source if isinstance(asked, Unit) else asked)

        for batch in batches_of(map(source_of, inputs), _BATCH_CHARACTERS):
            yield from self._answers(batch, [contexts.popleft() for _ in batch], options)

    def _answers(self, sources: list[str], contexts: list[str], options: Translating) -> Iterator[dict[str, Any]]:
        [name], memory = self.weights, self.memory
        recalled = [memory and memory.recall(*asked) for asked in zip(sources, contexts, strict=True)]
        asks_all = options.explain or options.n_best > 1
        new = [source for source, found in zip(sources, recalled, strict=True) if asks_all or not found]
        translated = iter(self._ask(name, Request(new, options)) if new else ())
        for source, found in zip(sources, recalled, strict=True):
            own = next(translated) if asks_all or not found else {}
            answer = {"translation": found or own["translation"], "origin": "memory" if found else "model"}
            if options.n_best > 1:
                others = own.get("alternatives", [[own["translation"], 0.0]])
                others = [[found, 0.0], *(other for other in others if other[0] != found)] if found else others
                answer["alternatives"] = others[: options.n_best]
            if options.explain and memory:
                answer |= {"matches": memory.matches(source, _SHOWN_MATCHES), "attention": own.get("attention", [])}
            elif options.explain and "attention" not in own:
                raise InputError("This model translates without attention, so there is nothing for --explain to draw.")
            elif options.explain:
                answer["attention"] = own["attention"]
            yield answer

    def inputs(self, data: Any, reading: PairReading) -> Inputs:
        return inputs_of(data, reading, self.columns)

    def read(self, files: list[Path], reading: PairReading) -> Pairs:
        rows = read_pairs(files, list(map(Path, reading.target_file)), reading, self.columns)[0]
        return self._not_in_memory(Pairs(rows), trained_only=False)

    def test_examples(self, data: Prepared, held_out: dict[str, HeldOut]) -> Pairs:
        """The memory has DATA's own test pairs too, and is not asked for those."""
        test = data.held_out("test")
        return self._not_in_memory(test, trained_only=bool(test.rows["is_own"].any()))

    def _not_in_memory(self, examples: Pairs, trained_only: bool) -> Pairs:
        """If it has them all, they are scored as if it had none."""
        is_new = [not (self.memory and self.memory.has(source, trained_only)) for source in examples.sources]
        if all(is_new) or not any(is_new):
            return examples
        log.warning(
            f"Sources that the memory has are left out of the scores: {is_new.count(False):,} of {len(is_new):,}."
        )
        return Pairs(examples.rows[is_new])

    def scorer(self, data: Pairs) -> Scorer:
        return Scorer(data.rows["target"].tolist(), self.bleu_tokenizer)

    def score(self, examples: Pairs) -> Evaluation:
        found = {name: self.translate(examples.sources, name) for name in self.members}
        found["model"] = [
            (self.is_aided and self.memory and self.memory.recall(source, for_scoring=True)) or own
            for source, own in zip(examples.sources, found[next(iter(self.weights))], strict=True)
        ]
        return self.scorer(examples).evaluation(found, examples.rows["hash"].to_numpy())

    def unseen(self, examples: Pairs) -> Pairs:
        return Pairs(examples.rows[~np.isin(examples.rows["hash"].to_numpy(), self.seen)])

    def data_concerns(self, champion: Self, data: Prepared, scores: dict[str, float]) -> Iterator[str]:
        yield from shrinkage(len(self.seen), len(champion.seen), "distinct sources")
        usual = scores.get("chrf") if len(data.sample) >= 10 else None
        if usual and (chrf := -champion.evaluate(data.sample).cost("chrf")) < 0.6 * usual:
            yield f"the champion's chrF falls from {usual:.1f} to {chrf:.1f}, as when the two sides are out of step"

    @property
    def answering(self) -> dict[str, Any]:
        terms = self.glossary.terms
        return {
            "glossary": f"{len(terms):,} terms ({value_digest(terms)[:6]})" if terms else None,
            "memory": bool(self.memory),
        }

    def contest(self, champion: Self, valid: Pairs, metric: str) -> Decision:
        """Unaided: new terms may well differ from the validation pairs, and leaving out the memory is a choice."""
        return Model.contest(replace(self, is_aided=False), replace(champion, is_aided=False), valid, metric)

    def gain_over(self, champion: Self) -> str:
        if not (self.memory and champion.memory):
            return ""
        ours, theirs = (
            set(map(tuple, model.memory.pairs[["source", "target"]].to_numpy())) for model in (self, champion)
        )
        return f"its memory has pairs that the champion's lacks ({len(ours - theirs):,})" * bool(ours - theirs)

    def incompatibility(self, champion: Self, metric: str) -> str | None:
        ours, theirs = (
            [
                base_language(name) or name_key(own_name(name) or "")
                for name in (model.columns["source"], model.columns["target"])
            ]
            for model in (self, champion)
        )
        if all(ours + theirs) and ours != theirs and set(ours) & set(theirs):
            return f"it translates {' to '.join(ours)} and the champion {' to '.join(theirs)}"
        words: list[Any] = [model.members.get("word_by_word") for model in (self, champion)]
        if all(words) and words[0].differs_from(words[1]):
            return "it writes other words than the champion, as in another language"
        return None

    def save_own(self, folder: Path) -> None:
        write_json(folder / "translator.json", {"columns": self.columns, "bleu_tokenizer": self.bleu_tokenizer})
        write_json(folder / TERMS_FILE, self.glossary.terms)
        self.protection.save(folder)
        save_file({"seen": self.seen}, folder / "seen.safetensors")

    @classmethod
    def load_own(cls, folder: Path) -> dict[str, Any]:
        terms = read_json(folder / TERMS_FILE) if (folder / TERMS_FILE).exists() else {}
        rules = {"protection": Protection.load(folder), "glossary": Glossary(terms)}
        return {**read_json(folder / "translator.json"), **load_file(folder / "seen.safetensors"), **rules}
